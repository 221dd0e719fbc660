"""The peers' programs: `python kafka_peers.py PEER ADDRESS TOPIC PARTITIONS EVENTS`.

Each predicts and then learns that many events, and prints the count. Neither saves a checkpoint.
"""

import sys


def river_loop(address, topic, partitions, events):
    import orjson
    from kafka import KafkaConsumer, TopicPartition
    from river import linear_model, metrics, preprocessing

    consumer = KafkaConsumer(bootstrap_servers=address, auto_offset_reset="earliest")
    consumer.assign([TopicPartition(topic, number) for number in range(partitions)])
    model = preprocessing.StandardScaler() | linear_model.LinearRegression()
    r2 = metrics.R2()
    for count, record in enumerate(consumer, 1):
        x = orjson.loads(record.value)
        y = x.pop("y")
        r2.update(y, model.predict_one(x))
        model.learn_one(x, y)
        if count == events:
            return count


def fast_consumer(address, topic, partitions):
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    consumer = Consumer(
        {
            "bootstrap.servers": address,
            "group.id": "peer",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "check.crcs": True,
            "fetch.queue.backoff.ms": 1,  # by default a full queue stops fetching for a second
            "max.partition.fetch.bytes": 4 << 20,
        }
    )
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(partitions)])
    return consumer


def polars_online_loop(address, topic, partitions, events):
    """librdkafka prefetches on its threads, and Polars parses and learns a chunk while we gather the next."""
    import json
    from concurrent.futures import ThreadPoolExecutor

    import polars as pl
    import polars_online as po
    from confluent_kafka import Message

    consumer = fast_consumer(address, topic, partitions)
    [first] = consumer.consume(1)
    schema = dict.fromkeys(json.loads(first.value()), pl.Float64)
    features = [name for name in schema if name != "y"]
    bank = po.ModelBank([po.spec.sgd("sgd", targets=["y"], features=features, half_life=float("inf"))])

    def learn(lines):
        return len(bank.fit_predict(pl.read_ndjson(lines, schema=schema)))

    with ThreadPoolExecutor(1) as learner:
        taken, learned, pending = 1, 0, learner.submit(learn, first.value())
        while taken < events:
            messages = consumer.consume(min(20_000, events - taken))
            taken += len(messages)
            lines = b"\n".join(map(Message.value, messages))
            learned += pending.result()
            pending = learner.submit(learn, lines)
        return learned + pending.result()


if __name__ == "__main__":
    peer, address, topic, partitions, events = sys.argv[1:]
    loop = {"river": river_loop, "polars-online": polars_online_loop}[peer]
    print(f'{{"learned": {loop(address, topic, int(partitions), int(events))}}}')
