"""What to change on a rig, judged from one pair and its field: the public `advise`."""

import json
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from lumipiv import units
from lumipiv.analysis.levels import ceiling
from lumipiv.analysis.particles import Particles, sample_tiles, survey
from lumipiv.errors import LumipivError
from lumipiv.options import Options, check_options
from lumipiv.planar.exposure import is_blank
from lumipiv.planar.field import Status
from lumipiv.results import Field, Grid, failed_field, measured_share
from lumipiv.wording import sized

if TYPE_CHECKING:
    import xarray as xr

# Where the dense method's error starts to grow, and what to aim for. docs/page.md has the sweeps.
SPARSE, IDEAL_DENSITY = 0.015, 0.04  # particles a pixel
NARROW, WIDE = 1.6, 6.0  # px
SHORT, IDEAL_STEP = 2.0, 5.0  # px, of the median step
LONG, IDEAL_LARGEST = 16.0, 12.0  # px, of the largest step
STILL = 0.05  # px: a step that says nothing of how much longer the delay should be
CLIPPED = 1 / 3  # of the particles
FEW_LEVELS, FAINT = 10, 10  # a particle's height, in grey levels and in standard deviations of the noise
ENOUGH = 0.9  # of the vectors
MOST_VECTORS = 10_000


class Finding(NamedTuple):
    value: float | None
    reading: str  # the value as people read it, with its unit
    verdict: Literal["good", "low", "high", "unknown"]
    advice: str


class Advice(NamedTuple):
    seeding: Finding  # particles a pixel
    diameter: Finding  # e^-2 diameter of a particle's image, in px
    step: Finding  # the median, in px
    largest_step: Finding  # the 99.5th percentile, in px
    saturation: Finding  # share of the particles
    brightness: Finding  # grey levels by which a typical particle stands out
    measured: Finding  # share of the vectors that are not masked

    def __str__(self) -> str:
        return "\n".join(
            f"{name.replace('_', ' '):13} {finding.reading:21} {finding.verdict:8} {finding.advice}"
            for name, finding in self._asdict().items()
        )


def advise(pair: Any, field: "xr.Dataset | None" = None) -> Advice:
    """Judges the seeding, the focus, the delay and the exposure, and says what to change.

    Parameters
    ----------
    pair
        The two whole frames as recorded: (2, H, W), or a tuple of two (H, W).
    field
        What `measure` gave for them. Of a series, choose one with `result.isel(t=0)`. Without it, as when
        they cannot be measured, only the images are judged.

    Examples
    --------
    >>> print(lumipiv.advise(pair, lumipiv.measure(pair, dt="100us")))  # doctest: +SKIP
    """
    frames = [np.asarray(frame) for frame in pair] if np.iterable(pair) else []
    if len(frames) != 2 or frames[0].ndim != 2 or frames[0].shape != frames[1].shape:
        raise LumipivError("pair: give the two frames as arrays of one size, (2, H, W) or a tuple of two (H, W)")
    if field is None:
        options = check_options({})
        grid = Grid(options, (len(frames[0]), frames[0].shape[1]))
        advice = assess(frames, failed_field(np.zeros(grid.shape, bool)), grid, options)
        return advice._replace(measured=advice.step)  # as unknown as the step, and for the same reason
    if not {"settings", "image_rows"} <= getattr(field, "attrs", {}).keys() or not {"u", "v", "status"} <= set(field):
        raise LumipivError("field: give what measure returned, with its attributes")
    if field.sizes.get("t", 1) > 1:
        raise LumipivError("field: this is a series. Choose the pair's own field, like result.isel(t=0)")
    settings, image = json.loads(field.attrs["settings"]), (field.attrs["image_rows"], field.attrs["image_columns"])
    options = check_options({name: settings[name] for name in settings.keys() & Options.model_fields.keys()})
    if frames[0].shape != image:
        raise LumipivError(f"pair: the frames are {sized(frames[0].shape)}, but the field is of {sized(image)}")
    grid = Grid(options, image)
    if (field.sizes.get("y"), field.sizes.get("x")) != grid.shape:
        raise LumipivError("field: give it whole. To judge a part of the image, measure with a region")
    values = {name: field[name].transpose(..., "y", "x").values.reshape(grid.shape) for name in ("u", "v", "status")}
    return assess(frames, values, grid, options)


def assess(pair: Any, field: Field, grid: Grid, options: Options) -> Advice:
    """`advise` for a field of plain arrays. It samples both, so it takes a few milliseconds at any size."""
    frames = [frame[options.box(grid.image)] for frame in pair]
    blank = [is_blank(frame[:: len(frame) // 64 + 1]) for frame in frames]
    lit = [frame for frame, empty in zip(frames, blank, strict=True) if not empty]
    thinned = (slice(None, None, int((field["status"].size / MOST_VECTORS) ** 0.5) + 1),) * 2
    u, v, status = (field[name][thinned] for name in ("u", "v", "status"))
    steps = grid.in_pixels(np.hypot(u, v)[status == int(Status.MEASURED)])
    tiles = sample_tiles(lit or frames, grid.upright(field["status"]), options.settings)
    particles = survey(tiles)
    saturation = _saturation(particles, tiles)
    step, largest_step = _steps(steps, options.dt)
    may_shorten = step.verdict != "low" and largest_step.verdict != "high"  # or they name a delay themselves
    return Advice(
        _seeding(particles, saturation),
        _diameter(particles),
        step,
        largest_step,
        saturation,
        _brightness(particles, blank, tiles, saturation),
        _measured(status, particles is not None and not any(blank), may_shorten),
    )


def _unknown(why: str) -> Finding:
    return Finding(None, "", "unknown", why)


def _seeding(particles: Particles | None, saturation: Finding) -> Finding:
    if particles is None:
        return _unknown("No particles stand out.")
    if particles.faint:
        return _unknown("The particles are too faint to count.")
    found = particles.density, f"{'over ' * particles.crowded}{particles.density:.2g} a pixel"
    if particles.crowded:
        return Finding(*found, "good", "The particles overlap, so more will help little.")
    if particles.density >= SPARSE:
        return Finding(*found, "good", "There are enough particles.")
    if saturation.verdict == "high":
        return _unknown("Clipped particles may have run together.")
    room = min(IDEAL_DENSITY, 1 / particles.diameter**2)  # wide particles fill the image sooner
    return Finding(*found, "low", f"Add about {_round(room / particles.density):g} times as many particles.")


def _diameter(particles: Particles | None) -> Finding:
    if particles is None:
        return _unknown("No particles stand out.")
    if particles.faint:
        return _unknown("The particles are too faint to size.")
    found = particles.diameter, f"{particles.diameter:.1f} px"
    if particles.diameter < NARROW:
        return Finding(*found, "low", "Defocus slightly, until particles are 2 to 4 px wide.")
    if particles.diameter > WIDE:
        return Finding(*found, "high", "Focus on the sheet or bin the pixels, until particles are 2 to 4 px wide.")
    return Finding(*found, "good", "The particles are a good size.")


def _steps(steps: np.ndarray, dt: str | None) -> tuple[Finding, Finding]:
    """One delay serves both, so the two never ask for opposite changes."""
    if not steps.size:
        return _unknown("No vector was measured."), _unknown("No vector was measured.")
    typical, largest = map(float, np.percentile(steps, [50, 99.5]))
    step = Finding(typical, f"{typical:.1f} px", "good", "The step is long enough to measure well.")
    fastest = Finding(largest, f"{largest:.1f} px", "good", "The fastest particles can be followed.")
    if largest > LONG:
        fastest = fastest._replace(verdict="high", advice=f"{_delay(IDEAL_LARGEST / largest, dt)}.")
    if largest < 3 * STILL:
        step = step._replace(verdict="low", advice="Nothing moves: check the flow, and that each frame has its pulse.")
    elif typical < SHORT:
        factor = min(IDEAL_STEP / max(typical, STILL), IDEAL_LARGEST / largest)
        if factor >= 1.3:
            step = step._replace(verdict="low", advice=f"{_delay(factor, dt)}.")
        else:
            step = step._replace(advice="Most of the flow is slow, but its fastest part allows no longer delay.")
    return step, fastest


def _delay(factor: float, dt: str | None) -> str:
    times = _round(max(factor, 1 / factor))
    change = f"Make the delay {times:g} times {'longer' if factor > 1 else 'shorter'}"
    if dt is None:
        return change
    delay = _round(units.seconds(dt) * times ** (1 if factor > 1 else -1))
    unit, size = next((scale for scale in (("s", 1), ("ms", 1e-3), ("us", 1e-6)) if delay >= scale[1]), ("ns", 1e-9))
    return f"{change}, from {dt} to about {delay / size:g}{unit}"


def _round(value: float) -> float:
    return float(f"{value:.2g}")


def _saturation(particles: Particles | None, tiles: np.ndarray) -> Finding:
    if not tiles.size:
        return _unknown("No part of the image is clear enough to judge.")
    pixels = float((tiles >= ceiling(tiles)).mean())
    share, of = (
        (particles.saturated, "particles") if particles and particles.saturated >= pixels else (pixels, "pixels")
    )
    if share > CLIPPED:
        return Finding(share, f"{share:.0%} of {of}", "high", "Lower the laser power or close the aperture.")
    return Finding(share, f"{share:.0%} of {of}", "good", "Too little is clipped to matter.")


def _brightness(particles: Particles | None, blank: list[bool], tiles: np.ndarray, saturation: Finding) -> Finding:
    if saturation.verdict == "high":
        return _unknown("Too much is clipped to tell.")
    if any(blank):
        which = "Both frames are" if all(blank) else f"The {'first' if blank[0] else 'second'} frame is"
        return Finding(0.0, "blank", "low", f"{which} blank: check the lens cap, the laser and its timing.")
    if not tiles.size:
        return saturation
    if particles is None:
        return Finding(0.0, "only noise", "low", "No particles stand out: check the seeding, the laser and the focus.")
    found = particles.levels, f"{particles.levels:,.0f} grey levels"
    if particles.levels < FEW_LEVELS:
        return Finding(*found, "low", "Raise the laser power or the camera's gain, or record more bits.")
    if particles.contrast < FAINT:
        faint = f"Particles are only {particles.contrast:.0f} times the noise"
        return Finding(*found, "low", f"{faint}: raise the laser power or open the aperture.")
    return Finding(*found, "good", f"Particles are {particles.contrast:.0f} times the noise.")


def _measured(status: np.ndarray, seeded: bool, may_shorten: bool) -> Finding:
    masked, hidden, failed = (
        np.count_nonzero(status == int(code)) for code in (Status.MASKED, Status.HIDDEN, Status.FAILED)
    )
    if masked == status.size:
        return _unknown("The mask covers every vector.")
    share = measured_share(status)
    found = share, f"{share:.0%} of vectors"
    if share >= ENOUGH:
        return Finding(*found, "good", "Nearly all of the field is measured.")
    if not seeded:
        return Finding(*found, "low", "Get particles to show in both frames first.")
    if hidden >= failed:
        return Finding(*found, "low", "Part is in shadow or glare, or has no particles: light it, seed it or mask it.")
    cures = f"{'halve the delay, ' * may_shorten}overlap the two light sheets better or mask what is not flow"
    return Finding(*found, "low", f"The frames do not match{' everywhere' * (share > 0)}: {cures}.")
