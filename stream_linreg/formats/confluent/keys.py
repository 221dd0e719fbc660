"""Records' keys as readable text. A key of one field is its value; one of several is a JSON object.

A key that names no schema, or does not fit it, stays as it is: a plain binary number may begin with 0 too.
"""

import json
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from stream_linreg.arrays import Block, Texts, written
from stream_linreg.formats.blocks import as_bytes, as_texts, padded, some_texts
from stream_linreg.formats.confluent.records import typed_reader, without_json_ids
from stream_linreg.formats.confluent.schemas import AVRO, JSON, KEPT_SCHEMAS, Group, Lookup, Schemas
from stream_linreg.formats.envelopes.opener import plain_key
from stream_linreg.formats.typed import nodes as n
from stream_linreg.formats.typed.shapes import Field, Shape
from stream_linreg.settings.input import NO_UNWRAPPING, InputSettings
from stream_linreg.settings.model import ModelSettings

_NO_TARGET = "\0"
_CONNECTS = np.frombuffer(b'{"schema":', np.uint8)


def _key_reader(kind: str, of_type: Any) -> Callable[[Texts], Texts]:
    if kind == AVRO:
        shape = of_type = (
            of_type if of_type.wire == n.RECORD else Shape(n.RECORD, fields=[Field("key", of_type)])
        )
    else:
        from stream_linreg.formats.protobuf.messages import shape_of

        shape = shape_of(of_type)
    names = tuple(field.name or "" for field in shape.fields)
    is_single = len(names) == 1 and all(option.is_value for option in shape.fields[0].shape.options())
    model = ModelSettings(target=_NO_TARGET, id=names[0] if is_single else None, categorical=names)
    unpack = typed_reader(kind, of_type, model, InputSettings(unwrap=NO_UNWRAPPING))

    def read(payloads: Texts) -> Texts:
        block = unpack(payloads).block
        return block.ids or _as_objects(block)

    return read


def _as_objects(block: Block) -> Texts:
    text, places = block.text.tobytes(), block.values.view(np.int64).tolist()
    quoted, cells = [json.dumps(name, ensure_ascii=False) for name in block.names], []
    for key, value, place in zip(block.keys.tolist(), block.values.tolist(), places, strict=True):
        start, size = divmod(place, 1 << 32)
        shown = (
            written(value)
            if key >= 0
            else json.dumps(text[start : start + size].decode(), ensure_ascii=False)
        )
        cells.append(f"{quoted[max(key, ~key)]}:{shown}")
    bounds = block.starts.tolist()
    objects = (",".join(sorted(cells[first:end])) for first, end in pairwise(bounds))
    texts = as_texts([f"{{{fields}}}".encode() for fields in objects])
    texts.starts[list(block.rejects)] = -1
    return texts


def _json_keys(payloads: Texts) -> Texts:
    return as_texts([plain_key(key) for key in as_bytes(payloads)])


class Keys:
    def __init__(self, model: ModelSettings, lookup: Lookup | None) -> None:
        self._schemas, self._opens = lookup and Schemas(lookup), not model.former_reading
        self._reader = lru_cache(KEPT_SCHEMAS)(_key_reader)

    def prepare(self, keys: Texts, headers: Texts | None) -> Callable[[], Texts]:
        """Wait for the keys' schemas, and give a call that decodes them on any thread."""
        groups = (
            [group for group in self._schemas.groups(keys, headers) if group.kind] if self._schemas else []
        )
        readers = [
            _json_keys if group.kind == JSON else self._reader(group.kind, group.type) for group in groups
        ]
        return partial(self._decode, keys, list(zip(groups, readers, strict=True)))

    def _decode(self, keys: Texts, groups: list[tuple[Group, Callable[[Texts], Texts]]]) -> Texts:
        found = [(group.records, read(group.payloads)) for group, read in groups]
        if self._opens:
            bare = keys if self._schemas else without_json_ids(keys)
            braced = np.flatnonzero((keys.data[bare.starts] == _CONNECTS[0]) & (bare.starts >= 0))
            heads = keys.data[bare.starts[braced, None] + np.arange(len(_CONNECTS))]
            records = braced[(heads == _CONNECTS).all(axis=1) | (bare.starts != keys.starts)[braced]]
            if len(records):
                found.append((records, _json_keys(some_texts(bare, records))))
        if not found:
            return keys
        if len(found[0][0]) == len(keys.starts) and found[0][1].starts.min() >= 0:
            return found[0][1]
        parts, starts, ends = [keys.data], keys.starts.copy(), keys.ends.copy()
        for records, texts in found:
            offset, read = sum(map(len, parts)), texts.starts >= 0
            starts[records[read]], ends[records[read]] = (
                texts.starts[read] + offset,
                texts.ends[read] + offset,
            )
            parts.append(texts.data)
        return Texts(np.concatenate([*parts, padded()]), starts, ends)
