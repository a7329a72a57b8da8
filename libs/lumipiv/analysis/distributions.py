"""How often each value occurs: the public `pdf`."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from lumipiv.analysis.ensemble import INFERRED_SHARE, Ensemble, Source, ensemble_of, two_numbers, whole_number
from lumipiv.errors import LumipivError
from lumipiv.wording import suggestion

MOST_BINS = 100_000
_QUANTITIES = "u", "v", "speed"


def pdf(
    result: Source, of: str = "u", *, bins: int = 100, limits: Sequence[float] | None = None, inferred: bool = False
) -> xr.Dataset:
    """The probability density of a velocity, over every place and field of a result.

    Parameters
    ----------
    result
        What `measure`, `synthesize` or `simulate` gave, or its file. Choose a region with `result.sel`.
    of
        "u", "v" or "speed".
    bins, limits
        How many bins, between the least and the most. By default those of the values, for which they are read twice.
    inferred
        Whether to use the vectors that a model inferred, as well as those that were measured.

    Returns
    -------
    xarray.Dataset
        `density`, `count` and `inferred_share`, on the middles of the bins. The density is of all the values, so it
        adds up to less than 1 if some lie outside the limits.

    Examples
    --------
    >>> lumipiv.pdf("run1.nc", "u").density.plot()  # doctest: +SKIP
    """
    if of not in _QUANTITIES:
        raise LumipivError(f"of: there is no {of!r}. {suggestion(str(of), _QUANTITIES)}")
    bins = whole_number("bins", bins, 1, MOST_BINS)
    span = _span(result, of, inferred) if limits is None else two_numbers("limits", limits, "the least and the most")
    if span[0] >= span[1]:
        raise LumipivError(f"limits: the least comes first, and is under the most, unlike in {limits!r}")
    edges, counts, guessed = np.linspace(span[0], span[1], bins + 1), np.zeros(bins, np.int64), np.zeros(bins)
    with ensemble_of(result, inferred) as ensemble:
        for values, shares in _values(ensemble, of):
            counts += np.histogram(values, bins, tuple(span))[0]
            guessed += np.histogram(values, bins, tuple(span), weights=shares)[0]
        density = counts / ensemble.count.sum() / np.diff(edges)
        variables = {
            "density": (of, density, {"long_name": "probability density", "units": f"1/({ensemble.unit})"}),
            "count": (of, counts, {"long_name": "vectors in the bin", "units": "1"}),
            "inferred_share": (of, guessed / np.where(counts, counts, np.nan), INFERRED_SHARE),
        }
        middles = of, (edges[1:] + edges[:-1]) / 2, {"units": ensemble.unit}
        return xr.Dataset(variables, {of: middles}, ensemble.attrs(f"PDF of {of}", bins=bins, limits=span.tolist()))


def _values(ensemble: Ensemble, of: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Those that are used, and the share inferred of each."""
    for chunk in ensemble.chunks():
        values = np.hypot(chunk.values["u"], chunk.values["v"]) if of == "speed" else chunk.values[of]
        yield values[chunk.used].astype(float), chunk.inferred[chunk.used].astype(float)
    ensemble.check_some_used()


def _span(result: Source, of: str, inferred: bool) -> np.ndarray:
    least, most = np.inf, -np.inf
    with ensemble_of(result, inferred) as ensemble:
        for values, _ in _values(ensemble, of):
            least, most = values.min(initial=least), values.max(initial=most)
    return np.array([least, most]) + np.array([-0.5, 0.5]) * (abs(most) or 1) * (least == most)
