import subprocess
import sys
from pathlib import Path

import pytest

from lumipiv import LumipivError
from lumipiv.options import Options, check_options
from lumipiv.v1.common_pb2 import MeasureOptions
from lumipiv.wire.inference import given_options, options_message

TOP = Path(__file__).parents[2]


def test_the_stubs_are_fresh(tmp_path):
    outputs = [f"--{kind}_out={tmp_path}" for kind in ("python", "pyi", "grpc_python")]
    protos = [path.relative_to(TOP) for path in TOP.glob("proto/lumipiv/v1/*.proto")]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", "-Iproto", *protos, *outputs], cwd=TOP, check=True)
    made, committed = (
        {path.name: path.read_text() for path in folder.glob("lumipiv/v1/*_pb2*")}
        for folder in (tmp_path, TOP / "libs")
    )
    assert made == committed, "run make stubs"


def test_the_contract_names_every_option_as_python_does():
    assert set(MeasureOptions.DESCRIPTOR.fields_by_name) == set(Options.model_fields) - {"mask", "hidden", "device"}


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"dt": "100us", "scale": "20 px/mm", "rate": "15Hz", "pairing": "double", "background": False},
        {"range": "5::2", "region": "column=10:,row=0:64", "skip": 0, "preset": "best"},
        {"method": "correlation", "windows": "32,16", "overlap": 0, "median_threshold": 1.5},
    ],
)
def test_options_cross_the_wire_unchanged(given):
    options = check_options(given)
    assert check_options(given_options(options_message(options))) == options


def test_a_device_cannot_be_chosen_for_the_server():
    with pytest.raises(LumipivError, match="the server chooses"):
        options_message(check_options({"device": "cpu"}))
