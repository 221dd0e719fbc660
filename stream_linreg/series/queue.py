"""Lessons that wait for their horizon, each a row and its memo in a page. They leave in order of time."""

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import Rows
from stream_linreg.jit import inline, subroutine
from stream_linreg.jit.vector import Records
from stream_linreg.jit.words import i64, likely, u64
from stream_linreg.join import pages
from stream_linreg.series.layout import NO_NEED, PAGE_ROOM, QUEUE_ROOM, Queue

MOST_FLOATS = limits.MAX_MATURING_BYTES // 8
_GOLDEN = u64(0x9E3779B97F4A7C15)  # 2⁶⁴ / φ: its multiples keep in step with no period of the data


@inline
def size(queue: Queue) -> int:
    return int(queue.head[0].end - queue.head[0].first + queue.head[0].strays)


@inline
def need(queue: Queue, rows: Rows, row: int, memo_size: int) -> int:
    head = queue.head[0]
    if not pages.has_room(queue.pages[head.page], rows, row, memo_size):
        return PAGE_ROOM
    return NO_NEED if head.end < len(queue.line) and head.strays < len(queue.strays) else QUEUE_ROOM


@inline
def admits(queue: Queue, number: int) -> bool:
    """From half full, an ever smaller sample. Dropping all that does not fit would drop whole seasons."""
    free = 1.0 - queue.head[0].floats / MOST_FLOATS
    return bool(free >= 0.5 or (u64(number) * _GOLDEN >> u64(40)) < free * (1 << 25))


@subroutine
def _sift_up(heap: Records, at: int, time: float) -> int:
    while at > 0 and heap[(at - 1) >> 1].time > time:
        heap[at], at = heap[(at - 1) >> 1], (at - 1) >> 1
    return at


@subroutine
def _pop(heap: Records, left: int) -> None:
    """Take the root from a heap, so that `left` entries remain."""
    at = 0
    while 2 * at + 1 < left:
        child = 2 * at + 1 + (2 * at + 2 < left and heap[2 * at + 2].time < heap[2 * at + 1].time)
        if heap[child].time >= heap[left].time:
            break
        heap[at], at = heap[child], child
    heap[at] = heap[left]


@inline
def put(queue: Queue, time: float, is_sure: bool, rows: Rows, row: int, memo_size: int) -> int:
    """Gives the memo's address. A time that is not sure stays out of the line, which it could block."""
    head, floats = queue.head[0], pages.record_size(rows, row, memo_size)
    if likely(is_sure and (head.end == head.first or time >= queue.line[u64(head.end - 1)].time)):
        entry, head.end = queue.line[u64(head.end)], head.end + 1
    else:
        entry, head.strays = queue.strays[_sift_up(queue.strays, head.strays, time)], head.strays + 1
    entry.time, entry.slot, entry.state = (
        time,
        pages.allocate(queue.pages, head.page, floats),
        pages.HAS_RECORD,
    )
    head.floats += floats
    return pages.write_row(pages.address(queue.pages, entry.slot), memo_size, rows, row)


@inline
def earliest(queue: Queue) -> float:
    """NaN if the queue is empty."""
    head = queue.head[0]
    time = queue.line[u64(head.first)].time if head.first < head.end else np.nan
    return float(queue.strays[0].time if head.strays and not time <= queue.strays[0].time else time)


@inline
def take(queue: Queue, has_horizon: bool) -> int:
    """The address of the earliest record, which stays readable until the next `put`."""
    head = queue.head[0]
    if likely(head.first < head.end and queue.line[u64(head.first)].time == earliest(queue)):
        slot, head.first = i64(queue.line[u64(head.first)].slot), head.first + 1
    else:
        slot, head.strays = i64(queue.strays[0].slot), head.strays - 1
        _pop(queue.strays, head.strays)
    record = pages.address(queue.pages, slot)
    pages.release(queue.pages, slot)
    head.floats -= pages.size_at(record)
    if not has_horizon and head.floats == 0:  # no checkpoint ever has a lesson, so the same bytes serve all
        head.first = head.end = queue.pages[head.page].used = 0
    return record
