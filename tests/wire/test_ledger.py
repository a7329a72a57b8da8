"""The client's ledger against the server's pairing, through breaks at any moment."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lumipiv.options import check_options
from lumipiv.shots import Shot
from lumipiv.wire.ledger import Ledger
from lumipiv_services.dispatch.pairing import Pairer

FRAME = np.broadcast_to(np.uint8(0), (4096, 4096))  # so large that the ledger holds its fewest


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(
    st.sets(st.integers(0, 40), min_size=1),
    st.sampled_from([("consecutive", 0), ("consecutive", 2), ("double", 0)]),
    st.lists(st.sampled_from(["take", "answer", "answer", "break"]), max_size=80),
)
def test_every_pair_is_answered_once_and_in_order(numbers, way, events):
    pairing, skip = way
    options = check_options({"pairing": pairing, "skip": skip})
    source = [Shot(FRAME, number) for number in sorted(numbers)]
    ledger, pairer = Ledger(options, live=False), Pairer(options, source[0])
    coming, answered = [], []
    for event in [*events, *["take", "answer"] * 100]:
        while source and ledger.has_room:
            ledger.add(source.pop(0))
        if event == "take" and ledger.has_unsent:
            pairs, unpaired = pairer.add(ledger.take())
            coming += sorted([(pair.sequence, True) for pair in pairs] + [(number, False) for number in unpaired])
        elif event == "answer" and coming:
            number, is_pair = coming.pop(0)
            assert ledger.settle(number) == [number] * is_pair
            answered += [number] * is_pair
        elif event == "break":
            pairer, coming = Pairer(options, Shot(FRAME, 0)), []
            ledger.rewind()
    firsts = [number for number in sorted(numbers) if pairing == "consecutive" or number % 2 == 0]
    assert answered == [number for number in firsts if number + skip + 1 in numbers]


def test_live_mode_sends_less_while_the_server_skips_and_more_when_it_does_not():
    ledger, numbers = Ledger(check_options({}), live=True), itertools.count()

    def sent_in_a_burst():
        sent = []
        for _ in range(20):
            ledger.add(Shot(np.zeros((2, 32, 32)), next(numbers)))
            sent += ledger.take() if ledger.may_send else []
        ledger.settle(sent[-1].sequence)
        return len(sent)

    ledger.pace(skipped=10)
    assert sent_in_a_burst() == 2
    for _ in range(30):
        ledger.pace(skipped=0)
    assert sent_in_a_burst() > 20


def test_live_mode_holds_little_sends_the_newest_and_accounts_for_the_rest():
    ledger = Ledger(check_options({"pairing": "consecutive"}), live=True)
    for number in range(1000):
        assert ledger.has_room
        ledger.add(Shot(FRAME, number))
    ledger.rewind()
    assert [shot.sequence for shot in ledger.take()] == [997, 998, 999]
    assert not ledger.has_unsent
    assert ledger.settle(998) == list(range(999))
