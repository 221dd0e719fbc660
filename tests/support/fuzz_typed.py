"""The Avro and Protobuf kernels against fastavro and protobuf, on random schemas, records and damage.

The oracle is the library's reading of a record, written as JSON and read by the Python parser.
`python -m tests.support.fuzz_typed FIRST_SEED COUNT` runs more seeds; set NUMBA_BOUNDSCHECK=1 for it.
"""

import datetime as dt
import io
import json
import random
import struct
import sys
import uuid
from collections import Counter
from decimal import Decimal

import fastavro
import msgspec
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.descriptor import FieldDescriptor as Types
from google.protobuf.message import DecodeError

from stream_linreg.formats.avro.schema import shape_of
from stream_linreg.formats.confluent.records import typed_reader
from stream_linreg.formats.merging import owners
from stream_linreg.formats.protobuf.descriptors import ProtoFile
from stream_linreg.formats.text.dialect import Dialect
from stream_linreg.formats.text.json import JsonEvents
from stream_linreg.formats.text.spelling import UnusableError
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings
from tests.support.decoding import as_records, events_of

MODEL = ModelSettings(id="id", categorical=("c",), missing=("?",))
NAMES = ("a", "b", "c", "d", "e", "x", "y", "id")
TEXTS = (
    "",
    " ",
    "paris",
    " é 東京 ",
    "12",
    "02134",
    "1.10",
    "-1e3",
    "NA",
    "?",
    "true",
    "$1,234.50",
    "7K",
    "USD 5",
    "R$ 7.5",
    "$-",
    "US",
    "A12",
    "a" * 70,
)
KEYS = ("k", "0", "long key of many words", "é", "y", "k.0")
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
REJECTED = "rejected"


def integer(rng, bits, signed=True):
    size = rng.choice((3, 7, 14, bits - signed, min(54, bits - signed)))
    return rng.randrange(-(1 << size) * signed, 1 << size)


def real(rng):
    return rng.choice((rng.gauss(0, 1), 0.0, -0.0, 1e30, float("nan"), float("inf"), float(rng.randrange(9))))


def iso(moment):
    text = moment.isoformat(timespec="microseconds").replace("+00:00", "")
    text = text.removesuffix("000").removesuffix(".000")
    return text + "Z" * bool(moment.tzinfo)


def as_json(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(str(key))}:{as_json(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_json, value)) + "]"
    if isinstance(value, dt.datetime | dt.time):
        return f'"{iso(value)}"'
    if isinstance(value, dt.date | uuid.UUID):
        return f'"{value}"'
    if isinstance(value, Decimal):
        return f"{value:f}"
    return json.dumps(int(value) if isinstance(value, bool) else value)


def expected(value, model=MODEL):
    """In the form of `events_of`."""
    try:
        event = JsonEvents(model, Dialect("json")).read(as_json(value).encode())
    except UnusableError:
        return REJECTED
    cells = {name: cell.decode() if isinstance(cell, bytes) else cell for name, cell in event.cells.items()}
    cells |= {} if event.y is None or event.y != event.y else {"@y": event.y}
    return cells | ({"@id": (event.id.decode(), event.id_is_number)} if event.id else {})


def damaged(rng, record):
    at = rng.randrange(len(record) + 1)
    junk = rng.choice(
        (rng.randbytes(1), b"\xff" * 11, b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f", b"\0", b"\x0b\x0c")
    )
    return rng.choice((record[:at], record[:at] + junk + record[at + 1 :], record[:at] + junk + record[at:]))


def compare(unpack, records, wanted, about):
    """`wanted` is None for a record whose reading is not specified. Gives the counts of the outcomes."""
    decoded = unpack(as_records(records))
    assert owners(decoded).tolist() == list(range(len(records))), about
    counts = Counter()
    for record, event, right in zip(records, events_of(decoded.block), wanted, strict=True):
        event = REJECTED if isinstance(event, str) else event
        assert right in (None, event), (about, record, event, right)
        counts["unspecified" if right is None else REJECTED if right == REJECTED else "read"] += 1
    return counts


# Avro

AVRO_VALUES = {
    "null": lambda rng: None,
    "boolean": lambda rng: rng.random() < 0.5,
    "int": lambda rng: integer(rng, 32),
    "long": lambda rng: integer(rng, 64),
    "float": real,
    "double": real,
    "string": lambda rng: rng.choice(TEXTS),
    "date": lambda rng: rng.randrange(-700_000, 2_900_000),
    "time-millis": lambda rng: rng.randrange(86_400_000),
    "timestamp-millis": lambda rng: rng.randrange(-(10**13), 10**14),
    "timestamp-micros": lambda rng: rng.randrange(-(10**10), 10**11) * rng.choice((1, 10**3, 10**6)),
    "local-timestamp-micros": lambda rng: rng.randrange(-(10**16), 10**17),
}


def avro_type(rng, name, depth, records):
    """The id is never an inexact number, which JSON would spell in its own way."""
    kind = rng.choice(
        (
            *AVRO_VALUES,
            "double",
            "enum",
            "decimal",
            *("record", "array", "map", "union", "self") * (depth < 3),
        )
    )
    if name in ("id", "y") and depth == 0 and rng.random() < 0.9:
        return (
            rng.choice(("long", "string", ["null", "long"]))
            if name == "id"
            else rng.choice(("double", "int", ["double", "null"]))
        )
    if name == "id" or (name == "x" and kind in ("union", "self")):
        return "long"
    fresh = f"T{rng.getrandbits(40)}"
    if kind == "record":
        return avro_record(rng, fresh, depth + 1, records)
    if kind in ("array", "map"):
        return {
            "type": kind,
            "items" if kind == "array" else "values": avro_type(rng, "", depth + 1, records),
        }
    if kind == "union":
        others = [avro_type(rng, "", 3, records), avro_record(rng, fresh, depth + 1, records)]
        return rng.sample(["null"] * (others[0] != "null") + others, 2)
    if kind == "self":
        return ["null", rng.choice(records)]
    if kind == "enum":
        return {"type": "enum", "name": fresh, "symbols": ["RED", "NA", "TRUE", "green"]}
    if kind == "decimal":
        base = rng.choice(({"type": "bytes"}, {"type": "fixed", "name": fresh, "size": 16}))
        return base | {"logicalType": "decimal", "precision": 38, "scale": rng.choice((0, 2, 18, 30))}
    if "-" in kind or kind == "date":
        return {"type": "int" if kind in ("date", "time-millis") else "long", "logicalType": kind}
    return kind


def avro_record(rng, name, depth, records):
    names = rng.sample(NAMES, rng.randrange(depth == 0, len(NAMES) if depth == 0 else 4))
    fields = [{"name": one, "type": avro_type(rng, one, depth, (*records, name))} for one in names]
    return {"type": "record", "name": name, "fields": fields}


def zigzag(number):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, "long", number)
    return out.getvalue()


def avro_bytes(rng, schema, named, depth=0):
    """Written here, since fastavro's writer never cuts an array into blocks or gives their sizes."""
    schema = named.get(schema, schema) if isinstance(schema, str) else schema
    if isinstance(schema, list):
        branch = schema.index("null") if depth > 5 and "null" in schema else rng.randrange(len(schema))
        return zigzag(branch) + avro_bytes(rng, schema[branch], named, depth + 1)
    kind = schema if isinstance(schema, str) else schema.get("logicalType", schema["type"])
    if kind == "record":
        named[schema["name"]] = schema
        return b"".join(avro_bytes(rng, field["type"], named, depth + 1) for field in schema["fields"])
    if kind in ("array", "map"):
        keys, out = rng.sample(KEYS, rng.randrange(4)), b""
        while keys:
            count = rng.randint(1, len(keys))
            heads = [
                zigzag(len(key.encode())) + key.encode() if kind == "map" else b"" for key in keys[:count]
            ]
            body = b"".join(
                head + avro_bytes(rng, schema.get("items") or schema["values"], named, depth + 1)
                for head in heads
            )
            out, keys = (
                out + rng.choice((zigzag(count), zigzag(-count) + zigzag(len(body)))) + body,
                keys[count:],
            )
        return out + b"\0"
    if kind == "enum":
        return zigzag(rng.randrange(4))
    if kind == "decimal":
        number = integer(rng, rng.choice((16, 64, 120)))
        size = schema.get("size", number.bit_length() // 8 + 1)
        return zigzag(size) * ("size" not in schema) + number.to_bytes(size, signed=True)
    out = io.BytesIO()
    fastavro.schemaless_writer(
        out, schema if isinstance(schema, str) else schema["type"], AVRO_VALUES[kind](rng)
    )
    return out.getvalue()


def read_avro(schema, record, is_damaged):
    """Damage that the two treat differently is unspecified: fastavro lets by more, and reads what we pass."""
    source = io.BytesIO(record)
    try:
        value = fastavro.schemaless_reader(source, schema)
    except EOFError:
        return REJECTED
    except Exception:
        assert is_damaged
        return None
    return REJECTED if source.read() else expected(value)


def fuzz_avro(seed):
    rng, named = random.Random(seed), {}
    schema = avro_record(rng, "Event", 0, ())
    parsed = fastavro.parse_schema(schema)
    unpack = typed_reader("AVRO", shape_of(json.dumps(schema)), MODEL, InputSettings())
    records = [avro_bytes(rng, schema, named) for _ in range(30)]
    wanted = [read_avro(parsed, record, False) for record in records]
    # An array of things that take no bytes could keep fastavro busy for ever. It misreads a negative time.
    is_safe = not any(kind in json.dumps(schema) for kind in ('"array"', '"time-millis"'))
    for record, at in zip(records[:30], range(0, 60, 2), strict=True):
        records.insert(at, broken := damaged(rng, record))
        right = read_avro(parsed, broken, True) if is_safe else None
        is_refused = isinstance(events_of(unpack(as_records([broken])).block)[0], str)
        wanted.insert(at, None if is_refused and right != REJECTED else right)
    return compare(unpack, records, wanted, seed)


# Protobuf

SCALARS = [
    kind
    for kind in range(1, 19)
    if kind not in (Types.TYPE_GROUP, Types.TYPE_MESSAGE, Types.TYPE_ENUM, Types.TYPE_BYTES)
]
KNOWN = {
    "google/protobuf/timestamp.proto": ".google.protobuf.Timestamp",
    "google/protobuf/wrappers.proto": ".google.protobuf.DoubleValue",
    "google/protobuf/duration.proto": ".google.protobuf.Duration",
}


def proto_file(rng):
    syntax = rng.choice(("proto2", "proto3", "proto3"))
    file = descriptor_pb2.FileDescriptorProto(name="a.proto", syntax=syntax, dependency=KNOWN)
    colours = file.enum_type.add(name="Colour")
    for name, number in (("NONE", 0), ("RED", 1), ("NA", 7), ("FAR", -5)):
        colours.value.add(name=name, number=number)
    for index in range(3):
        message = file.message_type.add(name=f"M{index}")
        names = rng.sample(NAMES, rng.randint(1, len(NAMES) if index == 0 else 3))
        numbers = rng.sample([*range(1, 20), 3000, 2**29 - 1], len(names))
        chosen = [name for name in names if name in "abc" and rng.random() < 0.4]
        if chosen:
            message.oneof_decl.add(name="choice")
        for name, number in sorted(zip(names, numbers, strict=True), key=lambda pair: pair[0] in chosen):
            field = message.field.add(name=name, number=number, label=Types.LABEL_OPTIONAL)
            form = "plain" if name in ("id", "x") or (name == "y" and rng.random() < 0.9) else None
            form = form or rng.choice(("plain", "plain", *("list", "map") * (name not in chosen)))
            if name in chosen:
                field.oneof_index = 0
            if form != "plain":
                field.label = Types.LABEL_REPEATED
            if form == "map":
                entry = message.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
                field.type, field.type_name = Types.TYPE_MESSAGE, f".{message.name}.{entry.name}"
                key = rng.choice(
                    [kind for kind in SCALARS if kind > Types.TYPE_FLOAT] + [Types.TYPE_STRING] * 6
                )
                entry.field.add(name="key", number=1, label=Types.LABEL_OPTIONAL, type=key)
                field = entry.field.add(name="value", number=2, label=Types.LABEL_OPTIONAL)
            other = rng.choice(
                (None, None, None, ".Colour", f".M{rng.randrange(3)}", rng.choice(list(KNOWN.values())))
            )
            if name == "id":
                field.type = rng.choice((Types.TYPE_STRING, Types.TYPE_UINT64, Types.TYPE_SINT64))
            elif other is None or name == "x" or (other == ".Colour" and syntax == "proto2"):
                field.type = rng.choice(SCALARS)
            else:
                field.type, field.type_name = (
                    Types.TYPE_ENUM if other == ".Colour" else Types.TYPE_MESSAGE,
                    other,
                )
    return file


def proto_scalar(rng, field):
    if field.enum_type:
        return rng.choice((0, 1, 7, -5, 99))
    if field.type in (Types.TYPE_DOUBLE, Types.TYPE_FLOAT):
        return real(rng)
    if field.type in (Types.TYPE_STRING, Types.TYPE_BOOL):
        return rng.choice(TEXTS) if field.type == Types.TYPE_STRING else rng.random() < 0.5
    is_wide = field.cpp_type in (Types.CPPTYPE_INT64, Types.CPPTYPE_UINT64)
    return integer(rng, 64 if is_wide else 32, field.cpp_type in (Types.CPPTYPE_INT32, Types.CPPTYPE_INT64))


def fill(rng, message, depth=0):
    message.SetInParent()
    if message.DESCRIPTOR.name in ("Timestamp", "Duration"):
        message.seconds, message.nanos = rng.randrange(4 * 10**9), rng.choice((0, 5 * 10**8, 123_456_000))
        return message
    for field in message.DESCRIPTOR.fields if depth < 4 else ():
        held, entry = getattr(message, field.name), field.message_type
        for _ in range(rng.randrange(4) if field.is_repeated else rng.random() < 0.75):
            if entry and entry.GetOptions().map_entry:
                key, value = entry.fields
                key = rng.choice(KEYS) if key.type == Types.TYPE_STRING else proto_scalar(rng, key)
                if value.message_type:
                    fill(rng, held[key], depth + 1)
                else:
                    held[key] = proto_scalar(rng, value)
            elif entry:
                fill(rng, held.add() if field.is_repeated else held, depth + 1)
            elif field.is_repeated:
                held.append(proto_scalar(rng, field))
            else:
                setattr(message, field.name, proto_scalar(rng, field))
    return message


def proto_value(field, value):
    if field and field.enum_type:
        return known.name if (known := field.enum_type.values_by_number.get(value)) else value
    if field and not field.message_type:
        return value.decode() if isinstance(value, bytes) else value
    if value.DESCRIPTOR.name == "Timestamp":
        return value.ToJsonString()
    if value.DESCRIPTOR.name in ("Duration", "DoubleValue"):
        return value.value if value.DESCRIPTOR.name == "DoubleValue" else value.seconds + value.nanos / 1e9
    fields = {}
    for one in value.DESCRIPTOR.fields:
        held = getattr(value, one.name)
        if one.is_repeated and not held:
            continue
        if one.message_type and one.message_type.GetOptions().map_entry:
            inner = one.message_type.fields_by_name["value"]
            fields[one.name] = {
                str(key).lower() if isinstance(key, bool) else key: proto_value(inner, held[key])
                for key in held
            }
        elif one.is_repeated:
            fields[one.name] = [proto_value(one, each) for each in held]
        elif not one.has_presence or value.HasField(one.name):
            fields[one.name] = proto_value(one, held)
    return fields


def read_proto(kind, record, is_damaged):
    try:
        message = kind.FromString(record)
        size = message.ByteSize()
        message.DiscardUnknownFields()
        # This library sets aside a whole map entry that has an unknown field. Others keep the entry.
        if is_damaged and message.ByteSize() < size and b"Entry" in kind.DESCRIPTOR.file.serialized_pb:
            return None
        return expected(proto_value(None, message))
    except DecodeError:
        return REJECTED
    except ValueError:  # a time that is out of range, or proto2's text that is not UTF-8
        assert is_damaged
        return None


def fuzz_protobuf(seed):
    rng = random.Random(seed)
    file = proto_file(rng)
    descriptor = ProtoFile(msgspec.to_builtins(file.SerializeToString())).message([0])
    kind, unpack = (
        message_factory.GetMessageClass(descriptor),
        typed_reader("PROTOBUF", descriptor, MODEL, InputSettings()),
    )
    records = [fill(rng, kind()).SerializeToString() for _ in range(30)]
    # Joined messages merge, and fields from a newer schema are passed over.
    unknown = (
        b"\xa8\x1f\x01" + b"\xb1\x1f" + struct.pack("<d", 1) + b"\xba\x1f\x02hi" + b"\xc3\x1f\x08\x01\xc4\x1f"
    )
    records += [
        records[0] + records[1],
        records[2] + records[2],
        unknown[:-6] + records[3],
        records[4] + unknown,
    ]
    wanted = [read_proto(kind, record, False) for record in records]
    for record, at in zip(records[:30], range(0, 60, 2), strict=True):
        records.insert(at, broken := damaged(rng, record))
        right = read_proto(kind, broken, True)
        # The kernel does not look inside what it passes over, nor at the text of a map's keys.
        wanted.insert(at, None if right == REJECTED and not _is_cut(broken) else right)
    return compare(unpack, records, wanted, seed)


def _is_cut(record):
    """Whether even a reader with no schema must find it broken."""
    from google.protobuf.empty_pb2 import Empty

    try:
        Empty.FromString(record)
    except DecodeError:
        return True
    return False


def main():
    first, count = map(int, sys.argv[1:])
    for fuzz in (fuzz_avro, fuzz_protobuf):
        print(fuzz.__name__, dict(sum(map(fuzz, range(first, first + count)), Counter())))


if __name__ == "__main__":
    main()
