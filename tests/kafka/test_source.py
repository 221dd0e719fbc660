import json
import random
import time
from contextlib import closing, suppress

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import NewPartitions

from stream_linreg.kafka.source import reader
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings
from tests.support.kafka_reading import open_source, read_all, take, unpack
from tests.support.topics import event, produce, producer, wait_for

DAY = 86_400_000


def spread(numbers, partitions):
    return [{"value": event(n), "partition": n % partitions} for n in numbers]


def committed(broker, group, topic, partitions=1):
    """None while the group's coordinator is still starting."""
    tool = Consumer({"bootstrap.servers": broker.address, "group.id": group})
    with closing(tool), suppress(KafkaException):
        return [one.offset for one in tool.committed([TopicPartition(topic, n) for n in range(partitions)])]


def targets(seen):
    return sorted(one.y for one in seen)


@pytest.mark.parametrize("model", [ModelSettings(), ModelSettings(id="@key")], ids=["as fetched", "by time"])
def test_a_position_after_any_batch_gives_exactly_the_rest(broker, new_topic, model):
    first, second = new_topic(3), new_topic(2)
    produce(broker, first, spread(range(3000), 3), batch_num_messages=70)
    produce(broker, second, spread(range(3000, 4000), 2), batch_num_messages=70)
    options = {"model": model, "until_end": True, "kafka_client": {"max_partition_fetch_bytes": 9000}}
    position, seen, runs = {}, [], 0
    while len(seen) < 4000:
        with open_source(broker, first, second, position=position, **options) as source:
            seen += unpack(wait_for(lambda: source.poll(1)))
            position = json.loads(json.dumps(source.position()))
            assert source.status() == (True, 4000 - len(seen), None, None)
        runs += 1
    assert targets(seen) == list(range(4000))
    assert runs > 2


def test_start_latest_holds_only_without_a_checkpoint(broker, topic):
    produce(broker, topic, map(event, range(5)))
    seen, position = read_all(broker, topic, start="latest")
    assert seen == []
    produce(broker, topic, map(event, range(5, 8)))
    assert targets(read_all(broker, topic, start="latest", position=position)[0]) == [5, 6, 7]


def test_until_end_means_the_end_at_start(broker, topic):
    produce(broker, topic, map(event, range(100)), batch_num_messages=1)
    client = {"max_partition_fetch_bytes": 350}  # so that reading ahead cannot reach the end
    with open_source(broker, topic, until_end=True, kafka_client=client) as source:
        seen = unpack(wait_for(lambda: source.poll(1)))
        produce(broker, topic, map(event, range(100, 110)), batch_num_messages=1)
        assert targets(seen + take(source)) == list(range(100))
        assert source.position()["kafka"][topic]["offsets"] == {"0": 100}


def test_new_partitions_are_read_from_their_beginning(broker, topic, monkeypatch):
    monkeypatch.setattr(reader, "CHECK_SECONDS", 0.2)
    with open_source(broker, topic, start="latest") as source:
        take(source, until=source.position)
        broker.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
        produce(broker, topic, spread(range(30), 3))
        assert targets(take(source, 30)) == list(range(30))


def test_offsets_reach_the_group(broker, new_topic):
    topic = new_topic(2)
    produce(broker, topic, spread(range(11), 2))
    with open_source(broker, topic, group=topic) as source:
        take(source, 11)
        source.committed(source.position())
        wait_for(lambda: committed(broker, topic, topic, 2) == [6, 5])


def test_each_model_has_a_default_group_of_its_own(broker, topic):
    def run(position, end):
        with open_source(broker, topic, position=position, until_end=True) as source:
            take(source)
            source.committed(position := source.position())
            wait_for(lambda: committed(broker, position["kafka_group"], topic) == [end])
        return position

    produce(broker, topic, map(event, range(10)))
    behind, ahead = run({}, 10), run({}, 10)
    produce(broker, topic, map(event, range(90)))
    assert run(ahead, 100)["kafka_group"] == ahead["kafka_group"]
    wait_for(lambda: committed(broker, behind["kafka_group"], topic) == [10])


@pytest.mark.parametrize("commit", [False, True])
def test_records_behind_an_open_transaction_are_lag_until_it_ends(broker, topic, commit):
    holder = producer(broker, transactional_id=topic)
    holder.init_transactions()
    holder.begin_transaction()
    holder.produce(topic, event(50))
    holder.flush()
    produce(broker, topic, map(event, range(50)))
    with open_source(broker, topic, until_end=True) as source:
        assert (take(source), source.status().lag) == ([], 51)
    with open_source(broker, topic) as source:
        assert take(source, until=lambda: source.status().lag == 51) == []
        holder.produce(topic, event(51))
        holder.flush()
        assert take(source, until=lambda: source.status().lag == 52) == []
        holder.commit_transaction() if commit else holder.abort_transaction()
        seen = take(source, until=lambda: source.status().lag == 0)
        assert targets(seen) == list(range(52 if commit else 50))
        # The marker that ends the transaction has an offset too.
        take(source, until=lambda: source.position()["kafka"][topic]["offsets"]["0"] == 53)
        assert source.status().lag == 0


def test_values_of_every_kind(broker, topic, caplog):
    values = [
        event(0) + b"\n" + event(1) + b"\n",
        json.dumps({"x": {"a": 1}, "y": 2}, indent=2).encode(),
        None,
        b'{"a": 1, "y"',
        b"\x00\x00\x00\x00\x07\x02\n\x04",
        b"\n\x05hello\x10\x96\x01",
        event(3),
    ]
    produce(broker, topic, [{"key": b"k", "value": value} for value in values])
    seen, _ = read_all(broker, topic)
    assert [(one.at.split(":")[2], one.y) for one in seen if not one.reject] == [
        ("0", 0),
        ("0#1", 1),
        ("1", 2),
        ("6", 3),
    ]
    broken, avro, protobuf = [one for one in seen if one.reject]
    assert [broken.value, avro.value, protobuf.value] == values[3:6]
    assert (
        "Avro" not in broken.reject and "--schema-registry" in avro.reject and "Protobuf" in protobuf.reject
    )
    assert sum("Avro" in message for message in caplog.messages) == 1


def test_csv_rows(broker, topic):
    produce(broker, topic, [b"1,2,3", b"4,5,6\n7,8,9\n"])
    seen, _ = read_all(broker, topic, input=InputSettings(columns=("a", "y", "b")))
    assert [one.y for one in seen] == [2, 5, 8]


def test_a_backlog_comes_in_order_of_record_time(broker, new_topic):
    events, labels = new_topic(3), new_topic(2)  # the last partition of `events` stays idle
    rng, now = random.Random(1), int(time.time() * 1000)
    times = sorted(rng.sample(range(now - 300 * DAY, now - DAY), 3000))

    def records(delay, value):
        for n, when in enumerate(times):  # partitions of very different density
            yield {"key": b"%d" % n, "value": value, "timestamp": when + delay, "partition": int(n % 10 == 0)}

    produce(broker, events, records(0, b'{"a": 1, "pad": "%s"}' % (b"x" * 200)), batch_num_messages=40)
    produce(broker, labels, records(3_600_000, b'{"y": 1}'), batch_num_messages=40, compression_type="lz4")
    options = {"label_topic": labels, "kafka_client": {"max_partition_fetch_bytes": 20_000}}
    with open_source(broker, events, model=ModelSettings(id="@key"), **options) as source:
        seen = take(source, 6000)
        expected = [
            (when + 3_600_000 * label, label, b"%d" % n) for n, when in enumerate(times) for label in (0, 1)
        ]
        assert [(one.time, one.label, one.key) for one in seen] == sorted(expected)

        produce(broker, labels, [{"key": b"live", "value": b'{"y": 1}'}])
        batch = wait_for(lambda: source.poll(1))
        assert (batch.keys.at(0), batch.block.labels.tolist()) == (b"live", [True])


def test_no_record_is_from_the_future(broker, topic):
    before = time.time_ns() // 1_000_000
    produce(broker, topic, [{"value": event(1), "timestamp": before + ahead} for ahead in (-DAY, 1_800_000)])
    past, future = (one.time for one in read_all(broker, topic)[0])
    assert past == before - DAY
    assert before <= future <= time.time() * 1000
