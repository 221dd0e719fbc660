"""A batch's predictions, scores and rejects as JSON Lines.

The functions return the lines and each line's event index. A line's span leaves out the newline that
follows it, and the lines are contiguous from the start of `data`.
"""

import base64
from collections.abc import Sequence
from functools import lru_cache
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any, NamedTuple

import numpy as np

from stream_linreg.arrays import PADDING, Bytes, Flags, Indices, Ints, Outcome, Texts
from stream_linreg.formats.blocks import padded
from stream_linreg.formats.output.digits import MAX_FLOAT_BYTES, MAX_INTEGER_BYTES, put_float, put_integer
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.words import store_word, u64, word_at
from stream_linreg.ports import Batch, Places


def _word(text: bytes) -> Any:
    return u64(int.from_bytes(text, "little"))


_AT, _ID, _ESCAPE, _END = _word(b'{"at":'), _word(b',"id":"'), _word(b"\\u00"), _word(b"}\n")
_KEY = _word(b',"key":"')
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_LINE_BYTES = 34 + 2 * MAX_INTEGER_BYTES  # with the punctuation of `at`, `id` and `key`
_ESCAPE_BYTES = 6
_SHORT_NAME = 32  # bytes; room for names up to this is quicker to set aside than to count
_HASH, _COMMA, _BRACE = b"#,}"

_NO_TEXTS = Texts(np.empty(0, np.uint8), np.empty(0, np.int64), np.empty(0, np.int64))
_NO_INTS = np.empty(0, np.int64)
_NO_REASONS = _NO_INTS, _NO_INTS, _NO_INTS, np.empty(0, np.int32), _NO_INTS, _NO_TEXTS


@inline
def _put_escaped(out: Bytes, at: int, data: Bytes, start: int, end: int) -> int:
    while start < end:
        byte = data[u64(start)]
        start += 1
        c1_control = byte == 0xC2 and start < end and 0x80 <= data[u64(start)] < 0xA0
        if c1_control:
            byte = data[u64(start)]
            start += 1
        if c1_control or byte < 32 or byte == 34 or byte == 92 or byte == 127:
            store_word(out, at, _ESCAPE | u64(_HEX[byte >> 4]) << u64(32) | u64(_HEX[byte & 15]) << u64(40))
            at += _ESCAPE_BYTES
        else:
            out[u64(at)] = byte
            at += 1
    return at


class _Heads(NamedTuple):
    """What lines begin with. Empty arrays stand for absent ones."""

    numbers: Ints
    prefixes: Texts
    which: Indices
    ranks: Ints
    ids: Texts
    id_is_number: Flags
    keys: Texts


class _Tails(NamedTuple):
    """What follows. Each column of floats comes after a text, and each event has one of the `endings`."""

    before: Texts
    columns: Ints  # the bits of the floats
    endings: Texts
    ending_of: Ints  # by event; empty if all have the first
    starts: Ints  # this and the rest are of `Reasons`, and empty without them
    ends: Ints
    learned: Ints
    parts: Indices
    shares: Ints
    names: Texts


@inline
def _put_text(out: Bytes, at: int, texts: Texts, which: int) -> int:
    start, size = texts.starts[u64(which)], texts.ends[u64(which)] - texts.starts[u64(which)]
    for k in range(0, size, 8):
        store_word(out, at + k, word_at(texts.data, start + k))
    return int(at + size)


@inline
def _put_tail(out: Bytes, at: int, tails: _Tails, event: Any) -> int:
    for column in range(len(tails.columns)):
        at = put_float(out, _put_text(out, at, tails.before, column), tails.columns[column, event])
    at = _put_text(out, at, tails.endings, tails.ending_of[event] if len(tails.ending_of) else 0)
    if len(tails.starts):
        at = _put_text(
            out, put_integer(out, at, tails.learned[event]), tails.names, len(tails.names.starts) - 1
        )
        for k in range(u64(tails.starts[event]), u64(tails.ends[event])):
            at = put_float(out, _put_text(out, at, tails.names, tails.parts[k]), tails.shares[k])
            out[u64(at)] = _COMMA
            at += 1
        at -= tails.starts[event] < tails.ends[event]
        out[u64(at)] = _BRACE
        at += 1
    return at


@kernel
def _put_lines(out: Bytes, ends: Ints, events: Ints, heads: _Heads, tails: _Tails) -> None:
    numbers, prefixes, which, ranks, ids, id_is_number, keys = heads
    at = 0
    for line in range(len(events)):
        event = u64(events[line])
        store_word(out, at, _AT)
        at += 6
        if len(which):
            for place in range(prefixes.starts[which[event]], prefixes.ends[which[event]]):
                out[u64(at)] = prefixes.data[u64(place)]
                at += 1
        at = put_integer(out, at, numbers[event])
        if len(which) and ranks[event]:
            out[u64(at)] = _HASH
            at = put_integer(out, at + 1, ranks[event])
        out[u64(at)] = 34
        at += len(which) > 0
        if len(ids.starts) and ids.starts[event] >= 0:
            quoted = len(id_is_number) == 0 or not id_is_number[event]
            store_word(out, at, _ID)
            at = _put_escaped(out, at + 6 + quoted, ids.data, ids.starts[event], ids.ends[event])
            out[u64(at)] = 34
            at += quoted
        if len(keys.starts) and keys.starts[event] >= 0:
            store_word(out, at, _KEY)
            at = _put_escaped(out, at + 8, keys.data, keys.starts[event], keys.ends[event])
            out[u64(at)] = 34
            at += 1
        at = _put_tail(out, at, tails, event)
        store_word(out, at, _END)
        ends[line] = at + 1
        at += 2


def format_predictions(batch: Batch, outcome: Outcome) -> tuple[Texts, Ints]:
    """One line for each event that has a prediction."""
    y_pred = outcome.y_pred
    if outcome.withheld is not None and outcome.withheld.any():
        y_pred = np.where(outcome.withheld, np.nan, y_pred)
    columns, closing = {',"y_pred":': y_pred, ',"y":': outcome.y}, "}" * bool(outcome.quantiles)
    if outcome.low is not None and outcome.high is not None:
        columns |= {',"low":': outcome.low, ',"high":': outcome.high}
    for number, (level, values) in enumerate(outcome.quantiles.items()):
        columns[f',"{level}":' if number else f',"q":{{"{level}":'] = values
    rest: tuple[Any, ...] = _texts((closing,)), _NO_INTS, *_NO_REASONS
    if reasons := outcome.reasons:
        columns[f'{closing},"base":'] = reasons.base
        endings = _texts(tuple(f',"model":{_quoted(model)},"learned":' for model in reasons.models))
        names = _texts((*(f"{_quoted(name)}:" for name in reasons.names), ',"parts":{'))
        shares = reasons.parts, reasons.shares.view(np.int64)
        rest = endings, reasons.model, reasons.starts, reasons.ends, reasons.learned, *shares, names
    tails = _Tails(_texts(tuple(columns)), np.array([*columns.values()]).view(np.int64), *rest)
    return _format(batch, outcome.y_pred == outcome.y_pred, batch.block.ids, outcome.keys, tails)


def format_scored(batch: Batch, outcome: Outcome) -> tuple[Texts, Ints]:
    """One line for each label that was matched with its prediction."""
    scored = outcome.scored
    assert scored is not None
    before = _texts((',"y":', ',"y_pred":', ',"residual":', ',"z":'))
    columns = np.array([scored.y, scored.y_pred, scored.y - scored.y_pred, scored.z]).view(np.int64)
    rest: tuple[Any, ...] = (
        _texts((',"alert":false', ',"alert":true')),
        scored.alert.astype(np.int64),
        *_NO_REASONS,
    )
    return _format(batch, scored.y == scored.y, scored.ids, scored.keys, _Tails(before, columns, *rest))


def _format(
    batch: Batch, chosen: Flags, ids: Texts | None, keys: Texts | None, tails: _Tails
) -> tuple[Texts, Ints]:
    events, places, id_is_number = np.flatnonzero(chosen), batch.places, batch.block.id_is_number
    prefixes, ids, keys = _opened_strings(places.prefixes), ids or _NO_TEXTS, keys or _NO_TEXTS
    line_bytes = _LINE_BYTES + _longest(prefixes) + _longest(tails.endings)
    line_bytes += len(tails.before.data) - PADDING + len(tails.columns) * MAX_FLOAT_BYTES
    id_bytes = sum(int(np.sum(t.ends - t.starts, where=t.starts >= 0)) for t in (ids, keys) if len(t.starts))
    part_bytes = 0
    if len(tails.starts):
        sizes = tails.names.ends - tails.names.starts
        names = (
            len(tails.parts) * _SHORT_NAME if sizes.max() <= _SHORT_NAME else int(sizes[tails.parts].sum())
        )
        part_bytes = (
            names + len(tails.parts) * (MAX_FLOAT_BYTES + 1) + len(events) * (MAX_INTEGER_BYTES + _SHORT_NAME)
        )
    out = np.empty(len(events) * line_bytes + id_bytes * _ESCAPE_BYTES + part_bytes + PADDING, np.uint8)
    ends = np.empty(len(events), np.int64)
    which = np.empty(0, np.int32) if places.which is None or not places.prefixes else places.which
    flags = np.empty(0, np.bool_) if id_is_number is None else id_is_number
    _put_lines(
        out, ends, events, _Heads(places.numbers, prefixes, which, places.ranks, ids, flags, keys), tails
    )

    lines = lines_ending_at(out, ends)
    if id_bytes and content(lines).max(initial=0) > 127:  # a Kafka key may be any bytes; JSON must be UTF-8
        lines = _split_lines(str(content(lines).data, errors="replace").encode())
    return lines, events


def format_rejects(batch: Batch, outcome: Outcome) -> tuple[Texts, Ints]:
    """One line for each rejected event. Its bytes are in `original`, or `original_base64` if not UTF-8."""
    events = sorted(outcome.rejects)
    chosen, originals = np.array(events, np.int64), batch.block.originals
    places = batch.places.numbers[chosen].tolist()
    if batch.places.prefixes and batch.places.which is not None:
        places = [_quoted(str(place_of(batch.places, event))) for event in events]
    endings = ["}\n"] * len(events)
    if originals is not None:
        data, spans = (
            originals.data.data,
            zip(originals.starts[chosen].tolist(), originals.ends[chosen].tolist(), strict=True),
        )
        endings = [_ending_with(data[start:end]) if start >= 0 else "}\n" for start, end in spans]
    source, reasons = _quoted(batch.origin), (_quoted(outcome.rejects[event]) for event in events)
    lines = [
        f'{{"at":{place},"source":{source},"reason":{reason}{ending}'
        for place, reason, ending in zip(places, reasons, endings, strict=True)
    ]
    return _split_lines("".join(lines).encode()), chosen


def _ending_with(original: memoryview) -> str:
    try:
        return f',"original":{_quoted(str(original, "utf-8"))}}}\n'
    except UnicodeDecodeError:
        return f',"original_base64":"{base64.b64encode(original).decode()}"}}\n'


def place_of(places: Places, event: int) -> int | str:
    number = int(places.numbers[event])
    if places.which is None or not places.prefixes:
        return number
    rank = places.ranks[event]
    return f"{places.prefixes[places.which[event]]}{number}{f'#{rank}' if rank else ''}"


def content(lines: Texts) -> Bytes:
    """Contiguous lines with their newlines, and without the buffer's spare room."""
    return lines.data[: lines.ends[-1] + 1 if len(lines.ends) else 0]


def lines_ending_at(data: Bytes, newlines: Ints) -> Texts:
    starts = np.zeros_like(newlines)
    starts[1:] = newlines[:-1] + 1
    return Texts(data, starts, newlines)


def _split_lines(text: bytes) -> Texts:
    data = padded(text)
    return lines_ending_at(data, np.flatnonzero(data == 10))


@lru_cache(maxsize=16)
def _texts(texts: Sequence[str]) -> Texts:
    return _split_lines("".join(text + "\n" for text in texts).encode())


@lru_cache(maxsize=4)
def _opened_strings(texts: Sequence[str]) -> Texts:
    """Each text as a JSON string that lacks its closing quote."""
    return _texts(tuple(_quoted(text)[:-1] for text in texts))


def _longest(texts: Texts) -> int:
    return int((texts.ends - texts.starts).max(initial=0))
