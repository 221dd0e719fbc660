"""Asking early for the memory that events and lessons will soon need. It changes no result."""

from typing import Any

import numpy as np

from stream_linreg.jit import inline
from stream_linreg.jit.words import floats_at, i64, prefetch, u64
from stream_linreg.join import pages
from stream_linreg.series.layout import KEY, Series
from stream_linreg.times.stamps import Stamps

AHEAD = 4  # events or lessons
_LINE = 8  # floats in a line of the cache
_KEY_FLOATS, _WEIGHT_FLOATS = KEY.itemsize // 8, 16


@inline
def _floats(address: int, count: int) -> None:
    for at in range(0, count, _LINE):
        prefetch(floats_at(address, count), at)


@inline
def _key(series: Series, key_hash: Any) -> int:
    """Gives the slot that most likely holds it."""
    slot, groups = i64(series.table[key_hash & u64(len(series.table) - 1)]), series.numbers.shape[1]
    _floats(i64(series.keys.ctypes.data) + 8 * _KEY_FLOATS * slot, _KEY_FLOATS + _LINE - 1)
    floats = _WEIGHT_FLOATS * (1 + groups)
    _floats(i64(series.weights.ctypes.data) + 8 * floats * slot, floats)
    prefetch(series.numbers, slot * groups)
    return slot


@inline
def for_event(series: Series, stamps: Stamps, i: int) -> None:
    if i + 2 * AHEAD < len(stamps.hashes):
        prefetch(series.table, stamps.hashes[u64(i + 2 * AHEAD)] & u64(len(series.table) - 1))
        slot = _key(series, stamps.hashes[u64(i + AHEAD)])
        for place in series.scratch.places[: 2 * len(series.seasons)]:
            prefetch(series.profiles, place.row * series.profiles.shape[1] + slot)
        nearer = series.table[stamps.hashes[u64(i + 1)] & u64(len(series.table) - 1)]
        if nearer >= 0:
            prefetch(series.pending, series.keys[nearer].first_pending)
            prefetch(series.pending, series.keys[nearer].last_pending)


@inline
def after_memo(memo: int) -> None:
    """Records are written and read in turn, and are mostly of one size."""
    size = pages.size_at(memo - 8)
    _floats(memo + 8 * size * 2 * AHEAD, size)


@inline
def for_lesson(series: Series) -> None:
    queue = series.queue
    if queue.head[0].first + AHEAD < queue.head[0].end:
        record = pages.address(queue.pages, queue.line[u64(queue.head[0].first + AHEAD)].slot)
        _key(series, u64(np.float64(floats_at(record, 2)[1]).view(np.int64)))  # its memo begins with the hash
