"""Cells to rows: screening an event's values, and finding each one's column."""

import math
from typing import Any

import numpy as np
from numba import uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from stream_linreg import limits
from stream_linreg.arrays import Bytes, Floats, Rows
from stream_linreg.encode.tables import (
    DATE,
    FORCED,
    GROW,
    IGNORED,
    LEVEL_SLOTS,
    READ,
    SKIP,
    UNKNOWN,
    Cells,
    Scratch,
    Tables,
)
from stream_linreg.jit import inline, kernel

# A text field may take this many columns on trust. It shows as a feature, and takes more, once one value
# in REPEAT_SHARE is a repeat: identifiers never get there, and a few thousand shuffled levels do.
TRIAL_LEVELS = 256
REPEAT_SHARE = 20

# Faults that `screen` finds.
USABLE, HUGE_TARGET, TARGET_NOT_POSITIVE, HUGE_FEATURE = range(4)

# What a cell needs before its event can be encoded, in place of a column.
NOTHING, NEW_COLUMN, NEW_PROOF = -1, -2, -3


@inline
def _is_sentinel(sentinels: Floats, value: float) -> bool:
    found = False
    for sentinel in sentinels:
        found |= value == sentinel
    return found


@kernel
def screen(
    cells: Cells, sentinels: Floats, largest: float, take_log: bool, y: Floats, goal: Floats, faults: Bytes
) -> int:
    """Fill in each event's target, what is learned for it, and its fault. Returns the number of faults."""
    any_huge = False
    for c in range(uint64(cells.starts[0]), uint64(cells.starts[len(y)])):
        any_huge |= abs(cells.values[c]) > largest
    count = 0
    for i in range(len(y)):
        target = np.nan if _is_sentinel(sentinels, cells.y[i]) else cells.y[i]
        fault = USABLE
        if abs(target) > limits.MAX_MAGNITUDE:
            fault = HUGE_TARGET
        elif take_log and target <= 0:
            fault = TARGET_NOT_POSITIVE
        elif any_huge:
            for c in range(cells.starts[i], cells.starts[i + 1]):
                key, value = cells.keys[c], cells.values[c]
                used = key >= 0 and cells.field_of_key[key] != IGNORED
                if used and abs(value) > largest and not _is_sentinel(sentinels, value):
                    fault = HUGE_FEATURE
        faults[i] = fault
        count += fault != USABLE
        y[i] = target if fault == USABLE else np.nan
        goal[i] = math.log(y[i]) if take_log else y[i]
    return count


@inline
def hash_bytes(data: Bytes, start: Any, end: Any, seed: Any) -> Any:
    """FNV-1a, then a finaliser so that the low bits are usable."""
    h = uint64(0xCBF29CE484222325) ^ uint64(seed) * uint64(0x9E3779B97F4A7C15)
    for at in range(uint64(start), uint64(end)):
        h = (h ^ uint64(data[at])) * uint64(0x100000001B3)
    h = (h ^ h >> uint64(32)) * uint64(0xD6E8FEB86659FD93)
    return h ^ h >> uint64(32)


@inline
def _level_hash(cells: Cells, c: int, field: int) -> Any:
    if cells.keys[c] < 0:
        span = np.float64(cells.values[c]).view(np.int64)
        return hash_bytes(cells.text, span >> 32, (span >> 32) + (span & 0xFFFFFFFF), field)
    bits = np.float64(cells.values[c] + 0.0).view(np.int64)  # adding 0 makes −0 and 0 one category
    return hash_bytes(cells.text, 0, 0, bits ^ (bits >> 32) ^ ~(field << 20))


@inline
def _find_slot(tables: Tables, level_hash: Any) -> int:
    slot = np.int64(level_hash & uint64(LEVEL_SLOTS - 1))
    while tables.level_slots[slot] != UNKNOWN and tables.columns[tables.level_slots[slot]].hash != level_hash:
        slot = (slot + 1) & (LEVEL_SLOTS - 1)
    return int(slot)


@inline
def _is_numeric(tables: Tables, field: Any) -> bool:
    return bool(field.column >= 0 and tables.columns[field.column].seen > field.texts)


@inline
def _column_of(tables: Tables, cells: Cells, c: int) -> tuple[int, int, Any]:
    """A cell's column or NOTHING, what growing would need first or NOTHING, and a category's hash."""
    key, level_hash = cells.keys[c], uint64(0)
    index = cells.field_of_key[key if key >= 0 else ~key]
    if index <= IGNORED or (key >= 0 and _is_sentinel(tables.sentinels, cells.values[c])):
        return NOTHING, NOTHING, level_hash
    if index == UNKNOWN:
        return NOTHING, NEW_COLUMN, level_hash
    field = tables.fields[index]
    if key >= 0 and field.mode != FORCED:
        return max(field.column, NOTHING), NEW_COLUMN if field.column == UNKNOWN else NOTHING, level_hash
    if field.mode == DATE or _is_numeric(tables, field):
        return NOTHING, NOTHING, level_hash
    level_hash = _level_hash(cells, c, index)
    column = np.int64(tables.level_slots[_find_slot(tables, level_hash)])
    if column != UNKNOWN:
        is_repeat = tables.columns[column].seen > 0
        proves = is_repeat and not field.proven and (field.repeats + 1) * REPEAT_SHARE >= field.texts
        return int(column), NEW_PROOF if proves else NOTHING, level_hash
    trusted = (
        field.levels < TRIAL_LEVELS or field.repeats * REPEAT_SHARE >= field.texts or field.mode == FORCED
    )
    has_room = field.levels < limits.MAX_LEVELS and tables.width[0] < limits.MAX_COLUMNS
    return NOTHING, NEW_COLUMN if trusted and has_room else NOTHING, level_hash


@inline
def _count_texts(tables: Tables, cells: Cells, i: int, scratch: Scratch) -> None:
    for c in range(cells.starts[i], cells.starts[i + 1]):
        key = cells.keys[c]
        index = cells.field_of_key[key if key >= 0 else ~key]
        if index >= 0 and (key < 0 or tables.fields[index].mode == FORCED):
            field = tables.fields[index]
            column = scratch.order[c - cells.starts[i]]
            field.repeats += column >= 0 and tables.columns[column].seen > 0
            field.texts += 1


@inline
def _has(scratch: Scratch, column: int) -> Any:
    return scratch.present[column >> 6] >> uint64(column & 63) & uint64(1)


@inline
def _put(scratch: Scratch, column: int, value: float) -> None:
    scratch.values[column] = value
    scratch.present[column >> 6] |= uint64(1) << uint64(column & 63)


@inline
def _repeat_layout(tables: Tables, cells: Cells, i: int, scratch: Scratch, out: Rows) -> bool:
    """Encode event `i` as the one before it was, if it has the same keys."""
    first, size = uint64(cells.starts[i]), uint64(cells.starts[i + 1] - cells.starts[i])
    if cells.starts[i] - cells.starts[i - 1] != np.int64(size):
        return False
    differs = np.int32(0)
    for c in range(first, first + size):
        differs |= cells.keys[c] ^ cells.keys[c - size]
    if differs:
        return False
    at, length = uint64(out.starts[i]), uint64(out.starts[i] - out.starts[i - 1])
    for k in range(length):
        out.columns[at + k] = out.columns[at + k - length]
        out.values[at + k] = cells.values[first + uint64(np.uint32(scratch.order[k]))]
    out.starts[i + 1] = at + length
    return True


@kernel
def encode(
    tables: Tables, cells: Cells, actions: Bytes, first: int, scratch: Scratch, out: Rows, hashes: Any
) -> int:
    """Encode events from `first` on, up to one that needs the vocabulary to grow. Returns where it stopped.

    For that event, `scratch.order` holds each cell's need and `hashes` each category's hash.
    """
    i = first
    while i < len(actions):
        start, at, action = cells.starts[i], out.starts[i], actions[i]
        end = start if action == SKIP else cells.starts[i + 1]
        plain, blocked = True, False
        for c in range(start, end):
            column, need, hashes[c - start] = _column_of(tables, cells, c)
            scratch.order[c - start] = column if need == NOTHING or action == READ else need
            blocked |= need != NOTHING and action == GROW
            plain &= cells.keys[c] >= 0 and hashes[c - start] == 0
            if column >= 0:
                _put(scratch, column, cells.values[c] if hashes[c - start] == 0 else 1.0)
                scratch.cell_of[column] = c - start
        if blocked:
            for word in range(len(scratch.present)):
                scratch.present[word] = 0
            return i
        if action == GROW and not plain:
            _count_texts(tables, cells, i, scratch)
        for column in tables.products:
            left, right = tables.columns[column].left, tables.columns[column].right
            if _has(scratch, left) and _has(scratch, right):
                _put(scratch, column, scratch.values[left] * scratch.values[right])

        for word in range((tables.width[0] + 63) >> 6):
            bits, scratch.present[word] = scratch.present[word], 0
            while bits:
                column = word * 64 + int(np.int64(trailing_zeros(bits)))
                bits &= bits - uint64(1)
                out.columns[at], out.values[at] = column, scratch.values[column]
                scratch.order[at - out.starts[i]] = scratch.cell_of[column]
                at += 1
        out.starts[i + 1] = at

        run_start = i
        i += 1
        if plain and action != SKIP and len(tables.products) + len(tables.sentinels) == 0:
            while (
                i < len(actions) and actions[i] == action and _repeat_layout(tables, cells, i, scratch, out)
            ):
                i += 1
        if action == GROW:
            for c in range(out.starts[run_start], at):
                tables.columns[out.columns[c]].seen += i - run_start
    return i
