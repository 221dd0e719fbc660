"""Values that Kafka Connect's JSON converter writes as base64 or as counts, by the schema beside them."""

import base64
import datetime
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from stream_linreg import limits
from stream_linreg.formats.text.spelling import UnusableError
from stream_linreg.formats.typed import nodes as n
from stream_linreg.formats.typed.shapes import (
    CONNECT_DECIMAL,
    CONNECT_TIMES,
    VARIABLE_DECIMAL,
    decimal_of,
    scale_in,
)

# Rewrites a value's JSON, which is not null.
Rewrite = Callable[[Raw], Any]

NULL = Raw(b"null")
_EPOCH = datetime.datetime(1970, 1, 1)

_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_decode = msgspec.json.decode


def rewrite_for(schema: Any, depth: int = 0) -> Rewrite | None:
    """None if values of this schema mean what they say."""
    if not isinstance(schema, dict) or depth > limits.MAX_NESTING:
        return None
    name, kind = str(schema.get("name")), schema.get("type")
    if name == CONNECT_DECIMAL and (scale := scale_in(schema.get("parameters"))) is not None:
        return partial(_decimal, scale)
    if name == VARIABLE_DECIMAL:
        return _variable_decimal
    if name in CONNECT_TIMES:
        return partial(_time, *CONNECT_TIMES[name])
    if kind == "bytes":
        return lambda _: None
    if kind == "struct" and isinstance(fields := schema.get("fields"), list):
        inner = {str(f.get("field")): rewrite for f in fields if (rewrite := rewrite_for(f, depth + 1))}
        return partial(_struct, inner) if inner else None
    if kind in ("array", "map") and (
        each := rewrite_for(schema.get("items", schema.get("values")), depth + 1)
    ):
        return partial(_array if kind == "array" else _map, each)
    return None


def rewritten(rewrite: Rewrite, value: Raw) -> bytes:
    try:
        return msgspec.json.encode(rewrite(value))
    except (ValueError, TypeError, KeyError, msgspec.DecodeError):
        raise UnusableError("the payload does not fit the schema beside it") from None


def _struct(inner: dict[str, Rewrite], value: Raw) -> dict[str, Any]:
    fields: dict[str, Any] = _fields(value)
    for name, rewrite in inner.items():
        if fields.get(name, NULL) != NULL:
            fields[name] = rewrite(fields[name])
    return fields


def _array(each: Rewrite, value: Raw) -> list[Any]:
    return [None if item == NULL else each(item) for item in _items(value)]


def _map(each: Rewrite, value: Raw) -> Any:
    if memoryview(value)[0] != ord("{"):  # with keys that are not strings, it is a list of pairs
        return [[key, None if item == NULL else each(item)] for key, item in map(_items, _items(value))]
    return {key: None if item == NULL else each(item) for key, item in _fields(value).items()}


def _decimal(scale: int, value: Raw) -> Raw:
    """With decimal.format=NUMERIC it is a number already."""
    if not isinstance(text := _decode(value), str):
        return value
    return Raw(f"{decimal_of(base64.b64decode(text, validate=True), scale):f}".encode())


def _variable_decimal(value: Raw) -> Raw:
    parts = _fields(value)
    return _decimal(_decode(parts["scale"], type=int), parts["value"])


def _time(meaning: int, scale: int, value: Raw) -> str | float | None:
    """As `typed.writing` writes it."""
    count = _decode(value, type=int)
    if meaning == n.DURATION:
        return float(count / 10**scale)
    seconds, rest = (count * 86_400, 0) if meaning == n.DATE else divmod(count, 10**scale)
    if meaning == n.TIME_OF_DAY and not 0 <= seconds < 86_400:
        return None
    try:
        date, time = (_EPOCH + datetime.timedelta(seconds=seconds)).isoformat().split("T")
    except OverflowError:
        return None
    if rest:
        time += f".{rest * 10 ** (9 - scale):09}".removesuffix("000").removesuffix("000")
    return {n.DATE: date, n.TIME_OF_DAY: time, n.LOCAL: f"{date}T{time}"}.get(meaning, f"{date}T{time}Z")
