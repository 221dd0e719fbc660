"""A run of records to a Batch: its values by their formats, and its keys as readable text."""

import logging
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import Texts
from stream_linreg.formats.blocks import some_texts
from stream_linreg.formats.confluent.records import Values
from stream_linreg.formats.confluent.schemas import Lookup
from stream_linreg.formats.merging import without_corrected_ids
from stream_linreg.formats.protocol import NO_CHANGE, WRONG_FORMAT, Decoded
from stream_linreg.kafka.source import walker
from stream_linreg.kafka.source.merge import Run
from stream_linreg.kafka.source.progress import Progress, name
from stream_linreg.ports import Batch, Places
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.kafka import KafkaSettings
from stream_linreg.settings.model import KEY_AS_ID, RECORD_KEY, ModelSettings

if TYPE_CHECKING:
    from stream_linreg.formats.confluent.keys import Keys

log = logging.getLogger("stream_linreg")

_OVERSIZED = f"the record's compressed batch inflates to over {limits.MAX_INFLATED_BYTES >> 20} MiB"


class RunDecoder:
    def __init__(
        self, kafka: KafkaSettings, model: ModelSettings, input: InputSettings, lookup: Lookup | None
    ) -> None:
        self._model, self._label_topic, self._lookup = model, kafka.label_topic, lookup
        self._values = Values(model, input, lookup)
        self.framing = self._values.text.framing
        # A row of change data is known by its record's key. Workers cannot join, and so need no ids.
        self._keys_rows = model.id is None and not (kafka.worker or model.label_delay)
        self._reads_keys = RECORD_KEY in (model.id, *model.key)
        self._warned = False

    @cached_property
    def _keys(self) -> "Keys":
        from stream_linreg.formats.confluent.keys import Keys

        return Keys(self._model, self._lookup)

    def prepare(self, run: Run, progress: Progress) -> Callable[[], Batch]:
        """Wait for the schemas that the run names, and give a call that decodes it on any thread."""
        events = run.events
        keys = Texts(run.data, events[walker.KEY_START], events[walker.KEY_END])
        records = Texts(run.data, events[walker.START], events[walker.END])
        values, may_be_changes = self._values.prepare(records, self._header(run, walker.VALUE_SCHEMA))
        # Change data shows itself only in decoding, which must never wait. So keys' schemas are fetched now.
        if self._lookup and (self._reads_keys or (self._keys_rows and may_be_changes)):
            readable = self._keys.prepare(keys, self._header(run, walker.KEY_SCHEMA))
            return partial(self._decode, run, progress, values, readable)
        return partial(self._decode, run, progress, values, lambda: self._keys.prepare(keys, None)())

    def _header(self, run: Run, which: int) -> Texts | None:
        ends, limit = run.events[walker.END], run.events[walker.HEADERS_END]
        if not self._lookup or (ends == limit).all():
            return None
        found = Texts(run.data, np.empty_like(ends), np.empty_like(ends))
        walker.find_schema_headers(np.array(ends), np.array(limit), which, found)
        return found

    def _decode(
        self, run: Run, progress: Progress, values: Callable[[], Decoded], readable: Callable[[], Texts]
    ) -> Batch:
        block, records, changes = values()
        events = run.events if records is None else run.events.take(records, axis=1)
        which = events[walker.PARTITION].astype(np.int32)
        block.times = np.ascontiguousarray(events[walker.TIME])
        if self._label_topic is not None:
            block.labels = np.array([topic == self._label_topic for topic, _ in run.partitions])[which]
        has_rows = self._keys_rows and changes is not None
        if self._reads_keys or has_rows:
            keys = block.record_keys = some_texts(
                readable(), np.arange(len(block)) if records is None else records
            )
            if has_rows:
                keys = keys._replace(starts=np.where(changes == NO_CHANGE, -1, keys.starts))
            if has_rows or self._model.id == KEY_AS_ID:
                block.ids = without_corrected_ids(keys, changes)
                block.id_is_number = np.zeros(len(block), np.bool_)
        for event, reason in block.rejects.items():
            if events[walker.OVERSIZED, event]:
                block.rejects[event] = _OVERSIZED
            elif not self._warned and reason.startswith(WRONG_FORMAT):
                self._warned = True
                log.warning(
                    "%s:%d: %s", name(run.partitions[which[event]]), events[walker.OFFSET, event], reason
                )
        places = Places(events[walker.OFFSET], tuple(map(progress.prefix, run.partitions)), which)
        return Batch(
            block, places, "kafka", Texts(run.data, events[walker.KEY_START], events[walker.KEY_END])
        )
