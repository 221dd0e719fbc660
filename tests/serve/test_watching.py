"""Health, metrics and what the loop publishes."""

import json
import socket
import time

import httpx
from prometheus_client.parser import text_string_to_metric_families

from stream_linreg.runtime import health
from stream_linreg.runtime.assemble import open_daemon
from stream_linreg.runtime.signals import Stop
from stream_linreg.serve import publisher
from stream_linreg.settings.loader import Given
from stream_linreg.settings.tree import resolve
from stream_linreg.synthetic.demo import DemoSource
from tests.support.cli import cli, events, wait_until
from tests.support.serving import server


def checks(served):
    healthz, readyz = served.get("/healthz"), served.get("/readyz")
    return readyz.json()["status"], healthz.status_code, readyz.status_code


def samples(served):
    families = text_string_to_metric_families(served.get("/metrics").text)
    return {
        (sample.name.removeprefix("stream_linreg_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_a_run_from_idle_through_a_bad_feed_to_a_clean_stop(tmp_path):
    with server("--state", tmp_path, "--id", "id", "--checkpoint-every", 0.1) as served:
        assert checks(served) == ("idle", 200, 200)
        served.feed(events(500) + "junk\n" * 30)
        assert checks(served) == ("rejecting", 200, 503)
        assert [one["at"] for one in served.get("/live").json()["rejects"]] == list(range(530, 520, -1))

        report = served.feed('{"id":1,"a":1,"b":1}\n{"id":2,"a":1,"b":1}\n{"id":1,"y":6}\n')
        assert checks(served)[1:] == (200, 200)
        wait_until(lambda: samples(served)["unsaved",] == 0)
        found = samples(served)
        counts = {"events_total": 533, "learned_total": 501, "rejected_total": 30, "drifts_total": 0}
        for name, value in (counts | {"labels_joined_total": 1, "labels_waiting": 1, "wild": 0}).items():
            assert found[name,] == value
        assert found["alpha",] == report["alpha"]
        assert found["checkpoint_age_seconds",] >= 0
        assert ("lag",) not in found
        for name, model in report["models"].items():
            assert found["r2", name] == model["r2"]

        live = served.get("/live").json()
        last = live["history"][-1]["number"]
        newer = served.get("/live", params={"after": f"{live['run']}-{last}"}).json()["history"]
        assert all(point["number"] > last for point in newer)
        assert served.get("/live", params={"after": f"0-{last}"}).json()["history"][0]["number"] == 1

        served.process.terminate()
        assert served.process.wait() == 0
        assert json.loads(served.process.stdout.read())["models"]["sgd"] == report["models"]["sgd"]


def test_without_a_broker_it_is_live_and_not_ready(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with server("--kafka", address, "--topic", "events", "--state", tmp_path) as served:
            assert checks(served) == ("disconnected", 200, 503)
            assert samples(served)["status", "disconnected"] == 1


def test_a_worker_that_waits_for_kafka_answers_at_once(spawn):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        kafka = ("--kafka", f"127.0.0.1:{closed.getsockname()[1]}", "--topic", "events", "--group", "g")
        worker = spawn("run", *kafka, "--worker", "w", "--http", "127.0.0.1:0")
        line = worker.stderr.readline()
        assert b"health checks answer" in line
        with httpx.Client(base_url=line.split()[-1].decode(), timeout=60, trust_env=False) as client:
            assert checks(client) == ("disconnected", 200, 503)
            assert samples(client)["status", "disconnected"] == 1
            assert client.post("/predict", json={}).status_code == 503
            assert client.get("/").status_code == 200
        worker.terminate()
        assert worker.wait(60) == 0


def test_a_resumed_frozen_run_says_so_and_counts_from_its_own_start(tmp_path):
    cli("run", "--state", tmp_path, input=events(500))
    with server("--state", tmp_path, "--freeze") as served:
        assert samples(served)["events_total",] == 0
        served.process.stdin.write(events(20).encode())
        served.process.stdin.flush()
        assert served.report_when(lambda report: report["events"] == 520)["health"]["status"] == "frozen"
        found = samples(served)
        assert (found["events_total",], found["passed_over_total",], found["learned_total",]) == (20, 20, 0)


def test_the_model_is_copied_only_after_a_change_and_history_is_bounded(monkeypatch):
    monkeypatch.setattr(publisher, "POINT_SECONDS", 1e-9)
    monkeypatch.setattr(publisher, "KEPT_POINTS", 5)
    settings = resolve(Given({"target": "price", "json": True}), [])
    with open_daemon(settings, Stop(), lambda _, model, __: DemoSource(model, 0, 300, 1e9)) as daemon:
        watcher = publisher.Publisher(daemon)
        first = watcher.latest
        for _ in range(20):
            watcher.publish()
        assert watcher.latest.figures is first.figures
        assert [point.number for point in watcher.latest.history] == [17, 18, 19, 20, 21]
        daemon.run()
        watcher.publish()
    assert watcher.latest.predictor.describe()["learned"] == 300
    assert (first.figures["events"], first.predictor) == (0, None)
    later = time.monotonic() + health.STUCK_SECONDS + 1
    assert health.judge(watcher.latest.pulse, later) == health.STUCK


def test_alerts_and_quantiles_are_in_the_metrics_and_answers_are_explained():
    with server("--alert", 6, "--quantiles", 0.9, "--explain") as served:
        report = served.feed(events(500) + '{"a":1,"b":1,"y":99}\n')
        found, of_level = samples(served), report["served"]["quantiles"]["0.9"]
        assert (found["alerts_total",], found["alerts_active",], found["passed_over_total",]) == (1, 1, 1)
        assert (found["quantile_coverage", "0.9"], found["quantile_pinball", "0.9"]) == tuple(
            of_level.values()
        )
        response = served.post("/predict", json={"a": 1, "b": 1})
        answer = response.json()
        assert abs(answer["base"] + sum(answer["parts"].values()) - answer["y_pred"]) < 1e-9
        assert answer["q"]["0.9"] > answer["y_pred"] and response.text.count('"model"') == 1
