"""Explicit SIMD for kernels: sixteen floats as one value, with `+`, `-` and `*`.

numba vectorises a plain loop too, but its checks before and after cost more than a row of 64 numbers does.
LLVM splits the sixteen into whatever registers the processor has. These functions work only inside kernels.
"""

import operator
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from shortlist_engine.kernels.arrays import Floats

LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FAST = ("reassoc", "contract", "nsz")
_Typed = tuple[Signature, Callable[..., ir.Value]]
_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")


def inlined(function: Callable[_Given, _Result]) -> Callable[_Given, _Result]:
    """A part of a kernel's inner loop, which makes no array.

    A call of one `kernel` from another counts references to each array passed, with atomic instructions.
    """
    options = {"forceinline": True, "_nrt": False, "error_model": "numpy", "fastmath": set(_FAST)}
    return numba.njit(**options)(function)  # type: ignore[call-overload]


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _operation(typer: Callable[..., _Typed]) -> Callable[..., Floats]:
    return intrinsic(typer)


def _define(instruction: str, *operators: Callable[..., object]) -> None:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: list) -> ir.Value:
        return getattr(builder, instruction)(*given, flags=_FAST)

    for each in operators:
        type_callable(each)(lambda context: lambda left, right: _LANES if left == right == _LANES else None)
        lower_builtin(each, _LanesType, _LanesType)(emit)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)


def _address(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Array, given: list, count: int = LANES
) -> ir.Value:
    if kind.layout != "C":
        raise TypeError("lanes need a contiguous array")
    array, at = context.make_array(kind)(context, builder, given[0]), given[1]
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, builder.add(at, at.type(count - 1)), array.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(array.data, [at]), vector.as_pointer())


@_operation
def load(typing: object, array: types.Array, at: types.Integer) -> _Typed:
    """`load(array, at)`: array.flat[at : at + LANES], of float32."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: list) -> ir.Value:
        return builder.load(_address(context, builder, array, given), align=1)

    return _LANES(array, types.intp), emit


@_operation
def store(typing: object, array: types.Array, at: types.Integer, lanes: _LanesType) -> _Typed:
    """`store(array, at, lanes)`: the reverse of `load`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: list) -> ir.Value:
        builder.store(given[2], _address(context, builder, array, given), align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, _LANES), emit


@_operation
def repeat(typing: object, value: types.Number) -> _Typed:
    """`repeat(value)`: the value in every lane."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: list) -> ir.Value:
        first = builder.insert_element(_VECTOR(None), given[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))

    return _LANES(types.float32), emit


@_operation
def total(typing: object, lanes: _LanesType) -> _Typed:
    """`total(lanes)`: their sum, a float32."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: list) -> ir.Value:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(add, [ir.FloatType()(0), given[0]], fastmath=_FAST)

    return types.float32(_LANES), emit


@_operation
def _code_dot(typing: object, codes: types.Array, at: types.Integer, code: types.Array) -> _Typed:
    """Over the whole runs of 32 numbers, in the form that x86 multiplies and adds in one instruction."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: list) -> ir.Value:
        run, size = 2 * LANES, context.make_array(code)(context, builder, given[2]).nitems
        wide, narrow = ir.VectorType(cgutils.int32_t, run), ir.VectorType(cgutils.int32_t, LANES)
        sums, whole = cgutils.alloca_once_value(builder, narrow(None)), builder.and_(size, size.type(-run))
        with cgutils.for_range_slice(builder, size.type(0), whole, size.type(run)) as (step, _):
            left = _address(context, builder, codes, [given[0], builder.add(given[1], step)], run)
            right = _address(context, builder, code, [given[2], step], run)
            products = builder.mul(*(builder.sext(builder.load(p, align=1), wide) for p in (left, right)))
            halves = (builder.shuffle_vector(products, products, narrow([*range(i, run, 2)])) for i in (0, 1))
            builder.store(builder.add(builder.load(sums), builder.add(*halves)), sums)
        kind = ir.FunctionType(cgutils.int32_t, [narrow])
        add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.add.v{LANES}i32")
        return builder.call(add, [builder.load(sums)])

    return types.int32(codes, types.intp, code), emit


@_operation
def prefetch(typing: object, array: types.Array, at: types.Integer) -> _Typed:
    """`prefetch(array, at)`: start to read array.flat[at]. It is only a hint, so any place is safe."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: list) -> ir.Value:
        address = builder.gep(context.make_array(array)(context, builder, given[0]).data, given[1:])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.bitcast(address, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 2, 1))])
        return context.get_dummy_value()

    return types.none(array, types.intp), emit


@inlined
def prefetch_span(array: NDArray[np.number], start: int, stop: int) -> None:
    """Up to 1 KB of array.flat[start:stop]; the processor sees for itself where a longer run is going."""
    for at in range(start, min(stop, start + 1024 // array.itemsize), 64 // array.itemsize):
        prefetch(array, at)


@inlined
def prefetch_rows(matrix: NDArray[np.number], start: int, stop: int) -> None:
    prefetch_span(matrix, start * matrix.shape[1], stop * matrix.shape[1])


@inlined
def code_dot(codes: NDArray[np.int8], row: int | np.int64, code: NDArray[np.int16]) -> np.float32:
    """codes[row] · code, which must fit in 32 bits."""
    product = np.int32(_code_dot(codes, row * len(code), code))
    for at in range(np.uint32(len(code) & -2 * LANES), np.uint32(len(code))):
        product = np.int32(product + codes[row, at] * code[at])
    return np.float32(product)


@inlined
def dot(matrix: Floats, row: int | np.int64, vector: Floats) -> np.float32:
    """matrix[row, : len(vector)] · vector"""
    start, whole, sums = row * matrix.shape[1], len(vector) // LANES * LANES, repeat(0)
    for at in range(0, whole, LANES):
        sums += load(matrix, start + at) * load(vector, at)
    rest = np.float32(0)
    for at in range(np.uint32(whole), np.uint32(len(vector))):
        rest += matrix[row, at] * vector[at]
    return np.float32(total(sums) + rest)
