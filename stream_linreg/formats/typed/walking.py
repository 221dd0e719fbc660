"""What the walkers of Avro and Protobuf share: their output, and the loop that runs one."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from llvmlite import ir

from stream_linreg import limits
from stream_linreg.arrays import Bytes, Indices, Ints, Texts
from stream_linreg.formats.buffers import BufferPool
from stream_linreg.formats.protocol import Decoded
from stream_linreg.formats.typed import nodes as n
from stream_linreg.formats.typed.cells import RawCells
from stream_linreg.formats.typed.events import TypedEvents
from stream_linreg.formats.typed.shapes import Shape
from stream_linreg.jit import inline, operation, subroutine
from stream_linreg.jit.words import byte_at, likely, u64
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings

if TYPE_CHECKING:
    from stream_linreg.jit.emit import Call

# Entries of `Walk.progress`.
RECORDS, EVENTS, MISSES, STAMP = range(4)
# How a record's walk ends, if not in one of the plan's first nodes: well, out of room, or short of nodes.
DONE, FULL, MISSED = 0, -1, -2
# What the plan lacks: a container's children, or an element by its number or by the place of its key.
CHILDREN, SIGNED_KEY, UNSIGNED_KEY, BOOLEAN_KEY, TEXT_KEY = range(5)

MOST_MISSES = 4_096
# Values that may be passed in one event before its next element. It bounds the nodes that one event adds.
MOST_STEPS = 4 * limits.MAX_FIELDS


class Walk(NamedTuple):
    progress: Ints
    starts: Ints
    ends: Ints
    bounds: Ints  # this and the next two become RawCells
    nodes: Indices
    bits: Ints
    stack: Ints
    misses: Ints  # rows of what is lacking, its container, its code and its key


@inline
def varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Its 64 bits, and the place after it, which is past `end` if it is broken. `at` is at most `end`."""
    value = byte_at(data, at)
    if likely(value < 128):
        return value, at + 1
    value &= 127
    for shift in range(7, 70, 7):
        at += 1
        byte = byte_at(data, at)
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at + 1
    return 0, end + 1


@inline
def unzigzag(value: int) -> int:
    return (value >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(value & 1)


@operation("int64")
def widened(call: "Call") -> Any:
    """The bits of the double that equals the float in a word's low half."""
    builder = call.builder
    single = builder.bitcast(builder.trunc(call.integer(0), ir.IntType(32)), ir.FloatType())
    return builder.bitcast(builder.fpext(single, ir.DoubleType()), ir.IntType(64))


@inline
def put(walk: Walk, cell: int, node: int, bits: int) -> int:
    walk.nodes[u64(cell)], walk.bits[u64(cell)] = node, bits
    return cell + 1


@subroutine
def note_miss(walk: Walk, what: int, parent: int, code: int, key: int) -> None:
    row = walk.progress[MISSES]
    if row < MOST_MISSES:
        walk.misses[row, 0], walk.misses[row, 1] = what, parent
        walk.misses[row, 2], walk.misses[row, 3] = code, key
        walk.progress[MISSES] += 1


class RecordWalker(threading.local):
    """Reads records of one schema with a kernel, which goes on from `Walk.progress` until it must stop."""

    def __init__(
        self,
        kernel: Callable[[Bytes, n.PlanTables, Walk], int],
        shape: Shape,
        model: ModelSettings,
        settings: InputSettings,
    ) -> None:
        self._kernel, self._events, self._pool = kernel, TypedEvents(shape, model, settings), BufferPool()
        self._progress = np.zeros(STAMP + 1, np.int64)
        self._scratch = np.empty((n.MAX_DEPTH + 1, 6), np.int64), np.empty((MOST_MISSES, 4), np.int64)
        self._cells_each = 8.0

    def unpack(self, records: Texts) -> Decoded:
        """`records.data` has PADDING bytes after the last. The kernel may change the records' spans."""
        count, progress = len(records.starts), self._progress
        progress[:STAMP] = 0
        cells = self._room(int(count * self._cells_each * 1.25) + 256)
        walk = Walk(
            progress, records.starts, records.ends, np.zeros(count + 1, np.int64), *cells, *self._scratch
        )
        while status := self._kernel(records.data, self._events.plan.tables, walk):
            self._learn(records.data, walk.misses[: progress[MISSES]].tolist())
            progress[MISSES] = 0
            if status == FULL:
                used, (nodes, bits) = walk.bounds[progress[RECORDS]], self._room(2 * len(walk.nodes))
                nodes[:used], bits[:used] = walk.nodes[:used], walk.bits[:used]
                walk = walk._replace(nodes=nodes, bits=bits)
        self._cells_each = min(walk.bounds[-1] / max(count, 1), 64.0)
        raw = RawCells(walk.bounds, walk.nodes, walk.bits)
        return self._events.of(records.data, raw, int(progress[EVENTS]))

    def _room(self, cells: int) -> tuple[Indices, Ints]:
        cells = 1 << cells.bit_length()
        arena = self._pool.take(12 * cells)
        return arena[8 * cells : 12 * cells].view(np.int32), arena[: 8 * cells].view(np.int64)

    def _learn(self, data: Bytes, misses: list[list[int]]) -> None:
        plan = self._events.plan
        for what, parent, code, key in misses:
            if what == CHILDREN:
                plan.expand(parent, ahead=False)
                continue
            name: str | int = key
            if what == TEXT_KEY:
                name = data[key >> 32 :][: key & 0xFFFFFFFF].tobytes().decode(errors="replace")
            elif plan.tables.nodes["wire"][parent] == n.MAP:
                name = (
                    str(bool(key)).lower()
                    if what == BOOLEAN_KEY
                    else str(key % (1 << 64) if what == UNSIGNED_KEY else key)
                )
            plan.file_element(code, plan.element(parent, name))
