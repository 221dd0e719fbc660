"""The engine, whose state is a function of the sequence of events alone."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_linreg.arrays import Block, Bytes, Columns, Flags, Floats, Ints, Outcome, Rows, State
from stream_linreg.config.model import ModelSettings, Serve
from stream_linreg.encode.encoder import Encoded, Encoder
from stream_linreg.encode.tables import GROW, READ, SKIP
from stream_linreg.engine import report
from stream_linreg.engine.predictor import Predictor, outcome_of
from stream_linreg.engine.refits import Refits
from stream_linreg.engine.resuming import check_settings
from stream_linreg.engine.roles import RoleNotices
from stream_linreg.errors import DivergedError
from stream_linreg.learn import kernel, metrics
from stream_linreg.learn import layout as at
from stream_linreg.learn.baseline import RiverBaseline
from stream_linreg.learn.learner import Learner
from stream_linreg.learn.waiting import Waiting
from stream_linreg.solve.refit import Fit

_FLAGS_OF_ACTION = np.zeros(3, np.uint8)
_FLAGS_OF_ACTION[[SKIP, READ, GROW]] = 0, at.PREDICT, at.PREDICT | at.LEARN
_NO_SLOTS, _NO_MEMOS, _NO_RIVER = np.empty(0, np.int64), np.empty((0, 8)), np.empty(0)


class _Span(NamedTuple):
    """Rows for the learner, with the columns as they then were and the refit that follows them."""

    kinds: Bytes
    rows: Rows
    steps: at.Steps
    first: int
    stop: int
    fit: Fit | None


class Engine:
    """After `process` raises, the state is part-way through a block and must not be saved."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.encoder = Encoder(settings)
        self.vocabulary = self.encoder.vocabulary
        self.learner = Learner(settings)
        self.refits = Refits(settings, self.vocabulary)
        self.river = RiverBaseline() if settings.baseline == "river" else None
        self.waiting = Waiting(settings) if settings.id or settings.label_delay else None
        self.events = self.unlabelled = self.rejected = 0
        self.passed_over = 0  # labelled events that came while learning was off
        self.roles = RoleNotices(self.encoder)
        self._drifts_told = 0

    @property
    def learned(self) -> int:
        return self.learner.learned

    @property
    def columns(self) -> Columns:
        return self.vocabulary.columns

    @property
    def refit_is_stale(self) -> bool:
        return self.refits.latest_at != self.learned

    @property
    def rolling_r2(self) -> float | None:
        """The SGD model's, without the cost of a whole report."""
        return metrics.rolling(self.learner.model, at.SGD)["r2"]

    def window_rows(self) -> Rows:
        return self.refits.window.rows(self.refits.schedule.window)

    def process(
        self,
        block: Block,
        serve: Serve = "sgd",
        times: Ints | None = None,
        labels: Flags | None = None,
        learn: bool = True,
    ) -> Outcome:
        """Predict each event, then learn it. `times` and `labels` matter only for late labels."""
        return self.prepare(block, serve, times, labels, learn)()

    def prepare(
        self,
        block: Block,
        serve: Serve = "sgd",
        times: Ints | None = None,
        labels: Flags | None = None,
        learn: bool = True,
    ) -> Callable[[], Outcome]:
        """Encode, buffer and refit. The function given does the rest of `process`, which is the learner's.

        It may run on another thread while the next block is prepared, but beside no other method.
        """
        self.encoder.swap_buffers()
        encoded = self.encoder.screen(block, learn)
        self.roles.note(block)
        spans: list[_Span] = []
        if self.waiting and learn:
            out, rejects = self._process_with_join(self.waiting, block, encoded, serve, times, labels)
        else:
            flags, rejects = _FLAGS_OF_ACTION[encoded.actions], encoded.rejects
            if labels is not None:
                flags[labels] = 0
            steps = self._steps(flags, encoded.y, _NO_SLOTS, _NO_MEMOS)
            fill = self._fill_window if flags.min(initial=at.LEARN) >= at.LEARN else self.encoder.fill
            for rows, first, end in fill(block, encoded):
                spans += self._spans(rows, steps, first, end)
            out = steps.out
        unlabelled = int(np.count_nonzero(np.isnan(encoded.y))) - len(rejects)
        self.events += len(block)
        self.rejected += len(rejects)
        self.unlabelled += unlabelled
        self.passed_over += 0 if learn else len(block) - len(rejects) - unlabelled

        def finish() -> Outcome:
            self._run(spans, serve)
            return outcome_of(out, encoded.y, rejects)

        return finish

    def _fill_window(self, block: Block, encoded: Encoded) -> Iterator[tuple[Rows, int, int]]:
        """Like `Encoder.fill`, for a block that is all learned: its cells go straight into the window."""
        window, first = self.refits.window, 0
        starts, other = np.empty((2, len(block) + 1), np.int64)  # neighbours may differ on the one they share
        while first < len(block):
            until = min(len(block), first + self.refits.next_stop - window.end)
            starts[first] = window.reserve(until - first, self.encoder.most_cells(block, first, until))
            rows = Rows(starts, window.open.columns, window.open.values, encoded.rows.y)
            end = self.encoder.fill_span(block, encoded, rows, first, until)
            if end > first:
                yield rows, first, end
                starts, other, first = other, starts, end

    def _process_with_join(
        self,
        waiting: Waiting,
        block: Block,
        encoded: Encoded,
        serve: Serve,
        times: Ints | None,
        labels: Flags | None,
    ) -> tuple[Floats, dict[int, str]]:
        """All at once, since the next block's join moves the memos that the learner writes."""
        plan, rejects = waiting.plan(block, self.encoder.cells(block), encoded, times, labels)
        steps = self._steps(plan.flags, plan.y, plan.slots, waiting.memos)
        for rows, first, end in self.encoder.fill(block, encoded):
            self._run(self._spans(*waiting.assemble(plan, rows, steps, first, end)), serve)
        return steps.out[:, plan.step_of_event], rejects

    def _steps(self, flags: Any, y: Floats, slots: Ints, memos: Floats) -> at.Steps:
        out = np.full((3 if self.settings.interval else 1, len(flags)), np.nan)
        return at.Steps(flags, y, slots, memos, np.empty(len(flags)) if self.river else _NO_RIVER, out)

    def _spans(self, rows: Rows, steps: at.Steps, first: int, end: int) -> Iterator[_Span]:
        kinds = self.vocabulary.kinds[: len(self.vocabulary.names)].copy()
        if self.river:
            self.river.run(rows, steps, first, end, self.columns)
        for stop, fit in self.refits.take(rows, steps.flags, first, end):
            yield _Span(kinds, rows, steps, first, stop, fit)
            first = stop

    def _run(self, spans: Iterable[_Span], serve: Serve) -> None:
        learner = self.learner
        for kinds, rows, steps, first, stop, fit in spans:
            learner.follow_columns(kinds)
            while first < stop:
                until = -1
                if serve == "best":  # the choice may change where a span of r2_frozen ends
                    until = self.learned + max(1, self.settings.rolling - int(learner.head["in_span"]))
                first = kernel.run_rows(learner.model, rows, steps, first, stop, until, self._lane(serve))
                if learner.head["diverged"]:
                    raise _diverged(self.settings, self.learned)
            if fit:
                learner.install_refit(fit.model)

    def _lane(self, serve: Serve) -> int:
        if serve == "best":
            return metrics.best_lane(self.learner.model)
        return at.SGD if serve == "sgd" else at.REFIT

    def refit_now(self, final: bool) -> None:
        """Fit the window out of turn. A final fit is not scored, so a resumed run goes on as if unbroken."""
        if self.learned and self.refit_is_stale:
            fit = self.refits.fit(self.columns)
            if not final:
                self.learner.install_refit(fit.model)

    def adopt(self, fit: Fit) -> None:
        """Start both SGD and the refit from a fit on this engine's columns."""
        self.refits.latest, self.refits.latest_at = fit, self.learned
        self.learner.install_refit(fit.model)
        self.learner.adopt(fit.model)

    def predictor(self, serve: Serve) -> Predictor:
        fit = self.refits.latest if self._lane(serve) == at.REFIT else None
        name, lane = (self.settings.model, at.REFIT) if fit else ("sgd", at.SGD)
        about = {"learned": self.learned, "r2_frozen": metrics.frozen_r2(self.learner.model, lane)}
        model = fit.model if fit else self.learner.mix()
        return Predictor(name, model, self.vocabulary, self.learner.half_width(lane), about)

    def report(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("events", "learned", "unlabelled", "rejected")}
        if self.passed_over:
            counts["passed_over"] = self.passed_over
        if self.waiting:
            counts["labels"] = self.waiting.counts()
        best = self.settings.model if self.refits.latest and self._lane("best") == at.REFIT else "sgd"
        built = report.build(self.learner, self.refits, self.roles, self.river)
        if self.unlabelled and not self.learned and not self.waiting:
            built["warnings"].append(
                f"{self.settings.target}: missing in every event, so nothing is learned."
            )
        return counts | {"best": best} | built

    def verdict(self) -> str | None:
        return report.verdict(self.learner)

    def take_notices(self) -> list[str]:
        notices, drifts = self.roles.take(), int(self.learner.head["drifts"])
        if drifts > self._drifts_told:
            event = self.learned - int(self.learner.head["drift_calm"])
            notices.append(f"Drift: the error rose sharply and stayed up, at learned event {event:,}.")
            self._drifts_told = drifts
        return notices

    def _pieces(self) -> dict[str, Any]:
        names = ("vocabulary", "learner", "refits", "river", "waiting", "roles")
        return {name: piece for name in names if (piece := getattr(self, name))}

    def state(self) -> State:
        counts = {name: getattr(self, name) for name in ("events", "unlabelled", "rejected", "passed_over")}
        whole = State({"settings": msgspec.to_builtins(self.settings), "counts": counts}, {}, {})
        for name, piece in self._pieces().items():
            state = piece.state()
            whole.meta[name] = state.meta
            whole.arrays |= {f"{name}.{key}": array for key, array in state.arrays.items()}
            whole.parts |= state.parts
        return whole

    @classmethod
    def restore(cls, state: State, settings: ModelSettings) -> "Engine":
        saved = msgspec.convert(state.meta["settings"], ModelSettings)
        check_settings(saved, settings, state)
        engine = cls(settings)
        for name, piece in engine._pieces().items():
            if name in state.meta:
                prefix = f"{name}."
                arrays = {
                    key.removeprefix(prefix): a for key, a in state.arrays.items() if key.startswith(prefix)
                }
                piece.restore(State(state.meta[name], arrays, state.parts))
        for name, count in state.meta["counts"].items():
            setattr(engine, name, count)
        engine.learner.follow_settings(saved)
        engine._drifts_told = int(engine.learner.head["drifts"])
        fitted_by = ("model", "penalty", "l1_ratio", "folds", "window")
        if engine.refits.latest and any(
            getattr(saved, name) != getattr(settings, name) for name in fitted_by
        ):
            engine.learner.install_refit(engine.refits.fit(engine.columns).model)
        return engine


def _diverged(settings: ModelSettings, event: int) -> DivergedError:
    remedy = "lower --alpha" if settings.standardize else "lower --alpha, drop --no-standardize,"
    return DivergedError(
        f"SGD diverged at event {event:,} with --alpha {settings.alpha}: {remedy} or use --alpha auto"
    )
