"""Proper orthogonal decomposition by the method of snapshots, with gaps: the public `pod`."""

import math
from typing import Any

import numpy as np
import xarray as xr
from scipy import linalg

from lumipiv.analysis.derivatives import vorticity, vorticity_unit
from lumipiv.analysis.ensemble import Ensemble, Source, ensemble_of, whole_number
from lumipiv.errors import LumipivError
from lumipiv.wording import suggestion

MOST_FIELDS, MOST_VALUES = 5000, 2**28
LEAST_KNOWN = 0.5  # share of a place's values, and of a field's, below which it is left out
RANKS = 1, 2, 3, 4, 6, 8, 12, 16  # of the modes that fill gaps. All at once would learn the first guess's errors.
ROUNDS, SETTLED = 15, 1e-3  # at each rank, and the change in the gaps, over the rms fluctuation, that ends them
_PARTS = {"velocity": ("u", "v"), "vorticity": ("vorticity",)}


def pod(result: Source, of: str = "velocity", *, modes: int = 6, inferred: bool = False) -> xr.Dataset:
    """The modes that hold most of a series' fluctuation about its mean (Sirovich's method of snapshots).

    Places and fields that are mostly gaps are left out. Other gaps are filled from the leading modes, again and again,
    as in Everson and Sirovich's gappy POD. The series is held in memory: at most 5,000 fields and 2**28 values.

    Parameters
    ----------
    result
        What `measure`, `synthesize` or `simulate` gave, or its file. Each of a simulation's planes is a field.
    of
        "velocity" or "vorticity".
    modes
        How many to return.
    inferred
        Whether to use the vectors that a model inferred, as well as those that were measured.

    Returns
    -------
    xarray.Dataset
        `u` and `v`, or `vorticity`, on (mode, y, x), each at its rms size; their means, as in `u_mean`; each mode's
        share of the `energy`; its `coefficient` in each field, of variance 1; `count`; and `inferred_share`.

    Examples
    --------
    >>> found = lumipiv.pod("run1.nc", "vorticity")  # doctest: +SKIP
    >>> lumipiv.plot(found.sel(mode=1), "vorticity")  # doctest: +SKIP
    """
    if of not in tuple(_PARTS):
        raise LumipivError(f"of: there is no {of!r}. {suggestion(str(of), _PARTS)}")
    modes = whole_number("modes", modes, 1, MOST_FIELDS)
    with ensemble_of(result, inferred) as ensemble:
        ensemble.need_series("POD needs")
        snapshots = _read(ensemble, of)
        fields, places = _mostly_known(np.isfinite(snapshots))
        snapshots = snapshots[np.ix_(fields, places)]
        if modes > (most := min(len(snapshots) - 1, snapshots.shape[1])):
            raise LumipivError(f"modes: the fields that can be used give at most {most}, not {modes}")
        gaps = np.isnan(snapshots)
        mean = _centre_and_fill(snapshots, gaps)
        energy, coefficients, shapes = _decompose(snapshots, modes)
        variables = _fields(ensemble, of, _spread(mean, places), _spread(shapes, places)) | ensemble.places()
        variables["energy"] = "mode", energy, {"long_name": "share of the mean square fluctuation", "units": "1"}
        along = _spread(coefficients.T, fields).reshape(modes, *(ensemble.data.sizes[one] for one in ensemble.along))
        variables["coefficient"] = ("mode", *ensemble.along), along, {"long_name": "weight of the mode", "units": "1"}
        attrs = ensemble.attrs(f"POD of {of}", of=of, modes=modes)
        attrs |= {"fields_left_out": int((~fields).sum()), "gaps_filled": float(gaps.mean())}
        return xr.Dataset(variables, {"mode": np.arange(1, modes + 1)} | ensemble.axes() | ensemble.labels(), attrs)


def _read(ensemble: Ensemble, of: str) -> np.ndarray:
    """A row for each field."""
    width = len(_PARTS[of]) * math.prod(ensemble.shape)
    if ensemble.fields > MOST_FIELDS or ensemble.fields * width > MOST_VALUES:
        raise LumipivError(
            f"POD takes at most {MOST_FIELDS:,} fields and {MOST_VALUES:,} values, not {ensemble.fields:,} and "
            f"{ensemble.fields * width:,}. Choose a region or fewer fields, as with result.isel(t=slice(None, None, 4))"
        )
    x, y = ensemble.data.x.values, ensemble.data.y.values
    if any(len(steps) and np.ptp(steps) > 0.01 * abs(steps).max() for steps in (np.diff(x), np.diff(y))):
        raise LumipivError("POD weighs all places alike, so x and y must be evenly spaced. Dataset.interp can do that")
    snapshots, done = np.empty((ensemble.fields, width), np.float32), 0
    for chunk in ensemble.chunks():
        u, v = chunk.values["u"], chunk.values["v"]
        values = vorticity(u, v, x, y) if of == "vorticity" else np.stack([u, v], axis=1)
        snapshots[done : done + len(u)] = values.reshape(len(u), -1)
        done += len(u)
    ensemble.check_some_used()
    return snapshots


def _mostly_known(known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which rows and which columns to keep. A pair that failed counts against no place."""
    places = known.sum(0) >= max(2, LEAST_KNOWN * known.any(1).sum())
    fields = (known & places).sum(1) >= max(1, LEAST_KNOWN * places.sum())
    places &= known[fields].any(0)
    if fields.sum() < 2:
        raise LumipivError(
            "there are too many gaps for POD: it needs places that are known in at least half the fields"
        )
    return fields, places


def _centre_and_fill(snapshots: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """In place. Returns the mean that was taken away."""
    snapshots[gaps] = 0
    mean = snapshots.sum(0, float) / (~gaps).sum(0)
    snapshots -= mean
    snapshots[gaps] = 0
    size = math.sqrt(np.einsum("ij,ij->i", snapshots, snapshots).sum(dtype=float) / snapshots.size)
    if size <= 1e-6 * math.sqrt(np.square(mean).mean()):  # float32's rounding
        raise LumipivError("the fields are all the same, so there is no fluctuation to decompose")
    # Few fields could be fitted whatever their gaps held.
    ranks = [rank for rank in RANKS if rank <= min(snapshots.shape) / 4] if gaps.any() else []
    basis = np.random.default_rng(0).standard_normal((len(snapshots), max(ranks, default=0) + 4), np.float32)
    for rank in ranks:
        for _ in range(ROUNDS):
            basis, change = _refill(snapshots, gaps, basis, rank)
            shift = snapshots.mean(0, float)
            snapshots -= shift.astype(np.float32)
            mean += shift
            if change < SETTLED * size:
                break
    return mean


def _refill(snapshots: np.ndarray, gaps: np.ndarray, basis: np.ndarray, rank: int) -> tuple[np.ndarray, float]:
    """Takes `basis` one step of subspace iteration on, and fills the gaps from it. Gives their rms change too."""
    basis = linalg.qr(snapshots @ (basis.T @ snapshots).T, mode="economic")[0]
    shapes = basis.T @ snapshots
    energies, turn = (one[..., ::-1] for one in linalg.eigh(shapes.astype(float) @ shapes.T))
    # A mode that hardly stands above the next is mostly noise, and gets as little weight.
    weights = (1 - energies[rank] / energies[:rank].clip(1e-12 * energies[0])).clip(0, 1)
    mixing = (basis @ (turn[:, :rank] * weights) @ turn[:, :rank].T).astype(np.float32)
    change = 0.0
    for rows in np.array_split(np.arange(len(snapshots)), math.ceil(min(snapshots.size / 2**22, len(snapshots)))):
        part = slice(rows[0], rows[-1] + 1)
        step = (mixing[part] @ shapes - snapshots[part]) * gaps[part]
        snapshots[part] += step
        change += float(np.vdot(step, step))
    return basis, math.sqrt(change / np.count_nonzero(gaps))


def _decompose(snapshots: np.ndarray, modes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each mode's share of the energy, its coefficients as a column, and its shape as a row."""
    count, products = len(snapshots), (snapshots @ snapshots.T).astype(float)
    energies, vectors = (one[..., ::-1] for one in linalg.eigh(products, subset_by_index=(count - modes, count - 1)))
    shapes = vectors.T.astype(np.float32) @ snapshots / math.sqrt(count)
    signs = np.where(shapes.max(1) >= -shapes.min(1), 1, -1)  # a mode's largest value is positive
    return energies.clip(0) / np.trace(products), vectors * signs * math.sqrt(count), shapes * signs[:, None]


def _spread(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Along the last axis, with NaN for what was left out."""
    whole = np.full((*values.shape[:-1], len(kept)), np.nan, np.float32)
    whole[..., kept] = values
    return whole


def _fields(ensemble: Ensemble, of: str, mean: np.ndarray, shapes: np.ndarray) -> dict[str, Any]:
    names, unit = _PARTS[of], ensemble.unit
    unit = vorticity_unit(unit) if of == "vorticity" else unit
    mean, shapes = (one.reshape(*one.shape[:-1], len(names), *ensemble.shape) for one in (mean, shapes))
    variables: dict[str, Any] = {}
    for part, name in enumerate(names):
        variables[name] = ("mode", "y", "x"), shapes[:, part], {"long_name": f"{name} of the mode", "units": unit}
        variables[f"{name}_mean"] = ("y", "x"), mean[part], {"long_name": f"mean of {name}", "units": unit}
    return variables
