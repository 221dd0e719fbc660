"""Finding and adding keys, and each one's score."""

from typing import Any

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import Indices, Texts
from stream_linreg.jit import Kernel, inline
from stream_linreg.jit.vector import Record, Records, store_singles
from stream_linreg.jit.words import i64
from stream_linreg.join.kernels import probe
from stream_linreg.series.layout import NONE, Series

SCORE_MEMORY = 1000  # of a key's events


@inline
def find(series: Series, key_hash: Any) -> int:
    return i64(series.table[probe(series.table, series.keys, key_hash)])


@inline
def _names_end(series: Series) -> int:
    held = series.head[0].held
    return i64(series.keys[held - 1].name_start) + i64(series.keys[held - 1].name_size) if held else 0


@inline
def has_room(series: Series) -> bool:
    has_slot = series.head[0].held < len(series.keys)
    return bool(has_slot and _names_end(series) + limits.MAX_KEY_NAME_BYTES <= len(series.names))


@inline
def add(series: Series, key_hash: Any, names: Texts, i: int) -> int:
    """Give event `i`'s key the next slot, which is all zeros."""
    slot = series.head[0].held
    key = series.keys[slot]
    key.hash, key.name_start = key_hash, _names_end(series)
    key.previous = key.newest = key.known_until = -np.inf
    key.first_pending = key.last_pending = NONE
    if len(names.starts):
        key.name_size = names.ends[i] - names.starts[i]
        for k in range(key.name_size):
            series.names[i64(key.name_start) + k] = names.data[names.starts[i] + k]
    for numbers in series.numbers[slot]:
        store_singles(numbers.mean, np.nan)
    series.table[probe(series.table, series.keys, key_hash)] = slot
    series.head[0].held += 1
    return int(slot)


@inline
def score(key: Record, y: float, prediction: float, naive: float) -> None:
    key.scored = min(key.scored + 1, 1 << 31)
    rate, shift = 1.0 / min(key.scored, SCORE_MEMORY), y - key.y_mean
    key.y_mean += shift * rate
    key.y_variance += (shift * (y - key.y_mean) - key.y_variance) * rate
    key.squared_error += ((y - prediction) ** 2 - key.squared_error) * rate
    key.naive_squared_error += ((y - naive) ** 2 - key.naive_squared_error) * rate


def _build_table(table: Indices, keys: Records) -> None:
    for slot in range(len(keys)):
        table[probe(table, keys, keys[slot].hash)] = slot


def _slot_of(table: Indices, keys: Records, key_hash: Any) -> int:
    return i64(table[probe(table, keys, key_hash)])


build_table, slot_of = (Kernel(function, callee_folders=("join",)) for function in (_build_table, _slot_of))
