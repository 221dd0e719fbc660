"""The kernel that turns raw cells into a Block's, in place. What it is unsure of is left to Python."""

from functools import partial
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Bytes, Flags, Floats, Indices, Ints
from stream_linreg.formats.categories import EXACT_INTEGERS
from stream_linreg.formats.text.scanner.categories import category_kind
from stream_linreg.formats.text.scanner.layouts import ID, TARGET
from stream_linreg.formats.text.scanner.short_decimals import BOUND
from stream_linreg.formats.text.scanner.values import (
    ABSENT,
    NUMBER,
    SPACE,
    TAB,
    TEXT,
    UNSURE,
    Syntax,
    is_plain_word,
    is_utf8,
    meaning_of,
)
from stream_linreg.formats.typed import nodes as n
from stream_linreg.formats.typed import writing
from stream_linreg.jit import Kernel, inline
from stream_linreg.jit.vector import Record
from stream_linreg.jit.words import (
    SPAN,
    byte_at,
    float_from_bits,
    i64,
    likely,
    range_mask,
    store_word,
    trailing_zeros,
    u32,
    u64,
    word_at,
)
from stream_linreg.limits import MAX_FIELDS

# Kinds beside the scanner's: an id that is a number; a decimal or float for Python to read; broken text.
DIGITS, LONG_DECIMAL, FLOAT_ID, BROKEN = range(4, 8)
POWERS = np.array([float(10**power) for power in range(23)])  # all that are exact
NANOS = 10**9
LOW_HALF = 0xFFFFFFFF

# The columns of `Events.doubts`.
RECORD, EVENT, CELL, NODE, KIND, BITS, SCALE = range(7)


class RawCells(NamedTuple):
    """Record `i` has the cells `bounds[i]:bounds[i + 1]`."""

    bounds: Ints
    nodes: Indices
    bits: Ints


class Events(NamedTuple):
    """Room for all that the raw cells could be."""

    starts: Ints
    y: Floats
    records: Ints
    refusals: Indices  # the node whose reason it is, or 0
    id_starts: Ints
    id_ends: Ints
    id_is_number: Flags
    former: Floats  # by record, a change's target as it was before
    doubts: Ints
    text: Bytes  # begins with the plan's symbols
    claims: Ints  # by key, the last event that had it
    parts: Ints


@inline
def _decimal(data: Bytes, place: int, scale: int, node: Record) -> tuple[int, float]:
    """Big-endian two's complement. The quotient of two exact floats is rounded as `float` rounds."""
    start, size = place >> 32, place & LOW_HALF
    number = -i64(size > 0 and byte_at(data, start) >= 128)
    for at in range(start, start + size):
        number = number << 8 | byte_at(data, at)
        if abs(number) >= EXACT_INTEGERS:
            return LONG_DECIMAL, 0.0
    if node.role == ID or not 0 <= scale < len(POWERS):
        return LONG_DECIMAL, 0.0
    return NUMBER, number / POWERS[scale]


@inline
def _spelled(text: Bytes, start: int, end: int, node: Record, syntax: Syntax) -> tuple[int, float, int, int]:
    """A string, as the scanner reads one in JSON."""
    first, size = byte_at(text, start), end - start
    is_short_ascii = (0 < size <= SPAN) & (trailing_zeros(~range_mask(text, start, SPACE + 1, 94)) >= size)
    if likely(is_short_ascii and is_plain_word(text, start, size, first, syntax.rules[0])):
        return TEXT, 0.0, start, end
    if not is_utf8(text, start, end):
        return BROKEN, 0.0, start, end
    if node.role == ID:
        return TEXT if start < end else ABSENT, 0.0, start, end
    while start < end and byte_at(text, start) in (SPACE, TAB):
        start += 1
    while start < end and byte_at(text, end - 1) in (SPACE, TAB):
        end -= 1
    if start == end:
        return ABSENT, 0.0, start, end
    kind, value = meaning_of(text, start, end, syntax, False, False)
    if node.as_written and kind in (NUMBER, TEXT):
        kind = category_kind(text, start, end, kind, value, False, syntax)
    return kind, value, start, end


@inline
def _symbol(plan: n.PlanTables, node: Record, number: int) -> int:
    """The place of its name, or −1 for a number that is newer than the schema."""
    low, high = i64(node.first), i64(node.first) + node.size
    while low < high:
        middle = (low + high) >> 1
        if plan.symbols[middle, 0] == number:
            return i64(plan.symbols[middle, 1])
        low, high = (middle + 1, high) if plan.symbols[middle, 0] < number else (low, middle)
    return -1


@inline
def _value(
    data: Bytes, plan: n.PlanTables, index: int, bits: int, syntax: Syntax, out: Events, used: int
) -> tuple[int, float, int, int]:
    """Its kind, its number, and the start and end of its text. New text goes to `out.text[used:]`."""
    node, text, parts = plan.nodes[u64(index)], out.text, out.parts
    meaning, start, end = i64(node.meaning), used, used
    place = _symbol(plan, node, bits) if meaning == n.SYMBOL else -1
    if place >= 0:
        meaning, start, end = n.TEXT, place >> 32, (place >> 32) + (place & LOW_HALF)
    elif meaning == n.TEXT:
        end += bits & LOW_HALF
        for k in range(0, end - start, 8):
            store_word(text, start + k, word_at(data, (bits >> 32) + k))
    if meaning == n.TEXT:
        return _spelled(text, start, end, node, syntax)
    if meaning == n.REAL:
        value = float_from_bits(bits)
        return ABSENT if value != value else FLOAT_ID if node.role == ID else NUMBER, value, start, end
    if meaning in (n.INTEGER, n.UNSIGNED, n.SYMBOL):
        value = float(u64(bits)) if meaning == n.UNSIGNED else float(bits)
        if node.role == ID or (node.as_written and abs(value) >= EXACT_INTEGERS):
            end = writing.put_integer(text, start, bits, meaning != n.UNSIGNED)
            return DIGITS if node.role == ID else UNSURE if abs(value) < 1e16 else TEXT, value, start, end
        return NUMBER, value, start, end
    if meaning in (n.DECIMAL, n.SCALED_DECIMAL):
        if meaning == n.DECIMAL:
            parts[0], parts[1] = bits, node.scale
        kind, value = _decimal(data, parts[0], parts[1], node)
        return kind, value, start, end
    if meaning in (n.DURATION, n.SECONDS):
        value = bits / POWERS[node.scale] if meaning == n.DURATION else parts[0] + parts[1] / NANOS
        return FLOAT_ID if node.role == ID else NUMBER, value, start, end

    if meaning in (n.BINARY, n.UUID):
        end = writing.put_hex(text, start, data, bits >> 32, bits & LOW_HALF, meaning == n.UUID)
    elif meaning == n.YEAR_MONTH_DAY:
        if 0 < parts[0] <= 9999 and 0 < parts[1] <= 12 and 0 < parts[2] <= 31:
            end = writing.put_date(text, start, parts[0], parts[1], parts[2])
    elif meaning == n.SECONDS_SINCE_1970:
        if 0 <= parts[1] < NANOS:
            end = writing.put_time(text, start, n.INSTANT, parts[0], parts[1])
    elif meaning == n.DATE:
        if writing.FIRST_DAY <= bits <= writing.LAST_DAY:
            end = writing.put_time(text, start, meaning, bits * writing.DAY_SECONDS, 0)
    else:
        seconds, nanos = writing.in_seconds(bits, node.scale)
        end = writing.put_time(text, start, meaning, seconds, nanos)
    return TEXT if end > start else ABSENT, 0.0, start, end


@inline
def _take_numbers(
    plan: n.PlanTables, raw: RawCells, claims: Ints, turn: int, at: int, last: int, cell: int
) -> int:
    """Run through features that are ordinary numbers, and give their count. Most time is spent here."""
    taken = u64(0)
    while likely(taken < u64(last - at)):
        node, word = plan.nodes[u32(raw.nodes[u64(at) + taken])], raw.bits[u64(at) + taken]
        key, value = node.role, float_from_bits(word) if likely(node.meaning == n.REAL) else float(word)
        if not likely((key >= 0) & (node.meaning <= n.INTEGER) & (abs(value) <= BOUND)):
            break
        if not likely(claims[u32(key)] != turn):
            break
        claims[u32(key)], raw.nodes[u64(cell) + taken] = turn, key
        raw.bits[u64(cell) + taken] = np.float64(value).view(np.int64)
        taken += u64(1)
    return i64(taken)


@partial(Kernel, callee_folders=("formats/text/scanner",))
def interpret(
    data: Bytes, plan: n.PlanTables, raw: RawCells, syntax: Syntax, out: Events, used: int
) -> tuple[int, int, int, bool]:
    """Gives the events, the doubts, the bytes of text, and whether any number is over BOUND."""
    nodes, keys, bits, claims = plan.nodes, raw.nodes, raw.bits, out.claims
    event = cell = doubts = turn = 0
    is_over = False
    for record in range(len(raw.bounds) - 1):
        y, refusal, id_start, id_end, id_is_number = np.nan, 0, -1, -1, False
        turn, at, last = turn + 1, raw.bounds[record], raw.bounds[record + 1]
        out.former[record] = np.nan
        while at < last:
            taken = _take_numbers(plan, raw, claims, turn, at, last - 1, cell)
            at, cell = at + taken, cell + taken
            index, word = i64(keys[u64(at)]), bits[u64(at)]
            node = nodes[u64(index)]
            meaning, role = node.meaning, node.role
            at += 1
            if role >= 0:
                refusal = n.TWICE if claims[u64(role)] == turn else refusal
                claims[u64(role)] = turn
            if (meaning == n.REAL) & (role == TARGET):
                y = float_from_bits(word)
            elif meaning == n.PART:
                out.parts[node.scale] = word
            elif meaning == n.REFUSAL:
                refusal = refusal or index
            elif meaning != n.EVENT:
                kind, value, start, end = UNSURE, 0.0, used, used
                if role != n.JSON_TEXT:
                    kind, value, start, end = _value(data, plan, index, word, syntax, out, used)
                    word = out.parts[0] if kind == LONG_DECIMAL else n.span(start, end - start)
                if kind in (UNSURE, LONG_DECIMAL, FLOAT_ID) or (kind == TEXT and role < 0 and role != ID):
                    word = np.float64(value).view(np.int64) if kind == FLOAT_ID else word
                    for column, entry in enumerate((record, event, cell, index, kind, word, out.parts[1])):
                        out.doubts[doubts, column] = entry
                    doubts += 1
                used = used if kind in (NUMBER, ABSENT) else max(used, end)
                if kind == BROKEN:
                    refusal = refusal or n.BAD_TEXT
                elif role >= 0 and kind != ABSENT:
                    is_over |= kind != TEXT and not abs(value) <= BOUND
                    keys[u64(cell)] = role if kind == NUMBER else ~role
                    bits[u64(cell)] = np.float64(value).view(np.int64) if kind == NUMBER else word
                    cell += 1
                elif role == ID and kind in (TEXT, DIGITS):
                    id_start, id_end, id_is_number = start, end, kind == DIGITS
                elif role == TARGET and kind == NUMBER:
                    y = value
                elif role == n.FORMER_TARGET and kind == NUMBER:
                    out.former[record] = value
            if (meaning == n.EVENT) | ((at == last) & (refusal != 0)):
                out.refusals[event] = refusal or n.TOO_WIDE * (cell - out.starts[event] > MAX_FIELDS)
                out.y[event], out.records[event], out.starts[event + 1] = y, record, cell
                out.id_starts[event], out.id_ends[event] = id_start, id_end
                out.id_is_number[event] = id_is_number
                y, refusal, id_start, id_end, id_is_number = np.nan, 0, -1, -1, False
                event, turn = event + 1, turn + 1
    return event, doubts, used, is_over
