"""Named columns of arrays as Arrow IPC bytes, and back. The decoder trusts nothing, and copies nothing."""

import math
import struct
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from lumipiv.errors import LumipivError
from lumipiv.wire.status import Code, Refusal
from lumipiv.wording import suggestion

MOST_ROWS = 4096
MOST_HEADER_BYTES = 2**16
# Slots in Arrow's flatbuffer tables. pyarrow has no way to ask whether a batch is compressed but to inflate it.
_MESSAGE_HEADER, _MESSAGE_METADATA, _BATCH_COMPRESSION = 2, 4, 3


def encode(columns: Mapping[str, Any]) -> bytes:
    """One record batch. A column is a list of strings, or an array with a row along its first axis."""
    batch = pa.RecordBatch.from_arrays([_column(values) for values in columns.values()], list(columns))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def _column(values: Any) -> pa.Array:
    if isinstance(values, list):
        return pa.array(values, pa.string())
    values = np.ascontiguousarray(values, np.uint8 if values.dtype == bool else None)
    flat = pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [None, pa.py_buffer(values)])
    if values.ndim == 1:
        return flat
    kind = _tensor_type(flat.type, values.shape[1:])
    return pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(flat, type=kind.storage_type))


@lru_cache(maxsize=64)
def _tensor_type(value_type: pa.DataType, shape: tuple[int, ...]) -> pa.DataType:
    return pa.fixed_shape_tensor(value_type, shape)


def decode(data: bytes, names: Collection[str]) -> dict[str, Any]:
    """The columns, which must be among `names`: read-only arrays, or lists of strings."""
    try:
        _check_messages(data)
        reader = pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False))
        _check_schema(reader.schema, names)
        batches = list(reader)
        if sum(batch.num_rows for batch in batches) > MOST_ROWS:
            raise Refusal(f"the tensors have more than {MOST_ROWS:,} rows", Code.RESOURCE_EXHAUSTED)
        for batch in batches:
            batch.validate(full=True)
        if not any(batch.num_rows for batch in batches):
            raise LumipivError("the tensors have no rows")
        whole = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        return {name: _values(name, column) for name, column in zip(whole.schema.names, whole.columns, strict=True)}
    except (pa.ArrowException, OSError, struct.error, UnicodeDecodeError) as error:
        raise LumipivError(f"the tensors are not a valid Arrow IPC stream ({error})") from None


def _check_messages(data: bytes) -> None:
    if data.startswith(b"ARROW1"):
        raise LumipivError("the tensors are in Arrow's file format. Send its stream format")
    for count, message in enumerate(pa.ipc.MessageReader.open_stream(data)):
        if count > MOST_ROWS or message.metadata.size > MOST_HEADER_BYTES:
            raise Refusal("the tensors have too many batches, or too long a header", Code.RESOURCE_EXHAUSTED)
        if message.type != ("record batch" if count else "schema"):
            raise LumipivError(f"the tensors must be a schema and then record batches, not a {message.type}")
        if count and _is_compressed(message):
            raise LumipivError("the tensors are compressed. Send them uncompressed")


def _is_compressed(message: pa.ipc.Message) -> bool:
    header = message.metadata.to_pybytes()

    def read(form: str, at: int) -> int:
        return int(struct.unpack_from(form, header, at)[0])

    def slot(table: int, index: int) -> int:
        """The place of a table's field within it, or 0 if the field is absent."""
        layout = table - read("<i", table)
        return read("<H", layout + 4 + 2 * index) if 4 + 2 * index < read("<H", layout) else 0

    root = read("<I", 0)
    batch = root + slot(root, _MESSAGE_HEADER)
    named_in_metadata = message.metadata_version < pa.ipc.MetadataVersion.V5 and slot(root, _MESSAGE_METADATA)
    return bool(named_in_metadata or slot(batch + read("<I", batch), _BATCH_COMPRESSION))


def _check_schema(schema: pa.Schema, names: Collection[str]) -> None:
    if len(set(schema.names)) < len(schema):
        raise LumipivError("two columns have the same name")
    for field in schema:
        kind = field.type
        if field.name not in names:
            raise LumipivError(f"unknown column {field.name[:50]!r}. {suggestion(field.name[:50], names)}")
        if isinstance(kind, pa.FixedShapeTensorType):
            if kind.permutation and kind.permutation != sorted(kind.permutation):
                raise LumipivError(f"column {field.name} is transposed. Send tensors in row-major (C) order")
            if len(kind.shape) > 4 or min(kind.shape, default=0) < 1:
                raise LumipivError(f"column {field.name} must have 1 to 4 axes, none of them empty")
            if math.prod(kind.shape) != kind.storage_type.list_size:
                raise LumipivError(f"the shape of column {field.name} does not match its size")
            kind = kind.value_type
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or field.type == pa.string()):
            raise LumipivError(f"column {field.name} must be numbers or a fixed_shape_tensor of them, not {kind}")


def _values(name: str, column: pa.Array) -> Any:
    is_tensor = isinstance(column.type, pa.FixedShapeTensorType)
    flat = column.storage.values[: len(column) * column.type.storage_type.list_size] if is_tensor else column
    if column.null_count or flat.null_count:  # they would read as zeros
        raise LumipivError(f"column {name} has nulls")
    if column.type == pa.string():
        return column.to_pylist()
    return flat.to_numpy().reshape(len(column), *(column.type.shape if is_tensor else ()))
