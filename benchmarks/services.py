"""A server on this machine, with its clients beside it: rate, latency, faults and memory."""

import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from command import command, in_memory, recording, some_pairs

import lumipiv
from lumipiv.imaging import flows
from lumipiv.imaging.camera import photograph

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Server, until

SHAPE = 480, 640
TURNS, BAR = 7, 0.7
CLIENTS, ENDURANCE_PAIRS = 4, 10_000


def camera_pairs(seed: int) -> list[np.ndarray]:
    flow = flows.eddies(SHAPE, np.random.default_rng(seed), 1.5, 30) + 3
    return [photograph(flow, seed=seed + number) for number in range(20)]


def shots(pairs: list[np.ndarray], count: int, rate: float = np.inf) -> Iterator[lumipiv.Shot]:
    """Each is stamped with the time at which it was due, so a sender that is held up cannot hide the delay."""
    start = time.perf_counter()
    for number in range(count):
        due = start + number / rate
        time.sleep(max(0, due - time.perf_counter()))
        yield lumipiv.Shot(pairs[number % len(pairs)], number, due)


def stream_rate(client: lumipiv.Client, pairs: list[np.ndarray], count: int, preset: str = "fast") -> float:
    start = time.perf_counter()
    answered = sum(not answer.failure for answer in client.stream(shots(pairs, count), preset=preset))
    return answered / (time.perf_counter() - start)


def latencies(client: lumipiv.Client, pairs: list[np.ndarray], count: int, rate: float, **options: bool) -> list[float]:
    answers = client.stream(shots(pairs, count, rate), preset="fast", **options)
    return [time.perf_counter() - answer.timestamp for answer in answers]


def rate_and_latency(client: lumipiv.Client, pairs: list[np.ndarray]) -> None:
    stream_rate(client, pairs, 200)
    turns = []
    for _ in range(TURNS):
        call = in_memory(pairs, 400, "fast") / 400
        rate = stream_rate(client, pairs, 800)
        loads = BAR / call / 2, rate / 2
        spreads = [np.percentile(latencies(client, pairs, 500, load), [50, 99]) for load in loads]
        turns.append([rate * call, *(slow / call for _, slow in spreads)])
        at_each = (
            f"at {load:.0f}/s, {a * 1e3:.1f} and {b * 1e3:.1f} ms" for load, (a, b) in zip(loads, spreads, strict=True)
        )
        print(f"  in process {call * 1e3:.1f} ms; stream {rate:.0f}/s; median and 99th percentile", "; ".join(at_each))
    share, at_half_the_bar, at_half_its_own = np.median(turns, axis=0)
    print(f"A stream's rate, in the middle turn: {share:.0%} of that in process (bar {BAR:.0%})")
    print(
        f"99th-percentile latency, in calls in process (bar 4): {at_half_the_bar:.1f} at half the bar's load, "
        f"{at_half_its_own:.1f} at half the stream's own rate"
    )
    live = latencies(client, pairs, int(15 * rate), 3 * rate, live=True)
    median, slow = np.percentile(live, [50, 99]) * 1e3
    print(f"Live, at 3 times that rate: {len(live) / 5:.0f} pairs/s, {median:.0f} ms, 99th percentile {slow:.0f} ms")


def memory(server: Server) -> float:
    """MB of all its processes and this one, with what they share counted once."""
    total = 0
    for process in psutil.Process(), *server.processes():
        with suppress(psutil.Error):
            held = process.memory_full_info()
            total += getattr(held, "pss", held.uss)
    return total / 1e6


def endurance(server: Server, pairs: list[np.ndarray]) -> None:
    expected = [lumipiv.measure(tuple(pair), preset="fast").u.values for pair in pairs]
    each = ENDURANCE_PAIRS // CLIENTS
    heard: list[list[int]] = [[] for _ in range(CLIENTS)]
    wrong = threading.Event()

    def listen(numbers: list[int]) -> None:
        with lumipiv.Client(server.address) as client:
            for answer in client.stream(shots(pairs, each), preset="fast"):
                numbers.append(answer.sequence)
                if not np.array_equal(answer.values["u"], expected[answer.sequence % len(pairs)], equal_nan=True):
                    wrong.set()

    start, held = time.perf_counter(), []
    with ThreadPoolExecutor(CLIENTS) as pool:
        running = [pool.submit(listen, numbers) for numbers in heard]
        for tenth in range(1, 10):
            until(lambda: sum(map(len, heard)) > tenth * ENDURANCE_PAIRS / 10, 300)  # noqa: B023
            held.append(memory(server))
            if tenth in (3, 6):
                server.replicas("inference" if tenth == 3 else "gateway")[0].kill()
        for client in running:
            client.result()
    right = all(numbers == list(range(each)) for numbers in heard) and not wrong.is_set()
    print(
        f"{ENDURANCE_PAIRS:,} pairs from {CLIENTS} clients in {time.perf_counter() - start:.0f} s, with a replica "
        f"killed at 30% and the gateway at 60%: {'each' if right else 'NOT ALL'} answered once, in order and exactly"
    )
    print("  MB in all processes, at each tenth:", *(f"{megabytes:.0f}" for megabytes in held))


def timed(work: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def other_ways(client: lumipiv.Client, pairs: list[np.ndarray], seed: int) -> None:
    for side, count, preset in (128, 4000, "fast"), (1024, 100, "balanced"), (2048, 60, "fast"):
        sized = some_pairs(side, 4, seed)
        stream_rate(client, sized, 8, preset)
        here, there = count / in_memory(sized, count, preset), stream_rate(client, sized, count, preset)
        print(f"{side} x {side}, {preset}: stream {there:.1f} pairs/s, in process {here:.1f} ({there / here:.0%})")
    one = np.median([timed(client.measure, tuple(pair), preset="fast") for pair in pairs])
    print(f"Client.measure of one pair: {one * 1e3:.0f} ms")
    with recording(pairs, 1000) as (_, folder, _, output, *_):
        common = folder, "-o", output, "--overwrite", "--preset", "fast"
        there = *common, "--server", client.address
        ways = {
            "measure": ("measure", *common),
            "measure --server": ("measure", *there),
            "stream": ("stream", *there, "--speed", "max"),
            "jobs submit": ("jobs", "submit", *there),
        }
        print("1,000 TIFF pairs to a file:", "; ".join(f"{way} {command(*ways[way])[0]:.1f} s" for way in ways))


def run(seed: int) -> None:
    pairs = camera_pairs(seed)
    with tempfile.TemporaryDirectory() as folder:
        in_memory(pairs, 1, "fast")
        start = time.perf_counter()
        with Server(Path(folder)) as server, lumipiv.Client(server.address) as client:
            print(f"It starts in {time.perf_counter() - start:.0f} s. 640 x 480 pairs on fast, unless said:")
            rate_and_latency(client, pairs)
            other_ways(client, pairs, seed)
            endurance(server, pairs)
