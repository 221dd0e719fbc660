"""Whole runs on topics of every format, and on changes to a table's rows."""

import datetime as dt
import json

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_linreg.checkpoint.folder import StateFolder
from tests.support.changes import change, envelope
from tests.support.cli import cli
from tests.support.serializers import ANY_OBJECT, avro, compiled, json_schema, protobuf, record
from tests.support.topics import consume, produce

SCHEMA = record(
    "Trip",
    km="double",
    stops="long",
    rain=["null", "double"],
    city="string",
    at={"type": "long", "logicalType": "timestamp-millis"},
    y="double",
)
PROTO = """syntax = "proto3"; import "google/protobuf/timestamp.proto";
    message Trip { double y = 1; google.protobuf.Timestamp at = 2; string city = 3; optional double rain = 4;
      int32 stops = 5; double km = 6; }"""


def trips(count):
    rng, start = np.random.default_rng(0), dt.datetime(2030, 1, 1, tzinfo=dt.UTC)
    for number in range(count):
        km, stops, city = rng.uniform(0, 50), int(rng.integers(4)), int(rng.integers(5))
        rain = rng.normal() if number % 7 else None
        y = 3 * km + 2 * stops + city + rng.normal()
        yield {
            "km": km,
            "stops": stops,
            "rain": rain,
            "city": f"town {city}",
            "at": start + dt.timedelta(minutes=number),
            "y": y,
        }


def test_the_same_events_give_the_same_bits_in_every_format(broker, registry, new_topic, tmp_path):
    typed = list(trips(1500))
    plain = [event | {"at": event["at"].strftime("%Y-%m-%dT%H:%M:%SZ")} for event in typed]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(event) + "\n" for event in plain))
    lines = [
        plain[0],
        *(["" if value is None else str(value) for value in event.values()] for event in plain),
    ]
    (tmp_path / "a.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    pq.write_table(pa.Table.from_pylist(typed), tmp_path / "a.parquet", row_group_size=400)
    with (tmp_path / "a.avro").open("wb") as file:
        fastavro.writer(file, SCHEMA, typed, "deflate")
    inputs = [[path] for path in sorted(tmp_path.iterdir())]
    with registry.client() as client:
        for serializer, schema, events in (
            (avro, SCHEMA, typed),
            (protobuf, compiled({"trip.proto": PROTO})("Trip"), typed),
            (json_schema, ANY_OBJECT, plain),
        ):
            produce(broker, topic := new_topic(), map(serializer(client, topic, schema), events))
            inputs.append(registry.flags(broker, topic))

    states = []
    for number, flags in enumerate(inputs):
        report = cli("run", *flags, "--state", state := tmp_path / f"state{number}").report
        assert report["learned"] == 1500
        arrays = StateFolder(str(state)).load(None).checkpoint.state.arrays
        states.append((report["models"], {name: array.tobytes() for name, array in arrays.items()}))
    assert all(state == states[0] for state in states)
    assert states[0][0]["sgd"]["coef"]["km"] == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("form", ["json", "avro"])
def test_a_row_that_gets_its_target_later_is_a_late_label_with_no_flag(
    broker, registry, new_topic, tmp_path, form
):
    topic, out, schema = (
        new_topic(),
        new_topic(),
        envelope(id="long", km="double", leak="double", y=["null", "double"]),
    )
    client = registry.client()
    to_key = avro(client, topic, record("Key", id="long"), "key") if form == "avro" else json.dumps
    to_value = avro(client, topic, schema) if form == "avro" else json.dumps

    def send(*changes):
        produce(
            broker,
            topic,
            [
                {"key": to_key({"id": (after or before)["id"]}), "value": to_value(change(op, before, after))}
                for op, before, after in changes
            ],
        )

    def run():
        flags = registry.flags(broker, topic)
        return cli("run", *flags, "--ignore", "id", "--predictions-topic", out, "--state", tmp_path).report

    new = [{"id": i, "km": i % 17, "leak": 0, "y": None} for i in range(200)]
    done = [row | {"leak": 3 * row["km"] + 5, "y": 3 * row["km"] + 5} for row in new]
    send(
        *(("c", None, row) for row in new),
        *(("u", old, row) for old, row in zip(new[:100], done, strict=False)),
    )
    assert run()["labels"].items() >= {"joined": 100, "waiting": 100}.items()
    # The rest, from a table that does not log rows as they were. Then a change that keeps the target, one
    # that corrects it, and a delete with its tombstone.
    send(*(("u", None, row) for row in done[100:]))
    send(
        ("u", done[0], done[0] | {"km": 9}),
        ("u", done[1], done[1] | {"leak": 0, "y": 8.001}),
        ("d", done[2], None),
    )
    produce(broker, topic, [{"key": to_key({"id": 2}), "value": None}])
    report = run()
    assert report["labels"].items() >= {"joined": 200, "waiting": 0, "duplicates": 0}.items()
    assert (report["learned"], report["rejected"]) == (201, 0)
    assert report["models"]["ridge"]["coef"] == pytest.approx({"km": 3, "leak": 0}, abs=1e-3)
    predictions = consume(broker, out)
    assert len(predictions) == 201
    assert predictions[7].key() == (to_key({"id": 7}) if form == "avro" else b'{"id": 7}')
    assert json.loads(predictions[7].value())["id"] == ("7" if form == "avro" else '{"id": 7}')


def test_a_typed_time_and_an_encoded_key_make_a_series(broker, registry, topic, tmp_path):
    with registry.client() as client:
        to_key, to_value = avro(client, topic, record("Shop", id="long"), "key"), avro(client, topic, SCHEMA)
        shops = [2**60 + 1, 2**60 + 2]
        produce(
            broker,
            topic,
            [{"key": to_key({"id": shop}), "value": to_value(trip)} for trip in trips(100) for shop in shops],
        )
    flags = registry.flags(broker, topic)
    cli("run", *flags, "--time", "at", "--key", "@key", "--state", tmp_path)
    lines = cli("forecast", "--state", tmp_path, "--steps", 1).lines
    assert sorted(line["key"] for line in lines) == list(map(str, shops))
    assert all(line["time"].startswith("2030-01-01T01:40:00") for line in lines)
