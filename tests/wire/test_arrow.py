import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from lumipiv import LumipivError
from lumipiv.wire import arrow
from lumipiv.wire.inference import check_shot, decode_shots
from lumipiv.wire.status import Code

NAMES = "pixels", "sequence", "failure"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
PIXELS = np.arange(2 * 2 * 6 * 8, dtype=np.uint16).reshape(2, 2, 6, 8)
SOUND = arrow.encode({"pixels": PIXELS, "sequence": np.array([3, 4], np.uint64), "timestamp": np.zeros(2)})


def ipc(*batches, new=pa.ipc.new_stream, **options):
    sink = pa.BufferOutputStream()
    with new(sink, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def tensors(values):
    return pa.record_batch({"pixels": pa.FixedShapeTensorArray.from_numpy_ndarray(values)})


def with_storage(rows):
    kind = pa.fixed_shape_tensor(pa.uint8(), [1, 2])
    return pa.record_batch({"pixels": pa.ExtensionArray.from_storage(kind, pa.array(rows, kind.storage_type))})


@seeded
@given(
    arrays.arrays(st.sampled_from(["u1", "u2", "f4", "f8", "i8"]), arrays.array_shapes(max_dims=4, max_side=4)),
    st.booleans(),
)
def test_arrays_come_back_as_they_were_in_any_memory_order(values, transposed):
    values = values.T if transposed else values
    texts = ["é\0"] * len(values)
    columns = arrow.decode(arrow.encode({"pixels": values, "failure": texts}), NAMES)
    np.testing.assert_array_equal(columns["pixels"], values, strict=True)
    assert columns["failure"] == texts


def test_decoding_copies_nothing():
    assert np.shares_memory(decode_shots(SOUND, 0)[0].pixels, np.frombuffer(SOUND, np.uint8))


def test_batches_and_slices_from_another_writer_are_joined():
    batch = tensors(PIXELS)
    for version in pa.ipc.MetadataVersion.V4, pa.ipc.MetadataVersion.V5:
        data = ipc(batch.slice(1), batch.slice(0, 0), batch, metadata_version=version)
        np.testing.assert_array_equal(arrow.decode(data, NAMES)["pixels"], PIXELS[[1, 0, 1]])


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
@pytest.mark.parametrize("version", [pa.ipc.MetadataVersion.V4, pa.ipc.MetadataVersion.V5])
def test_compression_in_any_batch_is_refused_before_it_is_inflated(codec, version):
    batch = tensors(np.zeros((1, 2, 1024, 1024), np.uint16))
    plain, packed = (
        [message.serialize().to_pybytes() for message in pa.ipc.MessageReader.open_stream(data)]
        for data in (ipc(batch), ipc(batch, compression=codec, metadata_version=version))
    )
    pool, usual = pa.proxy_memory_pool(pa.default_memory_pool()), pa.default_memory_pool()
    pa.set_memory_pool(pool)
    try:
        for data in b"".join(packed), b"".join([*plain, packed[1]]):
            with pytest.raises(LumipivError, match="compressed"):
                arrow.decode(data, NAMES)
    finally:
        pa.set_memory_pool(usual)
    assert pool.max_memory() < 2**16


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a valid Arrow"),
        (SOUND[:-100], "not a valid Arrow"),
        (ipc(tensors(PIXELS), new=pa.ipc.new_file), "file format"),
        (ipc(tensors(PIXELS.transpose(0, 1, 3, 2))), "transposed"),
        (ipc(with_storage([[1, None]])), "nulls"),
        (ipc(with_storage([None, [1, 2]])), "nulls"),
        (ipc(tensors(PIXELS).slice(0, 0)), "no rows"),
        (ipc(pa.record_batch({"pixel": [1]})), "Did you mean 'pixels'"),
        (ipc(pa.record_batch([[1], [2]], names=["pixels"] * 2)), "same name"),
        (ipc(pa.record_batch({"pixels": [[1, 2]]})), "must be numbers"),
        (ipc(pa.record_batch({"pixels": pa.nulls(10**6)})), "must be numbers"),
        (ipc(pa.record_batch({"pixels": pa.array(["a"]).dictionary_encode()})), "not a dictionary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsound_tensors_are_refused_with_the_cause(data, cause):
    with pytest.raises(LumipivError, match=cause):
        arrow.decode(data, NAMES)


def test_too_many_rows_or_batches_are_over_the_limit():
    one = pa.record_batch({"sequence": [1]})
    for data in ipc(pa.record_batch({"sequence": range(5000)})), ipc(*[one.slice(0, 0)] * 5000):
        with pytest.raises(LumipivError) as refusal:
            arrow.decode(data, NAMES)
        assert refusal.value.code == Code.RESOURCE_EXHAUSTED


def read_or_refused(data):
    try:
        shots = decode_shots(data, 0)
        check_shot(shots[0], None)
    except LumipivError:
        return
    assert sum(len(shot.pixels.tobytes()) for shot in shots) <= len(data)


@seeded
@given(st.lists(st.tuples(st.integers(0, len(SOUND) - 1), st.binary(min_size=1, max_size=8)), min_size=1, max_size=4))
def test_damaged_bytes_are_read_within_bounds_or_refused(edits):
    data = bytearray(SOUND)
    for place, damage in edits:
        data[place : place + len(damage)] = damage
    read_or_refused(bytes(data))


def test_every_single_byte_at_its_extremes_is_read_within_bounds_or_refused():
    for place in range(len(SOUND) - PIXELS.nbytes):
        read_or_refused(SOUND[:place])
        for value in b"\x00", b"\x7f", b"\x80", b"\xff":
            read_or_refused(SOUND[:place] + value + SOUND[place + 1 :])


@seeded
@given(
    st.dictionaries(
        st.sampled_from(["pixels", "sequence", "timestamp", "mask", "hidden"]),
        st.one_of(
            st.just(["a", "b"]),
            arrays.arrays(
                st.sampled_from(["u1", "i8", "f2", "f4"]),
                arrays.array_shapes(min_dims=0, max_dims=4, max_side=2).map(lambda shape: (2, *shape)),
            ),
        ),
        min_size=1,
    )
)
def test_columns_of_any_type_and_shape_are_shots_or_refused(columns):
    read_or_refused(arrow.encode(columns))
