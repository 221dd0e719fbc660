"""The raw path against kafka-python's own `poll()`, on what a real broker serves."""

import time
from contextlib import closing

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from tests.support.kafka_reading import read_all
from tests.support.topics import consume, event, produce, producer, wait_for

CODECS = ["gzip", "snappy", "lz4", "zstd"]


def assert_equals_stock_poll(broker, topic, start=0):
    options = {"bootstrap_servers": broker.address, "isolation_level": "read_committed"}
    partition, records = TopicPartition(topic, 0), []
    with closing(KafkaConsumer(**options, fetch_max_wait_ms=10)) as stock:
        stock.assign([partition])
        stock.seek(partition, start)
        end = stock.end_offsets([partition])[partition]
        while stock.position(partition) < end:
            records += stock.poll(50).get(partition, [])
    expected = [
        (f"{topic}:0:{r.offset}", r.timestamp, r.key, r.value) for r in records if r.value is not None
    ]

    position = {"kafka": {topic: {"id": None, "offsets": {"0": start}, "epochs": {"0": -1}}}}
    for fetch_bytes in (1 << 20, 1500):  # small fetches end in partial batches
        client = {"max_partition_fetch_bytes": fetch_bytes}
        seen, after = read_all(broker, topic, position=position, kafka_client=client)
        assert [one[:4] for one in seen] == expected
        assert after["kafka"][topic]["offsets"] == {"0": end}
    return seen


def varied(count):
    for n in range(count):
        yield {
            "value": None if n % 17 == 3 else event(n) + b" " * (n % 5 == 0) * 300,
            "key": None if n % 3 == 0 and n % 17 != 3 else b"k%d" % n,
            "timestamp": 1_700_000_000_000 + n * (-1) ** n,
            "headers": [("trace", b"\x00\n")] if n % 4 == 0 else None,
        }


@pytest.mark.parametrize("codec", ["none", *CODECS])
def test_codecs_of_librdkafka(broker, topic, codec):
    produce(broker, topic, varied(600), compression_type=codec, batch_num_messages=100)
    produce(broker, topic, varied(60), compression_type=codec, batch_num_messages=1)
    assert len(assert_equals_stock_poll(broker, topic, start=42)) > 500


@pytest.mark.parametrize("codec", CODECS)
def test_codecs_of_java(broker, new_topic, codec):
    topic = new_topic(config={"compression.type": codec, "message.timestamp.type": "LogAppendTime"})
    produce(broker, topic, varied(2000), linger_ms=50)
    assert len(assert_equals_stock_poll(broker, topic)) > 1800


def test_mixed_codecs_of_kafka_python(broker, topic):
    for codec in [None, *CODECS]:
        with KafkaProducer(bootstrap_servers=broker.address, compression_type=codec, linger_ms=20) as client:
            for n in range(100):
                client.send(topic, event(n))
    assert len(assert_equals_stock_poll(broker, topic)) == 500


def test_aborted_and_open_transactions_are_left_out(broker, topic):
    clients = [producer(broker, transactional_id=f"{topic}-{n}", retry_backoff_ms=5) for n in range(2)]
    committed = []
    for client in clients:
        client.init_transactions()
        client.list_topics(topic)
    for turn in range(4):  # two producers' transactions overlap, and end in each combination
        for client in clients:
            client.begin_transaction()
        for part in range(4):
            numbers = range(1000 * turn + 100 * part, 1000 * turn + 100 * part + 20)
            for number in numbers:
                clients[part % 2].produce(topic, event(number))
            clients[part % 2].flush()
            committed += numbers if turn >> part % 2 & 1 else []
        for n, client in enumerate(clients):
            client.commit_transaction() if turn >> n & 1 else client.abort_transaction()
    wait_for(lambda: len(consume(broker, topic)) == len(committed))
    clients[0].begin_transaction()
    clients[0].produce(topic, event(-1))
    clients[0].flush()
    assert [one.y for one in assert_equals_stock_poll(broker, topic)] == committed
    assert [one.y for one in assert_equals_stock_poll(broker, topic, start=30)] == committed


def test_compacted_topic(broker, new_topic):
    config = {"cleanup.policy": "compact", "segment.ms": "50", "min.cleanable.dirty.ratio": "0"}
    topic = new_topic(config=config)
    records = [{"key": b"%d" % (n if n % 10 == 0 else n % 7), "value": event(n)} for n in range(1000)]
    produce(broker, topic, [*records, {"key": b"20", "value": None}], batch_num_messages=50)
    time.sleep(0.1)  # so that the next record rolls the segment
    produce(broker, topic, [{"key": b"last", "value": event(0)}])
    wait_for(lambda: len(consume(broker, topic)) < 200)
    assert 90 < len(assert_equals_stock_poll(broker, topic, start=15)) < 200
