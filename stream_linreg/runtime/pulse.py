"""Takes the loop's pulse from the engine's counts, so that it costs nothing per event."""

import math
from collections import Counter

from stream_linreg.arrays import Outcome
from stream_linreg.engine import Engine
from stream_linreg.ports import Batch, Sink, Status
from stream_linreg.runtime.health import Pulse

# Labels are overdue when events have come without any for this long, and twice as long as is usual.
OVERDUE_SECONDS = 60.0
OVERDUE_EVENTS = 10

# The longest pause in labels counts as usual until this many times its length has passed. So a nightly
# pause is always remembered, and a single outage is forgotten.
_PAUSE_MEMORY = 4


def _counts(engine: Engine) -> Counter[str]:
    """The engine's counts that never fall."""
    labels = {
        f"labels_{name}": count for name, count in engine.labels.items() if name not in ("waiting", "early")
    }
    return Counter({"passed_over": 0} | engine.troubles | engine.counts | labels)


class PulseTaker(Sink):
    """As a sink, it counts the rejected events that come in a row."""

    def __init__(self, engine: Engine, frozen: bool, now: float) -> None:
        self._engine, self._frozen = engine, frozen
        self._seen = _counts(engine)
        self._totals = Counter(dict.fromkeys(self._seen, 0))
        self._progress_at = self._learned_at = -math.inf
        self._caught_up_at, self._lag = now, 0
        self._rejected_in_a_row = 0
        self._unlearned, self._pause_began = 0, now  # events since the last learned, and when they began
        self._usual_pause, self._usual_at = engine.longest_label_pause(), now

    def write(self, batch: Batch, outcome: Outcome) -> None:
        size, rejects = len(batch.block), outcome.rejects
        trailing = size if len(rejects) == size else 0
        while size - 1 - trailing in rejects:
            trailing += 1
        self._rejected_in_a_row = trailing + (self._rejected_in_a_row if trailing == size else 0)

    def follow(self, engine: Engine, now: float) -> None:
        """A worker that goes back to a commit has a new engine, with lower counts. The totals go on."""
        if engine is not self._engine:
            self._count(now)
            self._engine, self._seen = engine, _counts(engine)

    def pulse(self, source: Status, checkpointed_at: float | None, unsaved: bool, now: float) -> Pulse:
        self._count(now)
        lag = source.lag or 0
        if not source.connected or not lag or lag < self._lag or self._progress_at == now:
            self._caught_up_at = now
        self._lag = lag
        patience = max(OVERDUE_SECONDS, 2 * self._usual_pause)
        return Pulse(
            taken_at=now,
            progress_at=self._progress_at,
            learned_at=self._learned_at,
            caught_up_at=self._caught_up_at,
            connected=source.connected,
            frozen=self._frozen,
            labels_overdue=self._lacks_labels() and self._progress_at - self._pause_began >= patience,
            rejected_in_a_row=self._rejected_in_a_row,
            events=self._engine.events,
            counts=dict(self._totals),
            lag=source.lag,
            checkpointed_at=checkpointed_at,
            unsaved=unsaved,
        )

    def warnings(self, pulse: Pulse, final: bool) -> list[str]:
        """A run too short for its labels to be overdue is still told if it learned nothing at all."""
        settings = self._engine.settings
        in_vain = final and self._lacks_labels() and not self._totals["learned"] and not settings.id
        if not pulse.labels_overdue and not in_vain:
            return []
        remedy = (
            "Check that labels are still sent, under this name and with their events' ids."
            if settings.id
            else "If the field has a new name, change it back; if labels come later, join them with --id."
        )
        return [f"{settings.target}: no label in the last {self._unlearned:,} events. {remedy}"]

    def _count(self, now: float) -> None:
        counts = _counts(self._engine)
        new, self._seen = counts - self._seen, counts
        self._totals.update(new)
        if new["events"]:
            self._progress_at = now
        if new["learned"]:
            pause = now - self._pause_began if self._unlearned else 0.0
            if pause > self._usual_pause or now - self._usual_at > _PAUSE_MEMORY * self._usual_pause:
                self._usual_pause, self._usual_at = pause, now
            self._learned_at, self._unlearned = now, 0
        else:
            if not self._unlearned:
                self._pause_began = now
            self._unlearned += new["events"] - new["rejected"]

    def _lacks_labels(self) -> bool:
        if self._frozen or self._unlearned < OVERDUE_EVENTS:
            return False
        # Nobody knows how late the first label will be, until an event has waited as long as it may.
        labels = self._engine.labels
        if not labels.get("waiting") or self._totals["learned"]:
            return True
        return bool(labels["joined"] or labels["expired"])
