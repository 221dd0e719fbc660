"""A plan as kernels see it: a node for each place that a value can have in a record."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_linreg.arrays import Bytes, Indices, Ints
from stream_linreg.jit import inline
from stream_linreg.jit.words import Word, i64, u64, word_at

# How a value is written. From RECORD on it holds others. Avro has those up to FIXED, and the first four
# containers; Protobuf has none of NULL, FIXED, RECORD and UNION.
NULL, BOOLEAN, ZIGZAG, FLOAT, DOUBLE, BYTES, FIXED = range(7)
VARINT, INT32, UINT32, ZIGZAG32, FIXED32, SFIXED32, FIXED64 = range(7, 14)
RECORD, ARRAY, MAP, UNION, MESSAGE, GROUP = range(14, 20)

# What a raw cell means. A node that means NOTHING makes none, and a container makes its own as it ends.
NOTHING, REAL, INTEGER, UNSIGNED, TEXT, SYMBOL, BINARY, UUID, DECIMAL = range(9)
# Counted in days, or in 10^-scale seconds. An INSTANT is in UTC; a LOCAL time has no zone.
DATE, INSTANT, LOCAL, TIME_OF_DAY, DURATION = range(9, 14)
# A PART is kept for the container that it is in, which is one of the next four. Its scale says which part.
PART, SECONDS_SINCE_1970, SECONDS, SCALED_DECIMAL, YEAR_MONTH_DAY = range(14, 19)
# The end of an event, and a value for which the event is rejected.
EVENT, REFUSAL = range(19, 21)

# Roles beside those of `text.scanner.layouts`: a change's target as it was before, and events as JSON text.
FORMER_TARGET, JSON_TEXT = -5, -6

# The first nodes. TOP's only child is the record itself; the others are refusals that kernels make.
TOP, MALFORMED, LOST, TOO_LARGE, TOO_WIDE, TOO_NESTED, IRREGULAR, BAD_TEXT, TWICE, ROOT = range(10)

UNPLANNED = -1  # in `first`: a container whose children are made when a record first has it
MAX_DEPTH = 100  # containers around a value, with those that have no name

NODE = np.dtype(
    [
        (name, np.int32)
        for name in (
            "wire",
            "meaning",
            "role",  # a feature's is its key
            "as_written",
            "size",  # of FIXED bytes; or how many symbols or fields its type has
            "scale",
            "first",  # child, or symbol. An array's or map's one child passes an element by, or is an event
            "count",
            "named",  # whether an array's or map's elements are fields, each with a node of its own
            "number",  # this and the rest are Protobuf's
            "implicit",  # whether absence means zero
            "implicits",  # children of which that holds
            "leader",  # the first of its `oneof`, or itself
            "seen",  # elements, in the message that `stamp` names
        )
    ]
    + [("stamp", np.int64)],
    align=True,
)

MIXER = 0x9E3779B97F4A7C15


class PlanTables(NamedTuple):
    nodes: NDArray[Any]
    codes: Ints  # open addressing, at most half full: an element's code, and in `elements` its node
    elements: Indices
    symbols: Ints  # rows of an enum's number and the place of its name, ascending for each enum


@inline
def span(start: int, size: int) -> int:
    return start << 32 | size


@inline
def mix(code: Word, word: Word) -> Word:
    code = (code ^ word) * u64(MIXER)
    return code ^ (code >> u64(32))


@inline
def number_code(parent: int, number: int) -> int:
    """The 64-bit hash by which an element is found from its index, or from a key that is a number."""
    return i64(mix(mix(u64(MIXER), u64(parent)), u64(number)))


@inline
def text_code(parent: int, data: Bytes, start: int, end: int) -> int:
    code = u64(number_code(parent, end - start))
    while start < end:
        code = mix(code, word_at(data, start) << u64(8 * max(8 - (end - start), 0)))
        start += 8
    return i64(code)


@inline
def element_at(plan: PlanTables, code: int) -> int:
    """Its node, or 0 if it has none yet."""
    mask = u64(len(plan.codes) - 1)
    slot = u64(code) & mask
    while plan.elements[slot] and plan.codes[slot] != code:
        slot = (slot + u64(1)) & mask
    return i64(plan.elements[slot])
