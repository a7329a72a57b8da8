"""The contract, as a client with only the stubs meets it."""

import itertools
import queue
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np
import pyarrow as pa
import pytest
from grpc import StatusCode as Code
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from recordings import SHAPE, drift
from servers import until

from lumipiv.v1.inference_pb2 import MeasureRequest, StreamRequest
from lumipiv.v1.inference_pb2_grpc import InferenceServiceStub

PAIR = drift()
LARGE = np.tile(PAIR, (1, 5, 5))
FAST = {"options": {"preset": "fast"}}


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.address) as opened:
        yield opened


@pytest.fixture
def stub(channel):
    return InferenceServiceStub(channel)


def tensors(compression=None, **columns):
    batch = pa.record_batch(
        {
            name: pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(values)) if np.ndim(values) > 1 else values
            for name, values in columns.items()
        }
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_batch(batch)
    return {"arrow_ipc": sink.getvalue().to_pybytes()}


def table(response):
    return pa.ipc.open_stream(response.fields.arrow_ipc).read_next_batch()


def refusal(call):
    with pytest.raises(grpc.RpcError) as error:
        call()
    return error.value.code(), error.value.details()


def test_the_example_client_needs_nothing_of_ours(server):
    example = Path(__file__).parents[2] / "examples" / "plain_client.py"
    without_us = f"import runpy, sys; sys.modules['lumipiv'] = None; runpy.run_path({str(example)!r})"
    said = subprocess.run([sys.executable, "-c", without_us, server.address], capture_output=True, text=True)
    assert said.stdout.splitlines() == [f"pair {number}: u = 0.20 m/s" for number in range(5)], said.stderr


def test_health_and_reflection(channel):
    check = health_pb2_grpc.HealthStub(channel).Check
    ours = ["lumipiv.v1.InferenceService", "lumipiv.v1.JobService"]
    for name in "", *ours:
        assert check(health_pb2.HealthCheckRequest(service=name)).status == health_pb2.HealthCheckResponse.SERVING
    assert refusal(lambda: check(health_pb2.HealthCheckRequest(service="other")))[0] == Code.NOT_FOUND
    assert set(ours) < set(ProtoReflectionDescriptorDatabase(channel).get_services())


def test_a_unary_call_answers_all_its_pairs_on_the_grid(stub):
    options = {"pairing": "double", "scale": "1px/mm"}
    response = stub.Measure(MeasureRequest(setup={"options": options}, frames=tensors(pixels=drift(21, down=1))))
    fields = table(response)
    assert (fields["sequence"].to_pylist(), list(response.unpaired)) == (list(range(0, 20, 2)), [20])
    assert fields["v"].to_numpy_ndarray().shape == (10, len(response.grid.y), len(response.grid.x))
    np.testing.assert_allclose(np.nanmedian(fields["v"].to_numpy_ndarray(), (1, 2)), -1e-3, atol=5e-5)
    assert (response.grid.x[0], response.grid.length_unit, response.grid.speed_unit) == (1.5e-3, "m", "m/frame")


def test_many_pairs_in_a_message_come_back_within_a_default_clients_limit(stub):
    responses = stub.Stream(iter([StreamRequest(setup=FAST, frames=tensors(pixels=[LARGE] * 40))]))
    assert [number for response in responses for number in table(response)["sequence"].to_pylist()] == list(range(40))


def test_a_still_mask_and_a_moving_one_both_hold(stub):
    left = np.broadcast_to(np.arange(SHAPE[1]) < 32, SHAPE).astype(np.uint8)
    frames = tensors(pixels=[PAIR], mask=[[left[:, ::-1]]])
    status = table(stub.Measure(MeasureRequest(setup={"images": tensors(mask=[left])}, frames=frames)))["status"]
    assert list((status.to_numpy_ndarray()[0] == 3).all(axis=0)) == [True] * 8 + [False] * 16 + [True] * 8


@pytest.mark.parametrize(
    ("request_", "code", "cause"),
    [
        ({}, Code.INVALID_ARGUMENT, "no frames"),
        ({"frames": {"arrow_ipc": b"\xff" * 64}}, Code.INVALID_ARGUMENT, "not a valid Arrow"),
        ({"frames": tensors("zstd", pixels=[PAIR])}, Code.INVALID_ARGUMENT, "compressed"),
        ({"frames": tensors(pixels=[PAIR.astype(float)])}, Code.INVALID_ARGUMENT, "not float64"),
        ({"frames": tensors(pixels=[drift(3)])}, Code.INVALID_ARGUMENT, "a frame [H, W] or a pair"),
        ({"frames": tensors(pixels=[PAIR] * 2, sequence=[1, 1])}, Code.INVALID_ARGUMENT, "must rise"),
        ({"frames": tensors(pixels=[PAIR], sequence=[-1])}, Code.INVALID_ARGUMENT, "must rise"),
        ({"frames": tensors(pixels=np.ones((1, 2, 32, 40000), "u1"))}, Code.INVALID_ARGUMENT, "over the limit"),
        ({"frames": tensors(pixels=np.ones((5000, 2, 2), "u1"))}, Code.RESOURCE_EXHAUSTED, "4,096 rows"),
        ({"setup": {"options": {"dt": "100"}}}, Code.INVALID_ARGUMENT, "dt: "),
        ({"setup": {"options": {"dt": "é" * 10**5}}}, Code.INVALID_ARGUMENT, "longer than"),
        ({"setup": {"options": {"overlap": np.nan}}}, Code.INVALID_ARGUMENT, "overlap"),
        (
            {
                "setup": {"options": {"method": "correlation", "windows": [8], "overlap": 0.9}},
                "frames": tensors(pixels=np.ones((1, 2, 3200, 3200), "u1")),
            },
            Code.RESOURCE_EXHAUSTED,
            "larger than a message",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_both_calls_refuse_bad_requests_while_another_stream_goes_on(stub, request_, code, cause):
    sending = queue.Queue()
    other = stub.Stream(iter(sending.get, None))
    streamed = [StreamRequest(**request_), StreamRequest()]
    for call in lambda: stub.Measure(MeasureRequest(**request_)), lambda: list(stub.Stream(iter(streamed))):
        given, details = refusal(call)
        assert (given, cause in details) == (code, True), details
        sending.put(StreamRequest(frames=tensors(pixels=[PAIR])))
        assert table(next(other))["failure"].to_pylist() == [""]
    sending.put(None)
    assert list(other) == []


def test_what_is_wrong_below_the_tensors_has_its_own_code(channel, stub):
    raw = channel.unary_unary("/lumipiv.v1.InferenceService/Measure")
    assert refusal(lambda: raw(b"\xff\xff"))[0] == Code.INVALID_ARGUMENT
    assert refusal(lambda: raw(bytes(2**28 + 1)))[0] == Code.RESOURCE_EXHAUSTED
    assert refusal(lambda: raw(bytes(2**20), compression=grpc.Compression.Gzip))[0] == Code.UNIMPLEMENTED
    assert refusal(lambda: channel.unary_unary("/lumipiv.v1.InferenceService/Other")(b""))[0] == Code.UNIMPLEMENTED
    assert "only the first" in refusal(lambda: list(stub.Stream(iter([StreamRequest(setup=FAST)] * 2))))[1]


def test_a_deadline_ends_the_work(stub, server):
    before = server.metric("lumipiv_pairs_total")
    request = MeasureRequest(setup={"options": {"preset": "best"}}, frames=tensors(pixels=[LARGE] * 100))
    assert refusal(lambda: stub.Measure(request, timeout=0.7))[0] == Code.DEADLINE_EXCEEDED
    until(lambda: server.metric("lumipiv_calls_total", method="Measure", code="DEADLINE_EXCEEDED"))
    assert server.metric("lumipiv_queued_pairs") == 0
    assert server.metric("lumipiv_pairs_total") < before + 100


@pytest.mark.parametrize("live", [False, True])
def test_a_client_that_never_reads_holds_little_and_no_one_else_up(stub, server, live):
    message, sent = StreamRequest(frames=tensors(pixels=[LARGE])), itertools.count()
    endless = itertools.chain([StreamRequest(setup=FAST | {"live": live})], (message for _ in sent))
    cancelled = server.metric("lumipiv_calls_total", method="Stream", code="CANCELLED")
    call = stub.Stream(endless)
    counts = [server.metric("lumipiv_pairs_total", outcome="measured")]
    until(lambda: server.metric("lumipiv_pairs_total", outcome="measured") > counts[0])
    until(
        lambda: counts.append(server.metric("lumipiv_pairs_total", outcome="measured")) or counts[-1] == counts[-2],
        pause=1,
    )
    assert 0 < server.metric("lumipiv_queued_pairs") < 120
    assert live or next(sent) < 300
    with grpc.insecure_channel(server.address) as other:
        assert table(InferenceServiceStub(other).Measure(MeasureRequest(frames=tensors(pixels=[PAIR])))).num_rows == 1
    call.cancel()
    until(lambda: server.metric("lumipiv_calls_total", method="Stream", code="CANCELLED") > cancelled)
    assert server.metric("lumipiv_queued_pairs") == server.metric("lumipiv_streams") == 0


def test_streams_past_the_limit_are_refused(stub, server):
    until(lambda: server.metric("lumipiv_streams") == 0)
    ends = queue.Queue()
    calls = [stub.Stream(iter(ends.get, None)) for _ in range(64)]
    until(lambda: server.metric("lumipiv_streams") == 64)
    assert refusal(lambda: list(stub.Stream(iter([]))))[0] == Code.RESOURCE_EXHAUSTED
    for _ in calls:
        ends.put(None)
    assert [list(call) for call in calls] == [[]] * 64
