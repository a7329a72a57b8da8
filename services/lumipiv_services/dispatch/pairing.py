"""Pairs a stream's frames by their numbers."""

from collections import deque
from collections.abc import Iterable

from lumipiv.errors import LumipivError
from lumipiv.options import Options
from lumipiv.shots import Shot, partner
from lumipiv.wire.inference import MOST_MESSAGE_BYTES
from lumipiv.wire.status import Code, Refusal

MOST_SKIP = 1000


class Pairer:
    def __init__(self, options: Options, first: Shot) -> None:
        self._options = options
        self._held: deque[Shot] = deque()  # frames that await their partners
        if first.pixels.ndim == 3 or options.pairing == "single":
            return
        if options.pairing not in ("consecutive", "double"):
            raise LumipivError(
                "single frames need the option pairing: consecutive (0 with 1, 1 with 2) or double (0 with 1, 2 with 3)"
            )
        if options.pairing == "double" and options.skip:
            raise LumipivError("skip is for consecutive frames, but pairing is double")
        if options.pairing == "consecutive" and options.rate:
            raise LumipivError("rate is for double pulses, but pairing is consecutive")
        if options.skip > MOST_SKIP or options.skip * first.pixels.nbytes > MOST_MESSAGE_BYTES:
            raise Refusal("skip would hold too many frames. Send the pairs themselves", Code.RESOURCE_EXHAUSTED)

    def add(self, shots: Iterable[Shot]) -> tuple[list[Shot], list[int]]:
        """The pairs that are now whole, and the frames that will never begin or end one."""
        pairs, unpaired = [], []
        for shot in shots:
            if shot.pixels.ndim == 3:
                pairs.append(shot)
                continue
            if self._options.pairing == "single":
                pairs.append(shot._replace(pixels=(shot.pixels, shot.pixels)))  # type: ignore[arg-type]
                continue
            while self._held and self._awaited() < shot.sequence:
                unpaired.append(self._held.popleft().sequence)
            begins_a_pair = partner(shot.sequence, self._options) is not None
            if self._held and self._awaited() == shot.sequence:
                first = self._held.popleft()
                middle = (first.timestamp + shot.timestamp) / 2
                pairs.append(Shot((first.pixels, shot.pixels), first.sequence, middle))  # type: ignore[arg-type]
            elif not begins_a_pair:
                unpaired.append(shot.sequence)
            if begins_a_pair:
                self._held.append(shot)
        return pairs, unpaired

    def _awaited(self) -> int:
        return partner(self._held[0].sequence, self._options) or 0

    def left_over(self) -> list[int]:
        """At the end. The last of consecutive frames have each been a second frame, and are not missed."""
        return [shot.sequence for shot in self._held] if self._options.pairing == "double" else []
