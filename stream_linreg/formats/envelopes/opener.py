"""Finds the events in a record of JSON. It only cuts and rewrites text: the JSON decoder reads them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from stream_linreg import limits
from stream_linreg.formats.envelopes.connect import NULL, Rewrite, rewrite_for, rewritten
from stream_linreg.formats.envelopes.route import AFTER, BEFORE, CHANGE_FIELDS, PAYLOAD, SCHEMA, Route
from stream_linreg.formats.envelopes.signs import UNION
from stream_linreg.formats.naming import TOO_DEEP
from stream_linreg.formats.text.spelling import UnusableError

_SPACE = b" \t\r\n"
_MARK = b"\xef\xbb\xbf"
# Python writes these, and JSON has no such words. As strings they mean the same.
_WORDS = re.compile(rb'"(?:[^"\\]|\\.)*+"?|(NaN|-?Infinity)')
_HOLDS_JSON = re.compile(rb'"(?:\s|\\[nrt])*[{\[]')
_CONNECT = {SCHEMA, PAYLOAD}
_CHANGE = set(CHANGE_FIELDS)

_objects = msgspec.json.Decoder(dict[str, Raw])
_lists = msgspec.json.Decoder(list[Raw])
_strings = msgspec.json.Decoder(str)


class Opened(NamedTuple):
    event: bytes
    before: bytes | None = None  # of a change to a row: the row as it was, or empty


def _parsed(decoder: msgspec.json.Decoder[Any], text: bytes) -> Any:
    """None for broken JSON, which the JSON decoder then names."""
    try:
        return decoder.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        quoted = _WORDS.sub(lambda match: b'"%b"' % match[1] if match[1] else match[0], text)
        return None if quoted == text else _parsed(decoder, quoted)


@lru_cache(maxsize=64)
def _connect_schema(text: bytes) -> tuple[bool, Rewrite | None]:
    """Whether it is one, and what it asks for."""
    try:
        schema = msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False, None
    return schema is None or (isinstance(schema, dict) and "type" in schema), rewrite_for(schema)


def connect_payload(fields: dict[str, Raw]) -> bytes | None:
    """None if these are not the fields of Connect's envelope."""
    if fields.keys() != _CONNECT:
        return None
    is_schema, rewrite = _connect_schema(bytes(fields[SCHEMA]))
    if not is_schema:
        return None
    return (
        rewritten(rewrite, fields[PAYLOAD]) if rewrite and fields[PAYLOAD] != NULL else bytes(fields[PAYLOAD])
    )


def plain_key(key: bytes) -> bytes:
    """A record's key without Connect's envelope; and only its value, if it has but one."""
    fields = _parsed(_objects, key)
    with suppress(UnusableError):
        if fields and (payload := connect_payload(fields)) is not None:
            key, fields = payload, _parsed(_objects, payload)
    if fields and len(fields) == 1:
        key = bytes(*fields.values())
    text = _parsed(_strings, key) if key[:1] == b'"' else None
    return key if text is None else text.encode()


class Opener:
    def __init__(self, route: Route, target: str) -> None:
        self._route, self._target = route, target.partition(".")[0]

    def open(self, record: bytes) -> list[Opened]:
        """A record that has no envelope is its own event."""
        record = record.removeprefix(_MARK).strip(_SPACE)
        return list(self._events(record, self._route.path, 0)) if record != b"null" else [Opened(record)]

    def _events(self, text: bytes, path: tuple[str, ...], depth: int) -> Iterator[Opened]:
        if depth > limits.MAX_NESTING:
            raise UnusableError(TOO_DEEP)
        first = text[:1]
        if first == b"{" and not (path or b'"op"' in text or b'"payload"' in text or UNION.search(text, 1)):
            yield Opened(text)
        elif first == b"{" and (fields := _parsed(_objects, text)) is not None:
            yield from self._of_object(text, fields, path, depth + 1)
        elif first == b"[" and (items := _parsed(_lists, text)) is not None and _are_events(items):
            for item in items:
                yield from self._events(bytes(item), path, depth + 1)
        elif _HOLDS_JSON.match(text) and (inner := _parsed(_strings, text)) is not None:
            yield from self._events(inner.encode().strip(_SPACE), path, depth + 1)
        elif text != b"null":
            yield Opened(text)

    def _of_object(
        self, text: bytes, fields: dict[str, Raw], path: tuple[str, ...], depth: int
    ) -> Iterator[Opened]:
        opens = self._route.opens
        if opens and (payload := connect_payload(fields)) is not None:
            yield from self._events(payload, path[path[:1] == (PAYLOAD,) :], depth)
        elif opens and path in ((), (AFTER,)) and self._is_change(fields):
            before = [*self._events(bytes(fields.get(BEFORE, NULL)), (), depth), Opened(b"")][0].event
            for row in self._events(bytes(fields[AFTER]), (), depth):
                yield Opened(row.event, before)
        elif path and path[0] in fields:
            yield from self._events(bytes(fields[path[0]]), path[1:], depth)
        elif path and self._target not in fields:
            raise UnusableError(self._route.absent)
        else:
            yield Opened(text[:1] + UNION.sub(rb"\1", text[1:]) if opens else text)

    def _is_change(self, fields: dict[str, Raw]) -> bool:
        return fields.keys() >= _CHANGE and self._target not in fields and bytes(fields["source"])[:1] == b"{"


def _are_events(items: list[Raw]) -> bool:
    """A list of numbers is one bad record, not many."""
    return not items or any(memoryview(item)[0] == ord("{") or _HOLDS_JSON.match(item) for item in items)
