"""BᵀB, summed over blocks of rows that stay in the processor's cache."""

from collections.abc import Iterator

import numpy as np

from stream_linreg.arrays import Floats
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.vector import LANES, Vector, aligned_zeros, load, splat, store
from stream_linreg.jit.words import u64

# Up to this width a kernel is several times faster than BLAS, whose set-up outweighs so little work.
_NARROW = 48
_NARROW_ROWS, _WIDE_ROWS = 1024, 512
_TILE_ROWS = 128


class Products:
    """Fill each of `blocks` in turn, then read `sums`."""

    def __init__(self, rows: int, width: int) -> None:
        self._rows, self._width, self._narrow = rows, width, width <= _NARROW
        padded = -(-width // LANES) * LANES if self._narrow else width
        length = max(1, min(rows, _NARROW_ROWS if self._narrow else _WIDE_ROWS))
        self._scratch = aligned_zeros(length * padded, np.float64).reshape(length, padded)
        self._sums = np.zeros((padded, padded))

    def blocks(self) -> Iterator[tuple[int, Floats]]:
        """Each block's first row, and room for its rows. Columns past the width must stay 0."""
        for first in range(0, self._rows, len(self._scratch)):
            block = self._scratch[: self._rows - first]
            yield first, block
            if self._narrow:
                _add_lower_products(block, self._width, self._sums)
            else:
                self._sums += block.T @ block

    @property
    def sums(self) -> Floats:
        return mirrored(self._sums[: self._width, : self._width])


def mirrored(lower: Floats) -> Floats:
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


@inline
def _add(sums: Floats, row: int, start: int, vector: Vector) -> None:
    store(sums[row, start:], load(sums[row, start:]) + vector)


@kernel
def _add_lower_products(block: Floats, width: int, sums: Floats) -> None:
    """Four lines of eight sums at a time, held in registers."""
    for first in range(0, len(block), _TILE_ROWS):
        for j in range(0, width, 4):
            for start in range(0, j + 4, LANES):
                a = b = c = d = splat(0.0)
                for i in range(u64(first), u64(min(first + _TILE_ROWS, len(block)))):
                    line, at = block[i], u64(j)
                    vector = load(line[u64(start) :])
                    a += vector * line[at]
                    b += vector * line[at + u64(1)]
                    c += vector * line[at + u64(2)]
                    d += vector * line[at + u64(3)]
                _add(sums, j, start, a)
                _add(sums, j + 1, start, b)
                _add(sums, j + 2, start, c)
                _add(sums, j + 3, start, d)
