from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Tensors(_message.Message):
    __slots__ = ("arrow_ipc",)
    ARROW_IPC_FIELD_NUMBER: _ClassVar[int]
    arrow_ipc: bytes
    def __init__(self, arrow_ipc: _Optional[bytes] = ...) -> None: ...

class MeasureOptions(_message.Message):
    __slots__ = ("dt", "scale", "rate", "pairing", "skip", "range", "region", "background", "method", "preset", "windows", "overlap", "median_threshold", "model")
    DT_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    PAIRING_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    PRESET_FIELD_NUMBER: _ClassVar[int]
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_FIELD_NUMBER: _ClassVar[int]
    MEDIAN_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    dt: str
    scale: str
    rate: str
    pairing: str
    skip: int
    range: str
    region: str
    background: bool
    method: str
    preset: str
    windows: _containers.RepeatedScalarFieldContainer[int]
    overlap: float
    median_threshold: float
    model: str
    def __init__(self, dt: _Optional[str] = ..., scale: _Optional[str] = ..., rate: _Optional[str] = ..., pairing: _Optional[str] = ..., skip: _Optional[int] = ..., range: _Optional[str] = ..., region: _Optional[str] = ..., background: _Optional[bool] = ..., method: _Optional[str] = ..., preset: _Optional[str] = ..., windows: _Optional[_Iterable[int]] = ..., overlap: _Optional[float] = ..., median_threshold: _Optional[float] = ..., model: _Optional[str] = ...) -> None: ...

class SimulationOptions(_message.Message):
    __slots__ = ("snapshots", "interval", "settle", "planes", "dimensions", "resolution", "seed")
    SNAPSHOTS_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    SETTLE_FIELD_NUMBER: _ClassVar[int]
    PLANES_FIELD_NUMBER: _ClassVar[int]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    RESOLUTION_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    snapshots: int
    interval: float
    settle: float
    planes: int
    dimensions: int
    resolution: int
    seed: int
    def __init__(self, snapshots: _Optional[int] = ..., interval: _Optional[float] = ..., settle: _Optional[float] = ..., planes: _Optional[int] = ..., dimensions: _Optional[int] = ..., resolution: _Optional[int] = ..., seed: _Optional[int] = ...) -> None: ...

class TrainingOptions(_message.Message):
    __slots__ = ("kind", "recipe", "steps", "batch", "patience", "precision", "snapshots", "dimensions", "settle", "seed", "shadow", "distinct")
    KIND_FIELD_NUMBER: _ClassVar[int]
    RECIPE_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    PATIENCE_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOTS_FIELD_NUMBER: _ClassVar[int]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    SETTLE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    SHADOW_FIELD_NUMBER: _ClassVar[int]
    DISTINCT_FIELD_NUMBER: _ClassVar[int]
    kind: str
    recipe: str
    steps: int
    batch: int
    patience: int
    precision: str
    snapshots: int
    dimensions: int
    settle: float
    seed: int
    shadow: str
    distinct: int
    def __init__(self, kind: _Optional[str] = ..., recipe: _Optional[str] = ..., steps: _Optional[int] = ..., batch: _Optional[int] = ..., patience: _Optional[int] = ..., precision: _Optional[str] = ..., snapshots: _Optional[int] = ..., dimensions: _Optional[int] = ..., settle: _Optional[float] = ..., seed: _Optional[int] = ..., shadow: _Optional[str] = ..., distinct: _Optional[int] = ...) -> None: ...
