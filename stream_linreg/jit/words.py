"""Machine operations that numba lacks. Loads are checked, like indexing, under NUMBA_BOUNDSCHECK=1.

A mask has one bit for each of the `SPAN` bytes at a position, the first byte lowest. LLVM picks the
instructions, so this runs on any little-endian CPU.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

from stream_linreg.arrays import Bytes
from stream_linreg.jit import inline

SPAN = 32

# Casts. numba mixes signed and unsigned integers as floats, and indexes faster with unsigned ones.
i64 = cast(Callable[[Any], int], np.int64)
u64 = np.uint64

_BIT, _BYTE, _LANE, _WORD, _WIDE = (ir.IntType(bits) for bits in (1, 8, 32, 64, 128))
_VECTOR = ir.VectorType(_BYTE, SPAN)


class _Call:
    """The arguments of one call, and the builder that emits its code."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.args = signature.args[0], cgutils.unpack_tuple(builder, args[0])

    def integer(self, i: int) -> Any:
        return self.context.cast(self.builder, self.args[i], self.kinds[i], types.int64)

    def load(self, i: int, kind: Any = _VECTOR, size: int = SPAN) -> Any:
        """From the byte array that is argument `i`, at the offset that follows it."""
        array = self.context.make_array(self.kinds[i])(self.context, self.builder, self.args[i])
        offset = self.integer(i + 1)
        if config.BOUNDSCHECK:
            for index in (offset, self.builder.add(offset, _WORD(size - 1))):
                cgutils.do_boundscheck(self.context, self.builder, index, array.nitems)
        address = self.builder.bitcast(self.builder.gep(array.data, [offset]), kind.as_pointer())
        return self.builder.load(address, align=1)

    def repeated(self, i: int) -> Any:
        byte = self.builder.trunc(self.integer(i), _BYTE)
        first = self.builder.insert_element(_VECTOR(None), byte, _LANE(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_LANE, SPAN)(None))

    def mask(self, comparison: str, left: Any, right: Any) -> Any:
        bits = self.builder.bitcast(self.builder.icmp_unsigned(comparison, left, right), ir.IntType(SPAN))
        return self.builder.zext(bits, _WORD)


def _operation(result: Any) -> Callable[[Callable[[_Call], Any]], Any]:
    """Make a function that emits code callable from kernels."""

    def decorate(emit: Callable[[_Call], Any]) -> Any:
        def declare(typing_context: Any, *args: Any) -> Any:
            return result(types.StarArgTuple.from_types(args)), lambda *call: emit(_Call(*call))

        declare.__name__ = emit.__name__
        return intrinsic(declare)

    return decorate


@_operation(types.int64)
def byte_at(call: _Call) -> Any:
    """(data, position), without the test for a negative index."""
    return call.builder.zext(call.load(0, _BYTE, 1), _WORD)


@_operation(types.uint64)
def word_at(call: _Call) -> Any:
    """(data, position): eight bytes, the first lowest."""
    return call.load(0, _WORD, 8)


@_operation(types.int64)
def equal_mask(call: _Call) -> Any:
    """(data, position, byte)"""
    return call.mask("==", call.load(0), call.repeated(2))


@_operation(types.int64)
def range_mask(call: _Call) -> Any:
    """(data, position, lowest, count): the bytes from `lowest` up to `lowest + count`, exclusive."""
    return call.mask("<", call.builder.sub(call.load(0), call.repeated(2)), call.repeated(3))


@_operation(types.int64)
def same_mask(call: _Call) -> Any:
    """(data, position, other data, other position)"""
    return call.mask("==", call.load(0), call.load(2))


@_operation(types.int64)
def trailing_zeros(call: _Call) -> Any:
    return call.builder.cttz(call.integer(0), _BIT(0))


@_operation(types.uint64)
def leading_zeros(call: _Call) -> Any:
    return call.builder.ctlz(call.integer(0), _BIT(0))


@_operation(types.uint64)
def multiply_high(call: _Call) -> Any:
    """The upper 64 bits of an unsigned product."""
    left, right = (call.builder.zext(call.integer(i), _WIDE) for i in (0, 1))
    return call.builder.trunc(call.builder.lshr(call.builder.mul(left, right), _WIDE(64)), _WORD)


@_operation(types.float64)
def float_from_bits(call: _Call) -> Any:
    return call.builder.bitcast(call.integer(0), ir.DoubleType())


@_operation(types.boolean)
def likely(call: _Call) -> Any:
    """A condition that nearly always holds, so that registers and straight code go to its branch."""
    expect = call.builder.module.declare_intrinsic("llvm.expect", [_BIT], ir.FunctionType(_BIT, [_BIT, _BIT]))
    return call.builder.call(expect, [call.args[0], _BIT(1)])


@inline
def find_stop(data: Bytes, position: int, limit: int, a: int, b: int, c: int, below: int) -> int:
    """The first byte that is `a`, `b`, `c` or under `below`; or `limit`."""
    while position < limit:
        mask = equal_mask(data, position, a) | equal_mask(data, position, b) | equal_mask(data, position, c)
        mask |= range_mask(data, position, 0, below)
        if mask:
            position += trailing_zeros(mask)
            break
        position += SPAN
    return position if position < limit else limit


@inline
def same_bytes(data: Bytes, position: int, other: Bytes, offset: int, size: int) -> bool:
    same: int = trailing_zeros(~same_mask(data, position, other, offset))
    while not likely(size <= SPAN):
        if same < SPAN:
            return False
        position, offset, size = position + SPAN, offset + SPAN, size - SPAN
        same = trailing_zeros(~same_mask(data, position, other, offset))
    return same >= size
