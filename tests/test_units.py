import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lumipiv import LumipivError, units


@pytest.mark.parametrize(
    "text",
    [
        *("100us", "100 \N{MICRO SIGN}s", "100 \N{GREEK SMALL LETTER MU}s", "0.1ms", "0,1 ms", ".1MS", "1e-4 s"),
        *("100 microseconds", "100 usec", "1/10000 s", " 100\N{NO-BREAK SPACE}us ", "100000ns"),
    ],
)
def test_delays(text):
    assert units.seconds(text) == pytest.approx(1e-4)


@pytest.mark.parametrize(
    "text",
    [
        *("20px/mm", "20 pixels/mm", "20 PX / MM", "0.05 mm/px", "0,05 mm/px", "0,050mm/pixel", "50 um/px"),
        *("10mm/200px", "200 px per cm", "508 px/inch", "20 pixel / millimeter", "50 microns/pix", "5e-5 m/px"),
    ],
)
def test_scales(text):
    assert units.metres_a_pixel(text) == pytest.approx(5e-5)


@pytest.mark.parametrize("text", ["15Hz", "15 hz", "0.015kHz", "15/s", "15 pairs/s", "15 fps", "900/min", "15 1/s"])
def test_rates(text):
    assert units.hertz(text) == pytest.approx(15)


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (units.seconds, "100", "no unit.*100us"),
        (units.metres_a_pixel, "20", "no unit.*20px/mm"),
        (units.metres_a_pixel, "0.05mm", "wrong kind"),
        (units.seconds, "15Hz", "wrong kind"),
        (units.seconds, "1,000 us", "ambiguous: write 1000 or 1.000"),
        (units.seconds, "0us", "above zero"),
        (units.seconds, "-1ms", "above zero"),
        (units.seconds, "1/0 s", "above zero"),
        (units.seconds, "3 weeks", "unknown unit"),
        (units.seconds, "ms", "cannot read"),
        (units.hertz, "500mHz", "unknown unit"),
    ],
)
def test_refusals_name_the_cause(read, text, cause):
    with pytest.raises(LumipivError, match=cause):
        read(text)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"019.,/- e", "px", "mm", "s", "Hz", "e999", "per"]), max_size=7).map("".join))
def test_any_text_gives_a_positive_number_or_a_refusal(text):
    for read in units.seconds, units.metres_a_pixel, units.hertz:
        try:
            value = read(text)
        except LumipivError:
            continue
        assert 0 < value < float("inf")
