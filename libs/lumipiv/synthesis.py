"""Particle images with their truth: the public `synthesize`, and the `Studio` that makes its samples."""

import dataclasses
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.imaging import histogram
from lumipiv.imaging.camera import Camera
from lumipiv.imaging.chance import keys_for
from lumipiv.imaging.film import Film
from lumipiv.imaging.lighting import Beam, glare_on
from lumipiv.imaging.spots import LARGEST_DIAMETER
from lumipiv.io.like import read_like
from lumipiv.io.netcdf import open_result
from lumipiv.io.polygons import paint
from lumipiv.io.samples import TRUTH, Album, Batch, check_folder, drafting_folder
from lumipiv.io.sources import absolute, is_path
from lumipiv.kernels.devices import choose_device
from lumipiv.kernels.workspace import borrow
from lumipiv.layout import pair_times
from lumipiv.options import check_as, check_options, described
from lumipiv.results import Grid
from lumipiv.scenes import filled, scene_for
from lumipiv.series import Progress
from lumipiv.synthesis_options import EXACT_FLOWS, LAST_INDEX, LONGEST_STEP, SynthesisOptions, angle_of
from lumipiv.wire.reach import connected
from lumipiv.wording import printable

if TYPE_CHECKING:
    import xarray as xr

    from lumipiv.wire.connection import Connection

MOST_SPOTS, MOST_VALUES = 2**25, 2**27  # in one sample
MOST_BYTES, MOST_SAMPLES = 2**31, 10**6  # in one call
WRITTEN_BYTES = 2**24  # at a time
BATCH_VALUES = {"cpu": 2**21, "cuda": 2**27}  # worked on at once: a CPU's cache, or enough to occupy a GPU


def synthesize(
    flow: Any,
    *,
    count: int = 1,
    start: int = 0,
    rig: Any = None,
    like: Any = None,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    server: "str | Connection | None" = None,
    **options: Any,
) -> "xr.Dataset":
    """Makes particle images of a flow, with its true velocity.

    Parameters
    ----------
    flow
        "uniform", "shear", "vortices", "eddies" or "ring"; or a NetCDF file or Dataset: a result of `simulate` or
        `measure`, or any `u` and `v` on evenly spaced `y` and `x`.
    count, start
        How many samples, and the first one's index. The same seed and index always give the same sample.
    rig
        The view, bodies and shadow: a rig.toml, or the same as a mapping. By default a simulation's own.
    like
        An image, as a path or an array, whose histogram each image is given.
    output
        A folder to make, of TIFF frames and truth.nc. The result then reads from that file, and has no `frames`.
    overwrite
        Whether `output` may replace a folder of earlier samples.
    progress
        Called with the samples written and the samples in all.
    server
        HOST:PORT, or a `Client`, to make them there. A flow's file is uploaded, and the result is the same.
    {options}

    Returns
    -------
    xarray.Dataset
        `frames`, and `u`, `v`, `w` and `hidden` on the coordinates that `measure` gives for those frames.

    Examples
    --------
    >>> truth = lumipiv.synthesize("vortices", count=4)  # doctest: +SKIP
    >>> error = lumipiv.measure(truth.frames.values).u - truth.u  # doctest: +SKIP
    """
    studio = Studio(flow, check_as(SynthesisOptions, options), rig=rig, like=like)
    with connected(server) as server:
        if output is not None:
            summary = synthesize_into(
                studio, start, count, output, overwrite=overwrite, progress=progress, client=server
            )
            return open_result(summary["truth"])
        album = studio.album(start, count)
        if server is None or count > studio.most_at_once:  # which `samples` refuses
            return album.dataset(studio.samples(start, count))
        made = list(studio.batches(start, count, server))
        return album.dataset({name: np.concatenate([batch[name] for batch in made]) for name in studio.layout})


if synthesize.__doc__:
    synthesize.__doc__ = synthesize.__doc__.format(options=described(SynthesisOptions))


def synthesize_into(
    studio: "Studio",
    start: int,
    count: int,
    output: Any,
    *,
    overwrite: bool,
    progress: Progress | None,
    client: "Connection | None" = None,
) -> dict[str, Any]:
    """Writes the folder, and returns a summary."""
    album, folder = studio.album(start, count), check_folder(output, overwrite=overwrite, inputs=studio.files)
    moments = np.zeros((2, 4))

    def batches() -> Iterator[Batch]:
        done = 0
        for batch in studio.batches(start, count, client):
            yield batch
            done += len(batch["frames"])
            if "moments" in batch:
                moments[:] += np.sum([batch["moments_before"], batch["moments"]], axis=1) / count
            if progress:
                progress(done, count)

    with drafting_folder(folder, overwrite=overwrite) as draft:
        album.write(draft, batches())
    summary: dict[str, Any] = {"output": str(folder), "truth": str(folder / TRUTH), "samples": count}
    summary |= dict(zip(("images", "rows", "columns"), studio.layout["frames"][0], strict=True))
    if studio.like_moments is not None:
        summary["moments"] = {
            which: {name: None if math.isnan(one) else one for name, one in zip(histogram.MOMENTS, values, strict=True)}
            for which, values in zip(
                ("like", "before", "after"), np.r_[[studio.like_moments], moments].tolist(), strict=True
            )
        }
    return summary | {"device": client.address if client else studio.device}


class Studio:
    """Makes samples of one flow. Each depends only on what is given here and on its index.

    `flow`, `rig` and `like` are as for `synthesize`.
    """

    def __init__(self, flow: Any, options: SynthesisOptions, *, rig: Any = None, like: Any = None) -> None:
        self.options, self.device = options, choose_device(options.device)
        self.scene = scene_for(flow, options, rig)
        image = None if like is None else read_like(like)
        self._given = flow, rig, image
        self._wanted = None if image is None else np.sort(image, axis=None, kind="stable")
        self.like_moments = None if self._wanted is None else histogram.moments(self._wanted)
        self.film = self._film()
        self.grid = _grid(options, self.film.shape)
        self._values = self._check_size()
        self.mask, self.shadow, self._lamp = self._lighting()
        if self._wanted is not None and (self.mask | self.shadow).all():
            raise LumipivError("the bodies and the shadow cover the whole view, so there is no histogram to match")
        self._masked, self._hidden = (self._on_grid(region) for region in (self.mask, self.shadow))
        self._hidden &= ~self._masked
        self.files = [absolute(name) for name in (flow, like) if is_path(name) and name not in EXACT_FLOWS]
        self.files += self.scene.rig.files if self.scene.rig else []
        self.sources = {
            "flow": self.scene.origin,
            "rig": self.scene.rig and self.scene.rig.record(),
            "like": None if like is None else printable(absolute(like)) if is_path(like) else "array",
        }
        truth = (*[self.film.intervals] * (options.frames > 2), *self.grid.shape)
        self.layout: dict[str, tuple[tuple[int, ...], Any]] = {
            "frames": (
                (self.film.images, *self.film.shape),
                self.film.dtype if self._wanted is None else self._wanted.dtype,
            ),
            **dict.fromkeys("uvw", (truth, np.float32)),
            "hidden": (self.grid.shape, np.uint8),
            **dict.fromkeys(self.scene.labels, ((), np.int64)),
            **({} if like is None else dict.fromkeys(("moments_before", "moments"), ((4,), np.float64))),
        }
        self.sample_bytes = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in self.layout.values())
        self.most_at_once = max(1, MOST_BYTES // self.sample_bytes)

    def samples(self, start: int, count: int) -> Batch:
        """Samples `start` to `start + count - 1`, along the first axis of each array.

        `frames` is (count, images, H, W). `u`, `v` and `w` are on `grid`, NaN in bodies: (count, y, x), or
        (count, frames - 1, y, x) for sequences. `hidden` is 1 on `grid` in the shadow. A stored flow adds `snapshot`
        and `plane`, and `like` adds `moments_before` and `moments`.
        """
        check_span(start, count)
        if count > self.most_at_once:
            raise LumipivError(
                f"{count} samples are over the limit of {MOST_BYTES >> 30} GB at once. Ask for fewer, or give an output"
            )
        batch = {name: np.empty((count, *shape), dtype) for name, (shape, dtype) in self.layout.items()}
        batch["hidden"][:] = self._hidden
        most = max(1, BATCH_VALUES[self.device.partition(":")[0]] // self._values)
        for at in range(0, count, most):
            part = {name: values[at : at + most] for name, values in batch.items()}
            self._fill(part, range(start + at, start + min(at + most, count)))
        return batch

    def batches(self, start: int, count: int, server: "Connection | None" = None) -> Iterator[Batch]:
        """The same samples a few at a time, made here or there."""
        if server is None:
            most = max(1, WRITTEN_BYTES // self.sample_bytes)
            return (self.samples(start + done, min(most, count - done)) for done in range(0, count, most))
        from lumipiv.wire import synthesis as remote

        setup = remote.setup_for(server, self.options, *self._given)
        return ({name: one[name] for name in self.layout} for one in remote.batches(server, setup, start, count, None))

    def album(self, start: int, count: int) -> Album:
        """What turns those samples into a Dataset or a folder."""
        check_span(start, count)
        options, film = self.options, self.film
        settings = options.model_dump() | dict(zip(("rows", "columns"), film.shape, strict=True))
        settings |= {"step": self.scene.step, "exposure": film.exposure, "gain": film.camera.gain}
        attrs = self.grid.attrs(settings, self.sources, "") | {"title": "Synthetic particle images"}
        del attrs["pairing"]
        if self.like_moments is not None:
            attrs["like_moments"] = self.like_moments
        times = pair_times(range(film.intervals), "consecutive", check_options({"dt": options.dt}))
        return Album(self.layout, range(start, start + count), self.grid, times if film.frames > 2 else None, attrs)

    def _fill(self, batch: Batch, indices: range) -> None:
        film, scene, keys = self.film, self.scene, keys_for(self.options.seed, indices)
        drawn, labels = zip(*map(scene.field, indices, map(np.random.default_rng, keys)), strict=True)
        for name, values in zip(scene.labels, np.transpose(labels), strict=True):
            batch[name][:] = values
        fields = np.stack(drawn) if len(drawn) > 1 else drawn[0][None]  # a large field is not copied
        if fields.shape[1] < film.intervals:
            fields = fields.repeat(film.intervals, axis=1)
        with borrow(self.device, (id(self), film, len(indices))) as work:
            known = field = work.upload(fields)
            if not np.isfinite(fields).all():
                field = work.upload(np.array([filled(one) for one in fields], order="C"))
            keys = work.upload(keys)
            frames = work.download(film.record(work, film.follow(work, field, scene.placing, keys), self._lamp, keys))
            truth = work.download(film.truth(work, known, scene.placing, self.options.spacing))
        pace = 1 / self.grid.in_pixels(np.ones(1, np.float32))
        for part, (name, sign) in enumerate(zip("uvw", (1, -1, 1), strict=True)):
            np.multiply(self.grid.upright(truth[:, :, part]).reshape(batch[name].shape), sign * pace, out=batch[name])
            if scene.rig:
                np.copyto(batch[name], np.nan, where=self._masked)
        if self._wanted is None:
            batch["frames"][:] = frames
        else:
            self._match(batch, frames, self._wanted)

    def _match(self, batch: Batch, frames: np.ndarray, wanted: np.ndarray) -> None:
        lit = ~(self.mask | self.shadow)
        for n, sample in enumerate(frames):
            batch["frames"][n] = [histogram.match(image, lit, wanted) for image in sample]
            batch["moments_before"][n] = histogram.moments(sample[:, lit])
            batch["moments"][n] = histogram.moments(batch["frames"][n][:, lit])
        if self.options.recipe == "paper":
            batch["frames"] *= lit

    def _film(self) -> Film:
        options, scene, rig = self.options, self.scene, self.scene.rig
        optics = {field.name: getattr(options, field.name) for field in dataclasses.fields(Camera)}
        optics["gain"] = options.gain or (2 ** (options.bits - 1) if options.bits else 1)
        if self._wanted is not None:
            optics["bits"] = 0  # rounding first would leave gaps in the matched histogram
        own_exposure = rig.exposure / rig.dt if rig and rig.exposure and rig.dt else 0
        return Film(
            scene.shape,
            Camera(**optics),
            scene.fastest,
            scene.fastest_through,
            frames=options.frames,
            exposure=own_exposure if options.exposure is None else options.exposure,
            summed=options.summed,
            sheet=options.sheet,
            flat=options.profile == "flat",
            integrate=options.integrate,
        )

    def _check_size(self) -> int:
        """Returns how many values are worked on for a sample."""
        film = self.film
        values = film.images * math.prod(film.shape)
        values += 3 * film.intervals * (math.prod(self.scene.nodes) + math.prod(self.grid.shape))
        for size, limit, what, advice in (
            (film.largest, LARGEST_DIAMETER, "px across its largest particle", "diameter or size_spread"),
            (int(self.scene.step), LONGEST_STEP, "px between frames", "step"),
            (values, MOST_VALUES, "pixels and velocities", "frames, columns or rows"),
            (film.spots, MOST_SPOTS, "spots", "density, exposure, frames, columns or rows"),
            (film.effort, 32 * MOST_SPOTS, "steps of particles", "frames, step or density"),
            (int(film.spots * film.largest**2), 256 * MOST_SPOTS, "pixels under its spots", "density or diameter"),
        ):
            if size > limit:
                raise LumipivError(
                    f"a sample would have {size:,.0f} {what}, and the limit is {limit:,}. Lower {advice}"
                )
        return values + 8 * film.spots

    def _lighting(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The bodies and the shadow, (H, W), and the lamp that `Film.record` takes."""
        options, rig, shape = self.options, self.scene.rig, self.film.shape
        mask, shadow = np.zeros((2, *shape), bool)
        lamp = np.zeros((2, *shape), np.float32)
        if not rig and (options.glare or options.shadow in ("rig", "cast")):
            raise LumipivError("glare and shadows come from bodies, so they need a rig")
        beam = Beam(shape, angle_of(options.light)) if rig or options.uneven else None
        if rig and beam:
            zoom = shape[1] / rig.shape[1]
            bodies = [(body.outline + 0.5) * zoom - 0.5 for body in rig.bodies]
            for outline in bodies:
                paint(mask, outline, True)
            if options.shadow == "cast" or (options.shadow == "auto" and not rig.shadows):
                shadow = beam.beyond(bodies) > 0
            elif options.shadow != "none":
                for drawn in rig.shadows:
                    paint(shadow, (drawn.outline + 0.5) * zoom - 0.5, not drawn.lit)
            if options.glare:
                lamp[1] = options.glare * glare_on(beam.beyond(bodies))
        lamp[0] = ~(mask | shadow)
        if beam and options.uneven:
            lamp[0] *= 1 - options.uneven * beam.dimming(np.random.default_rng(options.seed))
        return mask, shadow & ~mask, lamp

    def _on_grid(self, region: np.ndarray) -> np.ndarray:
        """Whether the region has a pixel that touches each vector's place, as `measure` judges it."""
        spacing, (rows, columns) = self.options.spacing, self.grid.shape
        squares = region[: rows * spacing, : columns * spacing].reshape(rows, spacing, columns, spacing)
        middle = slice((spacing - 1) // 2, spacing // 2 + 1)
        return self.grid.upright(np.logical_or.reduce(squares[:, middle, :, middle], axis=(1, 3)))


def check_span(start: Any, count: Any) -> None:
    for name, value, least, most in ("start", start, 0, LAST_INDEX), ("count", count, 1, MOST_SAMPLES):
        if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
            raise LumipivError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")


def _grid(options: SynthesisOptions, shape: tuple[int, int]) -> Grid:
    """`measure`'s grid, at any spacing."""
    grid = Grid(check_options({"dt": options.dt, "scale": options.scale}), shape)
    pixel, spacing = grid.attrs({}, {}, "")["pixel_size"], options.spacing
    rows, columns = (np.arange(side // spacing) * spacing + (spacing - 1) / 2 for side in shape)
    grid.x, grid.y, grid.shape = columns * pixel, (shape[0] - 1 - rows[::-1]) * pixel, (len(rows), len(columns))
    return grid
