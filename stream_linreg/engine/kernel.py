"""The one path of an event: screen ▶ join ▶ encode ▶ predict ▶ learn ▶ score.

The kernel takes events until it needs Python: for a new column, for room, or for a stop of the refit's
schedule. It has changed nothing of the event at which it returns, so the next call starts with that one.
"""

from typing import Any

import numpy as np

from stream_linreg import limits
from stream_linreg.engine import steps, timed
from stream_linreg.engine.parts import (
    AUTO,
    BEST,
    COUNT,
    FEW_CELLS,
    LEARN,
    NEW_COLUMN,
    NO_ROOM,
    PAGE_FULL,
    PEEK,
    PEEKED,
    REFUSED,
    SCREEN,
    SERVE,
    STOP,
    STRICT,
    Parts,
    Work,
)
from stream_linreg.features.kernels import add_rest, bend, count_row, count_unlabelled, find_row
from stream_linreg.features.screening import screen
from stream_linreg.jit import Kernel, inline
from stream_linreg.jit.held import resume_python, suspend_python
from stream_linreg.jit.vector import splat
from stream_linreg.jit.words import u64
from stream_linreg.join import kernels as join
from stream_linreg.join import memos
from stream_linreg.join.pages import address, read_row
from stream_linreg.learn import sgd
from stream_linreg.loss import link
from stream_linreg.monitor import layout as at
from stream_linreg.monitor import scoring
from stream_linreg.monitor.cases import HELD
from stream_linreg.series.layout import EVENT_FLOATS


@inline
def _take(
    parts: Parts, work: Work, held_join: Any, held_timed: Any, i: int, end: int, mode: int
) -> tuple[int, int]:
    """Gives the next event and why it was not taken, or `end` and -1.

    Either of the held parts may be None, and numba then drops each `if` that tests for it alone.
    """
    counts, progress, window = parts.counts[0], parts.progress[0], parts.window
    cells, levels, note = work.cells, parts.levels, parts.note
    joins, extra = held_join is not None and mode & COUNT != 0, 0 if held_timed is None else EVENT_FLOATS
    if held_join is not None:
        labels = held_join[0]
    if held_timed is not None:
        series, stamps = held_timed[0]
    while True:
        row, due = parts.learned[0] - parts.window_first, progress.due if joins else join.EMPTY
        if parts.learned[0] == parts.next_stop or sgd.has_diverged(parts.model):
            return i, STOP
        is_full = window.starts[u64(row)] + limits.MAX_COLUMNS > len(window.values)

        # 1. What comes next: a lesson whose horizon has passed, a label that --label-delay has held back,
        # or else event i.
        if held_timed is not None:
            if timed.needs_step(series):
                return i, NO_ROOM
            if mode & LEARN and timed.has_lesson(series):
                if is_full:
                    return i, STOP
                timed.learn(parts, series, work, row)
                continue
        if i == end and due == join.EMPTY:
            return i, -1
        if is_full:
            return i, STOP
        role, place, known, y, learns = join.LABEL, 0, due, np.nan, mode & LEARN != 0
        weight = np.nan
        if due == join.EMPTY:
            if work.faults[u64(i)]:
                if mode & COUNT:
                    counts.events, counts.rejected = counts.events + 1, counts.rejected + 1
                i += 1
                continue
            role, y = join.PLAIN, work.y[u64(i)] if mode & COUNT else np.nan
            weight = work.weights[u64(i)] if len(work.weights) else np.nan
            if held_join is not None and joins:
                role, place, known = join.classify(labels, cells, i, y == y)
        own_y, given, predictions = y, splat(np.nan), splat(np.nan)
        memos.start_note(note, work.note_length)
        memos.set_weight(note, weight)

        # 2. Its row: encoded now, or read back from where it waited.
        grows = role < join.LABEL and learns and weight != 0 and (y == y or role >= join.WAITS)
        if role < join.LABEL:
            if not find_row(parts.tables, levels, cells, i, grows, parts.scratch, window, row):
                return i, NEW_COLUMN
            if held_join is not None and role == join.WAITS:  # noqa: SIM102 (numba drops the outer branch whole)
                if not join.has_room(labels.room, window, row, extra + memos.size(levels, note)):
                    return i, PAGE_FULL
            if mode & PEEK:
                return i, PEEKED
        if held_join is not None and role in (join.LABEL, join.MEETS_LABEL):
            entry = labels.room.entries[known]
            learns, y = learns and not entry.frozen, y if y == y else entry.y
            if role == join.MEETS_LABEL:
                memos.set_weight(note, join.early_weight(entry))
            else:
                start, size = read_row(address(labels.room.pages, entry.slot), window, row)
                given, predictions = memos.read(start + 8 * extra, size - extra, note, levels)
                memos.set_weight(note, weight)  # a label's own takes the place of its event's
                bend(parts.tables, window.dense[row])  # at any knots that are newer than the row
                if held_timed is not None:
                    timed.recall(series, start)
        if held_timed is not None:  # noqa: SIM102
            if (
                mode & COUNT
                and role <= join.LABEL
                and not timed.has_room(parts, series, stamps, i, row, role)
            ):
                return i, NO_ROOM
        if grows and note[memos.WEIGHT] > 0:
            count_row(parts.tables, levels, cells, i, parts.scratch, window, row)

        # 3. Predict it, then leave it waiting, or learn and score it.
        if role <= join.LABEL:
            if held_timed is not None:  # noqa: SIM102
                if role < join.LABEL:
                    timed.look_back(parts, series, stamps, i, row, mode & COUNT != 0)
            experts, mix, rest = steps.ask_sgd(parts, row)
            if role < join.LABEL:
                add_rest(parts.tables, rest, window, row)
                if held_timed is not None:
                    predictions = timed.predict(parts, series, work, i, row, mix)
                else:
                    serve = mode & SERVE
                    serve = serve if serve != AUTO else at.SGD if y == y or role == join.WAITS else BEST
                    predictions = steps.predict(parts, work, i, row, mix, serve)
                given = experts
            if held_join is not None and role == join.WAITS:
                start, y = join.hold(labels.room, window, row, extra + memos.size(levels, note)), np.nan
                memos.write(start + 8 * extra, given, predictions, note, levels)
                if held_timed is not None:
                    timed.remember(series, start)
            if y == y:
                goal, counts_at_all, slot = link(y, parts.link), note[memos.WEIGHT] > 0, 0
                if held_timed is not None:
                    slot, parts.case[0].effect = series.scratch.found[0].slot, series.scratch.event[0].effect
                # A label that was held back comes with the event that let it go.
                verdict = steps.judge(parts, work, i - (due != join.EMPTY), row, y, predictions, slot, learns)
                may_learn = learns and counts_at_all
                learns = may_learn and not verdict & HELD
                counts.passed_over += not learns
                if learns:
                    scoring.add_to_mean(parts.scores.head[0], y)
                if held_timed is not None:
                    if counts_at_all:
                        timed.score(parts, series, y, goal, predictions)
                        timed.keep(parts, series, row, given, may_learn, verdict & HELD != 0)
                elif counts_at_all:
                    if may_learn:
                        steps.learn_error(parts, work, row, 0)
                    wild_size = steps.learn(parts, row, goal, experts, mix, given) if learns else np.inf
                    steps.score(parts, y, goal, predictions, wild_size, verdict)

        # 4. Count it.
        if due != join.EMPTY:
            progress.due = join.EMPTY
        else:
            if mode & COUNT:
                counts.events += 1
                if own_y != own_y:
                    counts.unlabelled += 1
                    count_unlabelled(parts.tables, cells, i)
            if held_join is not None and joins:
                join.settle(labels, cells, i, role, place, own_y, weight, mode & LEARN == 0)
                progress.due = join.take_due(labels.room)
            i += 1


def _run(
    held_parts: Any, held_work: Any, held_join: Any, held_timed: Any, first: int, end: int, mode: int
) -> int:
    """Gives `end`; or ~i if it stopped before event i, and then `Parts.progress` says why."""
    parts: Parts = held_parts[0]
    work: Work = held_work[0]
    progress = parts.progress[0]
    thread = (
        suspend_python() if work.cells.starts[end] - work.cells.starts[first] + end - first > FEW_CELLS else 0
    )
    if mode & SCREEN:
        progress.faults = screen(parts.tables, work.cells, parts.y_above, work.y, work.faults)
    if mode & STRICT and mode & SCREEN and progress.faults:
        work.faults[:], progress.reason = 0, REFUSED
    else:
        first, progress.reason = _take(parts, work, held_join, held_timed, first, end, mode)
    if thread:
        resume_python(thread)
    return first if progress.reason < 0 else ~first


run = Kernel(
    _run,
    callee_folders=(".", "features", "join", "learn", "levels", "monitor", "series", "times"),
    keeps_gil=True,
)
