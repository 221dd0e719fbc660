"""A topic's values and keys, each of which may name a schema or be plain text."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from stream_linreg.arrays import Texts
from stream_linreg.formats.blocks import some_texts
from stream_linreg.formats.confluent.schemas import (
    AVRO,
    ID_BYTES,
    JSON,
    KEPT_SCHEMAS,
    Group,
    Lookup,
    Schemas,
)
from stream_linreg.formats.envelopes.route import AFTER
from stream_linreg.formats.merging import merged, refused, with_originals, within
from stream_linreg.formats.protocol import Decoded
from stream_linreg.formats.registry import record_decoder
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings

Unpack = Callable[[Texts], Decoded]


def without_json_ids(records: Texts) -> Texts:
    """JSON needs no schema, so it is read behind an id even with no registry."""
    data, starts, ends = records
    if (has_id := (data[starts] == 0) & (starts >= 0) & (ends - starts > ID_BYTES + 1)).any():
        first, last = data[starts + ID_BYTES], data[ends - 1]
        has_id &= ((first == ord("{")) | (first == ord("["))) & (last == first + 2)
        return Texts(data, starts + ID_BYTES * has_id, ends)
    return records


def typed_reader(kind: str, of_type: Any, model: ModelSettings, settings: InputSettings) -> Unpack:
    if kind == AVRO:
        from stream_linreg.formats.avro.walker import walk_avro
        from stream_linreg.formats.typed.walking import RecordWalker

        return RecordWalker(walk_avro, of_type, model, settings).unpack
    from stream_linreg.formats.protobuf.messages import MessageReader

    return MessageReader(of_type, model, settings).unpack


def _may_be_changes(group: Group) -> bool:
    if group.kind in (None, JSON):
        return group.kind == JSON
    return bool(group.type.named(AFTER) if group.kind == AVRO else AFTER in group.type.fields_by_name)


class Values:
    def __init__(self, model: ModelSettings, settings: InputSettings, lookup: Lookup | None) -> None:
        self.text = record_decoder(model, settings)
        self._is_csv = bool(settings.columns)
        self._json = (
            record_decoder(model, InputSettings(decimal=settings.decimal)) if self._is_csv else self.text
        )
        self._schemas = lookup and Schemas(lookup)
        self._reader = lru_cache(KEPT_SCHEMAS)(partial(typed_reader, model=model, settings=settings))

    def prepare(self, records: Texts, headers: Texts | None) -> tuple[Callable[[], Decoded], bool]:
        """Wait for their schemas. Gives a call that decodes them anywhere, and if any may be a change."""
        groups = list(self._schemas.groups(records, headers)) if self._schemas else []
        others = sum(len(group.records) for group in groups if not _may_be_changes(group))
        decode = partial(self._decode, records, [(group, self._reader_of(group)) for group in groups])
        return decode, others < len(records.starts)

    def _reader_of(self, group: Group) -> Unpack:
        if group.kind is None:
            return lambda texts: refused(dict.fromkeys(range(len(texts.starts)), group.type))
        return self._json.unpack if group.kind == JSON else self._reader(group.kind, group.type)

    def _decode(self, records: Texts, groups: list[tuple[Group, Unpack]]) -> Decoded:
        if not groups:
            texts = records if self._is_csv else without_json_ids(records)
            decoded = self.text.unpack(texts)
            return decoded if texts is records else with_originals(decoded, records)
        if len(groups[0][0].records) == len(records.starts):
            return with_originals(groups[0][1](groups[0][0].payloads), records)
        parts = [within(unpack(group.payloads), group.records) for group, unpack in groups]
        is_plain = np.ones(len(records.starts), np.bool_)
        is_plain[np.concatenate([group.records for group, _ in groups])] = False
        if len(plain := np.flatnonzero(is_plain)):
            parts.append(within(self.text.unpack(some_texts(records, plain)), plain))
        return with_originals(merged(parts), records)
