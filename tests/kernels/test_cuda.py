import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from lumipiv.kernels.devices import gpu_count
from lumipiv.selfcheck import checks, compare

pytestmark = pytest.mark.skipif(
    not find_spec("numba_cuda") and not os.environ.get("CI"), reason="the cuda extra is not installed"
)


def check(name, **environment):
    script = Path(__file__).with_name("cuda_checks.py")
    done = subprocess.run([sys.executable, script, name], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_every_kernel_compiles_to_ptx():
    assert "kernels compiled" in check("ptx")


def test_the_simulated_gpu_agrees_with_the_cpu():
    assert "results agree" in check("simulate", NUMBA_ENABLE_CUDASIM="1")


@pytest.mark.skipif(not gpu_count(), reason="there is no GPU")
def test_the_gpu_agrees_with_the_cpu():
    results = [compare(each, "cuda:0") for each in checks((200, 333), 3, "cuda:0")]
    assert [result for result in results if not result.agrees] == []
