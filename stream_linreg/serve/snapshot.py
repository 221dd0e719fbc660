"""What the loop publishes. Nothing here, or in it, is changed once it is made."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from stream_linreg.engine.predictor import Predictor
from stream_linreg.sinks.reports import Report


class Point(NamedTuple):
    """One moment of the page's charts."""

    number: int  # from 1 in each run
    time: float  # seconds since 1970
    rate: float
    lag: int | None
    alpha: float | None
    r2: dict[str, float | None]


@dataclass(frozen=True)
class Pulse:
    """How the loop is doing. Moments are by `time.monotonic`."""

    taken_at: float
    progress_at: float  # the last event, or else the start
    caught_up_at: float  # the last moment with no backlog, or with progress on it
    active: bool  # whether this run has had an event
    connected: bool
    rejected_in_a_row: int
    events: int
    rate: float
    lag: int | None
    checkpointed_at: float | None  # seconds since 1970
    unsaved: bool

    @property
    def checkpoint_age(self) -> float | None:
        return None if self.checkpointed_at is None else round(time.time() - self.checkpointed_at, 3)


@dataclass(frozen=True)
class Snapshot:
    pulse: Pulse
    figures: Report  # as of the predictor, and so older than the pulse
    predictor: Predictor | None  # None until an event has been learned
    history: tuple[Point, ...]
    rejects: tuple[dict[str, Any], ...]  # the newest first

    def report(self) -> Report:
        pulse = self.pulse
        now = {"events_per_s": pulse.rate, "lag": pulse.lag, "checkpoint_age_s": pulse.checkpoint_age}
        return self.figures | {key: value for key, value in now.items() if value is not None}
