"""Weighted sums of products over rows: dense for the columns that most rows have, sparse for the rest.

A *term* is `2 * column` for the column's value less its origin (0 where absent), or `2 * column + 1` for
the 0/1 presence of a numeric column that some rows lack.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_linreg.arrays import Columns, Floats, Indices, Ints, Rows
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.vector import LANES, load_at, multiply_add, store_at
from stream_linreg.jit.words import u32, u64
from stream_linreg.rows import Survey, survey, tail, tail_owners, widened
from stream_linreg.solve.products import Products, add_tile

# Dense products beat sparse ones on a column that at least this share of the rows have.
_DENSE_SHARE = 0.25


class Gram(NamedTuple):
    terms: Ints  # ascending
    origin: Floats  # of each term, then y; near its mean, and exactly its value if that is constant
    sums: Floats  # of products, in the lower half
    order: Ints  # the place in `sums` of each term, y and the constant 1


class _Work(NamedTuple):
    """Terms are summed in the order: common ones, y, 1, rare ones."""

    dense_columns: Indices
    complete_origin: Floats  # of the dense block if it has no gap, and else empty
    origin: Floats  # by column
    y_origin: float
    place_of: Ints  # by term
    common: int  # how many terms go in the tile
    sums: Floats  # of the rare terms, in the lower half
    places: NDArray[np.uint32]  # scratch: a row's rare terms
    values: Floats


def gram(rows: Rows, columns: Columns, found: Survey | None) -> Gram:
    """`found` is the rows' survey, if one has been made. It may be of fewer columns."""
    found = found or survey(rows, columns)
    count, first, drift = (
        np.append(a, np.zeros(len(columns.names)))[: len(columns.names)] for a in found[:3]
    )
    complete, dense_columns = count == rows.size, columns.dense[: rows.width]
    origin = np.where(columns.numeric | complete, first + drift / np.maximum(count, 1), 0.0)
    terms = np.flatnonzero(np.column_stack((count > 0, (count > 0) & columns.numeric & ~complete)))

    # Within each kind, terms keep the order in which a row has them, so that sums fall in the lower half.
    in_tail = np.ones(len(count), np.bool_)
    in_tail[dense_columns] = False
    is_rare = count[terms >> 1] < _DENSE_SHARE * rows.size
    common, size = len(terms) + 2 - int(is_rare.sum()), len(terms) + 2
    place = np.argsort(np.argsort(2 * is_rare + in_tail[terms >> 1], kind="stable")) + 2 * is_rare
    place_of = np.full(2 * len(count), -1)
    place_of[terms] = place

    y_origin = float(rows.y[0] + (rows.y - rows.y[0]).mean())
    complete_origin = origin[dense_columns[: rows.width * complete[dense_columns].all()]]
    sums, products = np.zeros((size, size)), Products(rows.size, common)
    scratch = np.empty(size, np.uint32), np.empty(size)
    work = _Work(dense_columns, complete_origin, origin, y_origin, place_of, common, sums, *scratch)
    for top, end in products.batches():
        _add_rows(rows.cut(top, end), work, products.tile, products.by_kernel)
    sums[:common, :common] = products.sums[:common, :common]
    term_origin = np.append(np.where(terms & 1, 0.0, origin[terms >> 1]), y_origin)
    return Gram(terms, term_origin, sums, np.append(place, (common - 2, common - 1)))


def term_matrix(rows: Rows, columns: Columns, terms: Ints, origin: Floats) -> Floats:
    """The rows' terms as a matrix of `origin`'s type. Other columns are passed over."""
    rows = widened(rows, columns)
    gaps = np.isnan(rows.dense)
    if np.array_equal(2 * columns.dense, terms) and not gaps.any():
        return rows.dense - origin
    place_of = np.full(2 * len(columns.names), len(terms))  # cells of no term land in a spare last column
    place_of[terms], origin = np.arange(len(terms)), np.append(origin, 0.0)
    out, places = np.zeros((rows.size, len(origin)), origin.dtype), place_of[2 * columns.dense]
    out[:, places], out[:, place_of[2 * columns.dense + 1]] = (
        np.where(gaps, 0.0, rows.dense - origin[places]),
        ~gaps,
    )
    (tail_columns, values), owners = tail(rows), tail_owners(rows)
    places = place_of[2 * tail_columns]
    out[owners, places], out[owners, place_of[2 * tail_columns + 1]] = values - origin[places], 1.0
    return out[:, :-1]


@kernel
def _add_rows(rows: Rows, work: _Work, tile: Floats, sums: Floats) -> None:
    for top in range(0, len(rows.y), len(tile)):
        count = min(len(tile), len(rows.y) - top)
        if len(work.complete_origin) + 2 < work.common:
            tile[:count] = 0.0
        for i in range(u64(count)):
            _add_row(rows, u64(top) + i, work, tile[i])
        add_tile(tile, count, sums)


@inline
def _add_row(rows: Rows, i: Any, work: _Work, line: Floats) -> None:
    """Write the common terms into `line`, and add the products of the rare ones to `work.sums`."""
    dense, origin, rare, common = rows.dense[i], work.complete_origin, u64(0), u64(work.common)
    whole_vectors = u64(len(origin)) & ~u64(LANES - 1)
    for j in range(u64(0), whole_vectors, u64(LANES)):
        store_at(line, j, load_at(dense, j) - load_at(origin, j))
    for j in range(whole_vectors, u64(len(origin))):
        line[j] = dense[j] - origin[j]
    for j in range(u64(len(origin)), u64(len(dense))):
        if dense[j] == dense[j]:
            rare = _put(work, line, rare, u32(work.dense_columns[j]), dense[j])
    for c in range(u64(rows.starts[i]), u64(rows.starts[i + u64(1)])):
        rare = _put(work, line, rare, u32(rows.columns[c]), rows.values[c])
    line[common - u64(2)], line[common - u64(1)] = rows.y[i] - work.y_origin, 1.0
    if len(rows.weights):
        root = math.sqrt(rows.weights[i])
        for b in range(common):
            line[b] *= root
        for a in range(rare):
            work.values[a] *= root
    whole_vectors = common & ~u64(LANES - 1)
    for a in range(rare):
        sums, value = work.sums[work.places[a]], work.values[a]
        for b in range(u64(0), whole_vectors, u64(LANES)):
            store_at(sums, b, multiply_add(load_at(line, b), value, load_at(sums, b)))
        for b in range(whole_vectors, common):
            sums[b] += value * line[b]
        for b in range(a + u64(1)):
            sums[work.places[b]] += value * work.values[b]


@inline
def _put(work: _Work, line: Floats, rare: Any, column: Any, value: float) -> Any:
    """Place a value and, if it has that term, its presence. Gives the new count of the row's rare terms."""
    term = u64(column) + u64(column)
    place, value, has_presence = (
        u64(work.place_of[term]),
        value - work.origin[column],
        work.place_of[term + u64(1)] >= 0,
    )
    if place < u64(work.common):
        line[place] = value
        if has_presence:
            line[place + u64(1)] = 1.0
        return rare
    work.places[rare], work.values[rare] = place, value
    work.places[rare + u64(1)], work.values[rare + u64(1)] = place + u64(1), 1.0
    return rare + u64(1) + u64(has_presence)
