"""A batch's predictions and rejects as JSON Lines.

Both functions return the lines and each line's event index. A line's span leaves out the newline that
follows it, and the lines are contiguous from the start of `data`.
"""

import base64
from collections.abc import Sequence
from functools import lru_cache
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any

import numpy as np

from stream_linreg.arrays import PADDING, Bytes, Flags, Indices, Ints, Outcome, Texts
from stream_linreg.formats.blocks import padded
from stream_linreg.formats.output.digits import MAX_FLOAT_BYTES, MAX_INTEGER_BYTES, put_float, put_integer
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.words import store_word, u64
from stream_linreg.ports import Batch, Places


def _word(text: bytes) -> Any:
    return u64(int.from_bytes(text, "little"))


_AT, _ID, _ESCAPE, _END = _word(b'{"at":'), _word(b',"id":"'), _word(b"\\u00"), _word(b"}\n")
_KEY = _word(b',"key":"')
_KEYS = (b',"y_pred":', b',"y":', b',"low":', b',"high":')
_KEY_WORDS = np.array([(_word(key[:8]), _word(key[8:]), len(key)) for key in _KEYS], np.uint64)
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_LINE_BYTES = 34 + 2 * MAX_INTEGER_BYTES  # with the punctuation of `at`, `id` and `key`
_NUMBER_BYTES = 10 + MAX_FLOAT_BYTES
_ESCAPE_BYTES = 6
_HASH = ord("#")

_NO_TEXTS = Texts(np.empty(0, np.uint8), np.empty(0, np.int64), np.empty(0, np.int64))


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


@kernel
def _put_predictions(
    out: Bytes,
    ends: Ints,
    events: Ints,
    numbers: Ints,
    prefixes: Texts,
    which: Indices,
    ranks: Ints,
    ids: Texts,
    id_is_number: Flags,
    keys: Texts,
    columns: Ints,
) -> None:
    """`columns` holds the bits of y_pred, y and maybe low and high. Empty arrays stand for absent ones."""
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
        for column in range(len(columns)):
            store_word(out, at, _KEY_WORDS[column, 0])
            store_word(out, at + 8, _KEY_WORDS[column, 1])
            at = put_float(out, at + int(np.int64(_KEY_WORDS[column, 2])), columns[column, event])
        store_word(out, at, _END)
        ends[line] = at + 1
        at += 2


def format_predictions(batch: Batch, outcome: Outcome) -> tuple[Texts, Ints]:
    """One line for each event that has a prediction."""
    events = np.flatnonzero(outcome.y_pred == outcome.y_pred)
    places, ids, id_is_number = batch.places, batch.block.ids or _NO_TEXTS, batch.block.id_is_number
    bounds = [] if outcome.low is None or outcome.high is None else [outcome.low, outcome.high]
    columns = np.array([outcome.y_pred, outcome.y, *bounds]).view(np.int64)
    if outcome.withheld is not None and outcome.withheld.any():
        columns.view(np.float64)[0, outcome.withheld != 0] = np.nan
    prefixes = _opened_strings(places.prefixes)

    line_bytes = _LINE_BYTES + len(columns) * _NUMBER_BYTES + _longest(prefixes)
    keys = outcome.keys or _NO_TEXTS
    id_bytes = sum(int(np.sum(t.ends - t.starts, where=t.starts >= 0)) for t in (ids, keys) if len(t.starts))
    out = np.empty(len(events) * line_bytes + id_bytes * _ESCAPE_BYTES + PADDING, np.uint8)
    ends = np.empty(len(events), np.int64)
    which = np.empty(0, np.int32) if places.which is None or not places.prefixes else places.which
    flags = np.empty(0, np.bool_) if id_is_number is None else id_is_number
    _put_predictions(
        out, ends, events, places.numbers, prefixes, which, places.ranks, ids, flags, keys, columns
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


@lru_cache(maxsize=4)
def _opened_strings(texts: Sequence[str]) -> Texts:
    """Each text as a JSON string that lacks its closing quote."""
    return _split_lines("".join(_quoted(text)[:-1] + "\n" for text in texts).encode())


def _longest(texts: Texts) -> int:
    return int((texts.ends - texts.starts).max(initial=0))
