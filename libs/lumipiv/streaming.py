"""A recording or a camera, measured by a server as it comes: the public `stream`."""

import json
import logging
import os
import threading
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lumipiv.feeds.choice import default_name, open_feed
from lumipiv.io.recorder import Recorder
from lumipiv.options import check_options
from lumipiv.shots import Answer

if TYPE_CHECKING:
    from lumipiv.wire.client import Client

log = logging.getLogger(__name__)


def stream(
    source: Any,
    *,
    server: "str | Client | None" = None,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Generator[Answer, None, None]:
    """Has a server measure a source pair by pair, and yields each pair's `Answer`.

    Parameters
    ----------
    source
        Any recording that `measure` takes, a folder that a camera is writing to, or an rtsp:// address.
    server
        HOST:PORT, or a `Client`. By default $LUMIPIV_SERVER, or else 127.0.0.1:7450.
    output
        A NetCDF file, which gets all that was answered when the loop ends, for whatever reason.
    overwrite
        Whether `output` may replace a file, or the unfinished work of another run.
    live
        Skip to the newest pair when the server is behind. Otherwise nothing is lost.
    name
        What the live page calls the stream.
    watch
        Whether to follow a folder as it grows. By default, if it is empty or is seen to grow.
    idle
        End once a camera has sent nothing for this long, such as "10s".
    speed, loop
        For a recording: a factor on its rate, or "max", and whether to repeat it for ever.
    options
        Those of `measure`, except `device`.

    Examples
    --------
    >>> for answer in lumipiv.stream("camera", watch=True, idle="10s", output="run.nc"):  # doctest: +SKIP
    ...     print(answer.sequence, answer.dataset().u.mean().item())
    """
    from lumipiv.wire.client import Client

    with ExitStack() as stack:
        client = server if isinstance(server, Client) else stack.enter_context(Client(server))
        recorder = None if output is None else stack.enter_context(closing(Recorder(output, overwrite=overwrite)))
        try:
            yield from answers(source, client, recorder, **options)
        finally:
            if recorder and recorder.has_answers:
                recorder.finish()


def answers(
    source: Any,
    client: "Client",
    recorder: Recorder | None,
    *,
    live: bool = False,
    name: str | None = None,
    watch: bool | None = None,
    idle: str | None = None,
    speed: float | str | None = None,
    loop: bool = False,
    **options: Any,
) -> Generator[Answer, None, None]:
    """Each is given to the recorder before it is yielded."""
    given = {option: value for option, value in options.items() if value is not None}
    check_options(options)
    client.check()  # before a camera is waited for
    if "model" in given:
        given["model"] = client.models.resolved(given["model"])
    stop, was_failing, frames = threading.Event(), False, None
    try:
        feed = open_feed(source, given, stop, live=live, watch=watch, idle=idle, speed=speed, loop=loop)
        attrs = feed.job.layout.attrs | {"sources": json.dumps(feed.origin)}
        in_a_row = feed.job.recording.may_hide_lost_frames
        for answer, frames in feed.answers(client, live=live, name=default_name(source) if name is None else name):
            if recorder:
                recorder.add(answer, frames, attrs, in_a_row=in_a_row)
            if answer.failure and not was_failing:  # once, since a laser may be off for hours
                log.warning("pair %d failed (%s + %s): %s", answer.sequence, *frames, answer.failure)
            was_failing = bool(answer.failure)
            yield replace(answer, attrs=attrs)
    except (KeyboardInterrupt, GeneratorExit):
        if frames and feed.newest and (newest := feed.newest()) != frames[1]:
            log.warning("stopped at %s, though frames up to %s had come", frames[1], newest)
        raise
    finally:
        stop.set()
