"""Sums of products over rows: dense for the columns that most rows have, sparse for the rest.

A *term* is `2 * column` for the column's value less its origin (0 where absent), or `2 * column + 1` for
the 0/1 presence of a numeric column that some rows lack.
"""

from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Flags, Floats, Indices, Ints, Rows
from stream_linreg.jit import kernel
from stream_linreg.solve.products import Products, mirrored
from stream_linreg.solve.rows import as_matrix, cells

# Dense products beat sparse ones on a column that at least this share of the rows have.
_DENSE_SHARE = 0.25
_ORIGIN_SAMPLE = 64


class Gram(NamedTuple):
    terms: Ints  # ascending
    origin: Floats  # of each term, then y; near its mean, and exactly its value if that is constant
    sums: Floats  # products of the terms, y and the constant 1


def gram(rows: Rows, numeric: Flags) -> Gram:
    matrix = as_matrix(rows)
    return _ragged(rows, numeric) if matrix is None else _uniform(*matrix, rows.y)


def _near_mean(values: Floats) -> Floats:
    sample = values[:: len(values) // _ORIGIN_SAMPLE + 1]
    return np.asarray(sample[0] + (sample - sample[0]).sum(axis=0) / len(sample))


def _uniform(columns: Indices, x: Floats, y: Floats) -> Gram:
    origin = np.append(_near_mean(x), _near_mean(y))
    products = Products(len(y), len(origin) + 1)
    for first, block in products.blocks():
        _centre(x[first:], y[first:], origin, block)
    return Gram(2 * columns.astype(np.int64), origin, products.sums)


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
    y_origin = _near_mean(rows.y)
    sums = np.zeros((size, size))
    products = Products(rows.size, dense)
    places, values = np.empty(size, np.int64), np.empty(size)
    for first, block in products.blocks():
        block.fill(0.0)
        block[:, dense - 2] = rows.y[first : first + len(block)] - y_origin
        block[:, dense - 1] = 1.0
        starts = rows.starts[first:]
        _spread(starts, rows.columns, rows.values, origin, place_of, dense, block, sums, places, values)
    sums[:dense, :dense] = products.sums
    sums = mirrored(sums)
    order = np.append(place, (dense - 2, dense - 1))
    term_origin = np.append(np.where(terms & 1, 0.0, origin[terms >> 1]), y_origin)
    return Gram(terms, term_origin, sums.take(order, axis=0).take(order, axis=1))


@kernel
def _centre(x: Floats, y: Floats, origin: Floats, block: Floats) -> None:
    width = x.shape[1]
    for i in range(len(block)):
        for j in range(width):
            block[i, j] = x[i, j] - origin[j]
        block[i, width] = y[i] - origin[width]
        block[i, width + 1] = 1.0


@kernel
def _survey(columns: Indices, values: Floats, count: Ints, first: Floats, drift: Floats) -> None:
    for c in range(len(columns)):
        j = np.uint32(columns[c])
        if count[j] == 0:
            first[j] = values[c]
        count[j] += 1
        drift[j] += values[c] - first[j]


@kernel
def _spread(
    starts: Ints,
    columns: Indices,
    values: Floats,
    origin: Floats,
    place_of: Ints,
    dense: int,
    block: Floats,
    sums: Floats,
    sparse_places: Ints,
    sparse_values: Floats,
) -> None:
    """Write dense terms into `block`, and add the products of sparse ones to the lower half of `sums`."""
    for i in range(len(block)):
        held = 0
        for c in range(starts[i], starts[i + 1]):
            j = np.uint32(columns[np.uint64(c)])
            place, value = place_of[2 * j], values[np.uint64(c)] - origin[j]
            has_presence = place_of[2 * j + 1] >= 0
            if place < dense:
                block[i, np.uint64(place)] = value
                if has_presence:
                    block[i, place + 1] = 1.0
            else:
                sparse_places[held], sparse_values[held] = place, value
                held += 1
                if has_presence:
                    sparse_places[held], sparse_values[held] = place + 1, 1.0
                    held += 1
        for a in range(held):
            line, value = np.uint64(sparse_places[a]), sparse_values[a]
            for b in range(dense):
                sums[line, b] += value * block[i, b]
            for b in range(a + 1):
                sums[line, np.uint64(sparse_places[b])] += value * sparse_values[b]
