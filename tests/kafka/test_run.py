"""`stream-linreg run` as a real process on a real broker."""

import json
import random
import threading
import time

import numpy as np
import pytest

from tests.support.broker import free_ports
from tests.support.cli import cli, events, finish, start, wait_until
from tests.support.panels import panel
from tests.support.saved_formats import lines as lines_of
from tests.support.topics import consume, event, produce, saved_events

PARTITIONS = 6
DAY = 86_400_000


def run_on(broker, topic, state):
    return ["run", "--kafka", broker.address, "--topic", topic, "--state", state, "--json"]


def test_one_partition_is_bit_identical_to_stdin(broker, topic, tmp_path):
    lines = events(25_000).encode().splitlines()
    lines[77] = b"{poison"
    command = [*run_on(broker, topic, tmp_path), "--until-end"]
    produce(broker, topic, lines[:12_345], compression_type="zstd")
    cli(*command)
    produce(broker, topic, [b"\n".join(lines[12_345:13_000]), *lines[13_000:]])
    ours, piped = cli(*command).report, cli("run", "--json", input=b"\n".join(lines)).report
    assert ours["models"]["sgd"] == piped["models"]["sgd"]
    assert ours["models"]["ridge"]["coef"] == piped["models"]["ridge"]["coef"]
    assert (ours["learned"], ours["rejected"], ours["lag"]) == (24_999, 1, 0)


@pytest.mark.parametrize(("kills", "restart"), [(4, False), pytest.param(50, True, marks=pytest.mark.soak)])
def test_every_event_is_learned_once_through_kills(broker, new_topic, tmp_path, kills, restart):
    topic, predictions, rng = new_topic(PARTITIONS), new_topic(), random.Random(kills)
    targets, enough = [], threading.Event()

    def live():
        noise = random.Random(0)
        while not enough.wait(0.005):
            for _ in range(10):
                targets.append(noise.randrange(10**6))
                yield {"value": event(targets[-1]), "partition": noise.randrange(PARTITIONS)}

    writer = threading.Thread(
        target=produce, args=(broker, topic, live()), kwargs={"compression_type": "lz4"}
    )
    writer.start()
    command = [
        *run_on(broker, topic, tmp_path),
        "--predictions-topic",
        predictions,
        "--checkpoint-every",
        0.05,
    ]
    try:
        for kill in range(kills):
            before = saved_events(tmp_path)
            process = start(*command)
            try:
                if rng.random() < 0.8:  # else it dies while starting
                    wait_until(lambda before=before: saved_events(tmp_path) > before, process)
                if restart and kill == kills // 2:
                    broker.restart()
                    before = len(targets)
                    wait_until(lambda before=before: saved_events(tmp_path) > before, process)
                time.sleep(rng.uniform(0, 0.5))
            finally:
                process.kill()
            finish(process, status=-9)
    finally:
        enough.set()
        writer.join()

    report = cli(*command, "--until-end").report
    assert report["learned"] == report["events"] == len(targets)
    assert report["y_mean"] == pytest.approx(np.mean(targets), rel=1e-12)
    predicted = {one["at"]: one["y"] for one in (json.loads(m.value()) for m in consume(broker, predictions))}
    assert sorted(predicted.values()) == sorted(targets)


def test_a_backlog_of_labels_expires_nothing(broker, new_topic, tmp_path):
    topic, labels, count = new_topic(3), new_topic(2), 6000
    first = int(time.time() * 1000) - 100 * DAY

    def records(partitions, delay, value):
        for n in range(count):
            when = first + n * 90 * DAY // count + delay
            yield {"key": b"%d" % n, "value": value(n), "timestamp": when, "partition": n % partitions}

    produce(broker, topic, records(3, 0, lambda n: b'{"a": %d}' % (n % 10)), batch_num_messages=100)
    produce(broker, labels, records(2, DAY, lambda n: b'{"y": %d}' % (n % 10 * 3)), batch_num_messages=100)
    (config := tmp_path / "small.toml").write_text("[kafka_client]\nmax_partition_fetch_bytes = 10000\n")
    joining = ["--label-topic", labels, "--id", "@key", "--config", config, "--until-end"]
    report = cli(*run_on(broker, topic, tmp_path / "state"), *joining).report
    assert report["learned"] == count
    assert report["models"]["ridge"]["coef"]["a"] == pytest.approx(3, rel=1e-2)


def test_sigterm_while_waiting_for_a_broker(tmp_path):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    process = start(
        "run", "--kafka", address, "--topic", "t", "--predictions-topic", "p", "--state", tmp_path
    )
    assert any(b"does not answer" in line for line in process.stderr)
    process.terminate()
    assert finish(process).report["events"] == 0


def test_output_waits_through_an_outage_unless_sigterm_comes(broker, new_topic, tmp_path):
    def sending(topic):
        sink = ["--kafka", broker.address, "--predictions-topic", topic, "--predictions", "-"]
        return start("run", *sink, "--state", tmp_path / topic, "--checkpoint-every", 0.05)

    def feed(process, lines):
        process.stdin.write(lines.encode())
        process.stdin.flush()

    topics = [new_topic(), new_topic()]
    patient, stopped = processes = [sending(topic) for topic in topics]
    try:
        for process, topic in zip(processes, topics, strict=True):
            feed(process, events(10))
            wait_until(lambda topic=topic: saved_events(tmp_path / topic) == 10, process)
        broker.stop()
        for process in processes:
            feed(process, events(1, first=11))
            assert all(process.stdout.readline() for _ in range(11))
        stopped.terminate()
        assert "not acknowledged" in finish(stopped, status=1).stderr
        assert [saved_events(tmp_path / topic) for topic in topics] == [10, 10]
        broker.start()
        finish(patient)
    finally:
        broker.start()
        for process in processes:
            process.kill()
    assert saved_events(tmp_path / topics[0]) == 11
    assert [json.loads(message.value())["at"] for message in consume(broker, topics[0])] == list(range(1, 12))


def test_a_records_own_key_and_time_serve_a_forecast(broker, new_topic, tmp_path):
    topic, labels, events = new_topic(), new_topic(), panel(100)
    own = [{"key": event["k"], "timestamp": event["t"] * 1000} for event in events]
    produce(
        broker,
        topic,
        [at | {"value": json.dumps({"id": i, "x": events[i]["x"]})} for i, at in enumerate(own)],
    )
    told = (json.dumps({"id": i, "y": event["y"]}) for i, event in enumerate(events))
    produce(
        broker,
        labels,
        [{"value": v, "timestamp": at["timestamp"] + 1} for v, at in zip(told, own, strict=True)],
    )
    flags = ("--time", "@time", "--key", "@key", "--horizon", "2h", "--id", "id", "--label-topic", labels)
    ours = cli(*run_on(broker, topic, tmp_path), *flags, "--until-end").report
    piped = cli("run", "--time", "t", "--key", "k", "--horizon", "2h", input=lines_of(events)).report
    assert (ours["learned"], ours["keys"]["held"], ours["time"]) == (300, 3, piped["time"])
    assert ours["served"]["rmse"] == pytest.approx(piped["served"]["rmse"], rel=0.05)
