"""Machine operations that numba lacks. Loads are checked, like indexing, under NUMBA_BOUNDSCHECK=1.

A mask has one bit for each of the `SPAN` bytes at a position, the first byte lowest. LLVM picks the
instructions, so this runs on any little-endian CPU.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from llvmlite import ir

from stream_linreg.arrays import Bytes
from stream_linreg.jit import inline, operation

if TYPE_CHECKING:
    from stream_linreg.jit.emit import Call

SPAN = 32
Word = Any  # an unsigned 64-bit integer

# Casts. numba mixes signed and unsigned integers as floats, and indexes faster with unsigned ones.
i64 = cast(Callable[[Any], int], np.int64)
u64: Any = np.uint64
u32: Any = np.uint32

_BIT, _BYTE, _INT, _WORD, _WIDE = (ir.IntType(bits) for bits in (1, 8, 32, 64, 128))


def _load(call: "Call", i: int, kind: Any, size: int) -> Any:
    """From the byte array that is argument `i`, at the offset that follows it."""
    return call.builder.load(call.address(i, kind, call.integer(i + 1), size), align=1, typ=kind)


def _span(call: "Call", i: int) -> Any:
    return _load(call, i, ir.VectorType(_BYTE, SPAN), SPAN)


def _repeated(call: "Call", i: int) -> Any:
    return call.repeated(call.builder.trunc(call.integer(i), _BYTE), SPAN)


def _mask(call: "Call", comparison: str, left: Any, right: Any) -> Any:
    bits = call.builder.bitcast(call.builder.icmp_unsigned(comparison, left, right), ir.IntType(SPAN))
    return call.builder.zext(bits, _WORD)


@operation("int64")
def byte_at(call: "Call") -> Any:
    """(data, position), without the test for a negative index."""
    return call.builder.zext(_load(call, 0, _BYTE, 1), _WORD)


@operation("uint64")
def word_at(call: "Call") -> Any:
    """(data, position): eight bytes, the first lowest."""
    return _load(call, 0, _WORD, 8)


@operation("void")
def store_word(call: "Call") -> None:
    """(data, position, word)"""
    call.builder.store(call.integer(2), call.address(0, _WORD, call.integer(1), 8), align=1)


@operation("floats")
def floats_at(call: "Call") -> Any:
    """(address, length): an array that Python keeps alive."""
    return call.array_of_floats(call.integer(0), call.integer(1))


@operation("void")
def prefetch(call: "Call") -> None:
    """(array, index): ask for an element that will soon be wanted. Any index is safe."""
    address = call.builder.gep(call.data(0), [call.integer(1)])
    call.function(
        "llvm.prefetch.p0",
        ir.VoidType(),
        call.builder.bitcast(address, _BYTE.as_pointer()),
        _INT(0),
        _INT(3),
        _INT(1),
    )


@operation("int64")
def equal_mask(call: "Call") -> Any:
    """(data, position, byte)"""
    return _mask(call, "==", _span(call, 0), _repeated(call, 2))


@operation("int64")
def range_mask(call: "Call") -> Any:
    """(data, position, lowest, count): the bytes from `lowest` up to `lowest + count`, exclusive."""
    return _mask(call, "<", call.builder.sub(_span(call, 0), _repeated(call, 2)), _repeated(call, 3))


@operation("int64")
def same_mask(call: "Call") -> Any:
    """(data, position, other data, other position)"""
    return _mask(call, "==", _span(call, 0), _span(call, 2))


@operation("int64")
def find_byte(call: "Call") -> Any:
    """(data, start, end, byte): where the byte first stands, or `end`. Needs no padding."""
    builder, start, end = call.builder, call.integer(1), call.integer(2)
    base = call.data(0)
    byte = builder.trunc(call.integer(3), _INT)
    found = call.function("memchr", base.type, builder.gep(base, [start]), byte, builder.sub(end, start))
    found, base = builder.ptrtoint(found, _WORD), builder.ptrtoint(base, _WORD)
    return builder.select(builder.icmp_unsigned("==", found, _WORD(0)), end, builder.sub(found, base))


@operation("int64")
def trailing_zeros(call: "Call") -> Any:
    return call.builder.cttz(call.integer(0), _BIT(0))


@operation("int64")
def bit_count(call: "Call") -> Any:
    return call.builder.ctpop(call.integer(0))


@operation("uint64")
def leading_zeros(call: "Call") -> Any:
    return call.builder.ctlz(call.integer(0), _BIT(0))


@operation("uint64")
def multiply_high(call: "Call") -> Any:
    """The upper 64 bits of an unsigned product."""
    left, right = (call.builder.zext(call.integer(i), _WIDE) for i in (0, 1))
    return call.builder.trunc(call.builder.lshr(call.builder.mul(left, right), _WIDE(64)), _WORD)


@operation("float64")
def float_from_bits(call: "Call") -> Any:
    return call.builder.bitcast(call.integer(0), ir.DoubleType())


@operation("boolean")
def likely(call: "Call") -> Any:
    """A condition that nearly always holds, so that registers and straight code go to its branch."""
    return call.function("llvm.expect.i1", _BIT, call.truth(0), _BIT(1))


@operation("boolean")
def rarely(call: "Call") -> Any:
    """The opposite of `likely`."""
    return call.function("llvm.expect.i1", _BIT, call.truth(0), _BIT(0))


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
