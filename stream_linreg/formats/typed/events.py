"""Raw cells to events: room for the kernel, and Python's reading of the values that it was unsure of."""

import math
import struct
from decimal import Decimal

import numpy as np

from stream_linreg.arrays import PADDING, Block, Bytes, Texts
from stream_linreg.formats.blocks import text_cell
from stream_linreg.formats.buffers import BufferPool
from stream_linreg.formats.categories import EXACT_INTEGERS
from stream_linreg.formats.envelopes.route import Route, changes_of
from stream_linreg.formats.merging import merged, thinned, within, without_corrected_ids
from stream_linreg.formats.naming import FieldRoles
from stream_linreg.formats.protocol import ROW, Decoded
from stream_linreg.formats.text.decoder import TextDecoder
from stream_linreg.formats.text.dialect import Dialect
from stream_linreg.formats.text.event import Event
from stream_linreg.formats.text.scanner.layouts import ID, TARGET
from stream_linreg.formats.text.scanner.short_decimals import BOUND
from stream_linreg.formats.text.scanner.values import json_syntax
from stream_linreg.formats.text.spelling import Spelling, UnusableError
from stream_linreg.formats.typed import cells as c
from stream_linreg.formats.typed import nodes as n
from stream_linreg.formats.typed.plan import Plan
from stream_linreg.formats.typed.shapes import Shape, decimal_of
from stream_linreg.formats.typed.writing import LONGEST_TEXT
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings


class TypedEvents:
    """The events of one schema, for one thread."""

    def __init__(self, shape: Shape, model: ModelSettings, settings: InputSettings) -> None:
        self._planning = shape, FieldRoles(model), Route.of(model, settings.unwrap)
        self._model, self._dialect = model, Dialect("json").with_given_decimal(settings.decimal)
        self._spelling = Spelling(model, self._dialect)
        self._syntax = json_syntax(self._spelling, self._dialect)
        self._json: TextDecoder | None = None
        self._pool = BufferPool()
        self.plan = Plan(*self._planning)

    def of(self, data: Bytes, raw: c.RawCells, most_events: int) -> Decoded:
        """`raw` was made by `plan`, and is used up. Its places are in `data`."""
        plan, records, cells = self.plan, len(raw.bounds) - 1, int(raw.bounds[-1])
        room, symbols = most_events + records, len(plan.symbol_text)
        out = c.Events(
            np.zeros(room + 1, np.int64),
            np.empty(room),
            np.empty(room, np.int64),
            np.empty(room, np.int32),
            np.empty(room, np.int64),
            np.empty(room, np.int64),
            np.empty(room, np.bool_),
            np.empty(records),
            np.empty((cells, c.SCALE + 1), np.int64),
            self._pool.take(symbols + 2 * len(data) + LONGEST_TEXT * cells + 2 * PADDING),
            np.zeros(len(plan.names), np.int64),
            np.zeros(3, np.int64),
        )
        out.text.data[:symbols] = plan.symbol_text
        count, doubted, used, is_over = c.interpret(data, plan.tables, raw, self._syntax, out, symbols)
        size, refusals, doubts = out.starts[count], out.refusals[:count], out.doubts[:doubted]
        block = Block(
            plan.names,
            out.starts[: count + 1],
            raw.nodes[:size],
            raw.bits[:size].view(np.float64),
            out.text[: used + PADDING],
            out.y[:count],
            {event: plan.reasons[refusals[event]] for event in np.flatnonzero(refusals).tolist()},
            target_seen=plan.has_target,
            bound=np.inf if is_over or doubted else BOUND,
        )
        is_json = plan.tables.nodes["role"][doubts[:, c.NODE]] == n.JSON_TEXT
        if doubted or block.rejects:
            self._settle(block, data, doubts[~is_json].tolist(), out)
        owners = out.records[:count]
        changes, is_new = changes_of(out.former[owners], block.y) if plan.is_change else (None, None)
        if self._planning[1].id is not None:
            ids = Texts(block.text, out.id_starts[:count], out.id_ends[:count])
            block.ids, block.id_is_number = without_corrected_ids(ids, changes), out.id_is_number[:count]
        is_one_each = count == records and bool((owners == np.arange(count)).all())
        decoded = Decoded(block, None if is_one_each else owners, changes)
        if is_new is not None:
            decoded = thinned(decoded, is_new)
        if is_json.any():
            decoded = merged([decoded, self._from_json(data, doubts[is_json])])
        if plan.full:
            self.plan = Plan(*self._planning)
        return decoded

    def _from_json(self, data: Bytes, doubts: np.ndarray) -> Decoded:
        self._json = self._json or TextDecoder(self._model, self._dialect)
        starts, sizes = np.divmod(doubts[:, c.BITS], 1 << 32)
        decoded = within(self._json.unpack(Texts(data, starts, starts + sizes)), doubts[:, c.RECORD])
        changes = np.full(len(decoded.block), ROW, np.uint8) if self.plan.is_change else decoded.changes
        return decoded._replace(changes=changes)

    def _settle(self, block: Block, data: Bytes, doubts: list[list[int]], out: c.Events) -> None:
        """Put Python's readings in the block, and take out the cells of its rejected events."""
        added, with_units = bytearray(), []
        keep, nodes = np.ones(len(block.keys), np.bool_), self.plan.tables.nodes
        roles, as_written = nodes["role"].tolist(), nodes["as_written"].tolist()
        for record, event, cell, node, kind, bits, scale in doubts:
            role, name, read = roles[node], self.plan.labels[node], Event()
            start, end, offset = bits >> 32, (bits >> 32) + (bits & c.LOW_HALF), len(block.text) + len(added)
            try:
                if kind in (c.FLOAT_ID, c.LONG_DECIMAL):
                    number = (
                        struct.unpack("<d", struct.pack("<q", bits))[0]
                        if kind == c.FLOAT_ID
                        else decimal_of(data[start:end].tobytes(), scale)
                    )
                    is_long = as_written[node] and scale <= 0 and abs(number) >= EXACT_INTEGERS
                    text = f"{number:f}" if isinstance(number, Decimal) else repr(number)
                    value = (
                        text if role == ID else self._spelling.category(text) if is_long else float(number)
                    )
                else:
                    text = block.text[start:end].tobytes().decode()
                    value = (
                        self._spelling.category(text)
                        if as_written[node]
                        else read.read(self._spelling, name, text)
                    )
                if role in (TARGET, n.FORMER_TARGET):
                    read.set_target(value)
            except UnusableError as error:
                if role != n.FORMER_TARGET:
                    block.rejects.setdefault(event, str(error))
                continue
            if role == n.FORMER_TARGET:
                out.former[record] = value
                continue
            with_units += [(event, *unit) for unit in read.with_units]
            if isinstance(value, str):
                added += value.encode()
                size = len(block.text) + len(added) - offset
                if role == ID:
                    out.id_starts[event], out.id_ends[event] = offset, offset + size
                    out.id_is_number[event] = value[-1].isdigit()
                else:
                    block.values[cell] = text_cell(offset, size)
            elif role == TARGET:
                block.y[event] = value
            else:
                block.keys[cell], block.values[cell], keep[cell] = role, value, not math.isnan(value)

        for event in block.rejects:
            keep[block.starts[event] : block.starts[event + 1]] = False
            block.y[event], out.id_starts[event] = np.nan, -1
        block.with_units = [unit for unit in with_units if unit[0] not in block.rejects]
        if not keep.all():
            block.starts = np.append(0, np.cumsum(keep))[block.starts]
            block.keys, block.values = block.keys[keep], block.values[keep]
        if added:
            block.text = np.concatenate((block.text, np.frombuffer(added + bytes(PADDING), np.uint8)))
