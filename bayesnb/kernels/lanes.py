"""A few doubles in vector registers, as one value that a compiled loop can compute with.

Numba vectorises only an innermost loop over adjacent cells. With `Lanes`, the innermost loop may
run the other way and keep its sums in registers. LLVM splits them to suit the processor.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import models, overload, register_model

from bayesnb.kernels.jit import intrinsic


class Lanes(numba.types.Type):
    """The type of `count` doubles. It has `+`, `-` and `*`, in which a number fills every lane."""

    def __init__(self, count: int) -> None:
        super().__init__(f"Lanes({count})")
        self.count = count


@register_model(Lanes)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.count))


def _repeated(builder: Any, value: Any, count: int) -> Any:
    undefined = ir.VectorType(value.type, count)(ir.Undefined)
    first = builder.insert_element(undefined, value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, undefined, ir.VectorType(cgutils.int32_t, count)(None))


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


class _Cells:
    """The place of `count` cells from `x[i, j]` on, of which some may lie beyond the row."""

    def __init__(self, context: Any, builder: Any, kind: Any, arguments: Any, count: int) -> None:
        x, i, j, _ = arguments
        array = context.make_array(kind)(context, builder, x)
        first = cgutils.get_item_pointer(context, builder, kind, array, [i, j])
        self.vector = ir.VectorType(context.get_data_type(kind.dtype), count)
        self.pointer = builder.bitcast(first, self.vector.as_pointer())
        self.suffix = f"v{count}{self.vector.element.intrinsic_name}.p0"
        left = builder.sub(builder.extract_value(array.shape, 1), j)
        places = ir.VectorType(left.type, count)(list(range(count)))
        self.is_inside = builder.icmp_signed("<", places, _repeated(builder, left, count))
        self.are_all_inside = builder.icmp_signed(">=", left, left.type(count))


@intrinsic
def load(context: Any, x: Any, i: Any, j: Any, count: Any) -> Any:
    """Read `x[i, j : j + count]`, with zeros beyond the row, which must lie together in memory."""
    lanes = Lanes(count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = _Cells(context, builder, x, arguments, lanes.count)
        found = cgutils.alloca_once(builder, cells.vector)
        # Some processors have no masked load, and read such cells one by one.
        with builder.if_else(cells.are_all_inside) as (whole, masked):
            with whole:
                builder.store(builder.load(cells.pointer, align=1), found)
            with masked:
                operands = [cells.pointer, cgutils.int32_t(1), cells.is_inside, cells.vector(None)]
                name = f"llvm.masked.load.{cells.suffix}"
                builder.store(_call(builder, name, cells.vector, operands), found)
        widen = builder.fpext if isinstance(x.dtype, numba.types.Float) else builder.sitofp
        return widen(builder.load(found), context.get_value_type(lanes))

    return lanes(x, numba.intp, numba.intp, count), generate


@intrinsic
def store(context: Any, x: Any, i: Any, j: Any, values: Any) -> Any:
    """Write the `values` from `x[i, j]` on, as far as that row of doubles goes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cells = _Cells(context, builder, x, arguments, values.count)
        with builder.if_else(cells.are_all_inside) as (whole, masked):
            with whole:
                builder.store(arguments[3], cells.pointer, align=1)
            with masked:
                operands = [arguments[3], cells.pointer, cgutils.int32_t(1), cells.is_inside]
                _call(builder, f"llvm.masked.store.{cells.suffix}", ir.VoidType(), operands)

    return numba.types.void(x, numba.intp, numba.intp, values), generate


def _of_two(instruction: Callable[[Any, Any, Any], Any], result: Any = None) -> Any:
    """Make a function of two `Lanes`, or of one and a number, from `instruction(builder, a, b)`."""

    def typed(context: Any, a: Any, b: Any) -> Any:
        lanes = a if isinstance(a, Lanes) else b

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = []
            for kind, value in zip(signature.args, arguments, strict=True):
                if kind != lanes:
                    number = context.cast(builder, value, kind, numba.float64)
                    value = _repeated(builder, number, lanes.count)
                operands.append(value)
            return instruction(builder, *operands)

        return (result or lanes)(a, b), generate

    return intrinsic(typed)


def _define(operation: Callable[[Any, Any], Any], name: str) -> None:
    function = _of_two(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))

    @overload(operation)
    def _(a, b):  # type: ignore[no-untyped-def]  # Numba wants the signature of the lambda
        if isinstance(a, Lanes) or isinstance(b, Lanes):
            return lambda a, b: function(a, b)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@_of_two
def lesser(builder: Any, a: Any, b: Any) -> Any:
    """Take the lesser in each lane, or the second if the first is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_of_two
def greater(builder: Any, a: Any, b: Any) -> Any:
    """Take the greater in each lane, or the second if the first is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_of_two
def if_present(builder: Any, a: Any, b: Any) -> Any:
    """Take the second in each lane, or zero where the first is NaN."""
    return builder.select(builder.fcmp_ordered("ord", a, a), b, b.type(None))


def _any_above(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(a.type.count))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


any_above = _of_two(_any_above, numba.boolean)
