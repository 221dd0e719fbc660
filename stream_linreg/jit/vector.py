"""Eight floats as one value in kernels, with elementwise arithmetic.

numba does not reliably vectorise an eight-step loop, and never a sum without `fastmath`. LLVM's own vector
type does both, in a fixed order, on any CPU. A float beside a vector is spread over all eight lanes.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from stream_linreg.jit import operation
from stream_linreg.jit.kinds import LANES as LANES

if TYPE_CHECKING:
    from stream_linreg.jit.emit import Call

VECTOR = (np.float64, LANES)  # as a field of a structured dtype
SINGLES = (np.float32, LANES)  # the same at half the memory
Vector = Any
Record = Any  # one element of a structured array
Records = NDArray[Any]

_IR = ir.VectorType(ir.DoubleType(), LANES)
_SINGLES = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)


def aligned_zeros(count: int, dtype: Any) -> Records:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    zeros: Records = raw[start : start + size].view(dtype)
    return zeros


def _pick(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return _pick(builder, a, b, a, b)


def _fold(builder: Any, value: Any, combine: Callable[..., Any]) -> Any:
    for stride in (4, 2, 1):
        order = ir.VectorType(_INT, LANES)([lane ^ stride for lane in range(LANES)])
        value = combine(builder, value, builder.shuffle_vector(value, value, order))
    return builder.extract_element(value, _INT(0))


@operation("vector")
def load(call: "Call") -> Any:
    """The vector in a contiguous array of eight floats."""
    return call.builder.load(call.address(0, _IR), align=8, typ=_IR)


@operation("void")
def store(call: "Call") -> None:
    """(array, value)"""
    call.builder.store(call.vector(1), call.address(0, _IR), align=8)


@operation("vector")
def load_at(call: "Call") -> Any:
    """(array, index): eight floats of a longer array, without the cost of a slice."""
    return call.builder.load(call.address(0, _IR, call.integer(1), LANES), align=8, typ=_IR)


@operation("vector")
def load_padded(call: "Call") -> Any:
    """(array, index, length): like `load_at`, with NaN for what lies at `length` or past it."""
    builder, index = call.builder, call.integer(1)
    left = call.repeated(builder.sub(call.integer(2), index), LANES)
    within = builder.icmp_signed("<", left.type(list(range(LANES))), left)
    address = call.address(0, _IR, index)
    return call.function("llvm.masked.load.v8f64.p0", _IR, address, _INT(8), within, _IR([np.nan] * LANES))


@operation("void")
def store_at(call: "Call") -> None:
    """(array, index, value)"""
    call.builder.store(call.vector(2), call.address(0, _IR, call.integer(1), LANES), align=8)


@operation("vector")
def splat(call: "Call") -> Any:
    return call.vector(0)


@operation("vector")
def where_less(call: "Call") -> Any:
    """(a, b, then, otherwise): `then` in lanes where a < b, which a NaN never is."""
    return _pick(call.builder, *call.vectors())


@operation("boolean")
def any_less(call: "Call") -> Any:
    """(a, b): whether a < b in some lane."""
    bits = call.builder.bitcast(call.builder.fcmp_ordered("<", *call.vectors()), ir.IntType(LANES))
    return call.builder.icmp_unsigned("!=", bits, bits.type(0))


@operation("vector")
def absolute(call: "Call") -> Any:
    return call.function("llvm.fabs.v8f64", _IR, call.vector(0))


@operation("vector")
def minimum(call: "Call") -> Any:
    return _smaller(call.builder, *call.vectors())


@operation("vector")
def maximum(call: "Call") -> Any:
    a, b = call.vectors()
    return _pick(call.builder, b, a, a, b)


@operation("vector")
def multiply_add(call: "Call") -> Any:
    """a·b + c, in one instruction and one rounding where the CPU has that."""
    return call.function("llvm.fmuladd.v8f64", _IR, *call.vectors())


@operation("vector")
def root(call: "Call") -> Any:
    return call.function("llvm.sqrt.v8f64", _IR, call.vector(0))


@operation("float64")
def total(call: "Call") -> Any:
    return _fold(call.builder, call.vector(0), ir.IRBuilder.fadd)


@operation("float64")
def least(call: "Call") -> Any:
    return _fold(call.builder, call.vector(0), _smaller)


@operation("float64")
def lane(call: "Call") -> Any:
    """(vector, index)"""
    return call.builder.extract_element(call.vector(0), call.integer(1))


@operation("vector")
def with_lane(call: "Call") -> Any:
    """(vector, index, number)"""
    return call.builder.insert_element(call.vector(0), call.number(2), call.integer(1))


@operation("vector")
def load_singles(call: "Call") -> Any:
    """The vector in a contiguous array of eight 32-bit floats."""
    return call.builder.fpext(call.builder.load(call.address(0, _SINGLES), align=4, typ=_SINGLES), _IR)


@operation("void")
def store_singles(call: "Call") -> None:
    """(array, value)"""
    call.builder.store(call.builder.fptrunc(call.vector(1), _SINGLES), call.address(0, _SINGLES), align=4)
