"""An engine's stages, and the loop that takes a block through them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import NO_FLOATS, Block, Floats, LinearModel, Outcome
from stream_linreg.engine import kernel
from stream_linreg.engine import parts as k
from stream_linreg.errors import DivergedError
from stream_linreg.explain.explainer import Explainer
from stream_linreg.features.encoder import Encoder
from stream_linreg.features.knots import FIRST_LOOK, knots_for, next_look
from stream_linreg.features.listing import add_levels
from stream_linreg.features.roles import Roles
from stream_linreg.features.screening import REJECTED
from stream_linreg.features.units import Units
from stream_linreg.jit.held import Held
from stream_linreg.jit.hooks import NO_HOOK
from stream_linreg.join.kernels import EMPTY
from stream_linreg.join.waiting import Waiting, bad_labels
from stream_linreg.learn.learner import Learner
from stream_linreg.monitor.baseline import RiverBaseline
from stream_linreg.monitor.layout import REFIT
from stream_linreg.monitor.monitor import Monitor
from stream_linreg.monitor.scales import Scales
from stream_linreg.residuals.layout import note_length
from stream_linreg.residuals.lines import RECENT_ALERTS, Lines, latest_alerts
from stream_linreg.residuals.store import NO_LINES, Residuals
from stream_linreg.rows import widened
from stream_linreg.series.reporting import FORECAST
from stream_linreg.series.store import Forecaster
from stream_linreg.settings.model import ModelSettings
from stream_linreg.solve.refits import Refits
from stream_linreg.times.stamps import Stamped

Guard = Callable[[], AbstractContextManager[Any]]


class Pipeline:
    def __init__(self, settings: ModelSettings, guard: Guard) -> None:
        self.settings, self._guard = settings, guard
        self.encoder = Encoder(settings)
        self.vocabulary, self.levels = self.encoder.vocabulary, self.encoder.vocabulary.levels
        self.roles, self.units = Roles(self.encoder), Units()
        self.waiting = Waiting(settings) if settings.id or settings.label_delay else None
        self.series = Forecaster(self.vocabulary) if settings.is_series else None
        self.learner = Learner(settings)
        self.refits = Refits(settings)
        self.monitor, self.scales = Monitor(settings, self.vocabulary), Scales()
        self.residuals = Residuals(self.vocabulary)
        self.river = RiverBaseline(self.vocabulary) if settings.baseline == "river" else None
        self.counts, self._progress = np.zeros(1, k.COUNTS), np.zeros(1, k.PROGRESS)
        self._progress["river"], self._progress["due"] = np.nan, EMPTY
        self._mix = np.empty((3, limits.MAX_COLUMNS))
        self.parts, self._work, self.join, self._timed = Held(), Held(), Held(), Held()
        self.kernel: Callable[..., int] | None = None
        self.on_hold: Callable[[], None] | None = None  # for one who holds some of the same arrays
        self._assessing = Held()
        self.hold()

    def hold(self) -> None:
        """Show the kernel the arrays as they now are."""
        window, loss = self.refits.window, self.encoder.loss
        if self.series:
            self.series.follow_columns()
        window.make_room(self.vocabulary.columns, self.refits.next_seal if window.end else 1)
        self._next_look = next_look(window.end) if self.settings.curves else None
        self.learner.follow_columns(self.vocabulary.kinds[: self.vocabulary.width])
        parts = k.Parts(
            self.counts,
            self._progress,
            self.vocabulary.tables,
            self.vocabulary.levels.table,
            self.encoder.scratch,
            self.learner.model,
            self.monitor.scores,
            self.residuals.note,
            self.residuals.case,
            self._mix,
            window.open,
            window.open_first,
            window.learned,
            min(self.refits.next_stop, self._next_look or self.refits.next_stop),
            loss.kind,
            loss.y_above,
        )
        self.parts.put(parts)
        if self.on_hold:
            self.on_hold()

    def mix(self) -> LinearModel:
        """The SGD model."""
        model = self.learner.mix()
        if self.vocabulary.levels.held:
            add_levels(self.vocabulary.tables, self.vocabulary.levels.table, model.coef)
        return model

    def work_for(self, block: Block, outside: Floats = NO_FLOATS, weights: Floats = NO_FLOATS) -> k.Work:
        size = len(block)
        out = np.full((1 + len(self.residuals.levels), size), np.nan)
        faults, withheld = np.zeros((2, size), np.uint8)
        results = np.empty(size), faults, withheld, out
        return k.Work(self.encoder.cells(block), outside, *results, weights, 0, NO_HOOK, NO_HOOK)

    def hooked(self, work: k.Work, lines: Lines | None, mode: int, held: Held | None = None) -> k.Work:
        """With the options' kernels, which are shown the arrays as they now are."""
        rows, fixed, series = self.refits.window.open, self.monitor.scores.fixed, self.series
        if lines or self.residuals.are_needed:
            if series:
                series.add_watches()
            watches, records = series.arrays.watches if series else None, lines.records if lines else NO_LINES
            hook = self.residuals.hook(
                held or self._assessing,
                rows,
                fixed,
                watches,
                work.out,
                records,
                mode & k.SERVE in (REFIT, k.BEST),
            )
            work = work._replace(assess=hook, note_length=note_length(len(self.residuals.levels)))
        if mode & k.EXPLAIN:
            learned = series.taken if series else self.refits.window.learned
            arrays = series.arrays if series else None
            hook = self._explainer.hook(work.cells, rows, fixed, learned, self.learner.model, arrays)
            work = work._replace(explain=hook)
        return work

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.encoder)

    def screen(self, block: Block, weighed: bool) -> tuple[Block, Stamped | None, Floats]:
        """The block with the rejects that are found outside the kernel; its times and keys; its weights."""
        rejects, stamped = block.rejects, None
        if block.labels is not None:
            y, rejects = self.encoder.screen(block)
            rejects = bad_labels(block, y) | rejects
        if self.series:
            stamped = self.series.stamp(block, self.encoder.names)
            unstamped = stamped.rejects
            if unstamped and self.settings.id and block.ids:  # a label needs no time or key of its own
                labels = stamped.lacking & (block.ids.starts >= 0) & (block.y == block.y)
                unstamped = {i: reason for i, reason in unstamped.items() if not labels[i]}
                block = replace(block, labels=labels if block.labels is None else labels | block.labels)
            rejects = unstamped | rejects
        weights, unusable = self.encoder.weights(block) if weighed else (NO_FLOATS, {})
        rejects = unusable | rejects if unusable else rejects
        return block if rejects is block.rejects else replace(block, rejects=rejects), stamped, weights

    def run(self, block: Block, mode: int, outside: Floats, beside: bool) -> Outcome:
        with ExitStack() as guards:
            return self._run(block, mode, outside, beside, guards)

    def _run(self, block: Block, mode: int, outside: Floats, beside: bool, guards: ExitStack) -> Outcome:
        block, stamped, weights = self.screen(block, counts := bool(mode & k.COUNT))
        work, rejects = self.work_for(block, outside, weights), block.rejects
        lines = Lines(len(block)) if counts and (mode & k.KEEP_SCORES or self.settings.alert) else None
        if explains := bool(mode & k.EXPLAIN):
            self._explainer.begin(len(block))
        if rejects:
            work.faults[list(rejects)] = REJECTED
        if self.waiting:
            self.join.put(self.waiting.admit(block), check=beside)
        self._work.put(self.hooked(work, lines, mode), check=beside)
        self._hold_timed(stamped, check=beside)
        held = self.parts.address, self._work.address, self.join.address, self._timed.address
        run = self.kernel = self.kernel or kernel.run.like(*held, 0, 0, 0)
        events_before, progress = int(self.counts["events"][0]), self._progress[0]
        river, window = self.river if counts else None, self.refits.window
        first, size, more, is_guarded = 0, len(block), k.SCREEN | k.PEEK * bool(river), False

        result = 0
        while first < size or result < 0:
            filled = window.filled if river else 0
            result = run(*held, first, min(first + 1, size) if river else size, mode | more)
            first, more = max(result, ~result), k.PEEK * bool(river)
            if river and window.filled > filled:
                river.learn(window.open, filled, self.vocabulary.columns, float(self.monitor.head["last_y"]))
            if result >= 0:
                continue
            if progress["reason"] == k.REFUSED:
                return Outcome(work.out[0], work.y, self.encoder.screen(block)[1])
            if river and progress["reason"] == k.PEEKED:
                progress["river"], more = river.predict(window.open, filled, self.vocabulary.columns), 0
                continue
            if not is_guarded:  # from the first stop to the block's end; most small blocks have none
                guards.enter_context(self._guard())
                is_guarded = True
            self._name_keys(lines)  # before any is evicted
            if progress["reason"] == k.NEW_COLUMN:
                work = work._replace(cells=self.encoder.grow(block, work.cells, first))
            elif self.waiting and progress["reason"] == k.PAGE_FULL:
                self.waiting.turn_page()
            if not self.series or progress["reason"] != k.NO_ROOM or self.series.make_room():
                self.attend()
            self._work.put(self.hooked(work, lines, mode))
            self._hold_timed(stamped)
            if beside:
                self.refits.start()

        if progress["faults"] > len(rejects):
            rejects = rejects | self.encoder.reasons(work.faults)
        if counts:
            self.roles.note(block)
            if self.series and stamped:
                self.series.habits = stamped.habits
        if mode & k.LEARN and block.with_units:
            self.units.note(
                block, self.encoder, (work.faults == 0) if self.waiting else work.y == work.y, events_before
            )
        if rejects:
            work.y[list(rejects)] = np.nan
        keys = stamped.stamps.names if stamped and self.settings.key else None
        outcome = Outcome(work.out[0], work.y, rejects, withheld=work.withheld, keys=keys)
        if explains:
            outcome.reasons = self._explainer.reasons(
                [FORECAST] if self.series else ["sgd", self.settings.model]
            )
        if lines:
            self._name_keys(lines)
            outcome.scored = lines.scored(None if self.settings.label_delay else block.ids)
            alerts = latest_alerts(outcome.scored, events_before) + self.residuals.recent_alerts
            self.residuals.recent_alerts = alerts[:RECENT_ALERTS]
        return self.residuals.name(outcome, work.out[1:])

    def _name_keys(self, lines: Lines | None) -> None:
        if lines and self.series and self.settings.key:
            lines.name_keys(self.series.arrays.keys, self.series.arrays.names)

    def _hold_timed(self, stamped: Stamped | None, check: bool = False) -> None:
        if self.series and stamped:
            self._timed.put(k.Timed(self.series.arrays, stamped.stamps), check)

    def attend(self) -> None:
        """Do what the kernel cannot, now that it has stopped."""
        refits, settings = self.refits, self.settings
        if self.learner.diverged:
            remedy = "lower --alpha" if settings.standardize else "lower --alpha, drop --no-standardize,"
            raise DivergedError(
                f"SGD diverged at event {refits.window.end:,} with --alpha {settings.alpha}: "
                f"{remedy} or use --alpha auto"
            )
        if refits.window.end == self._next_look:
            sample = refits.window.rows(
                self._next_look // 2 if self._next_look > FIRST_LOOK else FIRST_LOOK, self.vocabulary.columns
            )
            self.vocabulary.add_knots(knots_for(self.vocabulary, sample))
            kinds = self.vocabulary.kinds[: self.vocabulary.width]
            self.learner.introduce(kinds, widened(sample, self.vocabulary.columns).dense)
        if refits.window.end == refits.next_stop:
            sealed, installed = refits.at_stop(self.vocabulary.columns)
            if sealed:
                self.scales.note(sealed.rows, sealed.end)
            if installed:
                self.monitor.install_refit(installed.model)
        self.hold()
