"""Streaming to a file, and resuming."""

import errno
import resource
import shutil
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from recordings import ab_names, bursts, drift, names_in, write

import lumipiv
from lumipiv import LumipivError
from lumipiv.io.parts import Parts
from lumipiv.job import Job


@pytest.fixture
def run(tmp_path):
    return write(tmp_path / "run", ab_names(6), bursts(6))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out" / "run.nc"


@pytest.fixture
def loaded(monkeypatch):
    """The positions of the pairs that have been read for measuring."""
    positions, load = [], Job.load
    monkeypatch.setattr(Job, "load", lambda job, position: positions.append(position) or load(job, position))
    return positions


def interrupt(source, output, after=3, **options):
    def stop(done, total):
        if done == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lumipiv.measure(source, output=output, progress=stop, **options)
    assert not output.exists()


@pytest.mark.parametrize("pattern", ["*", "p0*"])
def test_streamed_saved_and_in_memory_results_are_identical(run, output, pattern):
    (run / "p2_a.png").write_text("damaged")
    meant = lumipiv.measure(run / pattern, dt="1ms", scale="20px/mm")
    xr.testing.assert_identical(lumipiv.measure(run / pattern, dt="1ms", scale="20px/mm", output=output), meant)
    lumipiv.save(meant, output.with_name("saved.nc"))
    xr.testing.assert_identical(xr.load_dataset(output.with_name("saved.nc")), meant)
    assert names_in(output.parent) == ["run.nc", "saved.nc"]


def test_a_killed_run_resumes_to_the_same_result(run, output, loaded):
    script = (
        "import lumipiv, os, sys\n"
        "die = lambda done, _: done == 5 and os.kill(os.getpid(), 9)\n"
        "lumipiv.measure(sys.argv[1], output=sys.argv[2], progress=die)"
    )
    assert subprocess.run([sys.executable, "-c", script, run, output], check=False).returncode == -signal.SIGKILL
    assert not output.exists()
    resumed = lumipiv.measure(run, output=output)
    assert min(loaded) >= 3
    xr.testing.assert_identical(resumed, lumipiv.measure(run))
    assert names_in(output.parent) == ["run.nc"]


def test_damaged_parts_are_measured_again_and_the_background_is_not(run, output, loaded, monkeypatch):
    meant = lumipiv.measure(run)
    interrupt(run, output)
    cut, draft = (output.with_name("run.nc.parts") / name for name in ("0.part", "result.draft"))
    cut.write_bytes(cut.read_bytes()[:100])
    row = meant.u.values[2, 9].tobytes()
    draft.write_bytes(draft.read_bytes().replace(row, bytes(len(row))))
    loaded.clear()
    monkeypatch.delattr(Job, "find_background")
    xr.testing.assert_identical(lumipiv.measure(run, output=output), meant)
    assert loaded == [0, 2, 3, 4, 5]


def test_a_resume_that_is_itself_cut_short_loses_nothing(run, output, loaded):
    meant = lumipiv.measure(run)
    for after in 3, 1, 4:
        interrupt(run, output, after)
    loaded.clear()
    xr.testing.assert_identical(lumipiv.measure(run, output=output), meant)
    assert loaded == [4, 5]


@pytest.mark.parametrize("change", ["preset", "sources", "mask", "lumipiv_version"])
def test_work_done_to_another_plan_is_neither_resumed_nor_lost(run, output, loaded, monkeypatch, change):
    options = {"mask": np.tri(96, 128, -60)}
    interrupt(run, output, **options)
    if change == "sources":
        write(run, ab_names(1), drift(right=-1))
    elif change == "lumipiv_version":
        monkeypatch.setattr("lumipiv.results.__version__", "99")
    else:
        options[change] = "fast" if change == "preset" else np.tri(96, 128, -70)
    with pytest.raises(LumipivError, match=f"3 pairs of an unfinished run that differs in: {change}"):
        lumipiv.measure(run, output=output, **options)
    assert len(list(output.parent.glob("*/[0-9].part"))) == 3
    loaded.clear()
    lumipiv.measure(run, output=output, overwrite=True, **options)
    assert loaded == list(range(6))


def test_other_arrays_of_the_same_shape_are_another_plan(output):
    interrupt(drift(6), output)
    with pytest.raises(LumipivError, match="differs in: sources"):
        lumipiv.measure(drift(6, seed=1), output=output)


def test_a_second_run_on_one_output_is_refused_and_harms_nothing(run, output):
    def intrude(done, total):
        with pytest.raises(LumipivError, match="another run is writing"):
            lumipiv.measure(run, output=output, overwrite=True)

    xr.testing.assert_identical(lumipiv.measure(run, output=output, progress=intrude), lumipiv.measure(run))


def test_an_old_result_stays_until_a_new_one_is_whole(run, output):
    lumipiv.measure(run, output=output).close()
    old = output.read_bytes()
    with pytest.raises(LumipivError, match="already exists"):
        lumipiv.measure(run, output=output)
    with pytest.raises(LumipivError, match="already exists"):
        lumipiv.save(lumipiv.measure(drift()), output)
    with pytest.raises(LumipivError, match="no pair could be measured"):
        lumipiv.measure(np.zeros((3, 64, 64)), output=output, overwrite=True)
    assert output.read_bytes() == old and names_in(output.parent) == ["run.nc"]
    assert lumipiv.measure(run, output=output, overwrite=True, range=":2").sizes["t"] == 2


def test_a_file_that_appears_meanwhile_is_not_replaced(run, output):
    with pytest.raises(LumipivError, match="already exists"):
        lumipiv.measure(run, output=output, progress=lambda *_: output.write_text("mine"))
    assert output.read_text() == "mine"


def test_a_result_can_be_saved_over_the_file_that_it_reads(run, output):
    result = lumipiv.measure(run, output=output)
    meant = result.isel(t=[1, 2]).compute()
    lumipiv.save(result.isel(t=[1, 2]), output, overwrite=True)
    xr.testing.assert_identical(xr.load_dataset(output), meant)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("p0_a.png", "must end in .nc"), ("p0_a.png/r.nc", "cannot write"), (".", "is a folder"), ("r.nc", "other files")],
)
def test_a_bad_output_is_found_before_any_work(run, loaded, name, cause):
    write(run / "r.nc.parts", ["mine.png"], drift()[:1])
    before = {file: file.read_bytes() for file in run.rglob("*.png")}
    with pytest.raises(LumipivError, match=cause):
        lumipiv.measure(run, output=run / name, overwrite=True)
    assert not loaded and before == {file: file.read_bytes() for file in run.rglob("*.png")}


def test_too_little_room_is_found_before_any_work(run, output, loaded, monkeypatch):
    usage = shutil.disk_usage(run)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=200_000))
    with pytest.raises(LumipivError, match="not enough disk space"):
        lumipiv.measure(run, output=output)
    assert not loaded and not names_in(output.parent)


def test_a_file_too_large_for_the_file_system_is_refused_cleanly(run, output, loaded):
    result = lumipiv.measure(run)
    loaded.clear()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (120_000, limits[1]))
    try:
        for write_it in lambda: lumipiv.measure(run, output=output), lambda: lumipiv.save(result, output):
            with pytest.raises(LumipivError, match="File too large"):
                write_it()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not loaded and not names_in(output.parent)


def test_a_disk_that_fills_midway_keeps_what_was_done(run, output, loaded, monkeypatch):
    store = Parts.store

    def filling(parts, name, arrays):
        if name in (4, 5):
            raise OSError(errno.ENOSPC, "full")
        store(parts, name, arrays)

    with monkeypatch.context() as patch, pytest.raises(LumipivError, match=r"cannot write .*run\.nc: No space"):
        patch.setattr(Parts, "store", filling)
        lumipiv.measure(run, output=output)
    loaded.clear()
    lumipiv.measure(run, output=output)
    assert loaded == [4, 5]


def test_memory_does_not_grow_with_the_fields(tmp_path):
    pair = drift(shape=(128, 192))

    def peak(count):
        tracemalloc.start()
        try:
            frames = np.broadcast_to(pair, (count, *pair.shape))
            lumipiv.measure(frames, output=tmp_path / f"{count}.nc", preset="fast", background=False).close()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2)  # imports and caches
    field_bytes = 32 * 48 * 29
    assert peak(70) - peak(10) < 0.15 * 60 * field_bytes
