"""One word for how the daemon is doing. `judge` alone decides it, for reports, the log and HTTP alike.

Health checks need no token, so nothing here holds text from the input.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple

# STUCK_SECONDS is longer than a first compilation, or the widest model's refit.
STUCK_SECONDS = 120
STALLED_SECONDS = 60
IDLE_SECONDS = 5
REJECTED_IN_A_ROW = 10


class Health(NamedTuple):
    status: str
    detail: str
    well: bool = True  # false where somebody should look
    ready: bool = True
    live: bool = True  # false where a restart may help

    def brief(self) -> dict[str, object]:
        """As a report has it."""
        return {"status": self.status, "detail": self.detail, "well": self.well}


LEARNING = Health("learning", "events are arriving")
PREDICTING = Health("predicting", "events are arriving, and no label is overdue")
FROZEN = Health("frozen", "events are arriving, and --freeze keeps them from being learned")
IDLE = Health("idle", "waiting for events")
# Still ready: the model is intact, and taking it out of service would not bring the labels back.
UNLABELLED = Health("unlabelled", "events have kept coming, but no labels, so nothing is learned", False)
STARTING = Health("starting", "the model and the input are being opened", False, False)
REJECTING = Health("rejecting", "all of the latest events were rejected", False, False)
DISCONNECTED = Health(
    "disconnected", "no Kafka broker answers, or the schema registry does not", False, False
)
STALLED = Health(
    "stalled",
    f"records wait, and none was read for {STALLED_SECONDS} s; is a producer's transaction open?",
    False,
    False,
)
STUCK = Health(
    "stuck", f"the loop has not turned for {STUCK_SECONDS} s; is an output blocked?", False, False, False
)
ALL = (LEARNING, PREDICTING, FROZEN, IDLE, UNLABELLED, STARTING, REJECTING, DISCONNECTED, STALLED, STUCK)

WORKER_STARTING = DISCONNECTED._replace(detail="Kafka has not yet given this worker its saved state")
STOPPED = Health("stopped", "the run has ended")  # only in a final report


@dataclass(frozen=True)
class Pulse:
    """How the loop is doing. Moments are by `time.monotonic`, and -inf for never."""

    taken_at: float
    progress_at: float  # the last event
    learned_at: float
    caught_up_at: float  # the last moment with no backlog, or with progress on it
    connected: bool
    frozen: bool
    labels_overdue: bool
    rejected_in_a_row: int
    events: int  # in the model's life
    counts: dict[str, int]  # in this process
    lag: int | None
    checkpointed_at: float | None  # seconds since 1970
    unsaved: bool

    @property
    def checkpoint_age(self) -> float | None:
        return None if self.checkpointed_at is None else round(time.time() - self.checkpointed_at, 3)

    def figures(self, rate: float) -> dict[str, float]:
        """Its part of a report."""
        figures = {"events_per_s": rate, "lag": self.lag, "checkpoint_age_s": self.checkpoint_age}
        return {key: value for key, value in figures.items() if value is not None}


def judge(pulse: Pulse, now: float) -> Health:
    if now - pulse.taken_at > STUCK_SECONDS:
        return STUCK
    if not pulse.connected:
        return DISCONNECTED
    # The rest is judged as of the pulse: a loop that is busy with one long step is not idle.
    if pulse.taken_at - pulse.caught_up_at > STALLED_SECONDS:
        return STALLED
    if pulse.rejected_in_a_row and pulse.rejected_in_a_row >= min(REJECTED_IN_A_ROW, pulse.events):
        return REJECTING
    if pulse.labels_overdue:
        return UNLABELLED
    if pulse.taken_at - pulse.progress_at >= IDLE_SECONDS:
        return IDLE
    if pulse.frozen:
        return FROZEN
    return LEARNING if pulse.taken_at - pulse.learned_at < IDLE_SECONDS else PREDICTING
