from lumipiv.v1 import common_pb2 as _common_pb2
from lumipiv.v1 import inference_pb2 as _inference_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SynthesisOptions(_message.Message):
    __slots__ = ("recipe", "seed", "columns", "rows", "frames", "summed", "step", "exposure", "size", "first", "last", "shuffle", "density", "diameter", "size_spread", "brightness_spread", "integrate", "sheet", "profile", "crossing", "jitter", "light", "shadow", "uneven", "glare", "ambient", "read_noise", "shot_noise", "bits", "gain", "spacing", "dt", "scale")
    RECIPE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    SUMMED_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    EXPOSURE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    SHUFFLE_FIELD_NUMBER: _ClassVar[int]
    DENSITY_FIELD_NUMBER: _ClassVar[int]
    DIAMETER_FIELD_NUMBER: _ClassVar[int]
    SIZE_SPREAD_FIELD_NUMBER: _ClassVar[int]
    BRIGHTNESS_SPREAD_FIELD_NUMBER: _ClassVar[int]
    INTEGRATE_FIELD_NUMBER: _ClassVar[int]
    SHEET_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    CROSSING_FIELD_NUMBER: _ClassVar[int]
    JITTER_FIELD_NUMBER: _ClassVar[int]
    LIGHT_FIELD_NUMBER: _ClassVar[int]
    SHADOW_FIELD_NUMBER: _ClassVar[int]
    UNEVEN_FIELD_NUMBER: _ClassVar[int]
    GLARE_FIELD_NUMBER: _ClassVar[int]
    AMBIENT_FIELD_NUMBER: _ClassVar[int]
    READ_NOISE_FIELD_NUMBER: _ClassVar[int]
    SHOT_NOISE_FIELD_NUMBER: _ClassVar[int]
    BITS_FIELD_NUMBER: _ClassVar[int]
    GAIN_FIELD_NUMBER: _ClassVar[int]
    SPACING_FIELD_NUMBER: _ClassVar[int]
    DT_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    recipe: str
    seed: int
    columns: int
    rows: int
    frames: int
    summed: bool
    step: float
    exposure: float
    size: float
    first: int
    last: int
    shuffle: bool
    density: float
    diameter: float
    size_spread: float
    brightness_spread: float
    integrate: bool
    sheet: float
    profile: str
    crossing: float
    jitter: float
    light: str
    shadow: str
    uneven: float
    glare: float
    ambient: float
    read_noise: float
    shot_noise: float
    bits: int
    gain: float
    spacing: int
    dt: str
    scale: str
    def __init__(self, recipe: _Optional[str] = ..., seed: _Optional[int] = ..., columns: _Optional[int] = ..., rows: _Optional[int] = ..., frames: _Optional[int] = ..., summed: _Optional[bool] = ..., step: _Optional[float] = ..., exposure: _Optional[float] = ..., size: _Optional[float] = ..., first: _Optional[int] = ..., last: _Optional[int] = ..., shuffle: _Optional[bool] = ..., density: _Optional[float] = ..., diameter: _Optional[float] = ..., size_spread: _Optional[float] = ..., brightness_spread: _Optional[float] = ..., integrate: _Optional[bool] = ..., sheet: _Optional[float] = ..., profile: _Optional[str] = ..., crossing: _Optional[float] = ..., jitter: _Optional[float] = ..., light: _Optional[str] = ..., shadow: _Optional[str] = ..., uneven: _Optional[float] = ..., glare: _Optional[float] = ..., ambient: _Optional[float] = ..., read_noise: _Optional[float] = ..., shot_noise: _Optional[float] = ..., bits: _Optional[int] = ..., gain: _Optional[float] = ..., spacing: _Optional[int] = ..., dt: _Optional[str] = ..., scale: _Optional[str] = ...) -> None: ...

class SynthesisSetup(_message.Message):
    __slots__ = ("exact", "job_id", "upload_sha256", "options", "rig_json", "like")
    EXACT_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_SHA256_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    RIG_JSON_FIELD_NUMBER: _ClassVar[int]
    LIKE_FIELD_NUMBER: _ClassVar[int]
    exact: str
    job_id: str
    upload_sha256: str
    options: SynthesisOptions
    rig_json: str
    like: _common_pb2.Tensors
    def __init__(self, exact: _Optional[str] = ..., job_id: _Optional[str] = ..., upload_sha256: _Optional[str] = ..., options: _Optional[_Union[SynthesisOptions, _Mapping]] = ..., rig_json: _Optional[str] = ..., like: _Optional[_Union[_common_pb2.Tensors, _Mapping]] = ...) -> None: ...

class SynthesizeRequest(_message.Message):
    __slots__ = ("setup", "start", "count", "batch")
    SETUP_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    setup: SynthesisSetup
    start: int
    count: int
    batch: int
    def __init__(self, setup: _Optional[_Union[SynthesisSetup, _Mapping]] = ..., start: _Optional[int] = ..., count: _Optional[int] = ..., batch: _Optional[int] = ...) -> None: ...

class SynthesizeResponse(_message.Message):
    __slots__ = ("grid", "samples")
    GRID_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    grid: _inference_pb2.Grid
    samples: _common_pb2.Tensors
    def __init__(self, grid: _Optional[_Union[_inference_pb2.Grid, _Mapping]] = ..., samples: _Optional[_Union[_common_pb2.Tensors, _Mapping]] = ...) -> None: ...
