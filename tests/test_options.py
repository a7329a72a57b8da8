import datetime
import json

import numpy as np
import pytest

from lumipiv import LumipivError, units
from lumipiv.options import check_options


@pytest.mark.parametrize(
    ("name", "forms", "meant"),
    [
        ("range", ["2:8", " 2 : 8 ", (2, 8), range(2, 8), slice(2, 8), np.array([2, 8])], (2, 8, 1)),
        ("range", ["::5", slice(None, None, 5)], (0, None, 5)),
        (
            "region",
            [
                "column=10:90,row=0:50",
                "Rows=:50; Columns=10:90",
                "column 10:90 row 0:50",
                {"column": (10, 90), "row": slice(50)},
            ],
            {"column": (10, 90), "row": (0, 50)},
        ),
        ("windows", ["64,32", "64 32", "[64, 32]", (64, 32), np.array([64, 32])], (64, 32)),
        ("windows", ["32", 32], (32,)),
        ("overlap", ["0.75", "0,75", "75%", 0.75], 0.75),
        ("pairing", ["Double", " double"], "double"),
    ],
)
def test_typed_and_written_forms_agree(name, forms, meant):
    for form in forms:
        assert getattr(check_options({"method": "correlation", name: form}), name) == meant


def test_a_timedelta_carries_its_unit():
    assert units.seconds(check_options({"dt": datetime.timedelta(microseconds=50)}).dt) == pytest.approx(5e-5)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"presets": "fast"}, "unknown option 'presets'. Did you mean 'preset'"),
        ({"preset": "fats"}, "Did you mean 'fast'"),
        ({"dt": 0.001}, "dt: 0.001 has no unit"),
        ({"windows": "32"}, "windows belongs to method 'correlation'"),
        ({"method": "correlation", "preset": "balanced"}, "preset belongs to method 'dense'"),
        ({"method": "correlation", "windows": "16,32"}, "larger than the one before"),
        ({"method": "correlation", "windows": "33"}, "even sides"),
        ({"method": "correlation", "windows": "512"}, "8 to 256"),
        ({"method": "correlation", "windows": ""}, "1 to 16"),
        ({"method": "correlation", "overlap": 50}, "overlap: .*0.9"),
        ({"method": "correlation", "median_threshold": float("nan")}, "median_threshold"),
        ({"skip": -1}, "skip: .*0"),
        ({"range": "10-20"}, "range: .*0:100"),
        ({"range": 5}, "range: .*0:100"),
        ({"range": "8:2"}, "stop above start"),
        ({"region": (0, 0, 50, 50)}, "name the axes"),
        ({"region": "x=0:50,y=0:50"}, "name the axes"),
        ({"region": "row=0:50,row=5:60"}, "name the axes"),
        ({"dt": "1s", "rate": "15Hz"}, "not shorter than"),
    ],
)
def test_refusals_name_the_cause(given, cause):
    with pytest.raises(LumipivError, match=cause):
        check_options(given)


@pytest.mark.parametrize("method", [{"preset": "best"}, {"method": "correlation", "windows": "32,16"}])
def test_the_record_gives_the_same_options_again(method):
    options = check_options({"dt": "1ms", "range": "3:", "region": "row=5:", **method})
    assert check_options(json.loads(json.dumps(options.record()))).model_dump() == options.model_dump()
