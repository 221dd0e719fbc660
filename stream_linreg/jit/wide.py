"""Eight unsigned 64-bit words as one value in kernels, with elementwise arithmetic.

An integer beside them is spread over all eight. A shift by 64 or more gives 0.
"""

from typing import TYPE_CHECKING, Any

from llvmlite import ir

from stream_linreg.jit import operation
from stream_linreg.jit.kinds import LANES

if TYPE_CHECKING:
    from stream_linreg.jit.emit import Call

Words = Any

_WORDS = ir.VectorType(ir.IntType(64), LANES)
_BYTES = ir.VectorType(ir.IntType(8), 8 * LANES)
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)


@operation("words")
def load_words(call: "Call") -> Any:
    """(array, index)"""
    return call.builder.load(call.address(0, _WORDS, call.integer(1), LANES), align=8, typ=_WORDS)


@operation("words")
def load_alternate(call: "Call") -> Any:
    """(array, index): every other one of sixteen words."""
    kind = ir.VectorType(_WORDS.element, 2 * LANES)
    both = call.builder.load(call.address(0, kind, call.integer(1), 2 * LANES), align=8, typ=kind)
    return call.builder.shuffle_vector(
        both, both, ir.VectorType(ir.IntType(32), LANES)([*range(0, 2 * LANES, 2)])
    )


@operation("void")
def store_words(call: "Call") -> None:
    """(array, index, words), into an array of any 64-bit type."""
    call.builder.store(call.words(2), call.address(0, _WORDS, call.integer(1), LANES), align=8)


@operation("words")
def choose(call: "Call") -> Any:
    """(condition, then, otherwise): `then` where the condition is not 0."""
    is_set = call.builder.icmp_unsigned("!=", call.words(0), _WORDS(None))
    return call.builder.select(is_set, call.words(1), call.words(2))


@operation("boolean")
def any_set(call: "Call") -> Any:
    is_set = call.builder.icmp_unsigned("!=", call.words(0), _WORDS(None))
    return call.builder.icmp_unsigned(
        "!=", call.builder.bitcast(is_set, ir.IntType(LANES)), ir.IntType(LANES)(0)
    )


@operation("words")
def bytes_below(call: "Call") -> Any:
    """(words, limit): all bits of each byte that is under the limit."""
    limit = call.repeated(call.builder.trunc(call.integer(1), _BYTES.element), _BYTES.count)
    below = call.builder.icmp_unsigned("<", call.builder.bitcast(call.words(0), _BYTES), limit)
    return call.builder.bitcast(call.builder.sext(below, _BYTES), _WORDS)


@operation("words")
def leading_zeros_of(call: "Call") -> Any:
    return call.function("llvm.ctlz.v8i64", _WORDS, call.words(0), ir.IntType(1)(0))


@operation("vector")
def as_floats(call: "Call") -> Any:
    """The floats that have these bits."""
    return call.builder.bitcast(call.words(0), _FLOATS)


@operation("words")
def as_words(call: "Call") -> Any:
    return call.builder.bitcast(call.vector(0), _WORDS)
