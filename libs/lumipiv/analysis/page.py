"""A report as one HTML file, with its pictures inside it. All text is escaped, and it loads and runs nothing."""

import base64
import io
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from lumipiv._version import __version__
from lumipiv.wording import printable

DOTS_AN_INCH = 100


class Table(NamedTuple):
    head: Sequence[str]
    rows: Sequence[Sequence[str]]  # the first cell of each names it


class Picture(NamedTuple):
    png: bytes
    caption: str

    @property
    def address(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


Block = str | Table | Picture  # a string is a paragraph


def picture(figure: Figure, caption: str) -> Picture:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=DOTS_AN_INCH)
    return Picture(file.getvalue(), caption)


def error_table(errors: Mapping[str, Mapping[str, float | None]], first: str = "predictor") -> Table:
    """Of shares, as percentages. A row need not have every measure."""
    measures = list(dict.fromkeys(name for row in errors.values() for name in row))
    rows = [[name, *(percent(row.get(measure)) for measure in measures)] for name, row in errors.items()]
    return Table([first, *measures], rows)


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.{2 if abs(share) < 0.01 else 1}%}"


def page(title: str, sections: Mapping[str, Sequence[Block]]) -> str:
    """`sections` go by their headings, and one with nothing in it is left out."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return printable(template.render(title=title, sections=sections, version=__version__))
