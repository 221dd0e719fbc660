"""Sums of products over rows: dense for the columns that most rows have, sparse for the rest.

A *term* is `2 * column` for the column's value less its origin (0 where absent), or `2 * column + 1` for
the 0/1 presence of a numeric column that some rows lack.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_linreg.arrays import Flags, Floats, Indices, Ints, Rows
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.vector import LANES, load_at, store_at
from stream_linreg.jit.words import u32, u64
from stream_linreg.solve.products import Products, add_tile
from stream_linreg.solve.rows import as_matrix, cells

# Dense products beat sparse ones on a column that at least this share of the rows have.
_DENSE_SHARE = 0.25
_ORIGIN_SAMPLE = 64


class Gram(NamedTuple):
    terms: Ints  # ascending
    origin: Floats  # of each term, then y; near its mean, and exactly its value if that is constant
    sums: Floats  # of products, in the lower half
    order: Ints  # the place in `sums` of each term, y and the constant 1


class _Work(NamedTuple):
    origin: Floats  # by column
    y_origin: float
    place_of: Ints  # by term
    dense: int
    sums: Floats  # of the sparse terms, in the lower half
    places: NDArray[np.uint32]  # scratch: a row's sparse terms
    values: Floats


def gram(rows: Rows, numeric: Flags) -> Gram:
    matrix = as_matrix(rows)
    return _ragged(rows, numeric) if matrix is None else _uniform(*matrix, rows.y)


def _near_mean(values: Floats) -> Floats:
    sample = values[:: len(values) // _ORIGIN_SAMPLE + 1]
    return np.asarray(sample[0] + (sample - sample[0]).sum(axis=0) / len(sample))


def _uniform(columns: Indices, x: Floats, y: Floats) -> Gram:
    origin = np.append(_near_mean(x), _near_mean(y))
    products = Products(len(y), len(origin) + 1)
    for first, end in products.batches():
        _centre(x[first:end], y[first:end], origin, products.tile, products.by_kernel)
    return Gram(2 * columns.astype(np.int64), origin, products.sums, np.arange(len(origin) + 1))


def _ragged(rows: Rows, numeric: Flags) -> Gram:
    count = np.zeros(len(numeric), np.int64)
    origin, drift = np.zeros((2, len(numeric)))
    _survey(*cells(rows), count, origin, drift)
    complete = count == rows.size
    origin = np.where(numeric | complete, origin + drift / np.maximum(count, 1), 0.0)
    used = count > 0
    terms = np.flatnonzero(np.column_stack((used, used & numeric & ~complete)))

    # Work in the order: dense terms, y, 1, sparse terms.
    is_dense = count[terms >> 1] >= _DENSE_SHARE * rows.size
    dense, size = int(is_dense.sum()) + 2, len(terms) + 2
    place = np.where(is_dense, np.cumsum(is_dense) - 1, dense + np.cumsum(~is_dense) - 1)
    place_of = np.full(2 * len(numeric), -1)
    place_of[terms] = place
    y_origin = float(_near_mean(rows.y))
    sums = np.zeros((size, size))
    products = Products(rows.size, dense)
    work = _Work(origin, y_origin, place_of, dense, sums, np.empty(size, np.uint32), np.empty(size))
    for first, end in products.batches():
        _spread(rows.cut(first, end), work, products.tile, products.by_kernel)
    sums[:dense, :dense] = products.sums[:dense, :dense]
    order = np.append(place, (dense - 2, dense - 1))
    term_origin = np.append(np.where(terms & 1, 0.0, origin[terms >> 1]), y_origin)
    return Gram(terms, term_origin, sums, order)


@kernel
def _centre(x: Floats, y: Floats, origin: Floats, tile: Floats, sums: Floats) -> None:
    width = u64(x.shape[1])
    for first in range(0, len(y), len(tile)):
        count = min(len(tile), len(y) - first)
        for i in range(u64(count)):
            row, line = x[u64(first) + i], tile[i]
            for j in range(u64(0), width & ~u64(LANES - 1), u64(LANES)):
                store_at(line, j, load_at(row, j) - load_at(origin, j))
            for j in range(width & ~u64(LANES - 1), width):
                line[j] = row[j] - origin[j]
            line[width], line[width + u64(1)] = y[u64(first) + i] - origin[width], 1.0
        add_tile(tile, count, sums)


@kernel
def _survey(columns: Indices, values: Floats, count: Ints, first: Floats, drift: Floats) -> None:
    for c in range(len(columns)):
        j = np.uint32(columns[c])
        if count[j] == 0:
            first[j] = values[c]
        count[j] += 1
        drift[j] += values[c] - first[j]


@kernel
def _spread(rows: Rows, work: _Work, tile: Floats, sums: Floats) -> None:
    for first in range(0, len(rows.y), len(tile)):
        count = min(len(tile), len(rows.y) - first)
        tile[:count] = 0.0
        for i in range(u64(count)):
            _spread_row(rows, u64(first) + i, work, tile[i])
        add_tile(tile, count, sums)


@inline
def _spread_row(rows: Rows, i: int, work: _Work, line: Floats) -> None:
    """Write dense terms into `line`, and add the products of sparse ones to `work.sums`."""
    held, dense = u64(0), u64(work.dense)
    line[dense - u64(2)], line[dense - u64(1)] = rows.y[i] - work.y_origin, 1.0
    for c in range(u64(rows.starts[i]), u64(rows.starts[i + u64(1)])):
        j = u64(u32(rows.columns[c]))
        place, value = u64(work.place_of[j + j]), rows.values[c] - work.origin[j]
        has_presence = work.place_of[j + j + u64(1)] >= 0
        if place < dense:
            line[place] = value
            if has_presence:
                line[place + u64(1)] = 1.0
        else:
            work.places[held], work.values[held] = place, value
            held += u64(1)
            if has_presence:
                work.places[held], work.values[held] = place + u64(1), 1.0
                held += u64(1)
    for a in range(held):
        sums, value = work.sums[work.places[a]], work.values[a]
        for b in range(dense):
            sums[b] += value * line[b]
        for b in range(a + u64(1)):
            sums[work.places[b]] += value * work.values[b]
