"""Takes snapshots on the loop's thread. The server's thread reads only `Publisher.latest`."""

import heapq
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from stream_linreg.arrays import Outcome
from stream_linreg.engine import Predictor
from stream_linreg.formats.output.lines import place_of
from stream_linreg.ports import Batch, Sink
from stream_linreg.report.reports import Report
from stream_linreg.report.text import printable
from stream_linreg.runtime.daemon import PULSE_SECONDS, Daemon
from stream_linreg.runtime.health import Health, Pulse, judge
from stream_linreg.serve.choice import REST_SECONDS, choose
from stream_linreg.settings.model import Serve

# A changed model is copied this often, or less often where that would take more of the loop's time.
COPY_SECONDS = 1.0
COPY_SHARE = 0.02

POINT_SECONDS = 1.0
KEPT_POINTS = 3600
KEPT_REJECTS = 10
KEPT_PAIRS = 300
_EXCERPT_BYTES = 2000


class Point(NamedTuple):
    """One moment of the page's charts."""

    number: int  # from 1 in each run
    time: float  # seconds since 1970
    rate: float
    lag: int | None
    alpha: float | None
    r2: dict[str, float | None]


@dataclass(frozen=True)
class Snapshot:
    """Nothing in it is changed once it is made."""

    pulse: Pulse
    rate: float  # events in the last second
    figures: Report  # as of the predictor, and so older than the pulse
    predictor: Predictor | None  # None until an event has been learned
    history: tuple[Point, ...]
    rejects: tuple[dict[str, Any], ...]  # the newest first
    pairs: Sequence[list[float]] = ()  # each a target and its prediction, as of the figures

    def health(self) -> Health:
        return judge(self.pulse, time.monotonic())

    def report(self) -> Report:
        return self.figures | {"health": self.health().brief()} | self.pulse.figures(self.rate)


class LastRejects(Sink):
    """A sink that keeps the last few rejected events."""

    def __init__(self) -> None:
        self.kept: deque[dict[str, Any]] = deque(maxlen=KEPT_REJECTS)

    def write(self, batch: Batch, outcome: Outcome) -> None:
        rejects, originals = outcome.rejects, batch.block.originals
        for event in reversed(heapq.nlargest(KEPT_REJECTS, rejects)):
            original = (originals.at(event) if originals else None) or b""
            self.kept.appendleft(
                {
                    "time": time.time(),
                    "at": place_of(batch.places, event),
                    "reason": printable(rejects[event]),
                    "original": printable(original[:_EXCERPT_BYTES].decode(errors="backslashreplace")),
                    "bytes_cut": max(len(original) - _EXCERPT_BYTES, 0),
                }
            )


class Publisher:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._rejects = LastRejects()
        self._history: tuple[Point, ...] = ()
        self._copied: object = None
        self._figures: Report = {}
        self._predictor: Predictor | None = None
        self._answering: Serve | None = None
        self._pairs: list[list[float]] = []
        self._copy_due = self._counted_at = time.monotonic()
        self._counted, self._rate = 0, 0.0
        self.publish()
        daemon.loop.sinks["http"] = self._rejects
        daemon.loop.every(PULSE_SECONDS, self.publish)

    def publish(self) -> None:
        now = time.monotonic()
        if now >= self._copy_due:
            self._copy_if_changed(now)
        pulse = self._daemon.take_pulse()
        if now - self._counted_at >= POINT_SECONDS:
            events = pulse.counts["events"]
            self._rate = round((events - self._counted) / (now - self._counted_at), 1)
            self._counted, self._counted_at = events, now
            self._add_point(pulse.lag)
        rejects = tuple(self._rejects.kept)
        self.latest = Snapshot(
            pulse, self._rate, self._figures, self._predictor, self._history, rejects, self._pairs
        )

    def _copy_if_changed(self, now: float) -> None:
        rests = self._predictor is not None and now - self.latest.pulse.progress_at >= REST_SECONDS
        version = self._daemon.version, rests
        if version == self._copied:
            return
        cpu, engine = time.thread_time(), self._daemon.engine
        self._figures = self._daemon.report()
        self._pairs = engine.recent_pairs(KEPT_PAIRS).tolist()
        self._answering = choose(None if rests else self._answering, self._figures, engine.settings)
        self._predictor = self._daemon.loop.stage.predictor(self._answering)
        # Copies are rationed once there is a model. The first may compile a kernel, so its cost is ignored.
        if self._copied and self._predictor:
            cost = time.thread_time() - cpu if self.latest.predictor else 0
            self._copy_due = now + max(COPY_SECONDS, cost / COPY_SHARE)
        self._copied = version

    def _add_point(self, lag: int | None) -> None:
        number = self._history[-1].number + 1 if self._history else 1
        r2 = {name: model["r2"] for name, model in self._figures["models"].items()}
        alpha = self._figures["alpha"] if self._predictor else None  # no step has used it yet
        point = Point(number, round(time.time(), 3), self._rate, lag, alpha, r2)
        self._history = (*self._history[1 - KEPT_POINTS :], point)
