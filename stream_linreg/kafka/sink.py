"""Predictions and rejects as Kafka records, delivered at least once."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from stream_linreg.arrays import Ints, Outcome, Texts
from stream_linreg.formats.output.lines import format_predictions, format_rejects, format_scored
from stream_linreg.kafka.outbox import Outbox, Record
from stream_linreg.ports import Batch, Sink
from stream_linreg.settings.kafka import KafkaSettings

# Bytes in a record's key and value together: under the 1 MB that brokers take by default.
MAX_RECORD_BYTES = 900_000

# Characters that each text keeps when a line must be shortened to fit a record.
_SHORTENED_CHARS = 4_000

Formatter = Callable[[Batch, Outcome], tuple[Texts, Ints]]


class TopicSink:
    def __init__(self, outbox: Outbox, topic: str, format_lines: Formatter, pack: int) -> None:
        self._outbox = outbox
        self._topic = topic
        self._format_lines = format_lines
        self._pack = pack

    def write(self, batch: Batch, outcome: Outcome) -> None:
        self._outbox.check()
        lines, events = self._format_lines(batch, outcome)
        if not len(events):
            return
        ranks = batch.places.ranks[events]
        for first, end in self._groups(lines):
            value = lines.data[lines.starts[first] : lines.ends[end - 1]].tobytes()
            key = batch.keys.at(events[first]) if batch.keys and self._pack == 1 else None
            if key is not None and len(key) > MAX_RECORD_BYTES // 2:
                key = None
            if len(value) + len(key or b"") > MAX_RECORD_BYTES:
                value = _shortened(value)
            headers = [("line", b"%d" % ranks[first])] if ranks[first] else None
            self._outbox.send(Record(self._topic, value, key, headers))

    def sync(self) -> dict[str, Any]:
        self._outbox.flush()
        return {}

    def _groups(self, lines: Texts) -> Iterator[tuple[int, int]]:
        first = 0
        while first < len(lines.ends):
            end = first + 1
            if self._pack > 1:
                fitting = int(np.searchsorted(lines.ends, lines.starts[first] + MAX_RECORD_BYTES, "right"))
                end = max(end, min(first + self._pack, fitting))
            yield first, end
            first = end


def _shortened(line: bytes) -> bytes:
    """One huge event must not stop the run. Its `at` still leads to all of it."""
    fields = {
        name: value[:_SHORTENED_CHARS] if isinstance(value, str) else value
        for name, value in json.loads(line, parse_int=_short_integer).items()
    }
    fields.pop("parts", None)
    return json.dumps({**fields, "shortened": True}, separators=(",", ":")).encode()


def _short_integer(digits: str) -> int | str:
    return int(digits) if len(digits) <= _SHORTENED_CHARS else digits


def topic_sinks(kafka: KafkaSettings, outbox: Outbox) -> dict[str, Sink]:
    wanted = {
        "predictions topic": (kafka.predictions_topic, format_predictions, kafka.pack),
        "scored topic": (kafka.scored_topic, format_scored, kafka.pack),
        "rejects topic": (kafka.rejects_topic, format_rejects, 1),
    }
    return {
        name: TopicSink(outbox, topic, lines, pack) for name, (topic, lines, pack) in wanted.items() if topic
    }
