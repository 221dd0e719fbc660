"""An event's terms from its key's history, and the offset and scale that make all keys alike."""

import numpy as np

from stream_linreg.arrays import Floats
from stream_linreg.jit import inline
from stream_linreg.jit.vector import Record, store
from stream_linreg.jit.words import likely, rarely, u32, u64
from stream_linreg.series import history, population
from stream_linreg.series import layout as at
from stream_linreg.series.layout import NONE, Series

FARTHEST = (
    30.0  # scales from its offset at which a key's term is cut off, and its target is no lesson for others
)
LEAST_SCALE = 0.1  # of the distance between a key's means, for one that has only now begun to move
OWN_SCALE = 64  # targets from which a key's scale owes nothing to the other keys
ALIKE = 3.0  # the spread between keys over that within one, up to which a key's first target is a lesson


def term_names(target: str, seasons: list[str]) -> list[str]:
    names = [f"last({target})", *(f"mean({target}, {life})" for life in history.HALF_LIVES.values())]
    for season in seasons:
        names += [f"lag({target}, {season})"]
        names += [f"profile({target}, {season}, {pace})" for pace in ("quick", "slow")]
        names += [f"residual({target}, {season}, {which})" for which in ("last", "mean")]
        names += [f"change({target}, {season})"]
    return names


@inline
def _within_reach(series: Series, value: float) -> float:
    return min(max(value, -FARTHEST), FARTHEST) if series.head[0].is_keyed else value


@inline
def _scale_of(series: Series, key: Record) -> float:
    level, scale = key.means[at.LEVEL], key.spread
    if rarely(key.count < OWN_SCALE):
        expected = population.expected_spread(series.population[0], level)
        if expected > 0:
            share = (1.0 - (key.count - 1) / (OWN_SCALE - 1)) / key.count
            scale += (expected - scale) * share
    return float(
        max(scale, LEAST_SCALE * max(abs(key.means[at.LAST] - level), abs(key.means[at.SLOW] - level)))
    )


@inline
def _of_stranger(series: Series, event: Record) -> tuple[int, bool]:
    """A key with no history is taken for the mean of all keys."""
    head, everyone = series.head[0], series.population[0]
    event.scale, event.offset = 1.0, everyone.level if head.is_keyed else 0.0
    store(event.lanes, event.offset)
    if not head.is_keyed or everyone.count == 0:
        return at.NOTHING, not head.is_centred
    event.scale = population.expected_spread(everyone, everyone.level) or everyone.spread
    return at.ALL, everyone.spread <= ALIKE * event.scale


@inline
def _of_latecomer(series: Series, slot: int, event: Record) -> tuple[int, bool]:
    """Its key's history has targets from inside its horizon. A slot's last visit may still be old enough."""
    basis, event.offset, event.scale = at.TOO_LATE, 0.0, 0.0
    for number, season in enumerate(series.seasons):
        visited = series.profiles[history.place_of(series, number, event.time, history.READING).row, slot]
        newest = history.bucket_of(series, season, event.time - series.head[0].horizon)
        if visited.count > 0 and np.int32(newest - visited.bucket) > 0:
            basis, event.offset = at.OWN_PAST, visited.last
    store(event.lanes, event.offset)
    return basis, False


@inline
def describe(series: Series, slot: int, dense: Floats) -> tuple[int, bool]:
    """Fill in the event at hand and its row's terms. Gives its basis, and whether it can be a lesson."""
    head, event, terms = series.head[0], series.scratch.event[0], series.scratch.terms
    series.scratch.found[0].peak = 0.0
    event.spread, known_until = np.nan, event.time - head.horizon if head.horizon > 0 else np.inf
    if rarely(slot != NONE and history.key_now(series, slot).known_until > known_until):
        return _of_latecomer(series, slot, event)
    is_late = series.clock[0].taught_until > known_until
    if rarely(slot == NONE or history.key_now(series, slot).count == 0):
        basis, teaches = _of_stranger(series, event)
        return at.TOO_LATE if is_late else basis, teaches

    key = history.key_now(series, slot)
    event.offset, event.spread = key.means[at.LEVEL] if head.is_centred else 0.0, key.spread
    series.scratch.found[0].peak, event.generation = key.peak, key.generation
    event.scale = _scale_of(series, key) if head.is_keyed else 1.0
    store(event.lanes, key.last)
    event.lanes[at.LEVEL_ALONE] = key.means[at.LEVEL]
    terms[0], terms[1] = key.means[at.LAST] - event.offset, key.means[at.QUICK] - event.offset
    terms[2], terms[3] = key.means[at.STEADY] - event.offset, key.means[at.SLOW] - event.offset
    for number, season in enumerate(series.seasons):
        row = history.place_of(series, number, event.time, history.READING).row
        visited, first = history.slot_now(series, slot, row), u64(at.BASE_TERMS + number * at.SEASON_TERMS)
        if likely(history.is_filled(key, visited)):
            residuals = history.slot_now(series, slot, season.row)
            values = visited.last - event.offset, visited.quick - event.offset, visited.slow - event.offset
            changes = residuals.last, residuals.quick, residuals.slow
            event.lanes[at.LONG_LAG] = visited.last
            event.lanes[at.SHORT_LAG] = visited.last if number == 0 else event.lanes[at.SHORT_LAG]
        else:  # the shorter season stands in, so that the same weights suit a key that is new
            values = (terms[4], terms[5], terms[6]) if number else (terms[1], terms[1], terms[1])
            changes = 0.0, 0.0, 0.0
        for k in range(3):
            terms[first + u64(k)], terms[first + u64(3 + k)] = values[k], changes[k]
    per_scale = 1.0 / event.scale if event.scale > 1e-150 else 0.0
    for k in range(u64(len(series.term_places))):
        dense[u32(series.term_places[k])] = _within_reach(series, terms[k] * per_scale)
    return at.OWN_PAST if is_late else at.ALL, per_scale > 0
