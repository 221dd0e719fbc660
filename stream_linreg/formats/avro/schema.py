"""An Avro schema as a Shape. fastavro checks it, and gives each named type its full name."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import fastavro

from stream_linreg.errors import InputError
from stream_linreg.formats.typed import nodes as n
from stream_linreg.formats.typed.shapes import (
    CONNECT_DECIMAL,
    CONNECT_TIMES,
    VARIABLE_DECIMAL,
    Field,
    Shape,
    holding,
    of_parts,
    scale_in,
)

_PRIMITIVES = {
    "null": Shape(n.NULL),
    "boolean": Shape(n.BOOLEAN, n.INTEGER),
    "int": Shape(n.ZIGZAG, n.INTEGER),
    "long": Shape(n.ZIGZAG, n.INTEGER),
    "float": Shape(n.FLOAT, n.REAL),
    "double": Shape(n.DOUBLE, n.REAL),
    "bytes": Shape(n.BYTES, n.BINARY),
    "string": Shape(n.BYTES, n.TEXT),
}
_TIMES = {"date": (n.DATE, 0)} | {
    f"{name}-{unit}": (meaning, scale)
    for name, meaning in (("time", n.TIME_OF_DAY), ("timestamp", n.INSTANT), ("local-timestamp", n.LOCAL))
    for unit, scale in (("millis", 3), ("micros", 6), ("nanos", 9))
}


def shape_of(text: str | bytes, references: Sequence[str] = ()) -> Shape:
    """Each of the `references` may use those before it."""
    parsed: dict[str, Any] = {}
    named: dict[str, Shape] = {}
    try:
        for each in (*references, text):
            schema = json.loads(each, object_hook=_without_defaults)
            shape = _shape(fastavro.parse_schema(schema, parsed, _write_hint=False), named)
    except Exception as error:  # fastavro has no one class for a schema's faults
        raise InputError(
            f"the Avro schema cannot be read ({type(error).__name__}: {str(error)[:200]!r})"
        ) from None
    return shape


def _without_defaults(part: dict[str, Any]) -> dict[str, Any]:
    """Only writers use them, and Java lets by many that fastavro refuses."""
    return {key: value for key, value in part.items() if key != "default"}


def _shape(schema: Any, named: dict[str, Shape]) -> Shape:
    if isinstance(schema, str):
        return _PRIMITIVES.get(schema) or named[schema]
    if isinstance(schema, list):
        if any(isinstance(branch, list) for branch in schema):
            raise ValueError("a union holds a union")
        return Shape(n.UNION, fields=[Field(None, _shape(branch, named)) for branch in schema])
    kind, name = schema["type"], schema.get("name")
    if kind == "array":
        return holding(n.ARRAY, _shape(schema["items"], named))
    if kind == "map":
        return holding(n.MAP, _shape(schema["values"], named))
    if kind in ("record", "error"):
        shape = named[name] = Shape(n.RECORD)
        shape.fields = [Field(one["name"], _shape(one["type"], named)) for one in schema["fields"]]
        parts = {one.name: one.shape.wire for one in shape.fields}
        if name == VARIABLE_DECIMAL and parts == {"value": n.BYTES, "scale": n.ZIGZAG}:
            named[name] = of_parts(shape, n.SCALED_DECIMAL, "value", "scale")
    elif kind == "enum":
        named[name] = Shape(n.ZIGZAG, n.SYMBOL, symbols=dict(enumerate(schema["symbols"])))
    elif kind == "fixed":
        if not 0 <= schema["size"] < 1 << 31:
            raise ValueError("a fixed type's size is out of range")
        named[name] = _logical(Shape(n.FIXED, n.BINARY, size=int(schema["size"])), schema)
    else:
        return _logical(_shape(kind, named), schema)
    return named[name]


def _logical(shape: Shape, schema: dict[str, Any]) -> Shape:
    """A logical type that is unknown, or does not fit its base, is ignored, as the specification asks."""
    logical, connect_name = str(schema.get("logicalType")), str(schema.get("connect.name"))
    if shape.meaning == n.INTEGER and (time := _TIMES.get(logical) or CONNECT_TIMES.get(connect_name)):
        return replace(shape, meaning=time[0], scale=time[1])
    if shape.meaning == n.BINARY:
        is_connects = connect_name == CONNECT_DECIMAL
        scale = scale_in(schema if logical == "decimal" else is_connects and schema.get("connect.parameters"))
        if scale is not None:
            return replace(shape, meaning=n.DECIMAL, scale=scale)
        if logical == "uuid" and shape.size == 16:
            return replace(shape, meaning=n.UUID)
    return shape
