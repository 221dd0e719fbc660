"""A request's JSON to its predictions, by the decoder, predictor and formatter that `predict` uses."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import PADDING, Block, Bytes, Texts
from stream_linreg.engine import Predictor
from stream_linreg.errors import InputError
from stream_linreg.formats import record_decoder
from stream_linreg.formats.output.lines import content, format_predictions
from stream_linreg.formats.text.scanner.framing import find_objects
from stream_linreg.ports import Batch, Places
from stream_linreg.runtime.usable import list_fields
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings


class Answerer:
    """For one thread."""

    def __init__(self, model: ModelSettings, input: InputSettings) -> None:
        self._settings = model, InputSettings(decimal=input.decimal)  # JSON, whatever the stream is
        self._decoder = record_decoder(*self._settings)

    def warm_up(self, predictor: Predictor) -> None:
        """Load the kernels, so that no request waits for one."""
        event = dict.fromkeys(self._settings[0].series_fields, 0)
        with suppress(InputError):
            self.answer(json.dumps([event]).encode(), predictor)

    def answer(self, body: bytes, predictor: Predictor) -> bytes:
        """An object for an event, or an array for an array. Raises InputError if any event is unusable."""
        body = body.strip()
        data = np.frombuffer(bytearray(body + bytes(PADDING)), np.uint8)
        is_array = body.startswith(b"[")
        records = _elements(body, data) if is_array else _whole(body, data)
        if not len(records.starts):
            return b"[]\n"
        block = self._decoder.decode(records)
        outcome = predictor.predict(block)
        if len(failed := np.flatnonzero(np.isnan(outcome.y_pred))):
            reason = outcome.rejects.get(int(failed[0]), "the prediction overflows")
            raise InputError(f"event {failed[0] + 1}: {reason}" if is_array else reason)
        self._require_fields(predictor, block, records)
        batch = Batch(block, Places(np.arange(1, len(block) + 1)), "http")
        lines = content(format_predictions(batch, outcome)[0]).tobytes()
        objects = lines.replace(b"}\n", b',"model":"%s"},' % predictor.name.encode())[:-1]
        return b"[%s]\n" % objects if is_array else objects + b"\n"

    def _require_fields(self, predictor: Predictor, block: Block, records: Texts) -> None:
        # A decoder's names include those of earlier requests, so go by the cells.
        used = np.flatnonzero(np.bincount(np.maximum(block.keys, ~block.keys)[: block.starts[-1]]))
        own = replace(block, names=tuple(block.names[key] for key in used.tolist()))
        if not predictor.encoder.lacking(predictor.required, own):
            return
        # A field that is null has no cell, and still counts.
        if lacking := predictor.encoder.lacking(
            predictor.required, record_decoder(*self._settings).decode(records)
        ):
            raise InputError(
                f"the request lacks {list_fields(lacking)}, which the model always had. "
                "For a value that is missing, send null"
            )


def _whole(body: bytes, data: Bytes) -> Texts:
    if not body:
        raise InputError("the body is empty: send an event as a JSON object, or an array of them")
    if b"}\n{" in body:
        raise InputError("the body holds several events: send them as a JSON array")
    return Texts(data, np.array([0]), np.array([len(body)]))


def _elements(body: bytes, data: Bytes) -> Texts:
    room = min(len(body), limits.MAX_REQUEST_EVENTS) + 2
    starts, ends = np.empty(room, np.int64), np.empty(room, np.int64)
    count = find_objects(data, 0, len(body), starts, ends)
    if count > limits.MAX_REQUEST_EVENTS:
        raise InputError(f"a request may hold at most {limits.MAX_REQUEST_EVENTS:,} events")
    starts, ends = starts[:count], ends[:count]
    gaps = zip([1, *ends.tolist()], [*starts.tolist(), len(body)], strict=True)
    for number, (first, end) in enumerate(gaps):
        if body[first:end].strip() != (b"]" if number == count else b"," if number else b""):
            raise InputError(f"broken JSON, or not an array of objects, after {number:,} events")
    return Texts(data, starts, ends)
