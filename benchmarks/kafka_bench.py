"""Whole processes on a real broker: `python -m benchmarks.kafka_bench --events N --peer-python PATH`.

Prints one JSON object a row. The broker shares the machine's cores with each program.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.runner import expect, measure
from tests.support.broker import Broker
from tests.support.topics import produce, producer, wait_for

US = [sys.executable, "-m", "stream_linreg"]
PEERS = Path(__file__).with_name("kafka_peers.py")
FEATURES, PARTITIONS = 20, 6
RIVER_EVENTS = 300_000  # a prefix: all of them would take minutes
SINGLE_EVENTS = 1_000_000  # one-record batches are slow to produce
RATE, WARM_UP_EVENTS, LATENCY_EVENTS = 1000, 500, 20_000


def generated(count):
    command = [*US, "generate", "-n", str(count), "--features", str(FEATURES), "--seed", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        yield from map(bytes.rstrip, process.stdout)


def _fill(address, topic, count, options):
    produce(SimpleNamespace(address=address), topic, generated(count), **options)


def filled(broker, topic, count, **options):
    """Filled from another process, since a child's peak memory starts at its parent's."""
    broker.create_topic(topic, PARTITIONS)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(_fill, broker.address, topic, count, options).result()
    return topic


def timed(command, events):
    figures, report, _ = measure(command)
    expect("events learned", report["learned"], events)
    return {"events": events, **figures}


def our_command(broker, topic, state):
    return [*US, "run", "--kafka", broker.address, "--topic", topic, "--state", state, "--json"]


def time_us(broker, topic, events):
    with tempfile.TemporaryDirectory() as state:
        return timed([*our_command(broker, topic, state), "--until-end"], events)


def latencies(broker, count):
    """From the call that produces an event until a consumer has its prediction from another topic."""
    events, predictions = broker.create_topic("paced"), broker.create_topic("paced-predictions")
    values = list(generated(WARM_UP_EVENTS + count))
    sent, received = [], {}
    consumer = Consumer(
        {"bootstrap.servers": broker.address, "group.id": "latency", "fetch.wait.max.ms": 100}
    )

    def receive():
        consumer.assign([TopicPartition(predictions, 0, OFFSET_BEGINNING)])
        while len(received) < len(values) and (message := consumer.poll(120)):
            received.setdefault(int(message.key()), time.perf_counter())

    client = producer(broker, linger_ms=0)
    receiver = threading.Thread(target=receive, daemon=True)
    with tempfile.TemporaryDirectory() as state, closing(consumer):
        command = [*our_command(broker, events, state), "--predictions-topic", predictions]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                receiver.start()
                for number, value in enumerate(values):
                    if number <= 1:  # the first prediction shows that everything is connected
                        wait_for(lambda n=number: len(received) == n, 120)
                        start = time.perf_counter()
                    time.sleep(max(0, start + number / RATE - time.perf_counter()))
                    sent.append(time.perf_counter())
                    client.produce(events, value, b"%d" % number)
                    client.poll(0)
                receiver.join()
            finally:
                process.terminate()
    waits = [1000 * (received[number] - sent[number]) for number in range(WARM_UP_EVENTS, len(values))]
    cuts = statistics.quantiles(waits, n=100, method="inclusive")
    return {"events": count, "p50_ms": round(cuts[49], 2), "p99_ms": round(cuts[98], 2)}


def rows(broker, events, peer_python):
    time_us(broker, filled(broker, "warm-up", 20_000), 20_000)  # compiles, if need be
    topic = filled(broker, "events", events, linger_ms=20)
    yield "kafka", "stream-linreg", time_us(broker, topic, events)
    for program, peer, count in (
        ("kafka-python + river", "river", min(events, RIVER_EVENTS)),
        ("confluent-kafka + polars-online", "polars-online", events),
    ):
        command = [peer_python, PEERS, peer, broker.address, topic, str(PARTITIONS), str(count)]
        yield "kafka", program, timed(command, count)
    count = min(events, SINGLE_EVENTS)
    topic = filled(broker, "single", count, batch_num_messages=1)
    yield "kafka, one-record batches", "stream-linreg", time_us(broker, topic, count)
    yield "kafka latency", "stream-linreg", latencies(broker, min(max(events // 10, RATE), LATENCY_EVENTS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument(
        "--peer-python",
        required=True,
        help="a Python with polars-online, confluent-kafka, river, orjson and kafka-python[crc32c]",
    )
    arguments = parser.parse_args()
    with Broker() as broker:
        for case, program, figures in rows(broker, arguments.events, arguments.peer_python):
            print(json.dumps({"case": case, "program": program, **figures}), flush=True)


if __name__ == "__main__":
    main()
