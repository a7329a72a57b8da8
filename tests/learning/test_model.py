import pickle

import numpy as np
import pytest
from recordings import drift

import lumipiv
from lumipiv.learning.model import GENERAL_FILE, Model, read_model


def test_the_general_model_is_small_and_needs_no_rig():
    assert GENERAL_FILE.stat().st_size < 5e6
    assert "rig" not in read_model(" General").card


def test_a_file_that_is_replaced_is_read_again(tmp_path):
    for size in 1, 2:
        (tmp_path / "m").write_bytes(Model({"kind": "fill"}, {"network/w": np.ones(size)}).to_bytes())
        assert read_model(tmp_path / "m").part("network")["w"].size == size


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "there is no file"),
        (b"", "not a file from lumipiv train"),
        (pickle.dumps({"kind": "fill"}), "not a file from lumipiv train"),
        (GENERAL_FILE.read_bytes()[:-10], "damaged"),
        (Model({"kind": "fill", "format_version": 2}, {}).to_bytes(), "later one"),
        (Model({"kind": "fill"}, {"network/w": np.array([np.nan])}).to_bytes(), "not numbers"),
        (Model({"kind": "fill"}, {"network/w": np.ones(3)}).to_bytes(), "do not fit"),
        (Model({"kind": "fill", "rig": 3}, {}).to_bytes(), "record of its rig"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model_is_refused_with_its_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "m").write_bytes(content)
    frames = drift()
    hidden = np.indices(frames.shape[1:])[1] > 100
    with pytest.raises(lumipiv.LumipivError, match=cause):
        lumipiv.measure(tuple(frames), hidden=hidden, model=tmp_path / "m")
