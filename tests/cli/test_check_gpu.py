import json

import numpy as np
import pytest

from lumipiv import selfcheck
from lumipiv.kernels import devices


def test_every_estimator_is_compared_and_timed(command):
    ran = command("check-gpu", "--device", "cpu", "--size", 96, "--batch", 2, "--json")
    checks = json.loads(ran.out)["checks"]
    assert ran.code == 0
    names = {check["name"].split(",")[0] for check in checks}
    assert names >= {"3D wake", "synthetic images", *(f"planar {name}" for name in selfcheck.PLANAR)}
    assert all(check["agrees"] and check["device_rate"] > 0 for check in checks)


@pytest.mark.parametrize("fault", [0.1, np.nan])
def test_a_device_that_disagrees_fails_the_command(command, monkeypatch, fault):
    faulty = selfcheck.Check("faulty", lambda device: np.ones(9) + (0 if device == "cpu" else fault), 1, 0.01)
    monkeypatch.setattr(selfcheck, "checks", lambda shape, pairs, device: [faulty])
    monkeypatch.setattr(devices, "choose_device", lambda name: "cuda:0")
    ran = command("check-gpu")
    assert ran.code == 1
    assert "DIFFERS" in ran.out
