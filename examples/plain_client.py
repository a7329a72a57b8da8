"""Streams generated frames to a server with grpcio and pyarrow alone: python plain_client.py [HOST:PORT]"""

import sys

import grpc
import numpy as np
import pyarrow as pa
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

channel = grpc.insecure_channel(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:7450")

# The server describes its own messages. Stubs that protoc makes from proto/ do as well.
pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
Request, Response = (
    message_factory.GetMessageClass(pool.FindMessageTypeByName(f"lumipiv.v1.Stream{name}"))
    for name in ("Request", "Response")
)
stream = channel.stream_stream("/lumipiv.v1.InferenceService/Stream", Request.SerializeToString, Response.FromString)


def requests():
    yield Request(setup={"options": {"pairing": "consecutive", "dt": "1ms", "scale": "10px/mm"}, "name": "example"})
    specks = np.random.default_rng(0).random((64, 96)) ** 8 * 255
    scene = np.kron(specks, np.ones((2, 2))).astype(np.uint8)
    for first in 0, 3:  # three frames to a message, each 2 px further right
        numbers = np.arange(first, first + 3)
        frames = np.stack([np.roll(scene, 2 * number, axis=1) for number in numbers])
        batch = pa.record_batch(
            {
                "pixels": pa.FixedShapeTensorArray.from_numpy_ndarray(frames),
                "sequence": numbers,
                "timestamp": numbers * 1e-3,
            }
        )
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        yield Request(frames={"arrow_ipc": sink.getvalue().to_pybytes()})


for response in stream(requests(), timeout=60):
    if response.HasField("fields"):
        fields = pa.ipc.open_stream(response.fields.arrow_ipc).read_next_batch()
        for sequence, u in zip(fields["sequence"].to_pylist(), fields["u"].to_numpy_ndarray(), strict=True):
            print(f"pair {sequence}: u = {np.nanmedian(u):.2f} {response.grid.speed_unit}")
