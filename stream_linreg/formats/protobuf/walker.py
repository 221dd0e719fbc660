"""The kernel that walks a Protobuf message. It trusts no length in the data.

It takes each field once. A message that repeats one, as two joined messages do, ends as IRREGULAR.
"""

from functools import partial

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import Bytes
from stream_linreg.formats.typed import nodes as n
from stream_linreg.formats.typed import walking as w
from stream_linreg.jit import Kernel, inline, subroutine
from stream_linreg.jit.vector import Record
from stream_linreg.jit.words import i64, likely, u32, u64, word_at

# A tag's low bits.
_VARINT, _I64, _LEN, _START_GROUP, _END_GROUP, _I32 = range(6)
_TAG_TYPES = np.full(n.GROUP + 1, _VARINT, np.int64)
_TAG_TYPES[[n.DOUBLE, n.FIXED64]], _TAG_TYPES[[n.FLOAT, n.FIXED32, n.SFIXED32]] = _I64, _I32
_TAG_TYPES[[n.BYTES, n.MESSAGE]], _TAG_TYPES[n.GROUP] = _LEN, _START_GROUP


@inline
def _payload(data: Bytes, at: int, end: int, kind: int) -> tuple[int, int]:
    """The bits or the place of a field's value, and the position after it, which is past `end` if broken."""
    if likely(kind == _I64):
        return i64(word_at(data, at)), at + 8
    if kind == _I32:
        return i64(u32(word_at(data, at))), at + 4
    if kind in (_START_GROUP, _END_GROUP):
        return 0, at
    value, at = w.varint(data, at, end)
    if kind == _VARINT:
        return value, at
    return (n.span(at, value), at + value) if kind == _LEN and 0 <= value <= end - at else (0, end + 1)


@inline
def _converted(wire: int, bits: int) -> int:
    if wire == n.FLOAT:
        return i64(w.widened(bits))
    if wire in (n.INT32, n.SFIXED32):
        return bits << 32 >> 32
    bits = bits & 0xFFFFFFFF if wire in (n.UINT32, n.ZIGZAG32) else bits
    return (
        w.unzigzag(bits) if wire in (n.ZIGZAG, n.ZIGZAG32) else i64(bits != 0) if wire == n.BOOLEAN else bits
    )


@inline
def _field(plan: n.PlanTables, holder: Record, number: int) -> int:
    """The node of the field with that number, or 0."""
    low, high = i64(holder.first), i64(holder.first) + holder.count
    while low < high:
        middle = (low + high) >> 1
        found = plan.nodes[u64(middle)].number
        if found == number:
            return i64(middle)
        low, high = (middle + 1, high) if found < number else (low, middle)
    return 0


@subroutine
def _map_key(data: Bytes, entry: int, wire: int) -> int:
    """The last key in a map's entry; or the default, as an entry that is broken will be found to be."""
    at, key = entry >> 32, 0
    end = at + (entry & 0xFFFFFFFF)
    while at < end:
        tag, at = w.varint(data, at, end)
        bits, at = _payload(data, min(at, end), end, tag & 7)
        if tag == 8 | _TAG_TYPES[wire] and at <= end:
            key = _converted(wire, bits)
    return key


@inline
def _element(data: Bytes, plan: n.PlanTables, walk: w.Walk, index: int, bits: int) -> int:
    """The node of a repeated field's next element. A map's `scale` says how its keys are written."""
    node = plan.nodes[u64(index)]
    what, key = w.SIGNED_KEY, i64(node.seen)
    if node.wire == n.MAP:
        wire = node.scale >> 1
        key = _map_key(data, bits, wire)
        what = (
            w.TEXT_KEY if wire == n.BYTES else w.BOOLEAN_KEY if wire == n.BOOLEAN else what + (node.scale & 1)
        )
    start = key >> 32
    code = (
        n.text_code(index, data, start, start + (key & 0xFFFFFFFF))
        if what == w.TEXT_KEY
        else n.number_code(index, key)
    )
    found = n.element_at(plan, code)
    if found:
        return found
    w.note_miss(walk, what, index, code, key)
    return i64(node.first)


@inline
def _take_doubles(
    data: Bytes,
    at: int,
    end: int,
    plan: n.PlanTables,
    walk: w.Walk,
    first: int,
    stop: int,
    stamp: int,
    cell: int,
) -> tuple[int, int, int]:
    """Run through doubles in their schema's order. Gives their count, that of the implicit ones, `at`."""
    index, implicits = u64(first), 0
    while likely(index < u64(stop)):
        node, tag = plan.nodes[index], i64(u32(word_at(data, at)))
        # A tag of one byte or two. A later field of a `oneof` is left to the general path.
        wanted, size = node.number << 3 | _I64, 1 + i64(node.number >= 16)
        is_same = (
            tag & 0xFF == wanted if size == 1 else tag & 0xFFFF == (wanted & 127 | 128) | wanted >> 7 << 8
        )
        is_plain = (
            (node.wire == n.DOUBLE)
            & (node.meaning == n.REAL)
            & (node.leader == i64(index))
            & (node.number < 2048)
        )
        if not likely(is_same & is_plain & (node.stamp != stamp) & (at + size + 8 <= end)):
            break
        cell = w.put(walk, cell, index, i64(word_at(data, at + size)))
        node.stamp, implicits, at, index = stamp, implicits + node.implicit, at + size + 8, index + u64(1)
    return i64(index) - first, implicits, at


@inline
def _walk_record(
    data: Bytes, at: int, end: int, plan: n.PlanTables, walk: w.Walk, cell: int
) -> tuple[int, int]:
    """Gives how it ended, and the cell that it reached."""
    nodes, stack, room, last_cell = plan.nodes, walk.stack, len(walk.nodes), cell + limits.MAX_RECORD_VALUES
    # The message being read: its mark on the fields that it has had, and how many that default to 0 it lacks.
    parent, expected, lacking = n.ROOT + 0, i64(nodes[n.ROOT].first), i64(nodes[n.ROOT].implicits)
    stamp = walk.progress[w.STAMP] = walk.progress[w.STAMP] + 1
    depth = steps = packed = packed_end = 0
    while True:
        holder = nodes[u64(parent)]
        if not likely(cell + 2 + holder.count < room):
            return n.TOO_LARGE if cell > last_cell else w.FULL, cell
        if likely(at >= packed_end):
            taken, implicits, at = _take_doubles(
                data, at, end, plan, walk, expected, holder.first + holder.count, stamp, cell
            )
            expected, lacking, cell = expected + taken, lacking - implicits, cell + taken
        index, kind, tag, limit = packed, _END_GROUP + 0, 0, end
        if not likely(at >= packed_end):
            kind, limit = _TAG_TYPES[nodes[u64(nodes[u64(packed)].first)].wire], packed_end
        elif likely(at < end):
            tag, at = w.varint(data, at, end)
            if not likely((at <= end) & (8 <= tag <= 0xFFFFFFFF)):
                return n.MALFORMED, cell
            index, kind = expected, tag & 7
            if not likely((index < holder.first + holder.count) and nodes[u64(index)].number == tag >> 3):
                index = _field(plan, holder, tag >> 3)

        if not likely(kind != _END_GROUP):  # the message ends
            if (tag >> 3) != (stack[depth - 1, 5] if depth else 0):
                return n.MALFORMED, cell
            for index in range(holder.first, holder.first + holder.count * (lacking > 0)):
                if nodes[u64(index)].implicit and nodes[u64(index)].stamp != stamp:
                    cell = w.put(walk, cell, index, 0)
            if holder.meaning != n.NOTHING:
                cell = w.put(walk, cell, parent, 0)
                if holder.meaning == n.EVENT:
                    walk.progress[w.EVENTS], steps = walk.progress[w.EVENTS] + 1, 0
            if depth == 0:
                return w.DONE if cell <= last_cell else n.TOO_LARGE, cell
            depth -= 1
            parent, expected, lacking = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            stamp, end = stack[depth, 3], stack[depth, 4]
            continue

        bits, at = _payload(data, at, limit, kind)
        if not likely(at <= limit):
            return n.MALFORMED, cell
        node = nodes[u64(index)]
        if likely(
            (index != 0)
            & (node.wire != n.ARRAY)
            & (node.wire != n.MAP)
            & (_TAG_TYPES[u64(node.wire)] == kind)
        ):
            leader = nodes[u64(node.leader)]
            if not likely(leader.stamp != stamp):
                return n.IRREGULAR, cell
            leader.stamp, expected, lacking = stamp, index + 1, lacking - node.implicit
        else:
            if index and node.first == n.UNPLANNED and node.wire in (n.ARRAY, n.MAP):
                w.note_miss(walk, w.CHILDREN, index, 0, 0)
                return w.MISSED, cell
            wanted = (
                _TAG_TYPES[nodes[u64(node.first)].wire] if index and node.wire in (n.ARRAY, n.MAP) else -1
            )
            if kind != wanted:  # a packed run, or else a field that this schema does not know
                if kind == _LEN and wanted in (_VARINT, _I64, _I32):
                    packed, packed_end, at = index, at, bits >> 32
                elif kind == _START_GROUP:
                    return n.IRREGULAR, cell
                continue
            if node.stamp != stamp:
                node.stamp, node.seen = stamp, 0
                if node.meaning == n.REFUSAL:
                    cell = w.put(walk, cell, index, 0)
            expected, template, steps = index, i64(node.first), steps + 1
            if node.named and (node.seen >= limits.MAX_FIELDS or steps > w.MOST_STEPS):
                return n.TOO_WIDE, cell
            index = _element(data, plan, walk, index, bits) if node.named else template
            node.seen += 1
            node = nodes[u64(index)]
            if index != template and node.stamp == stamp:  # a map's key, for the second time
                return n.IRREGULAR, cell
            node.stamp = stamp

        if likely(node.wire < n.RECORD):
            if likely(node.meaning != n.NOTHING):
                cell = w.put(
                    walk, cell, index, bits if likely(node.wire == n.DOUBLE) else _converted(node.wire, bits)
                )
            continue
        steps += node.size
        if node.first == n.UNPLANNED:
            w.note_miss(walk, w.CHILDREN, index, 0, 0)
            return w.MISSED, cell
        if node.first == 0 and node.meaning == n.NOTHING:  # nothing in it is wanted
            continue
        if depth == n.MAX_DEPTH:
            return n.TOO_NESTED, cell
        stack[depth, 0], stack[depth, 1], stack[depth, 2] = parent, expected, lacking
        stack[depth, 3], stack[depth, 4], stack[depth, 5] = (
            stamp,
            end,
            tag >> 3 if kind == _START_GROUP else 0,
        )
        if kind == _LEN:
            at, end = bits >> 32, at
        parent, expected, lacking, depth = index, i64(node.first), i64(node.implicits), depth + 1
        stamp = walk.progress[w.STAMP] = walk.progress[w.STAMP] + 1


@partial(Kernel, callee_folders=("formats/typed",))
def walk_protobuf(data: Bytes, plan: n.PlanTables, walk: w.Walk) -> int:
    for record in range(walk.progress[w.RECORDS], len(walk.starts)):
        start, end, first = walk.starts[record], walk.ends[record], walk.bounds[record]
        is_large = end - start > limits.MAX_EVENT_BYTES
        status, cell = (
            (n.TOO_LARGE + 0, first) if is_large else _walk_record(data, start, end, plan, walk, first)
        )
        if status < 0 or walk.progress[w.MISSES] or first == len(walk.nodes):
            walk.progress[w.RECORDS] = record
            return w.MISSED if walk.progress[w.MISSES] else w.FULL
        walk.bounds[record + 1] = w.put(walk, first, status, 0) if status else cell
    return w.DONE
