"""The command's rate, start-up time and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile

import lumipiv
from lumipiv.imaging import flows
from lumipiv.imaging.camera import photograph

# A child's peak memory starts from its parent's, so the command is started from a small process.
WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
TURNS = 7
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


def command(*words: object) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    program = Path(sys.executable).with_name("lumipiv")
    said = subprocess.run([sys.executable, "-c", WATCHER, program, *map(str, words)], capture_output=True, check=True)
    seconds, peak = map(float, said.stdout.split())
    return seconds, peak * MAXRSS_UNIT / 1e6


def some_pairs(side: int, count: int, seed: int) -> list[np.ndarray]:
    flow = flows.eddies((side, side), np.random.default_rng(seed), 1.5, 30) + 3
    glare = 2.0 * (abs(np.arange(side) - side / 8) < 5)  # a bright wall, so that there is a background to remove
    return [photograph(flow, seed=seed + number, glare=glare) for number in range(count)]


@contextmanager
def recording(pairs: list[np.ndarray], count: int) -> Iterator[tuple[object, ...]]:
    """Writes `count` pairs, going round the given ones, and yields the command that measures them."""
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            for pulse, frame in zip("ab", pairs[number % len(pairs)], strict=True):
                tifffile.imwrite(Path(folder, f"run_{number:05}_{pulse}.tif"), frame)
        os.sync()  # or writing the frames to disk would be timed too
        yield "measure", folder, "-o", Path(folder, "run.nc"), "--device", "cpu", "--overwrite"


def measure_files(pairs: list[np.ndarray], count: int) -> tuple[float, float]:
    with recording(pairs, count) as words:
        return command(*words)


def in_memory(pairs: list[np.ndarray], count: int, preset: str) -> float:
    lumipiv.measure(tuple(pairs[0]), preset=preset, device="cpu")
    start = time.perf_counter()
    for number in range(count):
        lumipiv.measure(tuple(pairs[number % len(pairs)]), preset=preset, device="cpu")
    return time.perf_counter() - start


def run(seed: int) -> None:
    print(f"--help: {min(command('--help')[0] for _ in range(3)):.2f} s")
    pairs = some_pairs(1024, 50, seed)
    measure_files(pairs, 17)  # compiles
    print(f"One 1024 x 1024 pair, start to finish: {measure_files(pairs, 1)[0]:.2f} s")
    with recording(pairs, 200) as words:
        for preset in "balanced", "fast":
            turns = [(in_memory(pairs, 200, preset), command(*words, "--preset", preset)[0]) for _ in range(TURNS)]
            memory, files = sorted(turns, key=lambda turn: turn[0] / turn[1])[TURNS // 2]
            rates = f"{200 / files:.1f} pairs/s from TIFF files, {200 / memory:.1f} in memory ({memory / files:.0%})"
            print(f"200 pairs of 1024 x 1024, {preset}: {rates}; by turn", *(f"{a / b:.0%}" for a, b in turns))
    small = some_pairs(512, 50, seed)
    few, many = (measure_files(small, count)[1] for count in (50, 2000))
    print(f"Peak memory at 512 x 512: {few:.0f} MB for 50 pairs, {many:.0f} MB for 2,000 ({many / few - 1:+.1%})")
    seconds, peak = measure_files(some_pairs(5000, 1, seed), 1)
    print(f"One 5000 x 5000 pair: {seconds:.1f} s, peak memory {peak:.0f} MB")
