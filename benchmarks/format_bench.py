"""Typed formats, as whole processes: `python -m benchmarks.format_bench --events N --peer-python PATH`.

Prints one JSON object a row. The broker and the registry share the machine's cores with each program.
"""

import argparse
import json
import os
import sys
import tempfile

from benchmarks.kafka_bench import PARTITIONS, US
from benchmarks.runner import expect, measure
from benchmarks.workspace import HERE
from tests.support.broker import Broker
from tests.support.schema_registry import SchemaRegistry

RIVER_EVENTS = 50_000  # a prefix, whose loop time is scaled to the whole
DECODERS = {"avro": "pyruhvro", "protobuf": "ptars"}


def made(*arguments):
    layout = measure([sys.executable, "-m", "benchmarks.format_inputs", *arguments])[1]
    os.sync()  # or a checkpoint's fsync would wait for it
    return layout


def best(repeats, attempt):
    return min((attempt() for _ in range(repeats)), key=lambda figures: figures["seconds"])


def time_us(events, *flags):
    with tempfile.TemporaryDirectory() as state:
        figures, report, _ = measure([*US, "run", *flags, "--state", state, "--json"], cpu=True)
    expect("events learned", report["learned"], events)
    return {"events": events, **figures}


def time_peer(python, peer, form, events, job):
    count = min(events, RIVER_EVENTS) if peer == "river" else events
    command = [python, HERE / "format_peers.py", peer, form, json.dumps(job | {"events": count})]
    figures, report, _ = measure(command, cpu=True)
    expect(f"events learned by {peer}", report["learned"], count)
    if count < events:
        figures["seconds"] += report["loop_seconds"] * (events / count - 1)
        figures["prefix"] = count
    return {"events": events, **figures}


def parquet_rows(events, python, repeats):
    with tempfile.TemporaryDirectory() as folder:
        job = made("parquet", 1000, path := f"{folder}/events.parquet") | {"path": path}
        time_us(1000, path)  # compiles, if need be
        made("parquet", events, path)
        yield "Parquet", "stream-linreg", best(repeats, lambda: time_us(events, path))
        yield (
            "Parquet",
            "polars-online",
            best(repeats, lambda: time_peer(python, "polars-online", "parquet", events, job)),
        )


def kafka_rows(broker, url, form, events, python, repeats):
    def filled(topic, count):
        job = made(form, count, broker.address, broker.create_topic(topic, PARTITIONS), url)
        registry = ["--schema-registry", url] * (form != "json")
        return job, ["--kafka", broker.address, "--topic", topic, "--until-end", *registry]

    time_us(1000, *filled(f"warm-{form}", 1000)[1])
    job, flags = filled(form, events)
    job |= {"address": broker.address, "topic": form, "partitions": PARTITIONS, "url": url}
    yield form, "stream-linreg", best(repeats, lambda: time_us(events, *flags))
    if form in DECODERS:
        yield form, "confluent-kafka + river", time_peer(python, "river", form, events, job)
        figures = best(repeats, lambda: time_peer(python, "polars-online", form, events, job))
        yield form, f"{DECODERS[form]} + polars-online", figures


def rows(events, python, repeats):
    yield from parquet_rows(2 * events, python, repeats)
    with Broker() as broker, SchemaRegistry() as registry:
        for form in ("json", *DECODERS):
            yield from kafka_rows(broker, registry.url, form, events, python, repeats)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000, help="on Kafka; Parquet has twice as many")
    parser.add_argument("--repeats", type=int, default=2, help="of each timed process; the best counts")
    parser.add_argument("--peer-python", required=True, help="a Python with the packages of peers.txt")
    arguments = parser.parse_args()
    for case, program, figures in rows(arguments.events, arguments.peer_python, arguments.repeats):
        print(json.dumps({"case": case, "program": program, **figures}), flush=True)


if __name__ == "__main__":
    main()
