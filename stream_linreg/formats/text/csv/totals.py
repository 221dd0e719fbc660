"""Spots the row of totals under a table, which would be learned as one enormous event.

It is known by its sums, in any language. The table's head is kept for that; past the head, a row is
compared with the sums that a table of that length would have. An English label is enough by itself, since
the rows above may have been filtered.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

import numpy as np

from stream_linreg.arrays import Block, Bytes, Floats
from stream_linreg.errors import InputError
from stream_linreg.formats.blocks import padded
from stream_linreg.formats.text.dialect import Dialect
from stream_linreg.formats.text.scanner.framing import lines_end

TOTALS_ROW = "the row holds the table's totals"
HEAD_BYTES = 256 << 10
LABELS_BYTES = 64 << 10  # a labelled row among these shows that "Total" is an ordinary category
LONGEST_ROW = 64 << 10
LAST_ROWS = 4  # among which it is looked for, since a row of means or some notes may follow it
LEAST_TERMS = 3  # that are not 0, in a sum that counts: 3 is the sum of 1 and 2 by chance
ROUNDING = 0.002  # of a sum, by which it may differ from that of its rounded terms
STRIKING = 3  # times its largest term: such a sum is evidence enough by itself
FAR = 10  # times the head's largest value, and within which an estimated sum is matched


class _Sums:
    """Of each column over some rows. The target is the last column."""

    def __init__(self, block: Block) -> None:
        self.total, self.terms, self.present, self.largest = np.zeros((4, len(block.names) + 1))

    def add(self, table: Floats) -> None:
        values = np.nan_to_num(table, nan=0.0, posinf=0.0, neginf=0.0).clip(-1e200, 1e200)
        self.total += values.sum(axis=0)
        self.terms += np.count_nonzero(values, axis=0)
        self.present += np.count_nonzero(table == table, axis=0)
        self.largest = np.maximum(self.largest, np.abs(values).max(axis=0, initial=0))

    def are_in(self, row: Floats, scale: float) -> bool:
        """`scale` is how many times as long the table above the row is; at 1 these are its very sums."""
        with np.errstate(all="ignore"):
            ratio, mean = row / (scale * self.total), self.total / self.present
            if scale == 1:
                # Each term may have been rounded to the places that the total shows.
                unit = np.where(row == np.round(row), 1.0, np.where(row == np.round(row, 1), 0.1, 0.01))
                slack = np.minimum(unit * np.sqrt(self.terms), ROUNDING * np.abs(row)) + 1e-12 * np.abs(row)
                is_sum = np.abs(row - self.total) <= slack
            else:
                is_sum = (ratio > 1 / FAR) & (ratio < FAR) & (np.abs(row) > FAR * self.largest)
            is_sum &= (self.terms >= LEAST_TERMS) & (row != 0)
            is_other = (row == row) & ~is_sum & ~(np.abs(row - mean) <= 0.02 * np.abs(mean))
            is_striking = is_sum & (scale == 1) & (np.abs(row) > STRIKING * self.largest)
        return bool(is_sum.sum() >= 2 or is_striking.any() or (is_sum.any() and not is_other.any()))


def _table(block: Block) -> Floats:
    table = np.full((len(block), len(block.names) + 1), np.nan)
    numbers, events = block.keys >= 0, np.repeat(np.arange(len(block)), np.diff(block.starts))
    table[events[numbers], block.keys[numbers]], table[:, -1] = block.values[numbers], block.y
    return table


class TotalsWatch:
    def __init__(self, dialect: Dialect, head: bytes, decode: Callable[[Bytes, int], Block]) -> None:
        """`head` is the table's first rows, if they can be read ahead. `decode` reads whole lines."""
        self._head, self._decode = head, decode
        self._is_table = dialect.format == "csv"
        self._delimiter, self._newline = dialect.delimiter.encode(), dialect.newline.encode()
        mark = re.escape(self._delimiter)
        self._label = re.compile(rb'(?i)(?<![^\r\n])[ "%b]*(?:grand )?(?:totals?|sum)[ :"]*%b' % (mark, mark))
        self._sums: _Sums | None = None
        self._summed = 0  # bytes of the head

    def rows_before(self, data: Bytes, size: int, offset: int) -> int:
        """Where a row of totals starts near the end of `data[:size]`, or `size`. `data` is at `offset`."""
        if not self._is_table or size <= 0:
            return size
        if offset <= len(self._head) < HEAD_BYTES:
            self._head += data[len(self._head) - offset : min(size, HEAD_BYTES - offset)].tobytes()
        tail_start = max(size - LONGEST_ROW, 0)
        tail = data[tail_start:size].tobytes()
        starts: list[int] = []
        end = len(tail)
        while len(starts) < LAST_ROWS and (content := tail[:end].rstrip(b" \t\r\n" + self._delimiter)):
            starts.insert(0, end := content.rfind(self._newline) + 1)
        may_sum = bool(starts) and self._may_sum(tail[starts[0] :], offset + tail_start + starts[0])
        for start, end in pairwise([*starts, len(tail)]):
            row, at = tail[start:end], tail_start + start
            is_labelled = end == len(tail) and self._has_label(row, offset + at)
            is_totals = is_labelled or (may_sum and self._has_sums(row, offset + at))
            if (
                is_totals
                and lines_end(data, 0, at, ord(self._delimiter), ord(self._newline), False, False) == at
            ):
                return at
        return size

    def _has_label(self, row: bytes, offset: int) -> bool:
        return bool(self._label.match(row)) and not self._label.search(
            self._head, 0, min(offset, LABELS_BYTES)
        )

    def _may_sum(self, rows: bytes, offset: int) -> bool:
        """A quick no for most rows past the head."""
        with suppress(InputError):
            if (
                self._sums
                and offset > len(self._head)
                and self._summed == self._head.rfind(self._newline) + 1
            ):
                return bool(
                    (np.abs(_table(self._decode(padded(rows), len(rows)))) / FAR > self._sums.largest).any()
                )
        return True

    def _has_sums(self, row: bytes, offset: int) -> bool:
        known = offset if offset <= len(self._head) else self._head.rfind(self._newline) + 1
        if known < self._summed:
            self._sums, self._summed = None, 0
        with suppress(InputError):  # the row's own turn will raise it
            block = self._decode(padded(row), len(row))
            self._sums = self._sums or _Sums(block)
            if known > self._summed:
                self._sums.add(
                    _table(self._decode(padded(self._head[self._summed : known]), known - self._summed))
                )
                self._summed = known
            return bool(len(block) and known) and self._sums.are_in(_table(block)[0], offset / known)
        return False
