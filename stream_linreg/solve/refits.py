"""When the window is fitted, and on which thread.

A scheduled fit is asked for at one count of learned events and installed at a later one. It is solved in
between, beside learning, yet what each event is predicted with depends on the events alone.
"""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from msgspec import structs

from stream_linreg.arrays import Columns, LinearModel
from stream_linreg.rows import survey
from stream_linreg.settings.model import ModelSettings
from stream_linreg.solve.counts import EXACT, ROUGH, fit_counts, parabolas
from stream_linreg.solve.moments import Moments
from stream_linreg.solve.refit import Fit, fit_moments
from stream_linreg.solve.schedule import WINDOW, Shape, plan
from stream_linreg.solve.window import (
    Segment,
    Window,
    fold_moments,
    fold_rows,
    restored_segments,
    segments_state,
)
from stream_linreg.state import State

PLAN_SAMPLE = 1_000  # rows
PLAN_EVERY = 8  # refits, once past the first few


class Refit(NamedTuple):
    fit: Fit
    at: int  # events learned when it was asked for


@cache
def _solver() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "refit")


class Request:
    """A fit of some segments. Its answer is the same whenever it is solved, and by whichever thread."""

    def __init__(
        self,
        segments: Sequence[Segment],
        size: int,
        columns: Columns,
        settings: ModelSettings,
        start: Refit | None,
        is_scheduled: bool,
    ) -> None:
        """A fit of counts goes on from `start`, and is rough if it `is_scheduled`."""
        self._start, self._is_rough = start.fit if start else None, is_scheduled and settings.fits_counts
        self.segments, self.size, self.columns, self.settings = segments, size, columns, settings
        self.at = segments[-1].end
        self._future: Future[None] | None = None
        self._answer: tuple[Refit, Sequence[Segment]] | None = None

    @property
    def is_solved(self) -> bool:
        return self._answer is not None

    def start(self) -> None:
        if self._future is None and not self.is_solved:
            self._future = _solver().submit(self._solve)

    def stop(self) -> None:
        """Leave no work on another thread."""
        if self._future and not self._future.cancel():
            wait([self._future])
        self._future = None

    def answer(self) -> tuple[Refit, Sequence[Segment]]:
        self.stop()
        if not self.is_solved:
            self._solve()
        assert self._answer is not None
        return self._answer

    def _solve(self) -> None:
        folds, judged = fold_moments(self.segments, self.size, self.settings.folds, self.columns)
        if self.settings.fits_counts and folds:
            rows, tolerance = (
                fold_rows(judged, self.size, self.settings.folds, self.columns),
                ROUGH if self._is_rough else EXACT,
            )
            fit = fit_counts(rows, folds, self.columns, self.settings, self._start, tolerance).fit
        else:
            fit = fit_moments(folds, self.columns, self.settings)
        self._answer = Refit(fit, self.at), judged


class Refits:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings, self.window, self.shape = settings, Window(), Shape()
        self.schedule = plan(settings, self.shape)
        self.installed: Refit | None = None  # the fit that predicts the stream, and is scored
        self._pending: Request | None = None
        self._due = 0  # when the pending one is installed
        self._extra: Request | None = None
        self._latest: Refit | None = None
        self._set_stops()

    def _set_stops(self) -> None:
        learned = self.window.end
        self.next_seal, self._next_request = (
            self.schedule.next_seal(learned),
            self.schedule.next_refit(learned),
        )
        stops = [self.next_seal, self._next_request, *[self._due] * bool(self._pending)]
        self.next_stop = min(stops) if learned else 1  # the first event shows how wide rows are

    def at_stop(self, columns: Columns) -> tuple[Segment | None, Fit | None]:
        """Do what is due now that `next_stop` events are learned. Gives what was sealed and installed."""
        learned, sealed, installed = self.window.end, None, None
        if learned == self.next_seal:
            sealed = self.window.seal(self.schedule.window, columns)
        if self._pending and learned in (self._due, self._next_request):
            installed = self._install(self._pending)
        period = learned // self.schedule.refit_every
        if is_request := learned == self._next_request:
            self._pending = self._request(columns, self._penalty_for(period), is_scheduled=True)
        if learned == 1 or (is_request and (period < PLAN_EVERY or period % PLAN_EVERY == 0)):
            self._plan(columns)
        if is_request and self._pending:
            self._due = self.schedule.installed_at(learned)
            installed = self._install(self._pending) if self._due == learned else installed
        self._set_stops()
        return sealed, installed

    def _penalty_for(self, period: int) -> float | Literal["auto"]:
        """Cross-validation is most of a refit's cost, and its answer moves only as the window turns over."""
        turnover = max(1, min(self.schedule.window, WINDOW) // self.schedule.refit_every)
        if self.settings.penalty == "auto" and self.installed and period > turnover and period % turnover:
            return self.installed.fit.penalty
        return self.settings.penalty

    def _request(
        self, columns: Columns, penalty: float | Literal["auto"], is_scheduled: bool = False
    ) -> Request:
        settings = structs.replace(self.settings, penalty=penalty)
        segments = self.window.segments(columns)
        return Request(segments, self.schedule.window, columns, settings, self.installed, is_scheduled)

    def folds(self, columns: Columns) -> list[Moments]:
        """The window as least squares. Counts are so only near some model, which is the installed fit."""
        cuts = self.schedule.window, self.settings.folds, columns
        folds, judged = fold_moments(self.window.segments(columns), *cuts)
        if self.settings.fits_counts and folds:
            fit = (
                self.installed.fit
                if self.installed
                else self._request(columns, self.settings.penalty).answer()[0].fit
            )
            return parabolas(fold_rows(judged, *cuts), columns, fit.model).folds
        return folds

    def _install(self, request: Request) -> Fit:
        self._pending, (self.installed, judged) = None, request.answer()
        self.window.remember_wild(judged)
        return self.installed.fit

    def _plan(self, columns: Columns) -> None:
        sample = self.window.rows(PLAN_SAMPLE, columns)
        present = survey(sample, columns).present
        # The vocabulary keeps columns that have long gone, and the sample misses rare ones.
        in_use = (present > 0) | self.window.tails_have(len(present))
        self.shape = Shape(int(in_use[columns.live].sum()), float(present.sum()) / sample.size, sample.width)
        self.schedule = plan(self.settings, self.shape)

    def start(self) -> None:
        """Begin what has been asked for on the solver's thread. Without this, it is solved when it is due."""
        if self._pending:
            self._pending.start()

    def stop(self) -> None:
        for request in filter(None, (self._pending, self._extra)):
            request.stop()

    @property
    def latest(self) -> Refit | None:
        """The newest fit, for saving and for requests. Unless it is `installed`, the stream never sees it."""
        if self._extra and self._extra.is_solved:
            self._latest, self._extra = self._extra.answer()[0], None
        return max(filter(None, (self._latest, self.installed)), key=lambda refit: refit.at, default=None)

    def refresh(self, columns: Columns, wait: bool) -> None:
        """Fit the window as it stands, to be the `latest`."""
        learned = self.window.end
        if learned == (self.latest.at if self.latest else 0) or (self._extra and not wait):
            return
        asked = [request for request in (self._extra, self._pending) if request and request.at == learned]
        asked = [request for request in asked if request is self._extra or not self.settings.fits_counts]
        self._extra = asked[0] if asked else self._request(columns, self.settings.penalty)
        if wait:
            self._extra.answer()
        else:
            self._extra.start()

    def adopt(self, fit: Fit | None, columns: Columns) -> Fit:
        """Install this fit, or else one of the window under the present settings, in place of all others."""
        self.installed = (
            Refit(fit, self.window.end) if fit else self._request(columns, self.settings.penalty).answer()[0]
        )
        self._pending = self._extra = self._latest = None
        self._set_stops()
        return self.installed.fit

    def state(self, with_latest: bool) -> State:
        state = State({"shape": self.shape._asdict()})
        state.add("window", self.window.state())
        latest = self.latest if with_latest and self.latest is not self.installed else None
        for name, refit in (("installed", self.installed), ("latest", latest)):
            if refit:
                meta = {"at": refit.at, "lambda": refit.fit.penalty, "rows": refit.fit.rows}
                state.add(
                    name, State(meta, {key: np.atleast_1d(a) for key, a in refit.fit.model._asdict().items()})
                )
        if request := self._pending:
            pending = segments_state(request.segments)
            pending.meta |= {"due": self._due, "size": request.size, "lambda": request.settings.penalty}
            pending.arrays["live"] = request.columns.live
            state.add("pending", pending)
        return state

    def restore(self, state: State, columns: Columns) -> None:
        self.window.restore(state.part("window"), columns)
        self.shape = Shape(**state.meta["shape"])
        self.schedule = plan(self.settings, self.shape)
        self.installed, self._latest = (_restored(state.part(name)) for name in ("installed", "latest"))
        if (pending := state.part("pending")).meta:
            sealed = {(segment.first, segment.end): segment for segment in self.window.sealed}
            segments = [sealed.get((each.first, each.end), each) for each in restored_segments(pending)]
            settings = structs.replace(self.settings, penalty=pending.meta["lambda"])
            self._pending = Request(
                segments,
                pending.meta["size"],
                columns.as_of(pending.arrays["live"]),
                settings,
                self.installed,
                True,
            )
            self._due = pending.meta["due"]
        self._set_stops()


def _restored(state: State) -> Refit | None:
    if not state.meta:
        return None
    centre, *figures = (state.arrays[name] for name in LinearModel._fields)
    model = LinearModel(float(centre[0]), *figures)
    return Refit(Fit(model, state.meta["lambda"], state.meta["rows"]), state.meta["at"])
