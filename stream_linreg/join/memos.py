"""What is kept beside a waiting row: the predictions that its label is scored against, and its levels.

A memo is floats: the experts' predictions, the models', any note, and three for each level. A *note* holds
the event's weight and whatever was said of its error. Its length is 1 more than a multiple of 3, which shows
that it is there.
"""

import numpy as np

from stream_linreg.arrays import Floats
from stream_linreg.jit import inline
from stream_linreg.jit.vector import LANES, Vector, load_at, store_at
from stream_linreg.jit.words import float_from_bits, floats_at, i64, u64
from stream_linreg.levels.layout import ABSENT, Table
from stream_linreg.levels.table import find

_NOTE = 2 * LANES

# The start of a note. FORM tells what the rest holds, and is 0 for nothing. HELD_OUT is 0, unless
# an alert keeps the event from the models.
LENGTH, WEIGHT, FORM, HELD_OUT, SHORTEST_NOTE = range(5)


@inline
def start_note(note: Floats, length: int) -> None:
    note[LENGTH], note[WEIGHT], note[FORM], note[HELD_OUT] = length, 1.0, 0.0, 0.0


@inline
def set_weight(note: Floats, weight: float) -> None:
    if weight == weight:
        note[LENGTH], note[WEIGHT] = max(note[LENGTH], SHORTEST_NOTE), weight


@inline
def size(levels: Table, note: Floats) -> int:
    count = 0
    for k in range(u64(levels.head[0].terms)):
        count += levels.terms[k].is_admitted
    return _NOTE + i64(note[LENGTH]) + 3 * count


@inline
def write(address: int, experts: Vector, models: Vector, note: Floats, levels: Table) -> None:
    memo, at = floats_at(address, size(levels, note)), _NOTE + i64(note[LENGTH])
    store_at(memo, 0, experts)
    store_at(memo, LANES, models)
    for k in range(u64(note[LENGTH])):
        memo[u64(_NOTE) + k] = note[k]
    for term in levels.terms[: levels.head[0].terms]:
        if term.is_admitted:
            memo[at], memo[at + 1], memo[at + 2] = (
                float_from_bits(term.id),
                term.value,
                2 * term.group + term.counts,
            )
            at += 3


@inline
def read(address: int, size: int, note: Floats, levels: Table) -> tuple[Vector, Vector]:
    """Gives what `write` took, and lists the levels as the table's terms. An evicted one has no slot."""
    memo = floats_at(address, size)
    first = _NOTE + (i64(memo[_NOTE]) if (size - _NOTE) % 3 else 0)
    start_note(note, 0)
    for k in range(first - _NOTE):
        note[u64(k)] = memo[u64(_NOTE + k)]
    levels.head[0].terms = (size - first) // 3
    for k in range(levels.head[0].terms):
        term, at = levels.terms[k], first + 3 * k
        term.id, term.value = u64(np.float64(memo[at]).view(np.int64)), memo[at + 1]
        term.group, term.counts = i64(memo[at + 2]) >> 1, i64(memo[at + 2]) & 1
        term.slot, term.column, term.is_admitted = find(levels, term.id), ABSENT, True
    return load_at(memo, 0), load_at(memo, LANES)
