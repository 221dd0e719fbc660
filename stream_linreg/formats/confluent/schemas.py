"""Sorts records by the schema that each names, and keeps what has been made of each schema.

A record begins with 0 and a four-byte id. Or a header holds that, or 1 and a GUID, and the record is bare.
After either, Protobuf has the indexes of the message's type in its file.
"""

import uuid
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from stream_linreg.arrays import Ints, Texts
from stream_linreg.errors import InputError
from stream_linreg.formats.blocks import some_texts

AVRO, PROTOBUF, JSON = "AVRO", "PROTOBUF", "JSON"
ID_BYTES, GUID_BYTES = 5, 17
_LONGEST_PREFIX = 64
KEPT_SCHEMAS = 256


class Schema(NamedTuple):
    kind: str
    text: str
    references: tuple[tuple[str, str], ...] = ()  # the name and text of each, after those that it uses


# From an id or a GUID to its schema, or to None if the registry is sure that it has none. It may wait.
Lookup = Callable[[int | str], Schema | None]


class Group(NamedTuple):
    """Records of one type."""

    records: Ints
    payloads: Texts
    kind: str | None  # None if they cannot be read
    type: Any  # an Avro Shape, a Protobuf descriptor, or the reason why they cannot be read


def _indexes(prefix: bytes, at: int) -> tuple[list[int] | None, int]:
    """A count and then as many zigzag varints, and where they end. No index stands for the first message."""
    numbers: list[int] = []
    value = shift = 0
    for end, byte in enumerate(prefix[at:], at + 1):
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            numbers.append((value >> 1) ^ -(value & 1))
            value = shift = 0
            if len(numbers) == numbers[0] + 1:
                return numbers[1:] or [0], end
    return None, len(prefix)


def _begin_with(texts: Texts, prefix: bytes) -> np.ndarray:
    words = np.ndarray(len(texts.data) - 7, "<u8", texts.data, strides=(1,))
    same = texts.ends - texts.starts >= len(prefix)
    for at in range(0, len(prefix), 8):
        part = prefix[at : at + 8]
        same &= words[texts.starts + at] & (1 << 8 * len(part)) - 1 == int.from_bytes(part, "little")
    return same


class Schemas:
    """For one thread."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._parsed = lookup, lru_cache(KEPT_SCHEMAS)(_parsed)

    def groups(self, records: Texts, headers: Texts | None) -> Iterator[Group]:
        """Of those records that name a schema. `headers` are spans of the same data."""
        has_header = np.zeros(len(records.starts), np.bool_) if headers is None else headers.starts >= 0
        has_id = (records.data[records.starts] == 0) & (records.ends - records.starts >= ID_BYTES)
        for prefixes, chosen in ((records, has_id & ~has_header), (headers, has_header)):
            left = np.flatnonzero(chosen & (records.starts >= 0))
            while prefixes and len(left):
                start, end = prefixes.starts[left[0]], prefixes.ends[left[0]]
                prefix = records.data[start : min(end, start + _LONGEST_PREFIX)].tobytes()
                size, kind, found = self._type_of(prefix)
                same = _begin_with(some_texts(prefixes, left), prefix[:size])
                if kind is None and size == len(prefix) < _LONGEST_PREFIX:  # a longer one may be whole
                    same &= prefixes.ends[left] - prefixes.starts[left] == size
                payloads = some_texts(records, left[same])
                payloads.starts[:] += size * (prefixes is records)
                yield Group(left[same], payloads, kind, found)
                left = left[~same]

    def _type_of(self, prefix: bytes) -> tuple[int, str | None, Any]:
        """How many bytes name the type, its kind, and the type."""
        size = {b"\0": ID_BYTES, b"\1": GUID_BYTES}.get(prefix[:1], _LONGEST_PREFIX + 1)
        if len(prefix) < size:
            return len(prefix), None, "the record's header holds no schema id"
        name = int.from_bytes(prefix[1:size]) if size == ID_BYTES else str(uuid.UUID(bytes=prefix[1:size]))
        if (schema := self._lookup(name)) is None:
            return size, None, f"the schema registry has no schema {name}"
        try:
            parsed = self._parsed(schema)
        except InputError as error:  # its records are good, so they are not rejected
            raise InputError(f"schema {name} of the registry: {error}") from None
        if schema.kind != PROTOBUF:
            return size, schema.kind, parsed
        indexes, size = _indexes(prefix, size)
        if indexes is None or (descriptor := parsed.message(indexes)) is None:
            return size, None, f"the record names no message of schema {name}"
        return size, PROTOBUF, descriptor


def _parsed(schema: Schema) -> Any:
    if schema.kind == AVRO:
        from stream_linreg.formats.avro.schema import shape_of

        return shape_of(schema.text, [text for _, text in schema.references])
    if schema.kind == PROTOBUF:
        from stream_linreg.formats.protobuf.descriptors import ProtoFile

        return ProtoFile(schema.text, schema.references)
    if schema.kind != JSON:
        raise InputError(f"its type is {schema.kind[:40]!r}, and not Avro, Protobuf or JSON Schema")
    return None
