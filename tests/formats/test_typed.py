"""Avro and Protobuf, a record at a time. The fuzzers hold the rest."""

import json
import os
import subprocess
import sys
import tracemalloc
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from stream_linreg import limits
from stream_linreg.errors import InputError
from stream_linreg.formats.avro.schema import shape_of
from stream_linreg.formats.confluent.records import typed_reader
from stream_linreg.formats.merging import owners
from stream_linreg.formats.protobuf.descriptors import ProtoFile
from stream_linreg.formats.typed import plan
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings
from tests.support.decoding import as_records, events_of
from tests.support.fuzz_typed import fuzz_avro, fuzz_protobuf, zigzag
from tests.support.serializers import avro_bytes, record

DOUBLES = {"type": "array", "items": "double"}


def avro_reader(schema, model=None, **settings):
    return typed_reader(
        "AVRO", shape_of(json.dumps(schema)), model or ModelSettings(), InputSettings(**settings)
    )


def from_avro(schema, values, model=None, **settings):
    records = [value if isinstance(value, bytes) else avro_bytes(schema, value) for value in values]
    return events_of(avro_reader(schema, model, **settings)(as_records(records)).block)


def from_proto(text, values, model=None, **settings):
    from google.protobuf import json_format, message_factory

    descriptor = ProtoFile(text).message([0])
    kind = message_factory.GetMessageClass(descriptor)
    records = [
        value if isinstance(value, bytes) else json_format.ParseDict(value, kind()).SerializeToString()
        for value in values
    ]
    unpack = typed_reader("PROTOBUF", descriptor, model or ModelSettings(), InputSettings(**settings))
    return events_of(unpack(as_records(records)).block)


@pytest.mark.parametrize("fuzz", [fuzz_avro, fuzz_protobuf])
def test_kernels_agree_with_the_libraries(fuzz):
    counts = sum(map(fuzz, range(60)), Counter())
    assert counts["read"] > 1500 and counts["rejected"] > 500


@pytest.mark.soak
def test_kernels_stay_in_bounds():
    command = [sys.executable, "-m", "tests.support.fuzz_typed", "100", "5000"]
    subprocess.run(
        command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, cwd=Path(__file__).parents[2], check=True
    )


@pytest.mark.parametrize(
    ("kind", "value", "cell"),
    [
        ({"type": "int", "logicalType": "date"}, 19_782, "2024-02-29"),
        ({"type": "long", "logicalType": "timestamp-millis"}, -1, "1969-12-31T23:59:59.999Z"),
        ({"type": "long", "logicalType": "timestamp-nanos"}, 10**18 + 1, "2001-09-09T01:46:40.000000001Z"),
        ({"type": "long", "logicalType": "local-timestamp-micros"}, 10**15, "2001-09-09T01:46:40"),
        ({"type": "long", "logicalType": "timestamp-micros"}, 2**63 - 1, None),
        ({"type": "long", "logicalType": "no such type"}, 5, 5),
        (
            {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
            10**15 + 1,
            "2001-09-09T01:46:40.000001",
        ),
        ({"type": "int", "connect.name": "io.debezium.time.Date"}, 0, "1970-01-01"),
        ({"type": "long", "connect.name": "io.debezium.time.MicroDuration"}, 1_500_000, 1.5),
        (
            {
                "type": "bytes",
                "connect.name": "org.apache.kafka.connect.data.Decimal",
                "connect.parameters": {"scale": "2"},
            },
            b"\xfb\x2e",
            -12.34,
        ),
        (
            record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes"),
            {"scale": 3, "value": b"\x30\x39"},
            12.345,
        ),
        (
            {"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"},
            bytes(range(16)),
            "00010203-0405-0607-0809-0a0b0c0d0e0f",
        ),
        ("bytes", b"\xff", None),
    ],
)
def test_avro_types_that_fastavro_lacks(kind, value, cell):
    base = (
        {key: part for key, part in kind.items() if key != "logicalType"} if isinstance(kind, dict) else kind
    )
    [event] = from_avro(record("E", v=kind), [avro_bytes(record("E", v=base), {"v": value})])
    assert event.get("v") == cell


def test_a_category_keeps_a_long_integer_exactly():
    schema = record(
        "E", user="long", big={"type": "bytes", "logicalType": "decimal", "precision": 30}, n="long"
    )
    value = {"user": 2**63 - 1, "big": Decimal(10**25 + 1), "n": 2**63 - 1}
    [event] = from_avro(schema, [value], ModelSettings(categorical=("user", "big")))
    assert event == {"user": "9223372036854775807", "big": str(10**25 + 1), "n": 2.0**63}


def test_protobuf_zeros_presence_and_known_types():
    text = """syntax = "proto3";
        import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
        import "google/type/date.proto"; import "confluent/type/decimal.proto"; import "confluent/meta.proto";
        message E { double plain = 1 [(confluent.field_meta) = {doc: "x"}]; optional double maybe = 2;
          google.protobuf.Int32Value boxed = 3; google.protobuf.Struct extra = 4; google.type.Date day = 5;
          confluent.type.Decimal price = 6; Size size = 7; string note = 8;
          google.protobuf.DoubleValue y = 9; }
        enum Size { SMALL = 0; LARGE = 1; }"""
    full = {
        "maybe": 0,
        "boxed": 0,
        "extra": {"a": [1, "b"], "c": None},
        "day": {"year": 2024, "month": 2, "day": 29},
        "price": {"value": "+y4=", "scale": 2},
        "y": 0,
    }
    always = {"plain": 0, "size": "SMALL"}
    assert from_proto(text, [{}, full]) == [
        always,
        always
        | {
            "maybe": 0,
            "boxed": 0,
            "extra.a.0": 1,
            "extra.a.1": "b",
            "day": "2024-02-29",
            "price": -12.34,
            "@y": 0,
        },
    ]


def test_protobuf_groups_and_lists_of_events():
    text = """syntax = "proto2";
        message E { repeated group Row = 1 { optional double a = 2; required int32 y = 3; } }"""
    events = from_proto(text, [{"row": [{"a": 1, "y": 2}, {"y": 3}]}, {}, b"\x0b\x18\x01\x14"], unwrap="row")
    assert events == [{"a": 1, "@y": 2}, {"@y": 3}, "the record does not fit its schema"]


def test_events_at_a_path():
    schema = record(
        "E",
        device="string",
        rows=["null", {"type": "array", "items": record("R", a="double", y="double")}],
        text="string",
    )
    values = [
        {
            "device": "d",
            "rows": [{"a": a, "y": 1} for a in range(count)] if count else None,
            "text": '[{"y": 7}]',
        }
        for count in (2, 0, 1)
    ]
    decoded = avro_reader(schema, unwrap="rows")(as_records([avro_bytes(schema, value) for value in values]))
    assert [event["a"] for event in events_of(decoded.block)] == [0, 1, 0]
    assert owners(decoded).tolist() == [0, 0, 2]
    assert from_avro(schema, values, unwrap="text") == [{"@y": 7}] * 3
    assert from_avro(schema, values, unwrap="row") == ["the record has nothing at --unwrap 'row'"] * 3
    assert from_avro("string", ['{"a": 1}']) == [{"a": 1}]
    assert "single value" in from_avro("double", [1.0])[0]


@pytest.mark.parametrize(
    ("kind", "content", "reason"),
    [
        ({"type": "array", "items": "null"}, zigzag(2**62) + b"\0", "too many values"),
        (DOUBLES, zigzag(20_000) + bytes(160_001), f"more than {limits.MAX_FIELDS} fields"),
        ("string", zigzag(5 << 20) + bytes(5 << 20), "4 MiB"),
        ("string", zigzag(2**62), "does not fit"),
        ("string", b"\x02\xff", "UTF-8"),
        (["null", "E"], b"\x02" * 40 + b"\0", "nested deeper"),
        (["null", "E"], b"\x02" * 100_000 + b"\0", "nested deeper"),
        ({"type": "map", "values": "int"}, b"\x04\x02k\x02\x02k\x04\0", "one name"),
        (
            {"type": "bytes", "logicalType": "decimal", "precision": 9},
            zigzag(9000) + b"\x01" * 9000,
            "too many digits",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_record_past_a_limit_spoils_only_itself_in_bounded_memory(kind, content, reason):
    unpack = avro_reader(record("E", v=kind))
    unpack(as_records([b"\0"]))
    tracemalloc.start()
    events = events_of(unpack(as_records([b"\0", content, b"\0"])).block)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reason in events[1] and isinstance(events[0], dict) and events[2] == events[0]
    assert peak < 50 << 20


def test_keys_that_come_and_go_do_not_grow_the_plan_for_ever(monkeypatch):
    monkeypatch.setattr(plan, "MOST_NODES", 100)
    schema = record("E", m={"type": "map", "values": "double"})
    unpack = avro_reader(schema)
    for first in range(0, 1000, 50):
        keys = range(first, first + 50)
        block = unpack(as_records([avro_bytes(schema, {"m": {f"k{key}": key}}) for key in keys])).block
        assert events_of(block) == [{f"m.k{key}": key} for key in keys]
        assert len(block.names) <= 150


def test_a_schema_that_cannot_be_read_is_named():
    with pytest.raises(InputError, match=r"Avro schema cannot be read.*Nowhere"):
        shape_of(json.dumps(record("E", a="Nowhere")))
    with pytest.raises(InputError, match=r"Protobuf schema cannot be read.*Nowhere"):
        ProtoFile('syntax = "proto3"; message E { Nowhere a = 1; }')
