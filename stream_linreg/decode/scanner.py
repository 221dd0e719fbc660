"""The layout scanner: compares known literals and converts the values between them."""

from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Bytes, Flags, Floats, Indices, Ints
from stream_linreg.decode.ahead import BOUND, forget, look_ahead
from stream_linreg.decode.framing import CR, LF, NO_QUOTING, QUOTE, line_end
from stream_linreg.decode.layout import ALL_SAME, END, ID, NEVER, TARGET, Tables, bucket_at, key_size
from stream_linreg.decode.numbers import plain_decimal
from stream_linreg.decode.slots import ABSENT, NUMBER, TEXT, UNSURE, Syntax, read_slot
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.vector import Record
from stream_linreg.jit.words import (
    Word,
    byte_at,
    float_from_bits,
    i64,
    likely,
    same_bytes,
    same_mask,
    u64,
    word_at,
)
from stream_linreg.limits import MAX_EVENT_BYTES, MAX_FIELDS

# Entries of `Output.progress`.
POSITION, EVENTS, SPILLED, TARGETS, OVER_BOUND = range(5)
BYTE_ORDER_MARK = 0xBFBBEF


class Output(NamedTuple):
    """Room for the most events and cells that the input could hold."""

    progress: Ints
    record_starts: Ints  # given for separate records, and filled in for lines
    record_ends: Ints
    starts: Ints
    y: Floats
    id_starts: Ints
    id_ends: Ints
    misses: Ints  # the events of the latest call that are left to the library, without cells
    values: Floats
    keys: Indices
    id_is_number: Flags
    spill: Bytes  # text with its escapes undone


@inline
def _is_line_break(byte: int) -> bool:
    return (byte == CR) | (byte == LF)


@inline
def _at_end(data: Bytes, position: int, limit: int, newline: int) -> bool:
    byte = byte_at(data, position)
    line_break = (byte == newline) | (
        (byte == CR) & (position + 1 < limit) & (byte_at(data, position + 1) == LF)
    )
    return bool((position == limit) | (line_break & (newline >= 0)))


@inline
def _scan_numbers(
    data: Bytes, position: int, limit: int, tables: Tables, syntax: Syntax, out: Output, last: int, cell: int
) -> tuple[int, int, int]:
    """Run through plain numeric features in their usual order. Gives the new position, last step and cell.

    `_scan_event` could read these too, but most of the time goes here, and a small loop stays in registers.
    """
    nodes, ahead = tables.nodes, tables.ahead[0]
    stamp, k = tables.stamps[0], u64(ahead.next)
    while True:
        previous = nodes[u64(last)]
        index = i64(previous.successor)
        node = nodes[u64(index)]
        if _is_plain_step(data, position, tables, node):
            if ahead.starts[k] == position + node.size:
                taken = _take_run(
                    data, position, tables, index, k, out.keys[u64(cell) :], out.values[u64(cell) :]
                )
                if not taken:
                    break
                last, cell, k = index + taken - 1, cell + taken, k + u64(taken)
                position = ahead.ends[k - u64(1)]
                continue
        elif node.unchecked == NEVER:
            break
        else:
            index = i64(tables.buckets[bucket_at(data, position, key_size(data, position), previous.after)])
            node = nodes[u64(index)]
            if not (_is_plain_step(data, position, tables, node) & (node.before == previous.after)):
                break
            previous.successor = index
        after, value, k = _number_at(data, position + node.size, limit, ahead, k, syntax)
        if not (after and _claim(tables, node, stamp)):
            break
        _put_number(out, cell, node.role, value)
        position, last, cell = after, index, cell + 1
    ahead.next = k
    return position, last, cell


@inline
def _take_run(
    data: Bytes, position: int, tables: Tables, step: int, k: Word, keys: Indices, values: Floats
) -> int:
    """Match steps that are stored in a row to numbers found ahead, so that none waits for the one before."""
    ahead, stamp, taken = tables.ahead[0], tables.stamps[0], u64(0)
    most = u64(tables.nodes[u64(step)].run)
    while True:
        node = tables.nodes[u64(step) + taken]
        if not likely(ahead.starts[k + taken] == position + node.size):
            break
        if not likely(_is_plain_step(data, position, tables, node)):
            break
        if not likely(_claim(tables, node, stamp)):
            break
        keys[taken], values[taken], position = node.role, ahead.values[k + taken], ahead.ends[k + taken]
        taken += u64(1)
        if not likely(taken < most):
            break
    return i64(taken)


@inline
def _put_number(out: Output, cell: int, key: int, value: float) -> None:
    out.keys[u64(cell)], out.values[u64(cell)] = key, value
    if not likely(abs(value) <= BOUND):
        out.progress[OVER_BOUND] = 1


@inline
def _claim(tables: Tables, node: Record, stamp: int) -> bool:
    """False if the event has had this field already."""
    if node.claim:
        if not likely(tables.stamps[u64(node.claim)] != stamp):
            return False
        tables.stamps[u64(node.claim)] = stamp
    return True


@inline
def _is_plain_step(data: Bytes, position: int, tables: Tables, node: Record) -> bool:
    return bool((same_mask(data, position, tables.literals, node.text) | node.unchecked) == ALL_SAME)


@inline
def _number_at(
    data: Bytes, start: int, limit: int, ahead: Record, k: Word, syntax: Syntax
) -> tuple[int, float, Word]:
    """The end and value of a plain number, or 0; and which of those found ahead should come next."""
    if not likely(ahead.starts[k] == start):
        if ahead.covered <= start < limit:
            look_ahead(data, start, limit, syntax.rules[0], ahead)
            k = u64(0)
        while ahead.ends[k] <= start:
            k += u64(1)
        if ahead.starts[k] != start:
            size, value = plain_decimal(data, start, i64(syntax.rules[0].bare_point))
            whole = size > 0 and start + size <= limit and _ends_number(data, start + size, syntax)
            return start + size if whole else 0, value, k
    return ahead.ends[k], ahead.values[k], k + u64(1)


@inline
def _ends_number(data: Bytes, position: int, syntax: Syntax) -> bool:
    return bool(syntax.rules[0].ends_number[u64(byte_at(data, position))])


@inline
def _scan_event(
    data: Bytes,
    position: int,
    limit: int,
    newline: int,
    tables: Tables,
    syntax: Syntax,
    out: Output,
    event: int,
) -> int:
    """Fill in one event and give where it ends, or −1 if it needs the library."""
    nodes, stamps, rules = tables.nodes, tables.stamps, syntax.rules[0]
    stamp = stamps[0] = stamps[0] + 1
    first_cell = cell = out.starts[u64(event)]
    spilled = out.progress[SPILLED]
    fields = absent = targets = 0
    last = index = searches = 0
    while True:
        if searches == 0:
            fields -= cell
            position, last, cell = _scan_numbers(data, position, limit, tables, syntax, out, last, cell)
            fields += cell
            index = i64(nodes[u64(last)].successor)
        previous, node = nodes[u64(last)], nodes[u64(index)]
        start = position + node.size
        kind, after, value, text_start, text_end = UNSURE, start, 0.0, start, start
        if likely(start <= limit) and likely(
            same_bytes(data, position, tables.literals, node.text, node.size)
        ):
            if likely(node.role != END):
                kind, after, ahead = NUMBER, 0, tables.ahead[0]
                if node.role != ID and byte_at(data, start) != QUOTE:
                    after, value, ahead.next = _number_at(data, start, limit, ahead, u64(ahead.next), syntax)
                elif node.role != ID:
                    size, value = plain_decimal(data, start + 1, i64(rules.point))
                    after = start + size + 2
                    closed = (size > 0) & (after <= limit) & (byte_at(data, after - 1) == QUOTE)
                    after = after if closed & _ends_number(data, after, syntax) else 0
                if not after:
                    kind, after, value, text_start, text_end = read_slot(
                        data, start, limit, syntax, node.role == ID, out.spill, spilled
                    )
            elif _at_end(data, start, limit, newline):
                kind = ABSENT

        if not likely(kind != UNSURE):
            # After the likely successor, try the steps filed under the key here, then those with none.
            index = i64(node.chain) if searches else 0
            while index == 0 or nodes[u64(index)].before != previous.after:
                if index:
                    index = i64(nodes[u64(index)].chain)
                elif searches == 2:
                    return -1
                else:
                    size = 0 if searches else key_size(data, position)
                    index = i64(tables.buckets[bucket_at(data, position, size, previous.after)])
                    searches += 1
            continue

        if not likely((searches | node.opened | node.drops) == 0):
            previous.successor, searches = index, 0
            cell = first_cell if node.drops else cell
            entry = i64(node.opened)
            while tables.opened[u64(entry)]:
                if stamps[u64(tables.opened[u64(entry)])] == stamp:
                    return -1
                stamps[u64(tables.opened[u64(entry)])] = stamp
                entry += 1
        if not _claim(tables, node, stamp):
            return -1

        if likely((kind == NUMBER) & (node.role >= 0)):
            _put_number(out, cell, node.role, value)
            cell += 1
        elif node.role == END:
            if (fields > MAX_FIELDS) | ((absent == fields) & (not rules.json)):  # an empty row is no event
                return -1
            out.starts[u64(event + 1)] = cell
            out.progress[SPILLED] = spilled
            out.progress[TARGETS] |= targets
            return int(start)
        else:
            absent += i64(kind == ABSENT)
            spilled = text_end - len(data) if text_end > len(data) else spilled
            if node.role == TARGET:
                if kind == TEXT:
                    return -1
                out.y[u64(event)], targets = value if kind == NUMBER else np.nan, 1
            elif (node.role == ID) & (kind != ABSENT):
                out.id_starts[u64(event)], out.id_ends[u64(event)] = text_start, text_end
                out.id_is_number[u64(event)] = kind == NUMBER
            elif (node.role >= 0) & (kind == TEXT):
                out.keys[u64(cell)] = ~node.role
                out.values[u64(cell)] = float_from_bits(text_start << 32 | text_end - text_start)
                cell += 1
        fields += 1
        position, last = after, index


@inline
def _clear(out: Output, event: int) -> None:
    out.y[u64(event)] = np.nan
    if len(out.id_starts):
        out.id_starts[u64(event)] = out.id_ends[u64(event)] = -1
        out.id_is_number[u64(event)] = False


@kernel
def scan(
    data: Bytes, end: int, lines: bool, tables: Tables, syntax: Syntax, out: Output, patience: int
) -> int:
    """Go on from `out.progress` until `patience` events have missed, and give how many did.

    With `lines`, events are the lines of `data` up to `end`; otherwise the first `end` records of `out`.
    """
    rules = syntax.rules[0]
    newline = i64(rules.newline) if lines else -1
    delimiter = NO_QUOTING if rules.json else i64(rules.stops[0])
    position, event, missed = out.progress[POSITION], out.progress[EVENTS], 0
    forget(tables.ahead[0])
    while (position if lines else event) < end and missed < patience:
        limit = end
        if not lines:
            position, limit = out.record_starts[u64(event)], out.record_ends[u64(event)]
            forget(tables.ahead[0])
            while limit > position >= 0 and _is_line_break(byte_at(data, limit - 1)):
                limit -= 1
        elif _at_end(data, position, end, newline):
            position += 1
            continue
        _clear(out, event)
        stop = -1
        if position >= 0 and word_at(data, position) & u64(0xFFFFFF) != u64(BYTE_ORDER_MARK):
            stop = _scan_event(data, position, limit, newline, tables, syntax, out, event)
        if (stop < 0) | ((stop if lines else out.record_ends[u64(event)]) - position > MAX_EVENT_BYTES):
            _clear(out, event)
            out.starts[u64(event + 1)] = out.starts[u64(event)]
            out.misses[u64(missed)] = event
            missed += 1
            if lines:
                stop = line_end(data, position, end, delimiter, newline, True)
                stop -= i64((stop < end) & (stop > position) & (byte_at(data, max(stop - 1, 0)) == CR))
        if lines:
            out.record_starts[u64(event)], out.record_ends[u64(event)] = position, stop
            position = stop + 1
        event += 1
    out.progress[POSITION], out.progress[EVENTS] = position, event
    return missed
