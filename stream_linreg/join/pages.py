"""The rows of waiting events, appended to pages that never change once they are full.

So a checkpoint writes only the new pages, and loading one copies nothing. A record is a run of floats: a
header, the memo that the event's label will be scored against, the dense block, and the tail's cells.
"""

from typing import Any

import numpy as np

from stream_linreg.arrays import Flags, Rows
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.vector import Record, Records
from stream_linreg.jit.words import floats_at, i64, u64

PAGE_BITS = 17  # a page is 1 MiB, many times the widest record
PAGE_FLOATS = 1 << PAGE_BITS
MAX_PAGES = 1 << 32 - PAGE_BITS  # a record's slot is its page and offset in 32 bits

PAGE = np.dtype([("address", np.int64), ("used", np.int64), ("live", np.int64)])  # both counted in floats

HAS_RECORD = 1  # as the `state` of an entry whose `slot` is in use

# The header is one whole number: the record's size, its memo's and its dense block's, in this many bits each.
SIZE_BITS = 16
_MASK = (1 << SIZE_BITS) - 1


@inline
def address(pages: Records, slot: Any) -> int:
    """Records are passed by address, since a part of a kernel cannot return a new array."""
    return int(pages[u64(slot) >> u64(PAGE_BITS)].address + 8 * (i64(slot) & (PAGE_FLOATS - 1)))


@inline
def size_at(record: int) -> int:
    return i64(floats_at(record, 1)[0]) & _MASK


@inline
def record_size(rows: Rows, i: int, memo_size: int) -> int:
    return int(1 + memo_size + rows.dense.shape[1] + 2 * (rows.starts[i + 1] - rows.starts[i]))


@inline
def has_room(page: Record, rows: Rows, i: int, memo_size: int) -> bool:
    spare = 2  # the row may yet gain the cell of its other levels
    return bool(page.used + spare + record_size(rows, i, memo_size) <= PAGE_FLOATS)


@inline
def allocate(pages: Records, number: int, size: int) -> int:
    """The slot of a new record in a page that has room for it."""
    page = pages[number]
    page.used += size
    page.live += size
    return int(number << PAGE_BITS | page.used - size)


@inline
def release(pages: Records, slot: Any) -> None:
    pages[u64(slot) >> u64(PAGE_BITS)].live -= size_at(address(pages, slot))


@inline
def count_live(pages: Records, slot: Any) -> None:
    pages[u64(slot) >> u64(PAGE_BITS)].live += size_at(address(pages, slot))


@kernel
def move_records(pages: Records, number: int, entries: Records, leaving: Flags, first: int) -> int:
    """Move the entries' records from the flagged pages to page `number`. Gives the entry it stops at."""
    for index in range(first, len(entries)):
        entry = entries[index]
        if entry.state == HAS_RECORD and leaving[entry.slot >> PAGE_BITS]:
            record = address(pages, entry.slot)
            old = floats_at(record, size_at(record))
            if pages[number].used + len(old) > PAGE_FLOATS:
                return index
            release(pages, entry.slot)
            entry.slot = allocate(pages, number, len(old))
            new = floats_at(address(pages, entry.slot), len(old))
            for k in range(len(old)):
                new[k] = old[k]
    return len(entries)


@inline
def write_row(record: int, memo_size: int, rows: Rows, i: int) -> int:
    """Gives the address of the record's memo, for the caller to fill."""
    dense, floats = rows.dense[i], floats_at(record, record_size(rows, i, memo_size))
    floats[0] = len(floats) | memo_size << SIZE_BITS | len(dense) << 2 * SIZE_BITS
    at = u64(1 + memo_size)
    for place in range(u64(len(dense))):
        floats[at + place] = dense[place]
    at += u64(len(dense))
    for c in range(rows.starts[i], rows.starts[i + 1]):
        floats[at], floats[at + u64(1)] = rows.columns[c], rows.values[c]
        at += u64(2)
    return record + 8


@inline
def read_row(record: int, rows: Rows, i: int) -> tuple[int, int]:
    """Gives its memo's address and size. Dense columns that were added while it waited are missing."""
    floats = floats_at(record, size_at(record))
    memo_size, width = i64(floats[0]) >> SIZE_BITS & _MASK, i64(floats[0]) >> 2 * SIZE_BITS
    dense, cell = rows.dense[i], rows.starts[i]
    for place in range(u64(len(dense))):
        dense[place] = floats[u64(1 + memo_size) + place] if place < u64(width) else np.nan
    for at in range(1 + memo_size + width, len(floats), 2):
        rows.columns[cell], rows.values[cell] = i64(floats[at]), floats[at + 1]
        cell += 1
    rows.starts[i + 1] = cell
    return record + 8, memo_size
