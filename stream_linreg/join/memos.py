"""What is kept beside a waiting row: the predictions that its label is scored against, and its levels.

A memo is floats: the experts' predictions, the models', any two half-widths, and three for each level.
"""

import numpy as np

from stream_linreg.jit import inline
from stream_linreg.jit.vector import LANES, Vector, load_at, store_at
from stream_linreg.jit.words import float_from_bits, floats_at, i64, u64
from stream_linreg.levels.layout import ABSENT, Table
from stream_linreg.levels.table import find

_WIDTHS = 2 * LANES


@inline
def size(levels: Table, has_widths: bool) -> int:
    count = 0
    for k in range(u64(levels.head[0].terms)):
        count += levels.terms[k].is_admitted
    return _WIDTHS + 2 * has_widths + 3 * count


@inline
def write(
    address: int,
    experts: Vector,
    models: Vector,
    widths: tuple[float, float],
    has_widths: bool,
    levels: Table,
) -> None:
    memo, at = floats_at(address, size(levels, has_widths)), _WIDTHS + 2 * has_widths
    store_at(memo, 0, experts)
    store_at(memo, LANES, models)
    if has_widths:
        memo[_WIDTHS], memo[_WIDTHS + 1] = widths
    for term in levels.terms[: levels.head[0].terms]:
        if term.is_admitted:
            memo[at], memo[at + 1], memo[at + 2] = (
                float_from_bits(term.id),
                term.value,
                2 * term.group + term.counts,
            )
            at += 3


@inline
def read(address: int, size: int, levels: Table) -> tuple[Vector, Vector, tuple[float, float]]:
    """Gives what `write` took, and lists the levels as the table's terms. An evicted one has no slot."""
    memo, first = floats_at(address, size), _WIDTHS + (size - _WIDTHS) % 3
    levels.head[0].terms = (size - first) // 3
    for k in range(levels.head[0].terms):
        term, at = levels.terms[k], first + 3 * k
        term.id, term.value = u64(np.float64(memo[at]).view(np.int64)), memo[at + 1]
        term.group, term.counts = i64(memo[at + 2]) >> 1, i64(memo[at + 2]) & 1
        term.slot, term.column, term.is_admitted = find(levels, term.id), ABSENT, True
    widths = (memo[_WIDTHS], memo[_WIDTHS + 1]) if first > _WIDTHS else (np.nan, np.nan)
    return load_at(memo, 0), load_at(memo, LANES), widths
