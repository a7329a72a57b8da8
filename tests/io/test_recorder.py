import shutil
from contextlib import closing

import numpy as np
import pytest
import xarray as xr
from recordings import drift, names_in

import lumipiv
from lumipiv import LumipivError
from lumipiv.io.recorder import Recorder
from lumipiv.options import check_options
from lumipiv.results import DTYPES, Grid
from lumipiv.shots import Answer

OPTIONS = check_options({"dt": "2ms"})
GRID = Grid(OPTIONS, (96, 128))


def record(recorder, sequences):
    for sequence in sequences:
        values = {name: np.full(GRID.shape, 1 if name == "status" else sequence, kind) for name, kind in DTYPES.items()}
        attrs = GRID.attrs(OPTIONS.record(), {}, "consecutive")
        answer = Answer(sequence, 100.0 + sequence, values, "", (sequence - 1,) * (sequence > 2), 0, GRID, attrs)
        recorder.add(answer, ("a", "b"), attrs, in_a_row=False)


@pytest.fixture
def cut_short(tmp_path):
    with closing(Recorder(tmp_path / "run.nc", overwrite=False)) as recorder:
        record(recorder, [0, 1, 3, 5])
    return tmp_path / "run.nc"


def test_what_a_killed_stream_left_is_guarded_and_recovered(cut_short, command):
    with pytest.raises(LumipivError, match=r"holds 4 pairs .* lumipiv stream --recover"):
        Recorder(cut_short, overwrite=False)
    with pytest.raises(LumipivError, match="holds 4 pairs"):
        lumipiv.measure(drift(3), output=cut_short)
    Recorder(cut_short, overwrite=True).close()  # a stream that never starts takes nothing away
    assert command("stream", "--recover", "-o", cut_short).code == 0
    result = xr.load_dataset(cut_short)
    assert result.sequence.values.tolist() == result.u[:, 0, 0].values.tolist() == [0, 1, 3, 5]
    np.testing.assert_allclose(result.t, [0.001, 0.003, 0.007, 0.011])
    assert result.timestamp.values.tolist() == [100, 101, 103, 105] and result.skipped_pairs == 2
    assert names_in(cut_short.parent) == ["run.nc"]


def test_parts_that_a_power_cut_damaged_are_left_out_or_failed(cut_short, command):
    parts = cut_short.with_name("run.nc.parts")
    (parts / "3.part").write_bytes(b"")
    with (parts / "1.part").open("r+b") as part:
        part.seek(1000)
        part.write(b"\xff" * 8)
    command("stream", "--recover", "-o", cut_short)
    result = xr.load_dataset(cut_short)
    assert result.failure.values.tolist() == ["", "its field was damaged on the disk", ""]
    assert result.u[1].isnull().all()


def test_overwriting_keeps_nothing_of_the_earlier_stream(cut_short):
    with closing(Recorder(cut_short, overwrite=True)) as recorder:
        record(recorder, [7])
        assert recorder.finish()["pairs"] == 1


def test_a_filling_disk_ends_the_stream_while_the_file_still_fits(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    used = lambda: sum(file.stat().st_size for file in tmp_path.rglob("*.part"))  # noqa: E731
    monkeypatch.setattr("lumipiv.io.recorder.SPARE_BYTES", 2**17)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=2**20 - used()))
    with closing(Recorder(tmp_path / "run.nc", overwrite=False)) as recorder:
        with pytest.raises(LumipivError, match="only just the room"):
            record(recorder, range(100))
        assert 10 < recorder.finish()["pairs"] < 25


def test_a_disk_too_full_to_finish_keeps_the_fields(cut_short, command, monkeypatch):
    with monkeypatch.context() as full:
        full.setattr(shutil, "disk_usage", lambda _, usage=shutil.disk_usage("."): usage._replace(free=0))  # noqa: B008
        assert "No space left on device. The fields are kept" in command("stream", "--recover", "-o", cut_short).err
    assert "4 pairs" in command("stream", "--recover", "-o", cut_short).out
