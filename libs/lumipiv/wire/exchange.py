"""The client's side of one stream: it sends, receives and reconnects in threads of its own."""

import logging
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import grpc

from lumipiv.io.masks import Exclusion
from lumipiv.results import Grid
from lumipiv.shots import Answer, Shot
from lumipiv.single_images import with_units
from lumipiv.v1.inference_pb2 import StreamRequest, StreamResponse
from lumipiv.v1.inference_pb2_grpc import InferenceServiceStub
from lumipiv.wire.connection import Connection
from lumipiv.wire.inference import MOST_MESSAGE_BYTES, Setup, check_shot, decode_rows, encode_shots
from lumipiv.wire.ledger import Ledger
from lumipiv.wire.models import Models
from lumipiv.wire.status import Code, Refusal
from lumipiv.wording import listed

log = logging.getLogger(__name__)

MOST_FRUITLESS = 10  # connections, lest a pair that brings the gateway down be sent for ever


class Exchange:
    def __init__(
        self, connection: Connection, setup: Setup, shots: Iterable[Shot], exclusions: Sequence[Exclusion] = ()
    ) -> None:
        """`exclusions` join the setup's images once the first shot gives them a size."""
        self._connection, self._setup, self._shots, self._exclusions = connection, setup, shots, exclusions
        self._opening: StreamRequest | None = None
        self._ledger = Ledger(setup.options, live=setup.live)
        self._changed = threading.Condition()  # guards all that follows, and the ledger
        self._answers: deque[Answer] = deque()
        self._skipped: list[int] = []
        self._call: Any = None
        self._attempt = self._fruitless = 0
        self._source_ended = self._finished = False
        self._error: BaseException | None = None
        self._grid: Grid
        self._attrs: dict[str, Any]

    def __iter__(self) -> Iterator[Answer]:
        for work in self._pump, self._converse:
            threading.Thread(target=work, name="lumipiv-stream", daemon=True).start()  # a camera may never return
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._answers or self._finished)
                    if not self._answers:
                        break
                    answer = self._answers.popleft()
                    self._changed.notify_all()
                yield answer
        finally:
            self._finish()
        if self._error:
            raise self._error

    def _finish(self) -> None:
        with self._changed:
            self._finished = True
            self._changed.notify_all()
            if self._call:
                self._call.cancel()

    def _pump(self) -> None:
        last = None
        try:
            for shot in self._shots:
                check_shot(shot, last)
                if last is None:
                    self._begin(shot)
                last = shot
                with self._changed:
                    self._ledger.add(shot)
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._ledger.has_room or self._finished)
                    if self._finished:
                        return
        except BaseException as error:  # raised to the reader, after the answers that came before it
            self._error = self._error or error
        with self._changed:
            self._source_ended = True
            self._changed.notify_all()

    def _begin(self, shot: Shot) -> None:
        if shot.pixels.nbytes > MOST_MESSAGE_BYTES - 4096:
            raise Refusal(
                f"{shot.pixels.nbytes / 2**20:.0f} MiB of pixels is over the server's limit of "
                f"{MOST_MESSAGE_BYTES // 2**20} MiB a message. Measure a region, or measure without a server",
                Code.RESOURCE_EXHAUSTED,
            )
        image, options = shot.pixels.shape[-2:], with_units(self._setup.options, shot.pixels.shape[-2:])
        masks = {exclusion.option: exclusion.still(image) for exclusion in self._exclusions}
        setup = replace(self._setup, images={**self._setup.images, **masks})
        self._grid = setup.fit(image)
        settings = options.record() | {exclusion.option: exclusion.origin for exclusion in self._exclusions}
        settings |= {"model_sha256": options.model.sha256} if options.model else {}
        pairing = "double" if options.pairing == "auto" else options.pairing
        self._attrs = self._grid.attrs(settings, {"stream": setup.name}, pairing)
        self._opening = StreamRequest(setup=setup.message())

    def _converse(self) -> None:
        try:
            while not self._finished:
                try:
                    self._try_once()
                    return
                except grpc.RpcError as error:
                    if not self._finished:
                        self._connection.wait_out(error)
                    if self._fruitless >= MOST_FRUITLESS:
                        message = f"the stream broke {MOST_FRUITLESS} times in a row with no answer"
                        raise Refusal(message, Code.UNAVAILABLE) from error
        except BaseException as error:
            self._error = error
        finally:
            self._finish()

    def _try_once(self) -> None:
        if model := self._setup.options.model:  # each time, since a long stream may outlast an upload
            Models(self._connection).offer(model)
        with self._changed:
            if self._finished:
                return
            self._attempt += 1
            self._ledger.rewind()
            self._changed.notify_all()
            stream = InferenceServiceStub(self._connection.channel).Stream
            self._call = stream(self._requests(self._attempt), metadata=self._connection.metadata)
        if self._call.initial_metadata():
            self._connection.answered()
            self._fruitless += 1
        for response in self._call:
            self._fruitless = 0
            self._receive(response)

    def _requests(self, attempt: int) -> Iterator[StreamRequest]:
        def is_over() -> bool:
            all_is_sent = self._source_ended and not self._ledger.has_unsent
            return all_is_sent or self._finished or attempt != self._attempt

        is_first = True
        while True:
            with self._changed:
                self._changed.wait_for(lambda: is_over() or self._ledger.may_send)
                if is_over():
                    return
                shots = self._ledger.take()
            if is_first and self._opening:
                is_first = False
                yield self._opening
            # A live stream's newest frames go together even if they are large, but never past the limit.
            for group in [shots] if len(shots) * shots[0].pixels.nbytes < MOST_MESSAGE_BYTES / 2 else zip(shots):
                request = StreamRequest()
                request.frames.arrow_ipc = encode_shots(group)
                yield request

    def _receive(self, response: StreamResponse) -> None:
        rows = decode_rows(response.fields.arrow_ipc) if response.HasField("fields") else []
        if rows and (model := self._setup.options.model) and response.model_sha256 != model.sha256:
            raise Refusal(f"the server's {model} is not the model that the stream began with", Code.FAILED_PRECONDITION)
        if response.unpaired and not self._setup.live:
            log.warning("for want of a partner, no pair begins at frame %s", listed(response.unpaired))
        with self._changed:
            if not self._setup.live:
                self._changed.wait_for(lambda: len(self._answers) < 2 or self._finished)
            elif rows and len(self._answers) > 1:  # the reader is behind
                self._skipped[:0] = [number for old in self._answers for number in (*old.skipped, old.sequence)]
                self._answers.clear()
            for sequence, timestamp, failure, field in rows:
                latency = self._ledger.age(sequence)
                *skipped, _ = self._skipped + self._ledger.settle(sequence)
                self._skipped = []
                answer = Answer(sequence, timestamp, field, failure, tuple(skipped), latency, self._grid, self._attrs)
                self._answers.append(answer)
            self._ledger.pace(len(response.skipped))
            if response.skipped or response.unpaired:
                self._skipped += self._ledger.settle(max([*response.skipped, *response.unpaired]))
            self._changed.notify_all()
