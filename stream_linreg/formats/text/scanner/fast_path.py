"""The scanner's fast path, through fields that are plain numbers or words.

The general path could read these too, but most of the time goes here, and a small loop stays in registers.
"""

from stream_linreg.arrays import Bytes, Floats, Indices
from stream_linreg.formats.text.scanner.affixes import is_letter
from stream_linreg.formats.text.scanner.categories import is_short_integer
from stream_linreg.formats.text.scanner.floats import plain_decimal
from stream_linreg.formats.text.scanner.framing import QUOTE
from stream_linreg.formats.text.scanner.layouts import ALL_SAME, NEVER, LayoutTables, bucket_at, key_size
from stream_linreg.formats.text.scanner.results import ScanResults, put_number
from stream_linreg.formats.text.scanner.short_decimals import look_ahead
from stream_linreg.formats.text.scanner.values import BACKSLASH, SPACE, Syntax, is_plain_word
from stream_linreg.jit import inline
from stream_linreg.jit.vector import Record
from stream_linreg.jit.words import (
    SPAN,
    Word,
    byte_at,
    equal_mask,
    float_from_bits,
    i64,
    likely,
    range_mask,
    same_mask,
    trailing_zeros,
    u64,
)


@inline
def scan_plain(
    data: Bytes,
    position: int,
    limit: int,
    tables: LayoutTables,
    syntax: Syntax,
    out: ScanResults,
    last: int,
    cell: int,
) -> tuple[int, int, int]:
    """Run through plain features. Gives the new position, last step and cell."""
    nodes, ahead = tables.nodes, tables.ahead[0]
    stamp, k = tables.stamps[0], u64(ahead.next)
    while True:
        previous = nodes[u64(last)]
        index = i64(previous.successor)
        node = nodes[u64(index)]
        if _is_plain_step(data, position, tables, node):
            if (ahead.starts[k] == position + node.size) & (node.run > 0):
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
        after, start, size = _word_at(data, position + node.size, limit, syntax)
        if after:
            if not claim(tables, node, stamp):
                break
            out.keys[u64(cell)], out.values[u64(cell)] = ~node.role, float_from_bits(start << 32 | size)
            position, last, cell = after, index, cell + 1
            continue
        after, value, k = number_at(data, position + node.size, limit, ahead, k, syntax)
        if node.is_category and not is_short_integer(data, position + node.size, after):
            break
        if not (after and claim(tables, node, stamp)):
            break
        put_number(out, cell, node.role, value)
        position, last, cell = after, index, cell + 1
    ahead.next = k
    return position, last, cell


@inline
def _word_at(data: Bytes, position: int, limit: int, syntax: Syntax) -> tuple[int, int, int]:
    """The end (0 if none), start and size of short ASCII text that begins with a letter and means itself."""
    rules, quotes = syntax.rules[0], i64(byte_at(data, position) == QUOTE)
    start = position + quotes
    first = byte_at(data, start)
    if not is_letter(first) & ((quotes == 1) | (not rules.json)):
        return 0, 0, 0
    stops = ~range_mask(data, start, SPACE, 95) | equal_mask(data, start, QUOTE)
    size = trailing_zeros(stops | equal_mask(data, start, BACKSLASH if quotes else rules.stops[0]))
    after = start + size + quotes
    if (size == SPAN) | (after > limit):
        return 0, 0, 0
    is_whole = ((byte_at(data, start + size) == QUOTE) == (quotes == 1)) & ends_number(data, after, syntax)
    is_plain = is_plain_word(data, start, size, first, rules)
    return (
        after if is_whole & is_plain & (byte_at(data, start + size - 1) != SPACE) else 0,
        start,
        size,
    )


@inline
def _take_run(
    data: Bytes, position: int, tables: LayoutTables, step: int, k: Word, keys: Indices, values: Floats
) -> int:
    """Match consecutive steps to consecutive numbers found ahead. The CPU can overlap these iterations."""
    ahead, stamp, taken = tables.ahead[0], tables.stamps[0], u64(0)
    most = u64(tables.nodes[u64(step)].run)
    while True:
        node = tables.nodes[u64(step) + taken]
        if not likely(ahead.starts[k + taken] == position + node.size):
            break
        if not likely(_is_plain_step(data, position, tables, node)):
            break
        if not likely(claim(tables, node, stamp)):
            break
        keys[taken], values[taken], position = node.role, ahead.values[k + taken], ahead.ends[k + taken]
        taken += u64(1)
        if not likely(taken < most):
            break
    return i64(taken)


@inline
def claim(tables: LayoutTables, node: Record, stamp: int) -> bool:
    """False if the event has had this field already."""
    if node.claim:
        if not likely(tables.stamps[u64(node.claim)] != stamp):
            return False
        tables.stamps[u64(node.claim)] = stamp
    return True


@inline
def _is_plain_step(data: Bytes, position: int, tables: LayoutTables, node: Record) -> bool:
    return bool((same_mask(data, position, tables.literals, node.text) | node.unchecked) == ALL_SAME)


@inline
def number_at(
    data: Bytes, start: int, limit: int, ahead: Record, k: Word, syntax: Syntax
) -> tuple[int, float, Word]:
    """The end (0 if none) and value of a plain number, and the next index into those found ahead."""
    if not likely(ahead.starts[k] == start):
        if ahead.covered <= start < limit:
            look_ahead(data, start, limit, syntax.rules[0], ahead)
            k = u64(0)
        while ahead.ends[k] <= start:
            k += u64(1)
        if ahead.starts[k] != start:
            size, value = plain_decimal(data, start, i64(syntax.rules[0].bare_point))
            whole = size > 0 and start + size <= limit and ends_number(data, start + size, syntax)
            return start + size if whole else 0, value, k
    return ahead.ends[k], ahead.values[k], k + u64(1)


@inline
def ends_number(data: Bytes, position: int, syntax: Syntax) -> bool:
    return bool(syntax.rules[0].ends_number[u64(byte_at(data, position))])
