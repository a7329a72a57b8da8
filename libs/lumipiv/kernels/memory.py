"""What numba lacks for vectorising a kernel on the CPU: indices that never wrap, stack arrays and short vectors."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from lumipiv.kernels.team import mix_rows


class ForwardArray(types.Array):
    """An array on which a negative index does not count from the end. That test turns every load into a gather."""

    def __init__(self, like: types.Array) -> None:
        name = f"forward({like.name})"
        super().__init__(like.dtype, like.ndim, like.layout, readonly=not like.mutable, name=name)


register_model(ForwardArray)(models.ArrayModel)


def _element(context: Any, builder: Any, signature: Any, arguments: Any, first: int = 0) -> Any:
    """The address that an array and the index after it, among a call's arguments, stand for."""
    array_type, index_types = signature.args[first : first + 2]
    values = cgutils.unpack_tuple(builder, arguments[first + 1])
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in zip(values, index_types, strict=True)]
    array = context.make_array(array_type)(context, builder, arguments[first])
    return cgutils.get_item_pointer(
        context, builder, array_type, array, indices, wraparound=False, boundscheck=context.enable_boundscheck
    )


@lower_builtin(operator.getitem, ForwardArray, types.BaseTuple)
def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.unpack_value(builder, signature.args[0].dtype, _element(context, builder, signature, arguments))


@lower_builtin(operator.setitem, ForwardArray, types.BaseTuple, types.Any)
def _write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    dtype = signature.args[0].dtype
    value = context.cast(builder, arguments[2], signature.args[2], dtype)
    context.pack_value(builder, dtype, value, _element(context, builder, signature, arguments))


@intrinsic
def forward(typing: Any, values: Any) -> Any:
    """The same tuple, with each array in it seen as a `ForwardArray`."""
    kinds = types.Tuple([ForwardArray(kind) if isinstance(kind, types.Array) else kind for kind in values])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, values, arguments[0])
        return context.make_tuple(builder, kinds, cgutils.unpack_tuple(builder, arguments[0]))

    return kinds(values), generate


@intrinsic
def on_stack(typing: Any, size: Any) -> Any:
    """Room for float32 values, which the compiler knows that no argument overlaps."""
    if not isinstance(size, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory = cgutils.alloca_once(builder, context.get_data_type(types.float32), size=size.literal_value)
        memory.align = 64
        return memory

    return types.CPointer(types.float32)(size), generate


@type_callable(mix_rows)
def _type_mix_rows(typing: Any) -> Any:
    return lambda target, to, source, at, stride, weights: types.void


@lower_builtin(mix_rows, types.VarArg(types.Any))
def _mix_rows(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    four = ir.VectorType(ir.FloatType(), 4)
    source, total = _element(context, builder, signature, arguments, 2), ir.Constant(four, [0.0] * 4)
    for weight in cgutils.unpack_tuple(builder, arguments[5]):
        spread = builder.insert_element(ir.Constant(four, None), weight, ir.IntType(32)(0))
        spread = builder.shuffle_vector(spread, spread, ir.Constant(ir.VectorType(ir.IntType(32), 4), [0] * 4))
        values = builder.load(builder.bitcast(source, four.as_pointer()), align=4)
        total = builder.fadd(total, builder.fmul(spread, values, flags=["contract"]), flags=["contract", "nsz"])
        source = builder.gep(source, [arguments[4]])
    builder.store(total, builder.bitcast(_element(context, builder, signature, arguments), four.as_pointer()), align=4)
