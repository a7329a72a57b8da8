from lumipiv.v1 import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Setup(_message.Message):
    __slots__ = ("options", "images", "live", "name")
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    LIVE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    options: _common_pb2.MeasureOptions
    images: _common_pb2.Tensors
    live: bool
    name: str
    def __init__(self, options: _Optional[_Union[_common_pb2.MeasureOptions, _Mapping]] = ..., images: _Optional[_Union[_common_pb2.Tensors, _Mapping]] = ..., live: _Optional[bool] = ..., name: _Optional[str] = ...) -> None: ...

class Grid(_message.Message):
    __slots__ = ("x", "y", "length_unit", "speed_unit")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    LENGTH_UNIT_FIELD_NUMBER: _ClassVar[int]
    SPEED_UNIT_FIELD_NUMBER: _ClassVar[int]
    x: _containers.RepeatedScalarFieldContainer[float]
    y: _containers.RepeatedScalarFieldContainer[float]
    length_unit: str
    speed_unit: str
    def __init__(self, x: _Optional[_Iterable[float]] = ..., y: _Optional[_Iterable[float]] = ..., length_unit: _Optional[str] = ..., speed_unit: _Optional[str] = ...) -> None: ...

class MeasureRequest(_message.Message):
    __slots__ = ("setup", "frames")
    SETUP_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    setup: Setup
    frames: _common_pb2.Tensors
    def __init__(self, setup: _Optional[_Union[Setup, _Mapping]] = ..., frames: _Optional[_Union[_common_pb2.Tensors, _Mapping]] = ...) -> None: ...

class MeasureResponse(_message.Message):
    __slots__ = ("grid", "fields", "unpaired", "model", "model_sha256")
    GRID_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    UNPAIRED_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    MODEL_SHA256_FIELD_NUMBER: _ClassVar[int]
    grid: Grid
    fields: _common_pb2.Tensors
    unpaired: _containers.RepeatedScalarFieldContainer[int]
    model: str
    model_sha256: str
    def __init__(self, grid: _Optional[_Union[Grid, _Mapping]] = ..., fields: _Optional[_Union[_common_pb2.Tensors, _Mapping]] = ..., unpaired: _Optional[_Iterable[int]] = ..., model: _Optional[str] = ..., model_sha256: _Optional[str] = ...) -> None: ...

class StreamRequest(_message.Message):
    __slots__ = ("setup", "frames")
    SETUP_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    setup: Setup
    frames: _common_pb2.Tensors
    def __init__(self, setup: _Optional[_Union[Setup, _Mapping]] = ..., frames: _Optional[_Union[_common_pb2.Tensors, _Mapping]] = ...) -> None: ...

class StreamResponse(_message.Message):
    __slots__ = ("grid", "fields", "skipped", "unpaired", "model", "model_sha256")
    GRID_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    UNPAIRED_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    MODEL_SHA256_FIELD_NUMBER: _ClassVar[int]
    grid: Grid
    fields: _common_pb2.Tensors
    skipped: _containers.RepeatedScalarFieldContainer[int]
    unpaired: _containers.RepeatedScalarFieldContainer[int]
    model: str
    model_sha256: str
    def __init__(self, grid: _Optional[_Union[Grid, _Mapping]] = ..., fields: _Optional[_Union[_common_pb2.Tensors, _Mapping]] = ..., skipped: _Optional[_Iterable[int]] = ..., unpaired: _Optional[_Iterable[int]] = ..., model: _Optional[str] = ..., model_sha256: _Optional[str] = ...) -> None: ...
