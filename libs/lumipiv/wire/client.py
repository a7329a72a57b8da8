"""The Python client of a lumipiv server."""

import operator
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io.images import grey
from lumipiv.io.masks import Exclusion
from lumipiv.measurement import measure
from lumipiv.options import check_as, check_options
from lumipiv.shots import Answer, Shot
from lumipiv.single_images import with_pairing
from lumipiv.synthesis_options import SynthesisOptions
from lumipiv.wire.connection import PATIENCE, Connection
from lumipiv.wire.exchange import Exchange
from lumipiv.wire.inference import EXCLUSIONS, Setup, options_message
from lumipiv.wire.jobs import Jobs
from lumipiv.wire.models import Models
from lumipiv.wire.synthesis import batches, setup_for

if TYPE_CHECKING:
    import xarray as xr


class Client(Connection):
    """A connection to `lumipiv serve`. Threads may share it.

    Parameters
    ----------
    server
        HOST:PORT. By default $LUMIPIV_SERVER, or else 127.0.0.1:7450.
    token
        The server's token, if it has one. By default $LUMIPIV_TOKEN.
    ca
        A file with the certificate to trust. By default $LUMIPIV_CA, or else the public authorities. TLS is always
        used off loopback, and on it where `ca` is given.
    patience
        Seconds to keep trying when a server that has answered goes away.

    Examples
    --------
    >>> with lumipiv.Client() as client:  # doctest: +SKIP
    ...     for answer in client.stream(camera_frames(), pairing="consecutive", dt="1ms"):
    ...         print(answer.sequence, answer.values["u"].shape)
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        ca: str | os.PathLike[str] | None = None,
        patience: float = PATIENCE,
    ) -> None:
        super().__init__(server, token, ca, patience)
        self.jobs, self.models = Jobs(self), Models(self)

    def measure(self, source: Any, **options: Any) -> "xr.Dataset":
        """`lumipiv.measure`, on the server."""
        return measure(source, server=self, **options)

    def stream(
        self,
        shots: Iterable[Any],
        *,
        live: bool = False,
        name: str = "",
        still: np.ndarray | None = None,
        **options: Any,
    ) -> Iterator[Answer]:
        """Measures frames or pairs as they come, and yields each pair's `Answer` once and in order.

        Parameters
        ----------
        shots
            Frames (H, W), or pairs (2, H, W), or `Shot`s that add their numbers and times. They are taken in another
            thread, and copied, so a camera may reuse its buffer. Frames need `pairing`: consecutive or double.
        live
            Whether to skip to the newest pair when the server or the reader is behind. Otherwise `shots` is slowed.
        name
            What the live page calls the stream.
        still
            A background to subtract, the size of the region: (h, w), or (2, h, w) with one for each pulse.
        options
            Those of `measure`, except `range` and `device`. `mask` and `hidden` are one for all pairs. `model` may
            also be a name in the server's store, and the stream keeps to the version that it begins with.
        """
        checked = check_options(options)
        if checked.model:
            checked = with_pairing(checked.model_copy(update={"model": self.models.resolved(checked.model)}))
        exclusions = [Exclusion(name, options[name]) for name in EXCLUSIONS if options.get(name) is not None]
        if any(exclusion.moves for exclusion in exclusions):
            raise LumipivError("a stream takes one mask for all its pairs. Put one that moves in each pair's Shot")
        images = {} if still is None else {"background": np.array([still] * 2 if np.ndim(still) == 2 else still, "f4")}
        options_message(checked)  # so that a mistake is raised here, and not by the first answer
        return iter(Exchange(self, Setup(checked, images, live, name), _as_shots(shots), exclusions))

    def samples(
        self,
        flow: Any,
        *,
        start: int = 0,
        count: int | None = None,
        batch: int | None = None,
        rig: Any = None,
        like: Any = None,
        **options: Any,
    ) -> Iterator[dict[str, np.ndarray]]:
        """Streams batches of synthetic samples from any index, without end unless `count` is given.

        `flow` is an exact flow's name, a NetCDF file, which is uploaded, or a job that has succeeded. The rest is as
        for `synthesize`. A batch has `index`, `frames`, `u`, `v`, `w` and `hidden`, as read-only arrays.
        """
        setup = setup_for(self, check_as(SynthesisOptions, options), flow, rig, like)
        return batches(self, setup, start, count, batch)


def _as_shots(items: Iterable[Any]) -> Iterator[Shot]:
    following = 0
    for item in items:
        shot = item if isinstance(item, Shot) else Shot(item, following)
        following = shot.sequence + 1
        regions = (None if one is None else np.array(one, bool, ndmin=3) for one in (shot.mask, shot.hidden))
        yield Shot(_copied(shot.pixels), operator.index(shot.sequence), float(shot.timestamp), *regions)


def _copied(pixels: Any) -> np.ndarray:
    """A grey frame or pair that is ours to keep."""
    try:
        frames = [grey(np.asanyarray(frame)) for frame in (pixels if len(pixels) == 2 else [pixels])]
        return np.stack(frames) if len(frames) == 2 else frames[0].copy()
    except (TypeError, ValueError) as error:
        raise LumipivError(f"a stream takes frames (H, W) or pairs (2, H, W) of numbers: {error}") from None
