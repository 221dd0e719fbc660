import json
import random

import pytest

from stream_linreg.formats import record_decoder
from stream_linreg.formats.merging import owners
from stream_linreg.formats.protocol import CORRECTION, ROW
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings
from tests.support.changes import change
from tests.support.decoding import as_records, events_of

EVENT, READ = {"a": 1, "y": 2}, {"a": 1, "@y": 2}


def decoder_of(model=None, **settings):
    return record_decoder(model or ModelSettings(), InputSettings(**settings))


def records(*values):
    return as_records([value if isinstance(value, bytes) else json.dumps(value).encode() for value in values])


def read(*values, model=None, **settings):
    return events_of(decoder_of(model, **settings).unpack(records(*values)).block)


def connect(payload, **fields):
    return {
        "schema": {"type": "struct", "fields": [{"field": name} | kind for name, kind in fields.items()]},
        "payload": payload,
    }


@pytest.mark.parametrize(
    "value",
    [
        connect(EVENT),
        {"payload": EVENT, "schema": None},
        json.dumps(EVENT),
        json.dumps(json.dumps(EVENT)).encode(),
        [EVENT],
        {"a": {"int": 1}, "y": {"double": 2}},
        change("c", None, EVENT),
        change("r", None, json.dumps(EVENT)),
        connect(change("u", {"a": 0, "y": None}, EVENT)),
    ],
)
def test_an_envelope_needs_no_flag(value):
    assert read(value, value, value) == [READ] * 3


def test_what_only_looks_like_an_envelope_is_left_alone():
    values = [
        {"schema": "v1", "payload": {"a": 1}},
        {"op": "c", "source": "web", "after": 3},
        {"place": {"long": 1, "lat": 2}},
        change("c", None, {"a": 1}) | {"y": 5},
    ]
    assert read(*values) == read(*values, unwrap="none")
    assert read([1, 2], b"null", "text") == ["not a JSON object"] * 3


def test_a_target_inside_the_envelope_or_an_older_model_keeps_it():
    kept = {"payload.a": 1, "schema.type": "struct"}
    assert read(connect(EVENT), model=ModelSettings(target="payload.y")) == [kept | {"@y": 2}]
    assert read(connect(EVENT), model=ModelSettings(former_reading=True)) == [kept | {"payload.y": 2}]
    assert read(connect(EVENT), unwrap="none") == [kept | {"payload.y": 2}]


def test_connects_types():
    def typed(name, kind="int64", **parameters):
        return {"type": kind, "name": name, "parameters": parameters}

    money = typed("org.apache.kafka.connect.data.Decimal", "bytes", scale="2")
    fields = {
        "y": (money, "+y4=", -12.34),
        "numeric": (money, 1.5, 1.5),
        "absent": (money, None, None),
        "free": (
            typed("io.debezium.data.VariableScaleDecimal", "struct"),
            {"scale": 1, "value": "AQA="},
            25.6,
        ),
        "at": (typed("org.apache.kafka.connect.data.Timestamp"), 1500, "1970-01-01T00:00:01.500Z"),
        "local": (typed("io.debezium.time.MicroTimestamp"), -1, "1969-12-31T23:59:59.999999"),
        "day": (typed("io.debezium.time.Date"), 19_782, "2024-02-29"),
        "never": (typed("io.debezium.time.MicroTimestamp"), 9223372036825200000, None),
        "blob": ({"type": "bytes"}, "AAAA", None),
        "ratio": ({"type": "double"}, "NaN", None),
        "prices": ({"type": "array", "items": money}, ["AQA=", None], None),
    }
    value = connect(
        {name: one[1] for name, one in fields.items()}, **{name: one[0] for name, one in fields.items()}
    )
    wanted = {"@y" if name == "y" else name: one[2] for name, one in fields.items() if one[2] is not None}
    assert read(value) == read(value, unwrap="payload") == [wanted | {"prices.0": 2.56}]
    assert read(connect({"y": "?"}, y=money)) == ["the payload does not fit the schema beside it"]


def test_changes_to_rows():
    row = {"id": 7, "a": 1}
    values = [
        change("c", None, row | {"y": None}),
        change("u", row | {"y": None}, row | {"y": 2}),
        change("u", row | {"y": 2}, row | {"a": 5, "y": 2}),
        change("u", row | {"y": 2}, row | {"y": 3}),
        change("d", row | {"y": 3}, None),
    ]
    decoded = decoder_of(ModelSettings(id="id")).unpack(records(*values))
    known = {"a": 1, "@id": ("7", True)}
    assert events_of(decoded.block) == [known, known | {"@y": 2}, {"a": 1, "@y": 3}]
    assert (owners(decoded).tolist(), decoded.changes.tolist()) == ([0, 1, 3], [ROW, ROW, CORRECTION])


def test_unwrapping_by_a_path():
    values = [
        {"a": {"b": [EVENT, 5, EVENT]}},
        {"a": {"b": None}},
        {"a": [{"b": json.dumps(EVENT)}]},
        {"c": 1},
        EVENT | {"a": None},
        {"y": 4},
    ]
    assert read(
        *values, b'{"a": {"b": {"v": NaN, "w": "NaN x", "y": -Infinity}}}', b'{"a": {"b": {', unwrap="a.b"
    ) == [
        READ,
        "not a JSON object",
        READ,
        READ,
        "the record has nothing at --unwrap 'a.b'",
        {"@y": 4},
        {"w": "NaN x", "@y": -float("inf")},
        "broken JSON: the object is truncated, or other text follows it",
    ]


def test_one_event_for_each_record_where_a_caller_needs_that():
    events = events_of(decoder_of().decode(records([EVENT, EVENT], connect(EVENT), change("d", EVENT, None))))
    assert events == ["the record holds 2 events, not one", READ, "the record holds 0 events, not one"]


def test_a_records_meaning_does_not_depend_on_those_before_it():
    """Plain events teach the scanner every key of an envelope, and it must still not take one."""
    values = [
        {"schema": None, "payload": EVENT},
        {"schema": None},
        {"schema": 1, "payload": EVENT, "z": 1},
        {"z": 1, "payload": EVENT},
        {"op": "c", "after": EVENT},
        {"op": "c", "source": {"b": 1}},
        {"op": "c", "source": {"b": 1}, "after": EVENT},
        {"p": {"long": 1, "lat": 2}},
        {"p": {"lat": 1, "long": 2}},
        {"p": {"long": 1}},
        [EVENT],
    ]
    alone = [read(value) for value in values]
    for seed in range(30):
        rng, decoder = random.Random(seed), decoder_of()
        for _ in range(12):
            chosen = rng.choices(range(len(values)), k=rng.randint(1, 3))
            block = decoder.unpack(records(*(values[i] for i in chosen))).block
            assert events_of(block) == [event for i in chosen for event in alone[i]]
