"""Software prefetching. A request reads hundreds of scattered rows, and would wait for each."""

from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from shortlist_engine.kernels.arrays import Floats, Rows, kernel

_AHEAD = 4  # rows
_LINE = 64  # bytes
_MOST = 1024  # bytes; the processor sees for itself where a longer run is going


@intrinsic
def _prefetch(context: object, address: object) -> tuple[object, Callable[..., None]]:
    def emit(context: object, builder: ir.IRBuilder, signature: object, arguments: list[ir.Value]) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into the second-level cache, as data.
        builder.call(
            hint, [builder.inttoptr(arguments[0], cgutils.voidptr_t), *map(cgutils.int32_t, (0, 2, 1))]
        )

    return types.void(types.uintp), emit


@kernel
def _ask(array: Rows | Floats, start: int, stop: int) -> None:
    """It is only a hint, so any bounds are safe."""
    first, size = array.ctypes.data + start * array.strides[0], (stop - start) * array.strides[0]
    for offset in range(0, min(size, _MOST), _LINE):
        _prefetch(first + offset)  # type: ignore[call-arg]


@kernel
def prefetch_row(indptr: Rows, indices: Rows, data: Floats, rows: Rows, at: int) -> None:
    """For a kernel that reads `rows` of a CSR matrix in turn, and is at `rows[at]`."""
    for ahead in range(at + _AHEAD if at else 0, min(at + _AHEAD + 1, len(rows))):
        row = rows[ahead]
        if row < len(indptr) - 1:
            _ask(indices, indptr[row], indptr[row + 1])
            _ask(data, indptr[row], indptr[row + 1])


@kernel
def prefetch_vector(vectors: Floats, rows: Rows, at: int) -> None:
    """The same for a dense matrix."""
    if at + _AHEAD < len(rows):
        _ask(vectors, rows[at + _AHEAD], rows[at + _AHEAD] + 1)
