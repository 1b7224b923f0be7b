"""Two machine operations that Numba does not offer: a prefetch, and the transpose of a block."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from bayesnb.kernels.jit import intrinsic, loop

BLOCK = 8  # doubles, which fill a cache line and the widest vector


@intrinsic
def prefetch(context: Any, address: Any) -> Any:
    """A hint to bring an `address` into the second cache. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = cgutils.voidptr_t
        word = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), word(0), word(2), word(1)])

    return numba.types.void(address), generate


@loop
def address_of_row(x: np.ndarray, row: int) -> Any:
    return np.intp(x.ctypes.data) + row * x.strides[0]


@loop
def prefetch_between(values: np.ndarray, start: int, stop: int) -> None:
    """Ask for the first few cache lines, of 64 bytes each, of `values[start:stop]`."""
    address = np.intp(values.ctypes.data) + start * values.strides[0]
    size = (stop - start) * values.strides[0]
    for offset in range(0, min(size + 63, 512), 64):
        prefetch(address + offset)


@intrinsic
def transpose_block(context: Any, x: Any, i: Any, j: Any, out: Any) -> Any:
    """Do `out[j : j + BLOCK, i : i + BLOCK] = x[i : i + BLOCK, j : j + BLOCK].T` in registers.

    The rows of both arrays must lie together in memory, and `out` must hold doubles. No bound is
    checked.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, row, column, target = arguments

        def vector_at(kind: Any, array: Any, first: Any, step: int, second: Any) -> Any:
            made = context.make_array(kind)(context, builder, array)
            index = [builder.add(first, first.type(step)), second]
            cell = cgutils.get_item_pointer(context, builder, kind, made, index)
            vector = ir.VectorType(context.get_data_type(kind.dtype), BLOCK)
            return builder.bitcast(cell, vector.as_pointer())

        doubles = ir.VectorType(ir.DoubleType(), BLOCK)
        widen = builder.fpext if isinstance(x.dtype, numba.types.Float) else builder.sitofp
        rows = []
        for step in range(BLOCK):
            cells = builder.load(vector_at(x, source, row, step, column), align=1)
            rows.append(widen(cells, doubles))

        # Three perfect shuffles of eight rows make their transpose.
        places = np.arange(2 * BLOCK).reshape(2, BLOCK).T.reshape(2, BLOCK)
        masks = [ir.VectorType(cgutils.int32_t, BLOCK)(half) for half in places.tolist()]
        for _ in range(3):
            pairs = zip(rows[: BLOCK // 2], rows[BLOCK // 2 :], strict=True)
            rows = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in masks]
        for step, cells in enumerate(rows):
            builder.store(cells, vector_at(out, target, column, step, row), align=1)

    return numba.types.void(x, numba.intp, numba.intp, out), generate
