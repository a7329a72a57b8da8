"""The mean flow and its Reynolds stresses, in one pass: the public `statistics`."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import xarray as xr

from lumipiv.analysis.ensemble import Chunk, Source, ensemble_of
from lumipiv.series import Progress

STRETCHES, FEWEST_STRETCHES = 20, 5  # of the series, whose scatter gives the standard errors
STRESSES = {"uu": (0, 0), "vv": (1, 1), "uv": (0, 1)}
_NOISES = "u_noise", "v_noise"


def statistics(result: Source, *, inferred: bool = False, progress: Progress | None = None) -> xr.Dataset:
    """The mean velocity and the Reynolds stresses of a series, with their standard errors.

    A file is read once, a few fields at a time, so its length does not matter.

    Parameters
    ----------
    result
        What `measure`, `synthesize` or `simulate` gave, or its file. A simulation's planes are pooled.
    inferred
        Whether to use the vectors that a model inferred, as well as those that were measured.
    progress
        Called with the instants done and the instants in all.

    Returns
    -------
    xarray.Dataset
        On (y, x): the means `u` and `v`; the stresses `uu`, `vv` and `uv`; the standard error of each, as in `u_error`;
        `uu_denoised` and `vv_denoised` if the noise is stated; `count`; and `inferred_share`.

    Examples
    --------
    >>> found = lumipiv.statistics("run1.nc")  # doctest: +SKIP
    >>> lumipiv.plot(found, "uv")  # doctest: +SKIP
    """
    with ensemble_of(result, inferred) as ensemble:
        ensemble.need_series("statistics need")
        has_noise = all(name in ensemble.data for name in _NOISES)
        sums = _Sums(ensemble.shape)
        edges = np.linspace(0, ensemble.instants, min(STRETCHES, ensemble.instants) + 1).round().astype(int).tolist()
        for start, stop in pairwise(edges):
            sums.add_stretch(ensemble.chunks(_NOISES * has_noise, range(start, stop)))
            if progress:
                progress(stop, ensemble.instants)
        ensemble.check_some_used()
        variables = {
            name: (("y", "x"), values.astype(np.float32), _described(name, ensemble.unit))
            for name, values in sums.results(has_noise).items()
        }
        return xr.Dataset(variables | ensemble.places(), ensemble.axes(), ensemble.attrs("Mean and Reynolds stresses"))


class _Sums:
    """Of 1, u, v, uu, vv and uv at each place, about its first vector, so that a large mean costs no precision.

    Neighbouring fields may be near copies, so errors come from how whole stretches of the series differ. That needs
    the mean, which is not known until the end, so the products of each stretch's sums are kept.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self._origin = np.full((2, *shape), np.nan)
        self._totals, self._products = np.zeros((6, *shape)), np.zeros((6, 6, *shape))
        self._stretches, self._noise, self._stated = np.zeros(shape), np.zeros((2, *shape)), np.zeros((2, *shape), bool)

    def add_stretch(self, chunks: Iterable[Chunk]) -> None:
        sums = sum(map(self._sums_of, chunks), np.zeros_like(self._totals))
        self._totals += sums
        self._stretches += sums[0] > 0
        for row, one in zip(self._products, sums, strict=True):
            row += one * sums

    def _sums_of(self, chunk: Chunk) -> np.ndarray:
        velocity = np.stack([chunk.values["u"], chunk.values["v"]])
        if (unset := np.isnan(self._origin[0]) & chunk.used.any(0)).any():
            self._origin[:, unset] = velocity[:, chunk.used.argmax(0)[unset], *np.nonzero(unset)]
        parts = np.where(chunk.used, velocity - self._origin[:, None], 0)
        for part, name in enumerate(_NOISES):
            if name in chunk.values:
                self._noise[part] += np.nansum(np.square(chunk.values[name], dtype=float), axis=0)
                self._stated[part] |= np.isfinite(chunk.values[name]).any(0)
        products = [np.einsum("nyx,nyx->yx", parts[a], parts[b]) for a, b in STRESSES.values()]
        return np.array([chunk.used.sum(0), *parts.sum(1), *products])

    @np.errstate(invalid="ignore", divide="ignore")
    def results(self, has_noise: bool) -> dict[str, np.ndarray]:
        count, moments = self._totals[0], self._totals / self._totals[0]
        means, unbiased, found = moments[1:3], np.where(count > 1, count / (count - 1), np.nan), {}
        for part, name in enumerate("uv"):
            found[name] = self._origin[part] + means[part]
            found[f"{name}_error"] = self._error([(0, -means[part]), (1 + part, 1)])
        for row, (name, (a, b)) in enumerate(STRESSES.items(), start=3):
            stress = moments[row] - means[a] * means[b]
            found[name] = unbiased * (np.maximum(stress, 0) if a == b else stress)
            weights = [(0, means[a] * means[b] - stress), (1 + a, -means[b]), (1 + b, -means[a]), (row, 1)]
            found[f"{name}_error"] = unbiased * self._error(weights)
            if has_noise and a == b:
                found[f"{name}_denoised"] = np.where(self._stated[a], found[name] - self._noise[a] / count, np.nan)
        return found

    def _error(self, weights: list[tuple[int, np.ndarray | int]]) -> np.ndarray:
        """`weights` turn a stretch's sums into its departure from the statistic, times its count."""
        scatter = sum(one * other * self._products[row, column] for row, one in weights for column, other in weights)
        variance = np.maximum(scatter, 0) * self._stretches / (self._stretches - 1) / self._totals[0] ** 2
        return np.where(self._stretches >= FEWEST_STRETCHES, np.sqrt(variance), np.nan)


def _described(name: str, unit: str) -> dict[str, str]:
    quantity, _, kind = name.partition("_")
    meaning = f"Reynolds stress {quantity[0]}'{quantity[1]}'" if quantity in STRESSES else f"mean of {quantity}"
    meanings = {"": meaning, "error": f"standard error of the {meaning}", "denoised": f"{meaning} without the noise"}
    return {"long_name": meanings[kind], "units": f"({unit})^2" if quantity in STRESSES else unit}
