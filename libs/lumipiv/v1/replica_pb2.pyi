from lumipiv.v1 import common_pb2 as _common_pb2
from lumipiv.v1 import inference_pb2 as _inference_pb2
from lumipiv.v1 import synthesis_pb2 as _synthesis_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StudioSetup(_message.Message):
    __slots__ = ("setup", "stored")
    SETUP_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    setup: _synthesis_pb2.SynthesisSetup
    stored: str
    def __init__(self, setup: _Optional[_Union[_synthesis_pb2.SynthesisSetup, _Mapping]] = ..., stored: _Optional[str] = ...) -> None: ...

class SynthesizeBatchRequest(_message.Message):
    __slots__ = ("setup_digest", "setup", "start", "count", "alone")
    SETUP_DIGEST_FIELD_NUMBER: _ClassVar[int]
    SETUP_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    ALONE_FIELD_NUMBER: _ClassVar[int]
    setup_digest: bytes
    setup: StudioSetup
    start: int
    count: int
    alone: bool
    def __init__(self, setup_digest: _Optional[bytes] = ..., setup: _Optional[_Union[StudioSetup, _Mapping]] = ..., start: _Optional[int] = ..., count: _Optional[int] = ..., alone: _Optional[bool] = ...) -> None: ...

class SynthesizeBatchResponse(_message.Message):
    __slots__ = ("batch", "sample_bytes")
    BATCH_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_BYTES_FIELD_NUMBER: _ClassVar[int]
    batch: _synthesis_pb2.SynthesizeResponse
    sample_bytes: int
    def __init__(self, batch: _Optional[_Union[_synthesis_pb2.SynthesizeResponse, _Mapping]] = ..., sample_bytes: _Optional[int] = ...) -> None: ...

class LoadModelRequest(_message.Message):
    __slots__ = ("sha256", "content")
    SHA256_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    sha256: str
    content: bytes
    def __init__(self, sha256: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...

class LoadModelResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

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
    __slots__ = ("fields", "shares", "seconds", "failed")
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    fields: _containers.RepeatedCompositeFieldContainer[_common_pb2.Tensors]
    shares: _containers.RepeatedScalarFieldContainer[float]
    seconds: float
    failed: int
    def __init__(self, fields: _Optional[_Iterable[_Union[_common_pb2.Tensors, _Mapping]]] = ..., shares: _Optional[_Iterable[float]] = ..., seconds: _Optional[float] = ..., failed: _Optional[int] = ...) -> None: ...
