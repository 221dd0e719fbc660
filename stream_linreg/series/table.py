"""Room for keys: growing their arrays, and evicting the longest unseen."""

from typing import Any

import numpy as np

from stream_linreg import limits
from stream_linreg.jit.vector import LANES
from stream_linreg.series import keys, pending
from stream_linreg.series import layout as at
from stream_linreg.series.layout import NONE, Series
from stream_linreg.series.records import resized

EVICTED_SHARE = 8  # one key in this many goes at a time, so that few events wait for a sweep of the table
BY_KEY = {
    "keys": 0,
    "weights": 0,
    "numbers": 0,
    "profiles": 1,
}  # the arrays that have an axis of keys, and which
_INDEX_BYTES, _MOST_NAME_BYTES = 16, 1 << 30


def new_scratch(rows: int) -> at.Scratch:
    event, numbers = np.zeros(1, at.EVENT), limits.MAX_KEY_SLOPES
    return at.Scratch(
        event=event,
        event_floats=event.view(np.float64),
        found=np.zeros(1, at.FOUND),
        viewing=np.zeros(1, at.VIEW),
        key=np.zeros(1, at.KEY),
        slots=np.zeros(rows, at.SLOT),
        copied_in=np.zeros(rows, np.int64),
        places=np.full(2 * limits.MAX_SEASONS, np.array((np.nan, 0, 0), at.PLACE)),
        terms=np.zeros(at.BASE_TERMS + limits.MAX_SEASONS * at.SEASON_TERMS),
        numbers=np.full(numbers, np.nan),
        inputs=np.zeros(LANES + numbers),
        scaled=np.zeros(LANES + numbers),
    )


def bytes_a_key(rows: int, groups: int) -> int:
    """With so many rows of profiles and groups of eight numbers. Its name and pending targets are extra."""
    of_model = (1 + groups) * at.WEIGHTS.itemsize + groups * at.NUMBERS.itemsize
    return at.KEY.itemsize + _INDEX_BYTES + rows * at.SLOT.itemsize + of_model


def names_end(series: Series) -> int:
    last = series.keys[: series.head["held"][0]][-1:]
    return int(last["name_start"].sum()) + int(last["name_size"].sum())


def with_capacity(series: Series, size: int) -> Series:
    held = int(series.head["held"][0])
    for name, axis in BY_KEY.items():
        larger: dict[str, Any] = {name: resized(getattr(series, name), held, size, axis)}
        series = series._replace(**larger)
    return indexed(series)


def indexed(series: Series) -> Series:
    table = np.full(2 << max(len(series.keys) - 1, 0).bit_length(), NONE, np.int32)
    if held := int(series.head["held"][0]):
        keys.build_table(table, series.keys[:held])
    return series._replace(table=table)


def with_room_for_a_key(series: Series) -> Series:
    head = series.head[0]
    if head["held"] >= head["most"] or names_end(series) > _MOST_NAME_BYTES:
        series = evicted(series, max(1, int(head["held"]) // EVICTED_SHARE))
    if head["held"] == len(series.keys):
        series = with_capacity(series, min(int(head["most"]), max(2 * len(series.keys), 16)))
    if (used := names_end(series)) + limits.MAX_KEY_NAME_BYTES > len(series.names):
        series = series._replace(names=resized(series.names, used, 2 * (used + limits.MAX_KEY_NAME_BYTES)))
    return series


def evicted(series: Series, count: int) -> Series:
    head, held = series.head[0], int(series.head["held"][0])
    seen_in = series.keys["seen_in"][:held]
    keep = seen_in > np.partition(seen_in, count - 1)[count - 1]  # no two are equal
    pending.drop_all(series.head, series.pending, series.keys[:held][~keep])
    names = series.names[: names_end(series)][np.repeat(keep, series.keys["name_size"][:held])]
    for records in (series.keys, series.weights, series.numbers, *series.profiles):
        whole = records.view(f"V{records.dtype.itemsize}")
        whole[: held - count] = whole[:held][keep]
        records[held - count : held].view(np.uint8)[...] = 0
    sizes = series.keys["name_size"][: held - count]
    series.keys["name_start"][: held - count], series.names[: len(names)] = sizes.cumsum() - sizes, names
    head["held"], head["evicted"] = held - count, head["evicted"] + count
    return indexed(series)


def reshaped(series: Series, most_keys: int, rows: int | None, numbers: int) -> Series:
    """With slopes for so many numbers and, unless `rows` is None, so many rows of profiles, all empty."""
    head, groups, known = series.head[0], -(-numbers // LANES), series.numbers.shape[1]
    size = bytes_a_key(len(series.profiles) if rows is None else rows, groups)
    head["most"] = min(most_keys, limits.MAX_KEY_BYTES // size)
    if head["held"] > head["most"]:
        series = evicted(series, int(head["held"] - head["most"]))
    if len(series.keys) > head["most"]:
        series = with_capacity(series, int(head["most"]))
    if rows is not None:
        series = series._replace(
            profiles=np.zeros((rows, len(series.keys)), at.SLOT), scratch=new_scratch(rows)
        )
    if groups > known:
        wider = resized(series.numbers, known, groups, 1)
        wider["mean"][: head["held"], known:] = np.nan
        series = series._replace(numbers=wider, weights=resized(series.weights, 1 + known, 1 + groups, 1))
    return series
