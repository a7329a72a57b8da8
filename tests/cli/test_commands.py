import json
import os
import re
import subprocess
import sys

import pytest
import xarray as xr
from recordings import ab_names, bursts, drift, names_in, write

import lumipiv
from lumipiv.job import Job
from lumipiv.options import Options


@pytest.fixture
def run(tmp_path):
    return write(tmp_path / "run", ab_names(2), bursts(2))


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from lumipiv.cli import main\n"
        "for words in [], ['measure'], ['plot']: assert main([*words, '--help']) == 0\n"
        "assert not {'numba', 'torch', 'xarray', 'pint', 'matplotlib', 'scipy', 'h5py'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_measuring_loads_neither_torch_nor_xarray(run):
    script = (
        "import sys; from lumipiv.cli import main\n"
        "assert main(['measure', '.', '--dt', '1ms', '--device', 'cpu']) == 0\n"
        "assert not {'torch', 'xarray', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, cwd=run)


def test_every_option_is_a_flag(command):
    flags = set(re.findall(r"--[a-z-]+", command("measure", "--help").out))
    assert flags >= {f"--{name.replace('_', '-')}" for name in Options.model_fields} | {"--no-background"}


def test_the_command_and_python_give_one_result(command, run):
    ran = command(
        *("measure", run, "--method", "correlation", "--windows", "32,16", "--median-threshold", "3"),
        *("--region", "column=8:120", "--no-background", "--dt", "1 ms"),
    )
    assert "2 pairs of 128 x 96 px, paired by suffix: p0_a.png + p0_b.png" in ran.err and "2/2 pairs" in ran.err
    assert ran.code == 0 and "run.nc: 2 pairs" in ran.out
    meant = lumipiv.measure(
        run,
        method="correlation",
        windows=(32, 16),
        median_threshold=3,
        region={"column": (8, 120)},
        background=False,
        dt="1 ms",
    )
    xr.testing.assert_identical(xr.load_dataset("run.nc"), meant)


def test_json_is_all_that_is_printed(command, run):
    (run / "p1_b.png").write_text("damaged")
    ran = command("measure", run, "--json")
    summary = json.loads(ran.out)
    assert (ran.code, ran.err, summary["pairs"]) == (0, "", 2)
    assert summary["failed"][0]["frames"] == ["p1_a.png", "p1_b.png"]
    assert summary["typical_speed"] == pytest.approx(2, abs=0.05)
    assert any("paired by suffix" in notice for notice in summary["notices"])
    again = command("measure", run, "--json")
    assert (again.code, again.err) == (1, "") and "already exists" in json.loads(again.out)["error"]
    assert json.loads(command("plot", "run.nc", "--json").out)["output"].endswith("run.png")


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["measure", "run", "--scael", "2px/mm"], 2, "--scale"),
        (["mesure", "run"], 2, "measure"),
        (["measure", "run", "--dt"], 2, "--dt"),
        (["measure"], 1, "name the images"),
        (["measure", "run", "--skip", "two"], 1, "skip"),
        (["measure", "run", "--windows", "32"], 1, "correlation"),
        (["measure", "run", "--device", "abacus"], 1, "abacus"),
        (["measure", "[red]nowhere[/]"], 1, "[red]nowhere[/]"),
        (["plot", "absent.nc"], 1, "does not exist"),
        (["plot", "run/p0_a.png", "-o", "p.png"], 1, "not a result"),
        (["plot", "/"], 1, "is a folder"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing(command, run, words, code, cause):
    ran = command(*words)
    assert ran.code == code and cause in ran.err and not ran.out
    assert names_in(run.parent) == ["run"]


@pytest.mark.parametrize("name", ["[bold]$x^$ {0} %s :smile:", os.fsdecode(b"gr\xf6\xdfe"), "größe"])
def test_any_name_is_only_text(command, tmp_path, monkeypatch, name):
    write(tmp_path / name, [f"{name}{n}.png" for n in range(4)], [*drift(3), 0 * drift()[0]])
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)  # the progress bar, through which notices then pass
    ran = command("measure", name)
    assert ran.code == 0 and f"{os.fsencode(name).decode(errors='backslashreplace')}3.png): a frame is blank" in ran.err
    assert command("plot", f"{name}.nc", "--over-image").code == 0
    assert (tmp_path / f"{name}.png").exists()


def test_an_interrupted_command_carries_on(command, run, monkeypatch):
    measure = Job.measure

    def until_the_second(job, batch, background):
        if batch[0].position == 1:
            raise KeyboardInterrupt
        return measure(job, batch, background)

    with monkeypatch.context() as patch:
        patch.setattr(Job, "measure", until_the_second)
        assert command("measure", run, "--device", "cpu").code == 130
    assert json.loads(command("measure", run, "--device", "cpu", "--json").out)["resumed"] == 1
