"""Steers a loop as one of a group: it hands partitions over, and after a lost transaction starts again
from its last commit. The dealings with Kafka themselves are in `kafka.group`."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from typing import TypeVar

from stream_linreg.engine import Predictor
from stream_linreg.errors import StreamLinregError
from stream_linreg.kafka.group.assigned import AssignedSource
from stream_linreg.kafka.group.lease import Lease
from stream_linreg.kafka.group.store import Assignment, TopicStore
from stream_linreg.kafka.group.view import Follower
from stream_linreg.kafka.sink import topic_sinks
from stream_linreg.kafka.transactions import LostError
from stream_linreg.report.logged import LoggedOffsets, LoggedRejects
from stream_linreg.report.reports import Report
from stream_linreg.runtime.learning import Learning
from stream_linreg.runtime.loop import POLL_SECONDS, Loop
from stream_linreg.runtime.signals import Stop
from stream_linreg.runtime.usable import UsableInput
from stream_linreg.settings.tree import Settings

log = logging.getLogger("stream_linreg")
T = TypeVar("T")

# A worker gives up after this many lost transactions with no event committed, unless they are far apart.
MAX_LOSSES = 5
FAR_APART_SECONDS = 3600.0

_BRIEF = ("events", "learned", "left", "rows_in_group")


class Worker:
    """Goes round three states: loading its checkpoint, joining the group, and reading an assignment.

    Only in the last does the loop have a store, so only then is anything committed.
    """

    def __init__(self, stack: ExitStack, settings: Settings, stop: Stop) -> None:
        run, kafka = settings.run, settings.kafka
        self._settings, self._run, self._stop = settings, run, stop
        self._losses, self._lost_at = 0, 0.0
        self._lease = lease = stack.enter_context(
            closing(Lease(kafka, run.checkpoint_every, lambda: stop.requested))
        )
        model = self._unless_stopped(lambda: lease.claim(settings.model_over))
        store = self._unless_stopped(lease.load)
        self._follower = None
        if run.serve == "group" or settings.http.http:
            self._follower = stack.enter_context(closing(Follower(kafka, run.checkpoint_every)))
            self._unless_stopped(self._follower.start)
        self._source = stack.enter_context(
            closing(AssignedSource(kafka, model, settings.input, lease.patience))
        )
        unkept = "are listed by offset; --rejects-topic keeps their bytes and reasons"
        rejects = LoggedRejects(f"go to {kafka.rejects_topic}" if kafka.rejects_topic else unkept)
        stage = Learning(store.engine, settings)
        self.loop = Loop(self._source, stage, {"log": rejects}, UsableInput(None), stop=stop)
        self._resume(store)
        self.loop.every(0, self._advance)
        if self._follower:
            self.loop.every(1.0, self._follower.check)

    def run(self) -> None:
        while True:
            try:
                for _ in self.loop.batches():
                    pass
                if self._loading is not None:
                    raise StreamLinregError("stopped before the last checkpoint was read back; it is intact")
                return self.loop.finish()
            except LostError as error:
                self._go_back(error)

    def report(self) -> Report:
        """What a worker adds to the daemon's report."""
        report: Report = {"worker": self._lease.name, "partitions": self._source.partition_names()}
        if self._follower and (merged := self._follower.latest):
            workers = merged.report["workers"].items()
            brief = {worker: {key: its[key] for key in _BRIEF} for worker, its in workers}
            report["group"] = merged.report | {"workers": brief}
        return report

    @property
    def version(self) -> object:
        return self._source.assignment, self._follower and self._follower.merged_at

    def _group_predictor(self) -> Predictor | None:
        merged = self._follower.latest if self._follower and self._run.serve == "group" else None
        return merged.predictor if merged else None

    def _unless_stopped(self, job: Callable[[], T]) -> T:
        future = self._lease.later(job)
        while not wait([future], POLL_SECONDS).done:
            if self._stop.requested:
                log.info("Stopped before joining the group.")
                raise SystemExit(0)
        return future.result()

    def _advance(self) -> None:
        if self._loading is not None:
            if self._loading.done():
                self._resume(self._loading.result())
        elif self._source.assignment is None:
            if self._joining.done():
                self._begin(self._joining.result())
        elif self._lease.member.must_rejoin():
            self._hand_over()

    def _resume(self, store: TopicStore) -> None:
        self._store, self._events_at_loss = store, store.engine.events
        self._loading: Future[TopicStore] | None = None
        self.loop.stage = Learning(store.engine, self._settings, self._group_predictor)
        self.loop.sinks |= topic_sinks(self._lease.kafka, store.transactions)
        if not self._lease.kafka.rejects_topic:
            self.loop.sinks["offsets"] = LoggedOffsets()
        self._joining = self._lease.later(self._lease.join)

    def _begin(self, assignment: Assignment) -> None:
        self._source.take(assignment)
        self._store.begin(assignment)
        target = self._store.engine.settings.target
        self.loop.usable = UsableInput(target, fresh=not assignment.group_has_learned, finite=False)
        self.loop.store = self._store
        self.loop.commit()  # records the starting offsets, and shows the group that this worker is present
        count = len(assignment.partitions)
        log.info("Worker %s has %s partition%s.", self._lease.name, count or "no", "" if count == 1 else "s")

    def _hand_over(self) -> None:
        if self.loop.usable.blocks_checkpoints:
            raise LostError("its partitions move before any event has had the target field")
        self.loop.commit_if_changed()
        self._source.close()
        self.loop.store, self._joining = None, self._lease.later(self._lease.join)

    def _go_back(self, error: LostError) -> None:
        loop, now = self.loop, time.monotonic()
        in_a_row = loop.stage.saved_events == self._events_at_loss and now - self._lost_at < FAR_APART_SECONDS
        self._losses, self._lost_at = (self._losses + 1 if in_a_row else 1), now
        self._events_at_loss = loop.stage.saved_events
        if self._stop.requested:
            raise StreamLinregError(
                f"the last commit may have failed ({error}); if so, its work is done again"
            )
        if self._losses >= MAX_LOSSES and not loop.usable.blocks_checkpoints:
            raise StreamLinregError(
                f"{self._losses} transactions in a row have failed, the last with: {error}. "
                "If checkpoints take too long, raise --worker-timeout or lower --window"
            )
        log.warning("worker %s goes back to its last checkpoint: %s", self._lease.name, error)
        self._source.close()
        loop.store, loop.usable, self._loading = None, UsableInput(None), self._lease.later(self._lease.load)
