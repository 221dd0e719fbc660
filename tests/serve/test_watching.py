"""Health, metrics and what the loop publishes."""

import json
import socket
import time
from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_linreg.config.loader import Given
from stream_linreg.daemon.assemble import open_daemon
from stream_linreg.daemon.signals import Stop
from stream_linreg.serve import health, publisher
from stream_linreg.serve.snapshot import Pulse
from stream_linreg.synthetic.demo import DemoSource
from tests.support.cli import events, wait_until
from tests.support.serving import server

NOW = 10_000.0
BUSY = Pulse(NOW, NOW, NOW, True, True, 0, 1000, 5.0, None, None, False)


@pytest.mark.parametrize(
    ("change", "status", "live", "ready"),
    [
        ({}, "learning", True, True),
        ({"active": False}, "idle", True, True),
        ({"progress_at": 0, "lag": 0}, "idle", True, True),
        ({"rejected_in_a_row": 9}, "learning", True, True),
        ({"rejected_in_a_row": 10}, "rejecting", True, False),
        ({"rejected_in_a_row": 2, "events": 2}, "rejecting", True, False),
        ({"connected": False}, "disconnected", True, False),
        ({"progress_at": 0, "caught_up_at": 0, "lag": 7}, "stalled", True, False),
        ({"taken_at": NOW - health.STUCK_SECONDS - 1}, "stuck", False, False),
    ],
)
def test_each_status(change, status, live, ready):
    found = health.judge(replace(BUSY, **change), NOW)
    assert (found.status, found.live, found.ready) == (status, live, ready)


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


def test_the_model_is_copied_only_after_a_change_and_history_is_bounded(monkeypatch):
    monkeypatch.setattr(publisher, "POINT_SECONDS", 1e-9)
    monkeypatch.setattr(publisher, "KEPT_POINTS", 5)
    given = Given({"target": "price", "json": True})
    with open_daemon(given, [], Stop(), lambda model, _: DemoSource(model, 0, 300, 1e9)) as daemon:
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
