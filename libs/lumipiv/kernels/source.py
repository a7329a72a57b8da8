"""Reads and rebinds the global names through which a kernel body reaches its helpers and constants."""

import hashlib
from types import FunctionType, ModuleType
from typing import Any

import numpy as np


def globals_used(function: Any) -> dict[str, Any]:
    return {name: function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__}


def is_ours(value: Any) -> bool:
    return isinstance(value, FunctionType) and not value.__module__.startswith(("numba", "numpy"))


def rebound(function: Any, **names: Any) -> Any:
    """A copy of the function that sees other values for some global names."""
    return FunctionType(function.__code__, function.__globals__ | names, function.__name__)


def fingerprint(value: Any) -> str:
    """Changes whenever a function, a helper that it calls or a constant that they read changes."""
    if is_ours(value):
        code = value.__code__
        parts = [code.co_code, code.co_consts, code.co_names, *map(fingerprint, globals_used(value).values())]
    elif isinstance(value, np.ndarray):
        parts = [value.shape, value.tobytes()]
    elif isinstance(value, ModuleType) or callable(value):
        parts = [value.__name__]
    else:
        parts = [value]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
