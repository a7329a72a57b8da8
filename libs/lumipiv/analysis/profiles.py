"""Values along a straight line: the public `profile`."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from lumipiv.analysis.ensemble import INFERRED_SHARE, Source, ensemble_of, two_numbers, whole_number
from lumipiv.errors import LumipivError

MOST_POINTS = 100_000
NEAR = 1e-4  # of the gap between vectors, within which a point is on one


def profile(
    result: Source, start: Sequence[float], end: Sequence[float], *, points: int | None = None, inferred: bool = False
) -> xr.Dataset:
    """Every quantity of a result along a straight line, by linear interpolation. It never reaches across a gap.

    Parameters
    ----------
    result
        What `statistics`, `measure`, `synthesize` or `simulate` gave, or its file.
    start, end
        The line's ends, as (x, y) in the result's units.
    points
        How many, evenly spaced. By default, one for each row or column that the line crosses.
    inferred
        Whether to use the vectors that a model inferred. Statistics keep those that they were made with.

    Returns
    -------
    xarray.Dataset
        On `distance` from the start, and on the result's `t` if it has one, with `inferred_share`.

    Examples
    --------
    >>> centreline = lumipiv.profile(lumipiv.statistics("flow.nc"), (0.5, 0), (5, 0))  # doctest: +SKIP
    """
    ends = np.array([two_numbers(name, end, "x and y") for name, end in (("start", start), ("end", end))])
    with ensemble_of(result, inferred) as ensemble:
        data = ensemble.data
        if points is None:
            crossed = max(np.ptp(_among(data, name, axis)) for name, axis in zip("xy", ends.T, strict=True))
            points = max(2, round(crossed) + 1)
        x, y = np.linspace(ends[0], ends[1], whole_number("points", points, 2, MOST_POINTS)).T
        rows, columns = _among(data, "y", y), _among(data, "x", x)
        names = tuple(
            str(name)
            for name, one in data.data_vars.items()
            if set(one.dims) == set(ensemble.dims)
            and one.dtype.kind in "fiu"
            and name not in ("status", "inferred_share")
        )
        parts: dict[str, list[np.ndarray]] = {name: [] for name in (*names, "inferred_share")}
        for chunk in ensemble.chunks(names):
            for name, values in (
                chunk.values | {"inferred_share": np.where(chunk.used, chunk.inferred, np.nan)}
            ).items():
                parts[name].append(_between(values, rows, columns))
        ensemble.check_some_used()
        shape = *(data.sizes[name] for name in ensemble.along), points
        found = {name: np.concatenate(part).reshape(shape) for name, part in parts.items()}
        if np.isnan(found["u"]).all():
            raise LumipivError(
                "the line lies wholly in a gap" + ". If a model filled it, pass inferred=True" * (not inferred)
            )
        described = {name: _without_links(data[name].attrs) for name in names} | {"inferred_share": INFERRED_SHARE}
        length = {"long_name": "distance along the line", "units": data.x.attrs.get("units", "px")}
        coordinates = {"distance": ("distance", np.hypot(x - x[0], y - y[0]), length)}
        coordinates |= {"x": ("distance", x, data.x.attrs), "y": ("distance", y, data.y.attrs)}
        return xr.Dataset(
            {name: ((*ensemble.along, "distance"), values, described[name]) for name, values in found.items()},
            coordinates | ensemble.labels(),
            ensemble.attrs("Profile", float(np.nanmean(found["inferred_share"])), ends=ends.tolist(), points=points),
        )


def _without_links(attrs: dict[str, str]) -> dict[str, str]:
    return {name: attrs[name] for name in ("long_name", "units") if name in attrs}


def _among(data: xr.Dataset, name: str, places: np.ndarray) -> np.ndarray:
    """Places as fractional indices along an axis."""
    axis = data[name].values.astype(float)
    order = np.argsort(axis)
    least, most = axis[order[[0, -1]]]
    slack = NEAR * (most - least) / len(axis)
    if places.min() < least - slack or places.max() > most + slack:
        unit = data[name].attrs.get("units", "px")
        raise LumipivError(f"the line leaves the field, whose {name} runs from {least:.8g} to {most:.8g} {unit}")
    indices = np.interp(places, axis[order], order)
    return np.where(abs(indices - indices.round()) < NEAR, indices.round(), indices)


def _between(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A point on a row or column takes nothing from the next, which may be a gap."""
    (below, above), (left, right) = ((np.floor(one).astype(int), np.ceil(one).astype(int)) for one in (rows, columns))
    lower, upper = (
        values[:, row, left] + (columns - left) * (values[:, row, right] - values[:, row, left])
        for row in (below, above)
    )
    return lower + (rows - below) * (upper - lower)
