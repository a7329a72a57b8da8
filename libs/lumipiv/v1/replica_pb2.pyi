from lumipiv.v1 import common_pb2 as _common_pb2
from lumipiv.v1 import inference_pb2 as _inference_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class MeasureBatchRequest(_message.Message):
    __slots__ = ("setup_digest", "setup", "pairs", "alone")
    SETUP_DIGEST_FIELD_NUMBER: _ClassVar[int]
    SETUP_FIELD_NUMBER: _ClassVar[int]
    PAIRS_FIELD_NUMBER: _ClassVar[int]
    ALONE_FIELD_NUMBER: _ClassVar[int]
    setup_digest: bytes
    setup: _inference_pb2.Setup
    pairs: _common_pb2.Tensors
    alone: bool
    def __init__(self, setup_digest: _Optional[bytes] = ..., setup: _Optional[_Union[_inference_pb2.Setup, _Mapping]] = ..., pairs: _Optional[_Union[_common_pb2.Tensors, _Mapping]] = ..., alone: _Optional[bool] = ...) -> None: ...

class MeasureBatchResponse(_message.Message):
    __slots__ = ("fields", "shares", "seconds")
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    fields: _containers.RepeatedCompositeFieldContainer[_common_pb2.Tensors]
    shares: _containers.RepeatedScalarFieldContainer[float]
    seconds: float
    def __init__(self, fields: _Optional[_Iterable[_Union[_common_pb2.Tensors, _Mapping]]] = ..., shares: _Optional[_Iterable[float]] = ..., seconds: _Optional[float] = ...) -> None: ...
