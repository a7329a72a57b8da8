"""A rig as it travels: the tables of rig.toml as JSON, naming no file, and a frame from its camera."""

import json
from typing import Any

import numpy as np

from lumipiv.errors import LumipivError
from lumipiv.io.like import read_like
from lumipiv.rig import Rig
from lumipiv.rig.reading import LARGEST_FILE, read_record
from lumipiv.v1.common_pb2 import Tensors
from lumipiv.wire import arrow


def rig_from_json(text: str) -> Rig:
    if len(text) > LARGEST_FILE:
        raise LumipivError(f"the rig is over the limit of {LARGEST_FILE >> 20} MB")
    try:
        tables = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise LumipivError(f"the rig is not valid JSON: {error}") from None
    if not isinstance(tables, dict):
        raise LumipivError("the rig must be a JSON object with the tables of rig.toml")
    return read_record(tables)


def like_message(like: Any) -> Tensors | None:
    return None if like is None else Tensors(arrow_ipc=arrow.encode({"pixels": read_like(like)[None]}))


def like_in(message: Any) -> np.ndarray | None:
    if not message.HasField("like"):
        return None
    pixels = arrow.decode(message.like.arrow_ipc, ["pixels"]).get("pixels")
    if pixels is None or np.ndim(pixels) != 3:  # a column of strings would be taken for a path
        raise LumipivError("like must have a column pixels, of fixed_shape_tensor [H, W]")
    return read_like(pixels[0])
