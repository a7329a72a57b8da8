"""A rig as it travels: the tables of rig.toml as JSON, naming no file."""

import json

from lumipiv.errors import LumipivError
from lumipiv.rig import Rig
from lumipiv.rig.reading import LARGEST_FILE, read_record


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
