"""One parallel loop, compiled once, that every kernel hands its chunks to.

A `prange` in each kernel would compile its body nine times over, and the first run would take three times as long.
"""

import ctypes
import os
from functools import cache
from importlib import metadata
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

TBB_LIBRARIES = "libtbb.so.12", "tbb12.dll"
WORD = ir.IntType(64)


def _prefer_tbb() -> None:
    """numba prefers TBB, but does not look where pip puts it.

    A measurement is hundreds of short launches. OpenMP's threads spin while they wait for each other, so beside one
    other busy process each launch takes a whole time slice, and a pair takes seconds. TBB copes, and survives a fork.
    """
    try:
        files = metadata.files("tbb") or []
    except metadata.PackageNotFoundError:  # it is built for x86 only
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        return
    for file in files:
        if file.name in TBB_LIBRARIES:
            ctypes.CDLL(str(file.locate()))


def _call_address(builder: Any, address: Any, words: list[Any]) -> None:
    builder.call(builder.inttoptr(address, ir.FunctionType(ir.VoidType(), [WORD] * len(words)).as_pointer()), words)


@intrinsic
def _call(typing: Any, address: Any, chunk: Any, task: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _call_address(builder, arguments[0], list(arguments[1:]))

    return types.void(types.int64, types.int64, types.int64), generate


def _share_out(address: int, chunks: int, task: int) -> None:
    if chunks == 1:
        _call(address, 0, task)
    else:
        for chunk in numba.prange(chunks):
            _call(address, chunk, task)


@cache
def thread_pool() -> Any:
    _prefer_tbb()
    return numba.cfunc("void(int64, int64, int64)", parallel=True, cache=True)(_share_out)


def use_threads(count: int) -> None:
    """For the kernels that this thread launches, up to NUMBA_NUM_THREADS."""
    thread_pool()  # first, or numba would settle on another pool than TBB
    numba.set_num_threads(count)


@intrinsic
def in_parallel(typing: Any, pool: Any, function: Any, chunks: Any, task: Any) -> Any:
    """Calls the compiled `function(chunk, task)` for each chunk. `pool` is the address of `thread_pool()`."""
    called = function.get_call_type(typing, (types.int64, task), {})

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        compiled = function.dispatcher.overloads[called.args]
        context.add_linking_libs([compiled.library])
        stored = cgutils.alloca_once_value(builder, arguments[3])

        entry = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), [WORD, WORD]), "run_chunk")
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        values = entry.args[0], inner.load(inner.inttoptr(entry.args[1], stored.type))
        context.call_internal_no_propagate(inner, compiled.fndesc, called, values)
        inner.ret_void()

        _call_address(
            builder, arguments[0], [builder.ptrtoint(entry, WORD), arguments[2], builder.ptrtoint(stored, WORD)]
        )

    return types.void(types.int64, function, types.int64, task), generate
