"""Cells to rows: screening an event's values, and finding each one's column."""

import math
from typing import Any

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import Bytes, Floats, Rows
from stream_linreg.encode.tables import (
    DATE,
    FORCED,
    GROW,
    IGNORED,
    LEVEL_SLOTS,
    SKIP,
    UNKNOWN,
    Cells,
    Scratch,
    Tables,
)
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.words import trailing_zeros, u32, u64

# A text field may take this many columns on trust. It shows as a feature, and takes more, once one value
# in REPEAT_SHARE is a repeat: identifiers never get there, and a few thousand shuffled levels do.
TRIAL_LEVELS = 256
REPEAT_SHARE = 20
PROBE_EVERY = 64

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
    for c in range(u64(cells.starts[0]), u64(cells.starts[len(y)])):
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
    h = u64(0xCBF29CE484222325) ^ u64(seed) * u64(0x9E3779B97F4A7C15)
    for at in range(u64(start), u64(end)):
        h = (h ^ u64(data[at])) * u64(0x100000001B3)
    h = (h ^ h >> u64(32)) * u64(0xD6E8FEB86659FD93)
    return h ^ h >> u64(32)


@inline
def _level_hash(cells: Cells, c: int, field: int) -> Any:
    if cells.keys[c] < 0:
        span = np.float64(cells.values[c]).view(np.int64)
        return hash_bytes(cells.text, span >> 32, (span >> 32) + (span & 0xFFFFFFFF), field)
    bits = np.float64(cells.values[c] + 0.0).view(np.int64)  # adding 0 makes −0 and 0 one category
    return hash_bytes(cells.text, 0, 0, bits ^ (bits >> 32) ^ ~(field << 20))


@inline
def _find_slot(tables: Tables, level_hash: Any) -> int:
    slot = np.int64(level_hash & u64(LEVEL_SLOTS - 1))
    while tables.level_slots[slot] != UNKNOWN and tables.columns[tables.level_slots[slot]].hash != level_hash:
        slot = (slot + 1) & (LEVEL_SLOTS - 1)
    return int(slot)


@inline
def _is_numeric(tables: Tables, field: Any) -> bool:
    return bool(field.column >= 0 and tables.columns[field.column].seen > field.texts)


@inline
def _column_of(tables: Tables, cells: Cells, c: int) -> tuple[int, int, Any]:
    """For a cell that is no known number: its column or NOTHING, what it needs first, and its hash."""
    key, level_hash = cells.keys[c], u64(0)
    index = cells.field_of_key[key if key >= 0 else ~key]
    if index <= IGNORED or (key >= 0 and _is_sentinel(tables.sentinels, cells.values[c])):
        return NOTHING, NOTHING, level_hash
    if index == UNKNOWN:
        return NOTHING, NEW_COLUMN, level_hash
    field = tables.fields[index]
    if key >= 0 and field.mode != FORCED:
        return NOTHING, NEW_COLUMN if field.column == UNKNOWN else NOTHING, level_hash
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
    trusted |= level_hash == field.probe
    has_room = field.levels < limits.MAX_LEVELS and tables.width[0] < limits.MAX_COLUMNS
    return NOTHING, NEW_COLUMN if trusted and has_room else NOTHING, level_hash


@inline
def _count_text(tables: Tables, cells: Cells, c: int, column: int, level_hash: Any) -> None:
    key = cells.keys[c]
    index = cells.field_of_key[key if key >= 0 else ~key]
    if index >= 0 and (key < 0 or tables.fields[index].mode == FORCED):
        tables.fields[index].repeats += column >= 0 and tables.columns[column].seen > 0
        tables.fields[index].texts += 1
        if tables.fields[index].texts % PROBE_EVERY == 0:
            tables.fields[index].probe = level_hash


@inline
def _has(scratch: Scratch, column: Any) -> Any:
    return scratch.present[column >> u64(6)] >> (column & u64(63)) & u64(1)


@inline
def _put(scratch: Scratch, column: Any, value: float) -> None:
    at = u64(column)
    scratch.values[at] = value
    scratch.present[at >> u64(6)] |= u64(1) << (at & u64(63))


@inline
def _scatter(tables: Tables, cells: Cells, start: Any, end: Any, scratch: Scratch) -> int:
    """Place the numbers of known numeric fields, and list the other cells. Gives how many those are."""
    others, first_word = u64(0), u64(0)
    for c in range(start, end):
        key, value = cells.keys[c], cells.values[c]
        index = cells.field_of_key[u32(key)] if key >= 0 else UNKNOWN
        column = tables.fields[u32(index)].column if index >= 0 else UNKNOWN
        if column < 0 or (len(tables.sentinels) and _is_sentinel(tables.sentinels, value)):
            scratch.others[others] = c - start
            others += u64(key < 0 or index > IGNORED)
        elif column < 64:  # most are, and a word in a register makes no cell wait for the last
            scratch.values[u64(column)] = value
            first_word |= u64(1) << u64(column)
        else:
            _put(scratch, column, value)
    scratch.present[0] = first_word
    return int(np.int64(others))


@inline
def _gather(tables: Tables, scratch: Scratch, out: Rows, at: Any, counted: int) -> Any:
    """Append the placed values in column order, and clear them. Gives where they end."""
    for word in range(u64((tables.width[0] + 63) >> 6)):
        bits, scratch.present[word] = scratch.present[word], 0
        while bits:
            column = word * u64(64) + u64(trailing_zeros(bits))
            bits &= bits - u64(1)
            out.columns[at], out.values[at] = column, scratch.values[column]
            tables.columns[column].seen += counted
            at += u64(1)
    return at


@inline
def _same_keys(cells: Cells, i: int) -> bool:
    first, size = u64(cells.starts[i]), u64(cells.starts[i + 1] - cells.starts[i])
    if cells.starts[i] - cells.starts[i - 1] != np.int64(size):
        return False
    differs = np.int32(0)
    for c in range(first, first + size):
        differs |= cells.keys[c] ^ cells.keys[c - size]
    return bool(differs == 0)


@inline
def _repeat_layout(
    tables: Tables, cells: Cells, actions: Bytes, first: int, scratch: Scratch, out: Rows
) -> int:
    """Encode events like the all-numeric one before them, while they have its keys. Gives their end."""
    i, length, start = first, u64(out.starts[first] - out.starts[first - 1]), cells.starts[first - 1]
    while i < len(actions) and actions[i] == actions[first - 1] and _same_keys(cells, i):
        at, source = u64(out.starts[i]), u64(cells.starts[i])
        if i == first:
            for c in range(start, cells.starts[first]):
                if cells.field_of_key[cells.keys[c]] >= 0:
                    scratch.cell_of[tables.fields[cells.field_of_key[cells.keys[c]]].column] = c - start
            for k in range(length):
                scratch.others[k] = scratch.cell_of[out.columns[at + k - length]]
        for k in range(length):
            out.columns[at + k] = out.columns[at + k - length]
            out.values[at + k] = cells.values[source + u64(u32(scratch.others[k]))]
        out.starts[i + 1] = at + length
        i += 1
    if i > first and actions[first] == GROW:
        for c in range(out.starts[first - 1], out.starts[first]):
            tables.columns[out.columns[c]].seen += i - first
    return i


@kernel
def encode(tables: Tables, cells: Cells, actions: Bytes, first: int, scratch: Scratch, out: Rows) -> int:
    """Encode events from `first` on, up to one that needs the vocabulary to grow. Returns where it stopped.

    For that event, `scratch.needs` and `scratch.hashes` hold each cell's need and each category's hash.
    """
    i = first
    while i < len(actions):
        start, grows = cells.starts[i], actions[i] == GROW
        end = start if actions[i] == SKIP else cells.starts[i + 1]
        others, blocked = _scatter(tables, cells, u64(start), u64(end), scratch), False
        for k in range(others):
            cell = scratch.others[k]
            column, need, scratch.hashes[cell] = _column_of(tables, cells, start + cell)
            scratch.found[k] = need if grows and need != NOTHING else column
            blocked |= scratch.found[k] < NOTHING
            if column >= 0:
                _put(scratch, column, 1.0)
        if blocked:
            for cell in range(end - start):
                scratch.needs[cell] = NOTHING
            for k in range(others):
                scratch.needs[scratch.others[k]] = scratch.found[k]
            for word in range(len(scratch.present)):
                scratch.present[word] = 0
            return i
        for k in range(others if grows else 0):
            cell = scratch.others[k]
            _count_text(tables, cells, start + cell, scratch.found[k], scratch.hashes[cell])
        for column in tables.products:
            left, right = u64(tables.columns[column].left), u64(tables.columns[column].right)
            if _has(scratch, left) and _has(scratch, right):
                _put(scratch, column, scratch.values[left] * scratch.values[right])
        out.starts[i + 1] = _gather(tables, scratch, out, u64(out.starts[i]), int(grows))
        i += 1
        if others + len(tables.products) + len(tables.sentinels) == 0 and end > start:
            i = _repeat_layout(tables, cells, actions, i, scratch, out)
    return i
