"""A key's history: running means of its target, and for each season a profile with a slot for each step.

Slots are found by time, never by row, so gaps and repeated times shift nothing. The means are of *bare*
targets, less what their features were expected to add: last week's promotion says nothing of this week.
"""

import math

import numpy as np

from stream_linreg.jit import inline
from stream_linreg.jit.vector import Record
from stream_linreg.jit.words import i64, likely, rarely, u64
from stream_linreg.series import layout as at
from stream_linreg.series import pending
from stream_linreg.series.layout import NONE, Series
from stream_linreg.times.calendar import HOUR, month_of, offset_at

# Of each new target in the running means. They are named for their half-lives.
RATES = (1.0, 1 / 2, 1 / 5, 1 / 15, 1 / 400)
HALF_LIVES = {at.QUICK: 1, at.STEADY: 3, at.SLOW: 300}
QUICK_VISITS, SLOW_VISITS = 5, 32  # that a slot's means remember
RESIDUAL_RATE, CHANGE_RATE = 1 / 5, 1 / 2  # of the means of a target less its profile, and less its lag
SPREAD_MEMORY, PEAK_KEPT = 100, 0.999

READING, WRITING = range(2)  # a slot, which is done at two different times

# A target this many peaks from the level is passed over, until enough come in a row to be a new level.
FAR, FAR_IN_A_ROW, TRUSTED_PEAK = 20.0, 3, 8
# A young key whose changes are all under this share of its peak began with a wild target.
TINY, TINY_IN_A_ROW, YOUNG = 1e-3, 8, 48


@inline
def bucket_of(series: Series, season: Record, time: float) -> int:
    """A time a little before a slot begins, as from a clock that is fast, counts as in it."""
    wall = time + offset_at(series.zone, time)
    if rarely(season.months > 0):
        return month_of(wall + 4 * HOUR) // i64(season.months)
    return i64(math.floor(wall / season.width + 0.125))


@inline
def _row_of(season: Record, bucket: int) -> int:
    cycles = math.floor((bucket + 0.5) / season.slots)  # a float's division is the quicker
    return i64(season.row + 1 + min(max(bucket - cycles * season.slots, 0), season.slots - 1))


@inline
def place_of(series: Series, number: int, time: float, purpose: int) -> Record:
    """The bucket and row of a time in a season. Keys come in turn at one time, so the last is remembered."""
    place = series.scratch.places[u64(2 * number + purpose)]
    if rarely(place.time != time):
        place.time, place.bucket = time, bucket_of(series, series.seasons[number], time)
        place.row = _row_of(series.seasons[number], place.bucket)
    return place


@inline
def key_now(series: Series, slot: int) -> Record:
    return series.scratch.key[0] if series.scratch.viewing[0].is_open else series.keys[u64(slot)]


@inline
def slot_now(series: Series, slot: int, row: int) -> Record:
    scratch, stored = series.scratch, series.profiles[u64(row), u64(slot)]
    if likely(not scratch.viewing[0].is_open):
        return stored
    if scratch.copied_in[row] != scratch.viewing[0].number:
        scratch.slots[row], scratch.copied_in[row] = stored, scratch.viewing[0].number
    return scratch.slots[row]


@inline
def is_filled(key: Record, visited: Record) -> bool:
    return bool(visited.visits > 0 and visited.generation == key.generation)


@inline
def start_again(key: Record) -> None:
    key.count, key.streak, key.spread, key.peak = 0, 0, 0.0, 0.0
    key.generation += 1


@inline
def _believes(key: Record, goal: float) -> bool:
    if rarely(
        abs(goal - key.means[at.LEVEL]) > (FAR if key.count >= TRUSTED_PEAK else 1 / TINY) * key.peak > 0
    ):
        key.streak, key.peak = max(key.streak, 0) + 1, key.peak * 2
        if key.streak < FAR_IN_A_ROW:
            return False
        start_again(key)
    elif rarely(key.count < YOUNG and 0 < abs(goal - key.means[at.LAST]) < TINY * key.peak):
        key.streak = min(key.streak, 0) - 1
        if key.streak <= -TINY_IN_A_ROW:
            start_again(key)
    else:
        key.streak = 0
    return True


@inline
def _visit(
    series: Series, slot: int, number: int, time: float, goal: float, bare: float, is_in_order: bool
) -> None:
    key = key_now(series, slot)
    place = place_of(series, number, time, WRITING)
    bucket, visited = place.bucket, slot_now(series, slot, place.row)
    residuals = slot_now(series, slot, series.seasons[u64(number)].row)
    if rarely(not is_filled(key, residuals)):
        residuals.quick, residuals.slow, residuals.visits, residuals.generation = 0.0, 0.0, 1, key.generation
    if rarely(not is_filled(key, visited)):
        visited.last, visited.quick, visited.slow = goal, bare, bare
        visited.visits, visited.generation = 0, key.generation
    if likely(is_in_order):
        residuals.last = bare - visited.quick
        residuals.quick += (residuals.last - residuals.quick) * RESIDUAL_RATE
        residuals.slow += (goal - visited.last - residuals.slow) * CHANGE_RATE
    elif visited.visits > 0 and np.int32(bucket - visited.bucket) <= 0:
        return
    if likely(visited.bucket != np.int32(bucket) or visited.visits == 0):
        visited.bucket, visited.visits, visited.count = (
            bucket,
            min(visited.visits + 1, SLOW_VISITS),
            is_in_order,
        )
        quick, slow, visited.last = bare - visited.quick, bare - visited.slow, goal
    else:
        visited.count = min(visited.count + 1, 255)
        quick = slow = (goal - visited.last) / visited.count
        visited.last += quick
    visited.quick += quick / min(visited.visits, QUICK_VISITS)
    visited.slow += slow / visited.visits


@inline
def take(series: Series, slot: int, time: float, goal: float, effect: float) -> None:
    """Take a target into the key's history, or into the view of it if one is open."""
    key = key_now(series, slot)
    is_in_order = time >= key.known_until or series.head[0].horizon == 0
    key.known_until = max(key.known_until, time)
    is_believed = _believes(key, goal)
    if rarely(not (is_believed and is_in_order)):
        # Later targets have had a say in what these slots now hold, so no latecomer may read them.
        for number in range(len(series.seasons)):
            slot_now(series, slot, place_of(series, number, time, WRITING).row).count = 0
    if not is_believed:
        return
    key.mean_effect += (effect - key.mean_effect) * max(RATES[at.SLOW], 1.0 / (key.count + 1))
    tame = bare = goal - (effect - key.mean_effect)
    key.last = goal if is_in_order or key.count == 0 else key.last
    if likely(key.count > 0):
        level, distance = key.means[at.LEVEL], abs(goal - key.means[at.LEVEL])
        if rarely(
            abs(bare - level) > key.peak > 0 and key.count >= TRUSTED_PEAK
        ):  # a record is most often a spike
            tame = level + math.copysign(key.peak, bare - level)
        key.spread += (distance - key.spread) / min(key.count, SPREAD_MEMORY)
        key.peak = max(key.peak * PEAK_KEPT, distance)
    key.count = min(key.count + 1, 1 << 31)
    least = 1.0 / key.count
    for k in range(len(RATES)):
        rate = max(RATES[k], least)
        if likely(
            is_in_order or k >= at.LEVEL or key.count == 1
        ):  # the quick means are of the newest targets
            key.means[k] = tame if rate == 1 else key.means[k] + (tame - key.means[k]) * rate
    for number in range(len(series.seasons)):
        _visit(series, slot, number, time, goal, bare, is_in_order)


@inline
def open_view(series: Series, slot: int) -> None:
    view, key = series.scratch.viewing[0], series.keys[slot]
    view.is_open, view.number, view.slot, view.next = 1, view.number + 1, slot, key.first_pending
    series.scratch.key[0] = key


@inline
def catch_up(series: Series, slot: int, until: float, for_good: float, most: int) -> None:
    """Take in the pending targets up to `until`. Those past `for_good`, at `most` so many, go into a view."""
    view, key, pool = series.scratch.viewing[0], series.keys[u64(slot)], series.pending
    index = view.next if view.is_open else i64(key.first_pending)
    while index != NONE and pool[index].time <= until and most > 0:
        entry = pool[index]
        if rarely(entry.time > for_good and not view.is_open):
            open_view(series, slot)
        take(series, slot, entry.time, entry.mean, entry.effect)
        index = view.next = i64(entry.next)
        if view.is_open:
            most -= 1
        else:
            pending.drop_first(series.head[0], pool, key)
