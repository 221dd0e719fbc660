"""One type of Protobuf message: its Shape, and the reading of its records."""

from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor as Types
from google.protobuf.message import DecodeError

from stream_linreg.arrays import Texts
from stream_linreg.formats.blocks import as_texts
from stream_linreg.formats.merging import merged, owners, refused, thinned, within
from stream_linreg.formats.protobuf.walker import walk_protobuf
from stream_linreg.formats.protocol import Decoded
from stream_linreg.formats.typed import nodes as n
from stream_linreg.formats.typed.plan import REASONS
from stream_linreg.formats.typed.shapes import Field, Shape, holding, of_parts
from stream_linreg.formats.typed.walking import RecordWalker
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings

_SCALARS = {
    Types.TYPE_DOUBLE: (n.DOUBLE, n.REAL),
    Types.TYPE_FLOAT: (n.FLOAT, n.REAL),
    Types.TYPE_INT64: (n.VARINT, n.INTEGER),
    Types.TYPE_UINT64: (n.VARINT, n.UNSIGNED),
    Types.TYPE_INT32: (n.INT32, n.INTEGER),
    Types.TYPE_UINT32: (n.UINT32, n.INTEGER),
    Types.TYPE_SINT64: (n.ZIGZAG, n.INTEGER),
    Types.TYPE_SINT32: (n.ZIGZAG32, n.INTEGER),
    Types.TYPE_FIXED64: (n.FIXED64, n.UNSIGNED),
    Types.TYPE_SFIXED64: (n.FIXED64, n.INTEGER),
    Types.TYPE_FIXED32: (n.FIXED32, n.INTEGER),
    Types.TYPE_SFIXED32: (n.SFIXED32, n.INTEGER),
    Types.TYPE_BOOL: (n.BOOLEAN, n.INTEGER),
    Types.TYPE_STRING: (n.BYTES, n.TEXT),
    Types.TYPE_BYTES: (n.BYTES, n.BINARY),
}
# Messages that are one value: its meaning, and its parts.
_VALUES = {
    "google.protobuf.Timestamp": (n.SECONDS_SINCE_1970, ("seconds", "nanos")),
    "google.protobuf.Duration": (n.SECONDS, ("seconds", "nanos")),
    "google.type.Date": (n.YEAR_MONTH_DAY, ("year", "month", "day")),
    "confluent.type.Decimal": (n.SCALED_DECIMAL, ("value", "scale")),
}
# Files whose messages stand for their content, as in Protobuf's own JSON.
_WRAPPERS = ("google/protobuf/wrappers.proto", "google/protobuf/struct.proto", "google/type/decimal.proto")


def _message(descriptor: Any, wire: int, known: dict[tuple[str, int], Shape]) -> Shape:
    key = descriptor.full_name, wire
    if key not in known:
        shape = known[key] = Shape(wire)
        is_entry = descriptor.GetOptions().map_entry
        is_wrapper = is_entry or descriptor.file.name in _WRAPPERS
        for one in sorted(descriptor.fields, key=lambda one: one.number)[is_entry:]:
            inner, oneof = _field(one, known), one.containing_oneof and one.containing_oneof.name
            is_implicit = not (one.has_presence or one.is_repeated) or (is_entry and inner.wire < n.RECORD)
            shape.fields.append(
                Field(None if is_wrapper else one.name, inner, one.number, is_implicit, oneof)
            )
        meaning, parts = _VALUES.get(descriptor.full_name, (n.NOTHING, ()))
        wires = {one.name: one.shape.wire for one in shape.fields if one.implicit}
        if parts and all(name in wires and (wires[name] == n.BYTES) == (name == "value") for name in parts):
            known[key] = of_parts(shape, meaning, *parts)
    return known[key]


def _field(field: Any, known: dict[tuple[str, int], Shape]) -> Shape:
    if field.message_type:
        shape = _message(field.message_type, n.GROUP if field.type == Types.TYPE_GROUP else n.MESSAGE, known)
        if field.message_type.GetOptions().map_entry:
            wire, meaning = _SCALARS[field.message_type.fields_by_name["key"].type]
            return Shape(n.MAP, scale=wire << 1 | (meaning == n.UNSIGNED), fields=[Field(None, shape)])
    elif enum := field.enum_type:
        meaning = n.NOTHING if enum.full_name == "google.protobuf.NullValue" else n.SYMBOL
        shape = Shape(n.INT32, meaning, symbols={one.number: one.name for one in reversed(enum.values)})
    else:
        shape = Shape(*_SCALARS[field.type])
    return holding(n.ARRAY, shape) if field.is_repeated else shape


def shape_of(descriptor: Any) -> Shape:
    return _message(descriptor, n.MESSAGE, {})


class MessageReader:
    def __init__(self, descriptor: Any, model: ModelSettings, settings: InputSettings) -> None:
        self._walker = RecordWalker(walk_protobuf, shape_of(descriptor), model, settings)
        self._message = message_factory.GetMessageClass(descriptor)

    def unpack(self, records: Texts) -> Decoded:
        """The library writes an irregular message anew, with its repeated fields merged."""
        decoded = self._walker.unpack(records)
        events = [event for event, reason in decoded.block.rejects.items() if reason == REASONS[n.IRREGULAR]]
        if not events:
            return decoded
        irregular, regular = owners(decoded)[events], {}
        for record in irregular.tolist():
            with suppress(DecodeError):
                message = self._message.FromString(records.at(record))
                message.DiscardUnknownFields()
                regular[record] = message.SerializePartialToString()
        again = self._walker.unpack(as_texts(list(regular.values())))
        return merged(
            [
                thinned(decoded, ~np.isin(owners(decoded), irregular)),
                within(again, np.array(list(regular), np.int64)),
                refused(
                    {record: REASONS[n.MALFORMED] for record in irregular.tolist() if record not in regular}
                ),
            ]
        )
