"""Topics that confluent-kafka's serializers wrote, read through a real registry."""

import datetime as dt
import json
import uuid
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from stream_linreg.errors import StreamLinregError
from stream_linreg.settings.kafka import REGISTRY_PASSWORD_VARIABLE
from stream_linreg.settings.model import ModelSettings
from tests.support.cli import finish, newest_checkpoint, wait_until
from tests.support.decoding import events_of
from tests.support.kafka_reading import open_source, read_all, take
from tests.support.serializers import ANY_OBJECT, avro, avro_bytes, compiled, json_schema, protobuf, record
from tests.support.topics import produce
from tests.support.web import forwarded, has_login, serving

SIMPLE = record("Simple", a="double", y="double")
MOMENT = dt.datetime(2024, 2, 29, 1, 2, 3, tzinfo=dt.UTC)


@pytest.fixture
def client(registry):
    with registry.client() as opened:
        yield opened


@pytest.fixture
def read(broker, registry, topic):
    def read(records, **options):
        produce(broker, topic, records)
        events, options = [], {"schema_registry": registry.url} | options
        with open_source(broker, topic, until_end=True, **options) as source:
            while not source.finished:
                events += events_of(batch.block) if (batch := source.poll(5)) else []
        return events

    return read


def test_avro_with_references_and_a_change_of_schema(client, topic, read):
    size = {"type": "enum", "name": "shop.Size", "symbols": ["SMALL", "LARGE"]}
    client.register_schema(f"{topic}/size", Schema(json.dumps(size), "AVRO"))
    uses_size = [SchemaReference("shop.Size", f"{topic}/size", 1)]
    client.register_schema(
        f"{topic}-place", Schema(json.dumps(record("shop.Place", size="shop.Size")), "AVRO", uses_size)
    )
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    newer = record(
        "Simple",
        y=money,
        place=["null", "shop.Place"],
        at={"type": "long", "logicalType": "timestamp-micros"},
        tags={"type": "map", "values": ["long", "string"]},
        sizes={"type": "array", "items": "float"},
    )
    old = avro(client, topic, SIMPLE)
    new = avro(
        client,
        f"{topic}-new",
        Schema(json.dumps(newer), "AVRO", [SchemaReference("shop.Place", f"{topic}-place", 1)]),
    )
    value = {
        "y": Decimal("-12.34"),
        "place": {"size": "LARGE"},
        "at": MOMENT,
        "tags": {"n": 1, "t": "x"},
        "sizes": [0.5],
    }
    wanted = {
        "@y": -12.34,
        "place.size": "LARGE",
        "at": "2024-02-29T01:02:03Z",
        "tags.n": 1,
        "tags.t": "x",
        "sizes.0": 0.5,
    }
    events = read([old({"a": 1, "y": 2}), new(value), old({"a": 3, "y": 4}), new(value)])
    assert events == [{"a": 1, "@y": 2}, wanted, {"a": 3, "@y": 4}, wanted]


FILES = {
    "place.proto": 'syntax = "proto3"; package shop; message Place { string city = 1; }',
    "trip.proto": """syntax = "proto3"; package shop;
        import "place.proto"; import "google/protobuf/timestamp.proto";
        message First { double y = 1; }
        message Trip { message Leg { sint32 km = 1; double y = 2; }
          Place place = 1; google.protobuf.Timestamp at = 2;
          repeated int32 stops = 3; optional double y = 4; }""",
}
TRIP = {"place": {"city": "Oslo"}, "at": MOMENT, "stops": [4, 0]}
TRIP_READ = {"place.city": "Oslo", "at": "2024-02-29T01:02:03Z", "stops.0": 4, "stops.1": 0}


def test_protobuf_with_references_and_several_messages(client, topic, read):
    kinds = compiled(FILES)
    first, trip, leg = (
        protobuf(client, topic, kinds(f"shop.{name}")) for name in ("First", "Trip", "Trip.Leg")
    )
    events = read(
        [trip(TRIP), first({}), leg({"km": -3, "y": 1}), trip(TRIP | {"y": 0}), first({})[:5] + b"\x02\x12"]
    )
    assert events[:4] == [TRIP_READ, {"@y": 0}, {"km": -3, "@y": 1}, TRIP_READ | {"@y": 0}]
    assert "names no message of schema" in events[4]


def test_protobuf_registered_as_text_as_java_does(client, topic, read):
    client.register_schema(f"{topic}-place", Schema(FILES["place.proto"], "PROTOBUF"))
    uses = [SchemaReference("place.proto", f"{topic}-place", 1)]
    number = client.register_schema(f"{topic}-value", Schema(FILES["trip.proto"], "PROTOBUF", uses))
    payload = compiled(FILES)("shop.Trip")(**TRIP).SerializeToString()
    assert read([b"\0" + number.to_bytes(4) + b"\x02\x02" + payload]) == [TRIP_READ]


def test_a_bad_record_spoils_only_itself_among_every_kind(client, topic, read):
    good = avro(client, topic, SIMPLE)({"a": 1, "y": 2})
    as_json = json_schema(client, f"{topic}-json", ANY_OBJECT)({"a": 1, "y": 2})
    bad = [good[:-1], good + b"\0", b"\0\x7f\0\0\0" + good[5:], bytes(9), b"\0", as_json[:-1], b"junk"]
    events = read([one for junk in bad for one in (good, junk, as_json, b'{"a": 1, "y": 2}')])
    assert events[::4] == events[2::4] == events[3::4] == [{"a": 1, "@y": 2}] * len(bad)
    reasons = [
        "does not fit",
        "does not fit",
        "no schema 2130706432",
        "no schema 0",
        "binary",
        "broken JSON",
        "not a JSON",
    ]
    assert [reason for reason, event in zip(reasons, events[1::4], strict=True) if reason not in event] == []


def test_json_behind_an_id_and_lists_need_no_registry(broker, topic):
    produce(
        broker, topic, [b'\0\0\0\0\x07{"km":4.5,"y":22.5}', b'[{"y":1},{"y":2}]', b"[]", b'[\n{"y":3}\n]']
    )
    seen, position = read_all(broker, topic)
    assert [(one.at.removeprefix(topic), one.y) for one in seen] == [
        (":0:0", 22.5),
        (":0:1", 1),
        (":0:1#1", 2),
        (":0:3", 3),
    ]
    assert read_all(broker, topic, position=position)[0] == []


def test_keys_are_read_by_their_schemas(client, topic, read):
    one, two = record("One", id="long"), record("Two", shop="string", day="int")
    kind = compiled({"k.proto": 'syntax = "proto3"; message K { uint64 id = 1; }'})("K")
    keys = {
        avro(client, f"{topic}a", "string", "key")("é"): "é",
        avro(client, f"{topic}b", one, "key")({"id": 2**62 + 1}): str(2**62 + 1),
        avro(client, f"{topic}c", two, "key")({"shop": "007", "day": 3}): '{"day":3,"shop":"007"}',
        protobuf(client, f"{topic}d", kind, "key")({"id": 0}): "0",
        json_schema(client, f"{topic}e", ANY_OBJECT, "key")({"id": "x"}): "x",
        b'{"schema":{"type":"struct"},"payload":{"id":7}}': "7",
        b"plain": "plain",
        (7).to_bytes(8): "\0" * 7 + "\x07",
    }
    records = [{"key": key, "value": b'{"y": 1}'} for key in (*keys, None)]
    events = read(records, model=ModelSettings(id="@key"))
    assert [event.get("@id", [None])[0] for event in events] == [*keys.values(), None]


def test_schemas_named_in_headers(registry, client, topic, read):
    """This registry has no GUIDs, so a gate before it stands each for an id."""
    kind = compiled(FILES)("shop.First")
    prefixes = avro(client, topic, SIMPLE)({"a": 0, "y": 0})[:5], protobuf(client, f"{topic}p", kind)({})
    named = [b"\1" + prefix[1:5].rjust(16, b"\0") + prefix[5:] for prefix in prefixes]
    key = avro(client, topic, "string", "key")("k")

    def gate(request):
        before, _, guid = request.path.partition("guids/")
        return forwarded(registry.url + (f"{before}ids/{uuid.UUID(guid).int}" if guid else before))

    value = avro_bytes(SIMPLE, {"a": 3.25, "y": 1e-3}).replace(b"\0", b"\n", 1)  # a line break by chance
    records = [
        {
            "value": value,
            "key": key[5:],
            "headers": [("trace", b"1"), ("__value_schema_id", named[0]), ("__key_schema_id", key[:5])],
        },
        {"value": b"", "headers": [("__value_schema_id", named[1])]},
        {"value": b'{"y": 5}', "headers": [("trace", None)]},
        {"value": value, "headers": [("__value_schema_id", b"\1short")]},
    ]
    with serving(gate) as url:
        events = read(records, schema_registry=url, model=ModelSettings(id="@key"))
    assert events == [
        {"a": pytest.approx(3.25), "@y": 1e-3, "@id": ("k", False)},
        {"@y": 0},
        {"@y": 5},
        "the record's header holds no schema id",
    ]


def emptied(request):
    return (200, []) if request.path == "/subjects" else (404, {"error_code": 40403})


@pytest.mark.parametrize(
    "fault", [lambda _: None, lambda _: (503, b"busy"), emptied], ids=["hangs up", "503", "emptied"]
)
def test_an_outage_is_waited_out_and_rejects_nothing(broker, registry, client, topic, caplog, fault):
    produce(broker, topic, [avro(client, topic, SIMPLE)({"a": 1, "y": y}) for y in range(5)])
    asked, is_up = [], []

    def gate(request):
        asked.append(request.path)
        return forwarded(registry.url + request.path) if is_up else fault(request)

    with serving(gate) as url, open_source(broker, topic, schema_registry=url) as source:
        assert take(source, until=lambda: len(asked) > 3) == []
        assert not source.status().connected and caplog.text.count("waiting for it") == 1
        is_up.append(True)
        assert [(one.y, one.reject) for one in take(source, 5)] == [(y, None) for y in range(5)]
        assert source.status().connected


def test_a_schema_that_a_replica_has_yet_to_get(registry, client, topic, read):
    lagging = [(404, {"error_code": 40403})]
    with serving(lambda request: lagging.pop() if lagging else forwarded(registry.url + request.path)) as url:
        assert read([avro(client, topic, SIMPLE)({"a": 1, "y": 2})], schema_registry=url) == [
            {"a": 1, "@y": 2}
        ]


def test_a_waiting_run_stops_when_told(broker, client, topic, spawn, tmp_path):
    produce(broker, topic, [avro(client, topic, SIMPLE)({"a": 1, "y": 2})])
    asked = []
    with serving(asked.append) as url:
        process = spawn(
            "run", "--kafka", broker.address, "--topic", topic, "--schema-registry", url, "--state", tmp_path
        )
        wait_until(lambda: len(asked) > 1, process)
        process.terminate()
        assert "schema registry" in finish(process).stderr
    assert newest_checkpoint(tmp_path) is None


def test_tls_a_password_and_what_their_refusal_says(
    broker, registry, client, topic, read, tmp_path, monkeypatch, caplog
):
    def gate(request):
        return forwarded(registry.url + request.path) if has_login(request, "key", "hunter2") else (401, b"")

    (tmp_path / "password").write_text("hunter2\n")
    monkeypatch.setenv(REGISTRY_PASSWORD_VARIABLE, "wrong-one")
    with serving(gate, broker.folder / "broker.pem") as url:
        options = {
            "schema_registry": url,
            "registry_user": "key",
            "registry_ca": str(broker.folder / "ca.crt"),
        }
        value = avro(client, topic, SIMPLE)({"a": 1, "y": 2})
        assert read([value], **options, registry_password_file=str(tmp_path / "password")) == [
            {"a": 1, "@y": 2}
        ]
        with pytest.raises(StreamLinregError, match="refused the credentials") as refusal:
            read([], **options)
        with pytest.raises(StreamLinregError, match=r"not trusted.*--registry-ca"):
            read([], **options | {"registry_ca": None})
    with pytest.raises(StreamLinregError, match="does not answer as a schema registry does"):
        read([], schema_registry=registry.url.removesuffix("/ccompat/v6"))
    assert not any(secret in f"{refusal.value}{caplog.text}" for secret in ("hunter2", "wrong-one"))
