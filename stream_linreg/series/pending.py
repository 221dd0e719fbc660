"""A key's targets that have yet to enter its history: a list by time, in a pool that all keys share."""

from stream_linreg.jit import inline, kernel
from stream_linreg.jit.vector import Record, Records
from stream_linreg.jit.words import i64, rarely
from stream_linreg.series.layout import NONE, Series


@inline
def has_room(series: Series) -> bool:
    return bool(series.head[0].pending_free != NONE or series.head[0].pending_used < len(series.pending))


@inline
def add(series: Series, key: Record, time: float, goal: float, effect: float) -> None:
    """With no horizon, the order is that of arrival."""
    head, pool, before = series.head[0], series.pending, i64(key.last_pending)
    if rarely(head.horizon > 0 and before != NONE and time <= pool[before].time):
        before = NONE if time < pool[key.first_pending].time else before
        while before != NONE and time < pool[before].time:
            before = i64(pool[before].before)
        if before != NONE and time == pool[before].time:
            pool[before].count += 1
            pool[before].mean += (goal - pool[before].mean) / pool[before].count
            pool[before].effect += (effect - pool[before].effect) / pool[before].count
            return
    if rarely(not has_room(series)):
        head.thinned += 1
        return
    index = head.pending_free
    if index == NONE:
        index, head.pending_used = head.pending_used, head.pending_used + 1
    else:
        head.pending_free = pool[index].next
    entry = pool[index]
    entry.time, entry.mean, entry.effect, entry.count, entry.before = time, goal, effect, 1.0, before
    if before == NONE:
        entry.next, key.first_pending = key.first_pending, index
    else:
        entry.next, pool[before].next = pool[before].next, index
    if entry.next == NONE:
        key.last_pending = index
    else:
        pool[entry.next].before = index


@inline
def drop_first(head: Record, pool: Records, key: Record) -> None:
    index = key.first_pending
    key.first_pending, pool[index].next, head.pending_free = pool[index].next, head.pending_free, index
    if key.first_pending == NONE:
        key.last_pending = NONE
    else:
        pool[key.first_pending].before = NONE


@kernel
def drop_all(head: Records, pool: Records, keys: Records) -> None:
    for key in keys:
        while key.first_pending != NONE:
            drop_first(head[0], pool, key)
