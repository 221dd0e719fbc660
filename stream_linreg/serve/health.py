"""One word for how the daemon is doing. It needs no token, so it holds nothing of the user's."""

from typing import NamedTuple

from stream_linreg.serve.snapshot import Pulse

# Longer than a first compilation, or the widest model's refit.
STUCK_SECONDS = 120
STALLED_SECONDS = 60
IDLE_SECONDS = 5
REJECTED_IN_A_ROW = 10


class Health(NamedTuple):
    status: str
    detail: str
    live: bool  # false where a restart may help
    ready: bool


LEARNING = Health("learning", "events are arriving", True, True)
IDLE = Health("idle", "waiting for events", True, True)
REJECTING = Health("rejecting", "all of the latest events were rejected", True, False)
DISCONNECTED = Health("disconnected", "no Kafka broker answers", True, False)
STALLED = Health("stalled", f"records wait, and none was read for {STALLED_SECONDS} s", True, False)
STUCK = Health("stuck", f"the loop has not turned for {STUCK_SECONDS} s; is an output blocked?", False, False)
ALL = (LEARNING, IDLE, REJECTING, DISCONNECTED, STALLED, STUCK)


def judge(pulse: Pulse, now: float) -> Health:
    if now - pulse.taken_at > STUCK_SECONDS:
        return STUCK
    if not pulse.connected:
        return DISCONNECTED
    if pulse.rejected_in_a_row and pulse.rejected_in_a_row >= min(REJECTED_IN_A_ROW, pulse.events):
        return REJECTING
    # Judged as of the pulse: a loop that is busy with one long step is not idle.
    if pulse.taken_at - pulse.caught_up_at > STALLED_SECONDS:
        return STALLED
    return LEARNING if pulse.active and pulse.taken_at - pulse.progress_at < IDLE_SECONDS else IDLE
