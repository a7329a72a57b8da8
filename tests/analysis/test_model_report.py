import base64
import io
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
from PIL import Image

from lumipiv.analysis.model_report import model_report
from lumipiv.learning.model import Model, model_from
from lumipiv.rig import read_rig

MARKUP = "<script>alert(1)</script> & {{ 7 * 7 }} $\\x$"


class Read(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.addresses = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += [data] if data.strip() else []


def a_model():
    rows, columns = np.indices((30, 35))
    truth = np.array([[np.cos(columns / 4), np.sin(rows / 4)]] * 2, np.float16)
    truth[..., 12:17, 5:10] = np.nan
    hidden = np.array([(rows > 16) & (abs(columns - 7) < 4)] * 2, np.uint8)
    exhibit = {"truth": truth, "estimate": truth * 0.9, "std": abs(truth) * 0.1, "hidden": hidden}
    exhibit["image"] = np.random.default_rng(0).integers(256, size=(2, 120, 140), dtype=np.uint8)
    card = {
        "kind": "single",
        "rig": read_rig(Path(__file__).parents[2] / "examples/square-300.toml").record(),
        "settings": {"seed": 41},
        "history": [{"step": n, "samples": 600 * n, "seconds": n, "loss": 1 / n, "held_out": 2 / n} for n in (1, 2)],
        "errors": {"this model": {"L2": 0.0612, "u": 0.004}, MARKUP: {"L2": 0.237}},
        "notes": [MARKUP],
    }
    return model_from(Model(card, {f"exhibit/{name}": one for name, one in exhibit.items()}).to_bytes(), "")


def test_a_report_holds_its_figures_and_pictures_and_keeps_text_as_text():
    read = Read(model_report(a_model(), MARKUP))
    assert read.texts.count(MARKUP) == 4 and "script" not in read.tags
    assert {"6.1%", "0.40%", "23.7%", "41"} <= set(read.texts)
    assert any("1,200 samples" in text for text in read.texts)
    assert len(read.addresses) == 4  # two exhibits, the rig and the losses
    for address in read.addresses:
        png = base64.b64decode(address.removeprefix("data:image/png;base64,"), validate=True)
        assert np.asarray(Image.open(io.BytesIO(png))).std() > 10


def test_a_model_with_no_rig_or_exhibits_has_a_report_under_any_file_name():
    html = model_report(Model({"kind": "fill"}, {}), "caf\udce9.model")
    assert "no one rig" in html and "Examples" not in html and b"caf\\xe9" in html.encode()
