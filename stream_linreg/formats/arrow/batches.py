"""A batch of Arrow's rows to a Block. Each node of the plan takes a whole column at once."""

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stream_linreg import limits
from stream_linreg.arrays import Block, Bytes, Indices, Ints
from stream_linreg.errors import InputError
from stream_linreg.formats.arrow import columns
from stream_linreg.formats.arrow.types import is_vector, record_shape
from stream_linreg.formats.blocks import padded
from stream_linreg.formats.buffers import BufferPool
from stream_linreg.formats.typed import nodes as n
from stream_linreg.formats.typed.cells import RawCells
from stream_linreg.formats.typed.events import TypedEvents
from stream_linreg.jit import kernel
from stream_linreg.jit.words import floats_at, u64
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings

_TILE_ROWS = 128  # filled together, so that their cells stay in the cache


class _Column(NamedTuple):
    node: int
    rows: Ints  # ascending
    bits: Ints


@kernel
def _interleave(table: Ints, cursors: Ints, nodes: Indices, bits: Ints) -> None:
    """`table` has each column's node, length, and the addresses of its rows and bits. It is used up."""
    for top in range(_TILE_ROWS, len(cursors) + _TILE_ROWS, _TILE_ROWS):
        for column in table:
            rows, values = floats_at(column[2], column[1]), floats_at(column[3], column[1])
            k = 0
            while k < len(rows):
                row = np.float64(rows[u64(k)]).view(np.int64)
                if row >= top:
                    break
                cell = cursors[u64(row)]
                nodes[u64(cell)], bits[u64(cell)] = column[0], np.float64(values[u64(k)]).view(np.int64)
                cursors[u64(row)], k = cell + 1, k + 1
            column[1], column[2], column[3] = column[1] - k, column[2] + 8 * k, column[3] + 8 * k


def _groups(codes: Ints) -> Iterator[Ints]:
    """For each distinct code, where it stands."""
    order = np.argsort(codes, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(codes) else ()


class BatchDecoder(threading.local):
    def __init__(self, schema: Any, model: ModelSettings, settings: InputSettings) -> None:
        try:
            shape = record_shape(schema)
        except UnicodeError:
            raise InputError("the table is damaged: a name in its schema is not UTF-8") from None
        self._events, self._pool = TypedEvents(shape, model, settings), BufferPool()

    def decode(self, batch: Any) -> Block:
        self._columns: list[_Column] = []
        self._texts: list[Bytes] = []
        self._size = self._text_bytes = 0
        try:
            batch.validate(full=False)
            self._visit(n.ROOT, batch.to_struct_array(), self._new_rows(batch.num_rows))
        except pa.ArrowException as error:
            raise InputError(
                f"the table is damaged, or has a type that is not read: {str(error)[:200]!r}"
            ) from None
        found, self._columns = self._columns, []
        counts = np.full(self._size, sum(len(one.rows) == self._size for one in found))
        for one in found:
            if len(one.rows) < self._size:
                counts[one.rows] += 1
        bounds = np.append(0, np.cumsum(counts))
        room = 1 << int(bounds[-1]).bit_length()
        arena = self._pool.take(12 * room)
        raw = RawCells(bounds, arena[8 * room : 12 * room].view(np.int32), arena[: 8 * room].view(np.int64))
        table = [(one.node, len(one.rows), one.rows.ctypes.data, one.bits.ctypes.data) for one in found]
        _interleave(np.array(table, np.int64).reshape(-1, 4), bounds[:-1].copy(), raw.nodes, raw.bits)
        return self._events.of(np.concatenate([*self._texts, padded()]), raw, self._size).block

    def _new_rows(self, count: int) -> Ints:
        """From here on, cells are counted by these rows: the batch's, or the elements of a list of events."""
        self._size = count
        return np.arange(count)

    def _add(self, node: int, rows: Ints, bits: Ints | None = None) -> None:
        self._columns.append(_Column(node, rows, rows if bits is None else np.ascontiguousarray(bits)))

    def _visit(self, index: int, array: Any, rows: Ints) -> None:
        plan = self._events.plan
        wire, meaning = plan.tables.nodes[["wire", "meaning"]][index].item()
        if not len(rows) or (wire < n.RECORD and meaning == n.NOTHING) or plan.is_passed(index):
            return
        array = columns.plain(array)
        has = columns.present(array)
        if wire < n.RECORD:
            if wire == n.BYTES:
                text, bits = columns.spans(array)
                bits += self._text_bytes << 32
                self._texts.append(text)
                self._text_bytes += len(text)
            else:
                bits = columns.numbers(array)
            self._add(index, *((rows, bits) if has is None else (rows[has], bits[has])))
            return
        if has is not None:
            array, rows = array.take(columns.of_numpy(np.flatnonzero(has))), rows[has]
        if meaning != n.REFUSAL and len(rows):
            plan.expand(index, ahead=False)
            self._visit_contents(index, wire, array, rows)
        if meaning != n.NOTHING:
            self._add(index, rows)

    def _visit_contents(self, index: int, wire: int, array: Any, rows: Ints) -> None:
        plan = self._events.plan
        first, named = plan.tables.nodes[["first", "named"]][index].item()
        if wire == n.RECORD:
            fields = (
                columns.dense_vectors(array) if index != n.ROOT and is_vector(array.type) else array.flatten()
            )
            for child, values in enumerate(fields, first):
                self._visit(child, values, rows)
        elif wire == n.UNION:
            codes = np.frombuffer(array.buffers()[1], np.int8, len(array), array.offset)
            for branch, code in enumerate(array.type.type_codes):
                chosen = np.flatnonzero(codes == code)
                places = (
                    chosen
                    if array.type.mode == "sparse"
                    else np.frombuffer(array.buffers()[2], np.int32)[array.offset + chosen]
                )
                self._visit(
                    first + branch,
                    array.field(branch).take(columns.of_numpy(places.astype(np.int64))),
                    rows[chosen],
                )
        elif named:
            self._visit_elements(index, wire, array, rows)
        else:
            values = columns.elements(array)[0]
            self._visit(first, values, self._new_rows(len(values)))

    def _visit_elements(self, index: int, wire: int, array: Any, rows: Ints) -> None:
        values, lists, codes = columns.elements(array)
        keys, is_wide = None, codes >= limits.MAX_FIELDS
        if wire == n.MAP:
            keys, values = values.flatten()
            keys = keys.dictionary_encode()
            codes, keys = columns.numbers(keys.indices), keys.dictionary.cast(pa.string()).to_pylist()
        refused = {n.TOO_WIDE: np.unique(lists[is_wide]), n.TWICE: lists[:0]}
        kept = np.flatnonzero(~np.isin(lists, refused[n.TOO_WIDE]))
        for group in _groups(codes[kept]):
            chosen = kept[group]
            is_repeat = np.diff(lists[chosen], prepend=-1) == 0
            refused[n.TWICE] = (
                np.union1d(refused[n.TWICE], lists[chosen][is_repeat])
                if is_repeat.any()
                else refused[n.TWICE]
            )
            chosen, code = chosen[~is_repeat], int(codes[chosen[0]])
            element = self._events.plan.element(index, code if keys is None else keys[code])
            self._visit(element, values.take(columns.of_numpy(chosen)), rows[lists[chosen]])
        for reason, which in refused.items():
            self._add(reason, rows[which])
