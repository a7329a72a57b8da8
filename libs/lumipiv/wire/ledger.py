"""The shots of a stream that have not been answered, which is all that a client needs to carry on after a break."""

import time
from collections import deque
from itertools import islice

from lumipiv.options import Options
from lumipiv.shots import Shot, partner
from lumipiv.wire.arrow import MOST_ROWS

WINDOW_BYTES, WINDOW_SHOTS = 2**26, 512
MESSAGE_BYTES = 2**22  # more shots than this wait for the next message
FEWEST_HELD = 4  # however large they are, so that several replicas have work


class Ledger:
    def __init__(self, options: Options, *, live: bool) -> None:
        self._options, self._live = options, live
        self._held: deque[Shot] = deque()
        self._unsent = 0  # at the end of `_held`
        self._handed: dict[int, float] = {}  # when each came, in order. It outlasts a shot that live mode lets go
        self._open: deque[int] = deque()
        self._sent: deque[int] = deque()
        self._most_held = self._most_sent = self._reach = 1
        self._allowed = FEWEST_HELD  # to be on their way at once, in live mode
        self._are_pairs = True

    @property
    def has_room(self) -> bool:
        return self._live or len(self._held) < self._most_held

    @property
    def has_unsent(self) -> bool:
        return self._unsent > 0

    @property
    def may_send(self) -> bool:
        return self.has_unsent and (not self._live or len(self._sent) < self._allowed * self._reach)

    def add(self, shot: Shot) -> None:
        size = shot.pixels.nbytes + sum(region.nbytes for region in (shot.mask, shot.hidden) if region is not None)
        self._are_pairs = shot.pixels.ndim == 3
        self._reach = reach = 1 if self._are_pairs else self._options.skip + 3  # the frames that surely hold a pair
        self._most_held = max(min(WINDOW_BYTES // size, WINDOW_SHOTS), FEWEST_HELD + reach)
        self._most_sent = max(min(MESSAGE_BYTES // size, MOST_ROWS), reach if self._live else 1)
        self._held.append(shot)
        self._open.append(shot.sequence)
        self._handed[shot.sequence] = time.monotonic()
        self._unsent += 1
        if len(self._held) > self._most_held:
            self._held.popleft()
            self._unsent = min(self._unsent, len(self._held))

    def rewind(self) -> None:
        self._unsent = len(self._held)
        self._sent.clear()

    def take(self) -> list[Shot]:
        """The next to send: the oldest or, in live mode, the newest."""
        if self._live:
            room = max(self._allowed * self._reach - len(self._sent), self._reach)
            self._unsent = min(self._unsent, self._most_sent, room)
        shots = list(islice(reversed(self._held), self._unsent))[::-1][: self._most_sent]
        self._unsent -= len(shots)
        self._sent += (shot.sequence for shot in shots)
        return shots

    def pace(self, skipped: int) -> None:
        """Told how many the server skipped. To send what it would only skip takes time from measuring."""
        self._allowed = min(max(self._allowed + (-skipped or 1), 2), WINDOW_SHOTS)

    def age(self, sequence: int) -> float:
        """Seconds since the pair was whole."""
        return time.monotonic() - self._handed[self._last_of(sequence) or sequence]

    def _last_of(self, sequence: int) -> int | None:
        return sequence if self._are_pairs else partner(sequence, self._options)

    def settle(self, through: int) -> list[int]:
        """Lets go of all up to this number, and returns the numbers of the pairs among them."""
        pairs = []
        second = self._last_of(through) if self._options.pairing == "double" else None
        while self._open and self._open[0] <= (second or through):
            sequence = self._open.popleft()
            if self._last_of(sequence) in self._handed:
                pairs.append(sequence)
            del self._handed[sequence]
            if self._held and self._held[0].sequence == sequence:
                self._held.popleft()
        while self._sent and self._sent[0] <= through:
            self._sent.popleft()
        self._unsent = min(self._unsent, len(self._held))
        return pairs
