"""A table's life, through a real PostgreSQL and Debezium, in Connect's JSON and in Avro."""

from contextlib import ExitStack

import pytest

from stream_linreg.settings.model import ModelSettings
from tests.support.broker import Broker
from tests.support.broker_fixtures import available
from tests.support.cli import cli
from tests.support.debezium import debezium, postgres
from tests.support.decoding import events_of
from tests.support.kafka_reading import open_source
from tests.support.schema_registry import SchemaRegistry
from tests.support.topics import consume, wait_for

pytestmark = pytest.mark.soak

TABLE = """create table trips (id int primary key, km numeric(6, 2), toll numeric, day date, seen timestamp,
    at timestamptz, city text, fare numeric(8, 2)); alter table trips replica identity full"""
INSERT = """insert into trips select i, i % 97 / 4.0, i % 5 * 0.125, '2030-01-31', '2030-01-31 01:02:03.5',
    '2030-01-31 01:02:03+00', 'town ' || i % 3, null from generate_series({}, {}) i"""
LABEL = "update trips set fare = 3 * km + 8 * toll + 5 where id between {} and {}"


def test_a_tables_changes_are_learned_with_no_flag(tmp_path):
    with ExitStack() as stack:
        port, sql = available(lambda: stack.enter_context(postgres()))
        broker, registry = (stack.enter_context(available(kind)) for kind in (Broker, SchemaRegistry))
        avro = {
            "": "io.apicurio.registry.utils.converter.AvroConverter",
            ".apicurio.registry.url": registry.url.replace("ccompat/v6", "registry/v2"),
            ".apicurio.registry.auto-register": "true",
            ".apicurio.registry.headers.enabled": "false",
            ".apicurio.registry.as-confluent": "true",
            ".apicurio.registry.use-id": "contentId",
        }
        topics = [broker.create_topic(f"{prefix}.public.trips") for prefix in ("json", "avro")]
        sql(f"{TABLE}; {INSERT.format(1, 100)}; {LABEL.format(1, 100)}")
        stack.enter_context(debezium(broker, port, {"json": {}, "avro": avro}))

        def wait_for_records(count):
            wait_for(lambda: all(len(consume(broker, topic)) == count for topic in topics), 180, 1)

        wait_for_records(100)  # the snapshot
        sql(INSERT.format(101, 1000))
        sql(LABEL.format(101, 900))
        sql("update trips set city = 'moved' where id <= 50")
        sql("alter table trips add column tip real; update trips set fare = fare + 0.01 where id = 200")
        sql("delete from trips where id between 300 and 309")
        wait_for_records(100 + 900 + 800 + 50 + 1 + 2 * 10)

        reports, firsts = [], []
        for topic in topics:
            flags = registry.flags(broker, topic)
            reports.append(cli("run", *flags, "--target", "fare", "--state", tmp_path / topic).report)
            with open_source(
                broker, topic, schema_registry=registry.url, model=ModelSettings(target="fare")
            ) as source:
                firsts.append(events_of(wait_for(lambda: source.poll(1)).block)[0])

    times = {"day": "2030-01-31", "seen": "2030-01-31T01:02:03.500", "at": "2030-01-31T01:02:03.000000Z"}
    assert (
        firsts
        == [times | {"id": 1, "km": 0.25, "toll": 0.125, "city": "town 1", "@y": 6.75, "@id": ("1", False)}]
        * 2
    )
    assert reports[0]["models"] == reports[1]["models"]
    for report in reports:
        assert (report["learned"], report["rejected"]) == (100 + 800 + 1, 0)
        assert report["labels"].items() >= {"joined": 800, "waiting": 100, "duplicates": 0}.items()
        slopes = report["models"]["ridge"]["coef"]
        assert (slopes["km"], slopes["toll"]) == pytest.approx((3, 8), abs=0.01)
