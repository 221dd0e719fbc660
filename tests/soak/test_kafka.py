"""SOAK_KAFKA_SECONDS (20 minutes) of SOAK_KAFKA_RATE (10,000) events a second, through kills and restarts."""

import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.broker import Broker
from tests.support.cli import cli
from tests.support.soaking import UntidyStream, Watch, assert_still_accurate, needs_proc
from tests.support.topics import produce

pytestmark = [pytest.mark.soak, needs_proc]

SECONDS = float(os.environ.get("SOAK_KAFKA_SECONDS", "1200"))
RATE = int(os.environ.get("SOAK_KAFKA_RATE", "10000"))
PARTITIONS = 6


def paced(buffers, size, enough):
    """Until told to stop. After an outage it does not make up for lost time."""
    for buffer in buffers:
        due = time.monotonic() + size / RATE
        yield from buffer.splitlines()
        if enough.wait(max(due - time.monotonic(), 0)):
            return


def test_kills_and_broker_restarts_lose_and_leak_nothing(spawn, tmp_path):
    """Kills fill the first half. One process lives through the second, so that a leak has time to show."""
    stream = UntidyStream(int(2 * SECONDS * RATE))
    buffers, enough, rng, samples = iter(stream), threading.Event(), random.Random(0), []
    every = min(SECONDS / 200, 1)
    with Broker() as broker, ThreadPoolExecutor(1) as pool:
        topic = broker.create_topic("events", PARTITIONS)
        command = ["run", "--kafka", broker.address, "--topic", topic, "--state", tmp_path, "--json"]

        def live(seconds, restarts):
            process = spawn(*command, "--report-every", every, "--checkpoint-every", every, stderr=None)
            watch = Watch(process, tmp_path)
            for _ in range(restarts):
                time.sleep(seconds / (restarts + 1))
                broker.restart()
            time.sleep(seconds / (restarts + 1))
            assert process.poll() is None
            process.kill()
            watch.join()
            samples.extend(watch.samples)
            return watch

        produce(broker, topic, next(buffers).splitlines())
        cli(*command, "--until-end")  # compiles, if need be
        writer = pool.submit(
            produce, broker, topic, paced(buffers, stream.size, enough), compression_type="lz4"
        )
        try:
            kills, half_time = 0, time.monotonic() + SECONDS / 2
            while time.monotonic() < half_time:
                live(rng.uniform(0.2, min(SECONDS / 8, 30)), restarts=kills % 5 == 2)
                kills += 1
            survivor = live(SECONDS / 2, restarts=max(int(SECONDS // 240), 1))
        finally:
            enough.set()
        writer.result()
        report = cli(*command, "--until-end").report

    print(f"\n{stream.sent:,} events, {kills + 1} kills")
    stream.assert_counted(report)
    assert survivor.report["events"] >= stream.sent - RATE * SECONDS / 8, "it did not recover from a restart"
    assert_still_accurate(samples)
    survivor.assert_flat()
