"""The peers' programs for typed formats: `python format_peers.py PEER FORM JOB`, where JOB is JSON.

Each predicts and then learns that many events, and prints the count and how long its loop took.
"""

import base64
import json
import sys
import time
from types import SimpleNamespace

from kafka_peers import fast_consumer


def registered(job):
    from confluent_kafka.schema_registry import SchemaRegistryClient

    client = SchemaRegistryClient({"url": job.url})
    return client, client.get_latest_version(f"{job.topic}-value").schema.schema_str


def descriptor_of(text):
    from google.protobuf import descriptor_pool, timestamp_pb2  # noqa: F401 (the schema imports it)

    return descriptor_pool.Default().AddSerializedFile(base64.b64decode(text)).message_types_by_name["Event"]


def river(form, job):
    from confluent_kafka.serialization import SerializationContext
    from river import linear_model, metrics, preprocessing

    (client, schema), context = registered(job), SerializationContext(job.topic, "value")
    if form == "avro":
        from confluent_kafka.schema_registry.avro import AvroDeserializer

        deserialize, get = AvroDeserializer(client), dict.__getitem__
    else:
        from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
        from google.protobuf.message_factory import GetMessageClass

        deserialize, get = ProtobufDeserializer(GetMessageClass(descriptor_of(schema))), getattr
    model, r2 = preprocessing.StandardScaler() | linear_model.LinearRegression(), metrics.R2()
    consumer, count, start = fast_consumer(job.address, job.topic, job.partitions), 0, None
    while count < job.events:
        messages = consumer.consume(min(1000, job.events - count))
        start = start or time.perf_counter()
        for message in messages:
            event = deserialize(message.value(), context)
            x, y = (
                {name: get(event, name) for name in job.features} | {get(event, "shop"): 1},
                get(event, "y"),
            )
            r2.update(y, model.predict_one(x))
            model.learn_one(x, y)
        count += len(messages)
    return count, start


def bank_and_columns(job):
    import polars as pl
    import polars_online as po

    shops = {shop: pl.col("shop").eq_missing(shop).cast(pl.Float64) for shop in job.shops}
    spec = po.spec.sgd("sgd", targets=["y"], features=[*job.features, *shops], half_life=float("inf"))
    return po.ModelBank([spec]), lambda frame: frame.select("y", *job.features, **shops)


def polars_online(form, job):
    """From Kafka, a chunk is decoded and learned on another thread while the next is gathered."""
    from concurrent.futures import ThreadPoolExecutor

    import polars as pl

    (bank, columns), start = bank_and_columns(job), time.perf_counter()
    if form == "parquet":
        return sum(
            map(len, bank.fit_predict_batches(columns(pl.scan_parquet(job.path)), chunk_size=100_000))
        ), start
    schema = registered(job)[1]
    if form == "avro":
        import pyruhvro

        prefix, decode = 5, lambda values: pyruhvro.deserialize_array(values, schema)
    else:
        import ptars

        descriptor = descriptor_of(schema)
        handler = ptars.HandlerPool([descriptor.file]).get_for_message(descriptor)
        prefix, decode = 6, handler.list_to_record_batch

    def learn(values):
        return len(bank.fit_predict(columns(pl.from_arrow(decode(values))))) if values else 0

    consumer = fast_consumer(job.address, job.topic, job.partitions)
    with ThreadPoolExecutor(1) as learner:
        taken, learned, pending = 0, 0, learner.submit(learn, [])
        while taken < job.events:
            values = [
                message.value()[prefix:] for message in consumer.consume(min(20_000, job.events - taken))
            ]
            taken, learned = taken + len(values), learned + pending.result()
            pending = learner.submit(learn, values)
        return learned + pending.result(), start


if __name__ == "__main__":
    peer, form, text = sys.argv[1:]
    count, start = {"river": river, "polars-online": polars_online}[peer](
        form, SimpleNamespace(**json.loads(text))
    )
    print(json.dumps({"learned": count, "loop_seconds": time.perf_counter() - start}))
