"""A forecast's arrays. Targets are through the loss's link, and times are microseconds.

Two things learn a target, each once its horizon has passed. A key's *history* takes it by that key's own
events. All the rest takes it as a *lesson*, by the stream's clock.
"""

from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Bytes, Floats, Indices, Ints
from stream_linreg.jit.vector import LANES, SINGLES, VECTOR, Records
from stream_linreg.times.calendar import Zone

NONE = -1  # in place of a key's slot, a pending target or a column's place


def _of(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


HEAD = np.dtype(
    [
        *_of(np.float64, "horizon"),
        *_of(np.int64, "is_timed is_keyed is_centred most held evicted events taken"),
        ("late", np.int64),  # events that came after the shared model had learned from inside their horizon
        ("thinned", np.int64),  # targets that there was no room to keep for their horizon
        *_of(np.int64, "pending_used pending_free"),
        ("naive_errors", np.float64, 3),  # of the last target, and of the first and last seasons' lags
    ]
)
CLOCK = np.dtype(
    [
        ("now", np.float64),
        ("previous", np.float64),  # the last event's time
        ("era", np.float64),  # where the clock began, or landed from its last long leap
        ("taught_until", np.float64),  # the latest time of any lesson
        ("step", np.float64),  # 0 until it is known
        ("leap", np.float64),  # the shortest of those that are being voted for
        ("votes", np.int64),  # for a leap forward, or if negative for going back
        ("plain_votes", np.int64),  # above 0 while times are plain steps
        ("gaps", np.int64),
        ("repeats", np.int64),  # events at the same time as their key's last
        ("next_look", np.int64),  # the count of gaps at which the step is looked for again
    ]
)
# How far behind events come: one record for the stream, and one for events within their key.
OF_STREAM, OF_KEY = range(2)
LATENESS = np.dtype([*_of(np.float64, "greatest slack seen_at"), ("seen_in", np.int64)])

# The mean of all keys' targets, and the line that gives a key's spread from its level, in logarithms.
POPULATION = np.dtype(_of(np.float64, "count level spread samples size log_spread variance covariance"))

# `lessons` are those of the last seasons, and `turn` is the sum of their shares, less those taken.
SAMPLE = np.dtype(_of(np.float64, "window lessons usual_error turn"))

LAST, QUICK, STEADY, LEVEL, SLOW = range(5)  # a key's `means`
KEY = np.dtype(
    [
        ("hash", np.uint64),
        ("seen_in", np.int64),  # the count of events when it last came
        ("previous", np.float64),  # its last event's time
        ("newest", np.float64),  # the latest of its times that is beyond doubt
        ("known_until", np.float64),  # the latest time in its history
        ("last", np.float64),  # target, which `means[LAST]` holds with a spike cut short
        ("means", np.float64, 5),
        ("spread", np.float64),  # the mean distance of a target from the level
        ("mean_effect", np.float64),  # of its features, over the span of the slow mean
        ("peak", np.float64),  # the greatest such distance, which fades
        ("error_size", np.float64),  # of the shared models on this key
        *_of(np.uint32, "count lessons name_start"),
        *_of(np.int32, "first_pending last_pending"),
        *_of(np.uint16, "name_size generation taught_generation"),  # its history's new starts
        ("streak", np.int32),  # of targets that were too far to believe, or if negative too near
        ("scored", np.uint32),
        *_of(np.float64, "y_mean y_variance squared_error naive_squared_error"),
    ],
    align=True,
)

# A key's targets whose horizon has yet to pass, as a list by time. Targets at one time share an entry.
PENDING = np.dtype([*_of(np.float64, "time mean effect count"), *_of(np.int32, "next before")])

# A season's rows of `Series.profiles` are one of residuals, then one for each slot.
SEASON = np.dtype([("period", np.float64), ("width", np.float64), *_of(np.int64, "months slots row")])
SLOT = np.dtype(
    [
        *_of(np.float64, "last quick slow"),  # the mean in the last visit, and running means of those
        ("bucket", np.int32),  # the last visit's time, counted in slots
        ("visits", np.uint8),
        ("count", np.uint8),  # of the last visit's targets; 0 if a latecomer may not read it
        ("generation", np.uint16),
    ]
)
BASE_TERMS, SEASON_TERMS = 4, 6

# Each key has two small filters, on eight inputs from its history and then on eight numbers at a time.
FILTERS = 2
WEIGHTS = np.dtype([("weights", np.float32, (FILTERS, LANES)), ("known", np.float32, (FILTERS, LANES))])
NUMBERS = np.dtype([("mean", SINGLES), ("deviation", SINGLES)])

# The forecasts that are blended, one in each lane of a vector.
REFIT, SGD, OWN_CAUTIOUS, OWN_BOLD, LAST_TARGET, SHORT_LAG, LONG_LAG, LEVEL_ALONE = range(LANES)
BLEND = np.dtype(
    [
        ("products", np.float64, (LANES, LANES)),
        ("recent", VECTOR),  # the weights that suit the products
        ("settled", VECTOR),  # a slow mean of those
        ("weights", VECTOR),
        *_of(np.float64, "events refit_share error_size usual_size"),
        ("lessons", np.int64),
    ]
)

# What an event's forecast rests on.
ALL, OWN_PAST, NOTHING, TOO_LATE = range(4)

# The event at hand. It is kept beside its row while it waits for its label, and then for its horizon.
EVENT = np.dtype(
    [
        ("hash", np.uint64),
        *_of(np.float64, "time goal"),
        ("offset", np.float64),  # the shared models predict (target − offset) / scale
        ("scale", np.float64),  # 0 if they are not to learn this event
        ("spread", np.float64),  # its key's; NaN if that has no history
        ("shared", np.float64),  # the blend of the shared models alone, which its key's filters correct
        ("forecast", np.float64),  # NaN if there was none
        ("generation", np.float64),  # of its key's history
        ("effect", np.float64),  # of its features on its target
        ("lanes", VECTOR),
    ]
)
EVENT_FLOATS = EVENT.itemsize // 8

LESSON = np.dtype([("time", np.float64), ("slot", np.uint32), ("state", np.uint32)])
QUEUE = np.dtype(_of(np.int64, "first end strays page floats"))

PLACE = np.dtype([("time", np.float64), *_of(np.int64, "bucket row")])
VIEW = np.dtype(_of(np.int64, "is_open number slot next"))
# Of the event at hand.
FOUND = np.dtype([*_of(np.int64, "slot basis teaches hides need"), ("peak", np.float64)])
# What it needs of Python.
NO_NEED, STEP, KEY_ROOM, PENDING_ROOM, QUEUE_ROOM, PAGE_ROOM = range(6)


class Queue(NamedTuple):
    """Lessons that wait for their horizon."""

    head: Records  # one record
    line: Records  # those that came in order of time
    strays: Records  # the others, as a heap
    pages: Records


class Scratch(NamedTuple):
    event: Records  # one record, and the next is the same memory
    event_floats: Floats
    found: Records
    # A view is a key's history as it will be once more of its pending targets are in. It changes no state.
    viewing: Records
    key: Records
    slots: Records
    copied_in: Ints  # by row, the number of the view that last copied it
    places: Records  # two for each season
    terms: Floats
    numbers: Floats  # the event's numbers that have slopes for each key
    inputs: Floats  # of a key's filters
    scaled: Floats  # those over their variances


class Series(NamedTuple):
    head: Records  # this and the next four hold one record each
    clock: Records
    population: Records
    sample: Records
    blend: Records
    lateness: Records
    gaps: Floats  # the latest, between a key's times
    zone: Zone
    seasons: Records
    table: Indices  # open addressing by a key's hash; a power of two, and never more than half full
    keys: Records  # in order of arrival, like the next three
    profiles: Records  # by row and then key, since keys come in turn at one time
    weights: Records
    numbers: Records
    names: Bytes
    pending: Records
    queue: Queue
    term_places: Indices  # in a row's dense block
    number_places: Indices
    usual_sizes: Floats  # of those numbers, over all keys
    scratch: Scratch
