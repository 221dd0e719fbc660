"""The kernel that walks Avro's binary encoding. It trusts no length, count or index in the data."""

from functools import partial

from stream_linreg import limits
from stream_linreg.arrays import Bytes
from stream_linreg.formats.typed import nodes as n
from stream_linreg.formats.typed import walking as w
from stream_linreg.jit import Kernel, inline
from stream_linreg.jit.words import byte_at, i64, likely, u64, word_at

# In place of a start: the record begins where the one before it ends, as in a container's block.
FOLLOWS = -2
_VALUES_A_BYTE = 64  # nulls and empty records take no bytes, so a count of them must be bounded otherwise


@inline
def _long(data: Bytes, at: int, end: int) -> tuple[int, int]:
    value, at = w.varint(data, at, end)
    return w.unzigzag(value), at


@inline
def _walk_record(
    data: Bytes, at: int, end: int, plan: n.PlanTables, walk: w.Walk, cell: int
) -> tuple[int, int, int]:
    """Gives how it ended, and the position and cell that it reached."""
    nodes, stack, room, last_cell = plan.nodes, walk.stack, len(walk.nodes), cell + limits.MAX_RECORD_VALUES
    budget = _VALUES_A_BYTE * min(end - at, limits.MAX_EVENT_BYTES) + w.MOST_STEPS
    # The container being read: its next and last field, or the elements left in its block and those before.
    parent, child, stop, left, number = n.TOP + 0, n.ROOT + 0, n.ROOT + 1, 0, 0
    depth = steps = 0
    while True:
        if not likely((at <= end) & (cell + 2 < room)):
            return n.MALFORMED if at > end else n.TOO_LARGE if cell > last_cell else w.FULL, at, cell
        index = child
        child += 1
        if not likely(index < stop):
            holder = nodes[u64(parent)]
            if holder.wire != n.RECORD and left == 0:
                left, at = _long(data, at, end)
                if left < 0 and at <= end:  # then the block's size follows
                    left, at = -left, w.varint(data, at, end)[1]
                if at > end or left < 0:
                    return n.MALFORMED, at, cell
            if left == 0:
                if holder.meaning != n.NOTHING:
                    cell = w.put(walk, cell, parent, 0)
                    if holder.meaning == n.EVENT:
                        walk.progress[w.EVENTS], steps = walk.progress[w.EVENTS] + 1, 0
                if depth == 0:
                    return w.DONE if cell <= last_cell else n.TOO_LARGE, at, cell
                depth -= 1
                parent, child, stop = stack[depth, 0], stack[depth, 1], stack[depth, 2]
                left, number = stack[depth, 3], stack[depth, 4]
                continue

            index, what, key, code = i64(holder.first), w.SIGNED_KEY, number, n.number_code(parent, number)
            if holder.wire == n.MAP:
                size, at = _long(data, at, end)
                if not 0 <= size <= end - at:
                    return n.MALFORMED, at, cell
                what, key, code = w.TEXT_KEY, n.span(at, size), n.text_code(parent, data, at, at + size)
                at += size
            if holder.named:
                if number >= limits.MAX_FIELDS or steps > w.MOST_STEPS:
                    if walk.nodes[max(cell - 1, 0)] != n.TOO_WIDE or number <= limits.MAX_FIELDS:
                        cell = w.put(walk, cell, n.TOO_WIDE, 0)
                elif n.element_at(plan, code):
                    index = n.element_at(plan, code)
                else:
                    w.note_miss(walk, what, parent, code, key)
            child, left, number, steps, budget = 0, left - 1, number + 1, steps + 1, budget - 1
            if budget < 0:
                return n.TOO_LARGE, at, cell

        node = nodes[u64(index)]
        if node.wire == n.UNION:
            branch, at = _long(data, at, end)
            if not (0 <= branch < node.count and at <= end):
                return n.MALFORMED, at, cell
            index = node.first + branch
            node = nodes[u64(index)]
        wire, bits = node.wire, 0
        if likely(wire == n.DOUBLE):
            bits, at = i64(word_at(data, at)), at + 8
        elif wire == n.ZIGZAG:
            bits, at = _long(data, at, end)
            if node.size and not 0 <= bits < node.size:
                return n.MALFORMED, at, cell
        elif wire == n.FLOAT:
            bits, at = w.widened(word_at(data, at)), at + 4
        elif wire in (n.BYTES, n.FIXED):
            size, at = _long(data, at, end) if wire == n.BYTES else (i64(node.size), at)
            if not 0 <= size <= end - at:
                return n.MALFORMED, at, cell
            bits, at = n.span(at, size), at + size
        elif wire == n.BOOLEAN:
            bits, at = byte_at(data, at), at + 1
            if bits > 1:
                return n.MALFORMED, at, cell
        elif wire != n.NULL:
            if node.first == n.UNPLANNED:
                w.note_miss(walk, w.CHILDREN, index, 0, 0)
                return w.MISSED, at, cell
            steps, budget = steps + node.count, budget - node.count
            if depth == n.MAX_DEPTH or budget < 0:
                return n.TOO_LARGE if budget < 0 else n.TOO_NESTED, at, cell
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = parent, child, stop
            stack[depth, 3], stack[depth, 4] = left, number
            parent, left, number, depth = index, 0, 0, depth + 1
            child, stop = (i64(node.first), i64(node.first) + node.count) if wire == n.RECORD else (0, 0)
            continue
        if likely(node.meaning != n.NOTHING):
            cell = w.put(walk, cell, index, bits)


@partial(Kernel, callee_folders=("formats/typed",))
def walk_avro(data: Bytes, plan: n.PlanTables, walk: w.Walk) -> int:
    count = len(walk.starts)
    for record in range(walk.progress[w.RECORDS], count):
        start, end, first = walk.starts[record], walk.ends[record], walk.bounds[record]
        is_followed = record + 1 < count and walk.starts[record + 1] == FOLLOWS
        status, at, cell = (
            (n.LOST + 0, start, first) if start < 0 else _walk_record(data, start, end, plan, walk, first)
        )
        if status < 0 or walk.progress[w.MISSES] or first == len(walk.nodes):
            walk.progress[w.RECORDS] = record
            return w.MISSED if walk.progress[w.MISSES] else w.FULL
        if is_followed:
            walk.starts[record + 1] = -1 if status else at
            walk.ends[record] = min(start + limits.MAX_EVENT_BYTES, end) if status else at
        elif at != end:
            status = status or n.MALFORMED
        if not status and at - start > limits.MAX_EVENT_BYTES:
            status = n.TOO_LARGE
        walk.bounds[record + 1] = w.put(walk, first, status, 0) if status else cell
    return w.DONE
