"""The daemon in this process, on a real pipe, with its timers shortened."""

import gzip
import json
import logging
import os
import zlib
from contextlib import contextmanager
from functools import partialmethod
from pathlib import Path

import pytest

from stream_linreg.checkpoint.folder import StateFolder
from stream_linreg.engine import Engine
from stream_linreg.errors import InputError, StreamLinregError
from stream_linreg.formats import protocol
from stream_linreg.runtime import health, learning, news, usable
from stream_linreg.runtime import pulse as monitor
from stream_linreg.runtime.signals import Stop
from tests.support.cli import events, newest_checkpoint, read_lines, wait_until
from tests.support.daemons import daemon_of
from tests.support.streams import messy_events


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def on_open_pipe(text, **settings):
    """A daemon that has `text` to read, and then waits for more. Also gives its Stop."""
    read_end, write_end = os.pipe()
    os.write(write_end, text.encode())
    stop = Stop()
    try:
        with daemon_of({"state": "s", **settings}, [f"/dev/fd/{read_end}"], stop) as daemon:
            daemon.loop.every(120, lambda: pytest.fail("the daemon never stopped"))
            yield daemon, stop
    finally:
        os.close(read_end)
        os.close(write_end)


def stop_when(daemon, stop, condition):
    daemon.loop.every(0.005, lambda: setattr(stop, "requested", stop.requested or bool(condition())))
    daemon.run()


def test_a_slow_stream_is_refitted_on_the_timer_and_saved(monkeypatch):
    monkeypatch.setattr(learning, "REFIT_SECONDS", 0.02)
    with on_open_pipe(events(333), checkpoint_every=0.01) as (daemon, stop):

        def refitted_and_saved():
            ridge = daemon.report()["models"]["ridge"]
            return ridge.get("rows") == 333 and not daemon.loop.stage.unsaved

        stop_when(daemon, stop, refitted_and_saved)
    assert newest_checkpoint("s").learned == 333


@pytest.mark.parametrize(
    ("line", "count", "message"),
    [('{"a":1,"price":2}\n', 20, "Fields seen: a, price"), ('{"y":"high"}\n', 1000, "were rejected")],
)
def test_a_new_model_gives_up_on_an_endless_useless_stream(monkeypatch, line, count, message):
    monkeypatch.setattr(usable, "PATIENCE_SECONDS", 0)
    with (
        on_open_pipe(line * count, checkpoint_every=0.01) as (daemon, _),
        pytest.raises(InputError, match=message),
    ):
        daemon.run()
    assert newest_checkpoint("s") is None


def test_a_trained_model_serves_unlabelled_events_without_end(monkeypatch):
    monkeypatch.setattr(usable, "PATIENCE_SECONDS", 0)
    with on_open_pipe(events(50)) as (daemon, stop):
        stop_when(daemon, stop, lambda: daemon.engine.events == 50)
    with on_open_pipe('{"a":1,"b":2}\n' * 20, checkpoint_every=1.1) as (daemon, stop):
        stop_when(daemon, stop, lambda: newest_checkpoint("s").events == 70)
    assert newest_checkpoint("s").learned == 50


@pytest.mark.parametrize(("step", "saved"), [("outputs", False), ("store", False), ("source", True)])
def test_a_failure_at_any_commit_step_loses_and_repeats_nothing(monkeypatch, step, saved):
    def fail(*_):
        raise StreamLinregError("injected")

    Path("in").write_text(events(200))
    given, told = {"state": "s", "predictions": "p"}, []
    with daemon_of(given, ["in"]) as daemon, pytest.raises(StreamLinregError, match="injected"):
        job = daemon.loop
        monkeypatch.setattr(job.source, "committed", told.append)
        steps = {
            "outputs": (job.sinks["predictions"], "sync"),
            "store": (job.store, "save"),
            "source": (job.source, "committed"),
        }
        monkeypatch.setattr(*steps[step], fail)
        daemon.run()
    assert (newest_checkpoint("s") is not None, told) == (saved, [])

    with daemon_of(given, ["in"]) as daemon:
        daemon.run()
    assert StateFolder("s").load().checkpoint.summary.learned == 200
    assert StateFolder("s").model.exists()
    assert [line["at"] for line in read_lines("p")] == list(range(1, 201))


def test_all_before_a_fault_in_a_fast_input_is_written_and_saved(monkeypatch):
    packed = gzip.compress(events(20_000).encode() * 20, 1)
    Path("in.gz").write_bytes(packed[:-100])
    whole_lines = zlib.decompressobj(31).decompress(packed[:-100]).count(b"\n")
    opening = daemon_of({"state": "s", "predictions": "out"}, ["in.gz"])
    with opening as daemon, pytest.raises(InputError, match="truncated"):
        daemon.run()
    learned = newest_checkpoint("s").learned
    assert learned == Path("out").read_bytes().count(b"\n") == pytest.approx(whole_lines, abs=1)


def test_refitting_beside_learning_changes_no_output(monkeypatch):
    monkeypatch.setattr(protocol, "EVENTS_A_PIECE", 500)
    Path("in").write_text("".join(json.dumps(event) + "\n" for event in messy_events(20_000)))
    reports, step = [], Engine.step
    for name, beside in (("overlapped", True), ("in-turn", False)):
        monkeypatch.setattr(Engine, "step", partialmethod(step, beside=beside))
        given = {"predictions": name, "serve": "best", "window": 700, "refit_every": 300}
        with daemon_of(given, ["in"]) as daemon:
            daemon.run()
            reports.append(daemon.engine.report())
    assert Path("overlapped").read_bytes() == Path("in-turn").read_bytes() != b""
    assert reports[0] == reports[1]


def said(caplog, words):
    return [message for message in caplog.messages if words in message]


def test_a_live_daemon_logs_a_renamed_target_and_its_return_once_each(monkeypatch, caplog, capsys):
    caplog.set_level(logging.INFO, "stream_linreg")
    monkeypatch.setattr(monitor, "OVERDUE_SECONDS", 0)
    monkeypatch.setattr(news, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(news, "WATCH_SECONDS", 0.005)
    read_end, write_end = os.pipe()
    stop, renamed = Stop(), events(20).replace('"y"', '"price"')

    def story():
        for text, reached in (
            (events(50), lambda: daemon.engine.events == 50),
            (renamed, lambda: said(caplog, "status is unlabelled") and said(caplog, "y: no label")),
            (renamed, lambda: daemon.engine.events == 90),
            (
                events(5),
                lambda: said(caplog, "No longer unlabelled") and said(caplog, "Cleared: y: no label"),
            ),
        ):
            os.write(write_end, text.encode())
            yield
            while not reached():
                yield
            daemon.take_pulse()
        stop.requested = True

    with daemon_of({"report_every": 0.01}, [f"/dev/fd/{read_end}"], stop) as daemon:
        steps = story()
        daemon.loop.every(0.005, lambda: next(steps, None))
        daemon.loop.every(120, lambda: pytest.fail("the daemon never stopped"))
        daemon.run()
    os.close(read_end)
    os.close(write_end)
    assert (len(said(caplog, "unlabelled")), len(said(caplog, "y: no label"))) == (2, 2)
    statuses = [json.loads(line)["health"]["status"] for line in capsys.readouterr().out.splitlines()]
    assert "unlabelled" in statuses and statuses[-1] == "stopped"


def test_warnings_are_logged_while_it_runs_though_no_report_is_due(monkeypatch, caplog):
    monkeypatch.setattr("stream_linreg.runtime.daemon.REVIEW_SECONDS", 0.01)
    with on_open_pipe(events(50), ignore=["nope"], report_every=1000) as (daemon, stop):
        stop_when(daemon, stop, lambda: said(caplog, "never seen"))
    assert len(said(caplog, "never seen")) == 1


def test_a_stuck_loop_is_logged(monkeypatch, caplog):
    monkeypatch.setattr(health, "STUCK_SECONDS", 0.05)
    monkeypatch.setattr(news, "SETTLE_SECONDS", 0)
    with on_open_pipe("") as (daemon, stop):
        stop_when(daemon, stop, lambda: wait_until(lambda: said(caplog, "status is stuck")))
