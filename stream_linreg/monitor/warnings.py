"""What a careful analyst would notice in the fields, each with its remedy. Found at report time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import Flags, Floats, LinearModel, Rows
from stream_linreg.features.roles import Roles, some
from stream_linreg.features.units import Units
from stream_linreg.features.vocabulary import Vocabulary
from stream_linreg.monitor.codes import CODES, find_codes
from stream_linreg.monitor.scales import Scales
from stream_linreg.rows import by_column, survey

SAMPLE_CELLS = 250_000  # of the newest rows, which bounds the cost of a report
ESTABLISHED = 1_000  # events after which a change of fields is news
NEWS_LASTS = 1_000_000  # events
FEW = 50  # values, too few to judge by
JUMP = 20.0  # in a field's typical spread, between stretches of the sample
STRETCH = 200  # values

APPEARED = "first appeared at event {:,}. If it is a field renamed, use --rename old=new."
VANISHED = "has vanished, and counts as missing. If it was renamed, use --rename old=new."
MIXED = (
    "holds both numbers and text, as after a change of type. Fix the feed, or use --missing TEXT; "
    "for codes, start a new model with --categorical."
)
LEAK = (
    "comes with the target, and was in none of the last {} events without one. Scores count on it, so they "
    "flatter the predictions for those events. If it is known only with the target, use --ignore."
)
NO_COLUMN = (
    "came past the limit of names that get a column at once, and so learn as levels: with no indicator when "
    "missing, and until they age out. Choose fields with --features."
)
FULL = (
    "has values that count for nothing, because every column was taken before they came. "
    "A new model with fewer columns learns them all."
)
COUNTS_UP = "only counts up, like a row number or a time. Unless its trend matters, use --ignore."
SENTINEL = (
    "{0:.12g} is in {1:.0%} of recent events, far outside the other values. If it means missing, "
    "start a new model with --missing {0:.12g}."
)
JUMPED = "jumped in scale. Check its unit; after a bad feed, --from-checkpoint goes back."


def find_warnings(
    roles: Roles,
    units: Units,
    scales: Scales,
    sample: Rows,
    counts: dict[str, Any],
    model: Callable[[], LinearModel],
) -> list[str]:
    """`sample` is the newest learned rows, and `counts` those of the report."""
    vocabulary, learned = roles.encoder.vocabulary, counts["learned"]
    found: dict[str, list[str]] = {}
    for message, name in (*_of_fields(vocabulary, sample), *_of_values(roles, units, scales, sample, counts)):
        names = found.setdefault(message, [])
        if name not in names and name not in roles.encoder.old_name:  # a new name now feeds the old field
            names.append(name)
    found[CODES] = find_codes(sample, vocabulary.columns, numeric_fields(vocabulary), model)
    never_seen = roles.never_seen() if learned else {}
    for flag, absent in (never_seen | {"id": [vocabulary.settings.id or ""] * roles.lacks_id}).items():
        found[f"named by --{flag} but never seen. Check the spelling."] = absent
    if counts["unlabelled"] and not learned and not counts.get("labels", {}).get("early"):
        found["missing in every event so far, so nothing is learned."] = [vocabulary.settings.target]
    return [f"{some(names)}: {message}" for message, names in found.items() if names]


def _of_fields(vocabulary: Vocabulary, sample: Rows) -> Iterator[tuple[str, str]]:
    count, columns = len(vocabulary.field_index), vocabulary.columns
    fields = vocabulary.tables.columns["field"][: vocabulary.width]
    owner = np.where(columns.live & (fields >= 0), fields, count)
    recent = sample.cut(max(0, sample.size - ESTABLISHED), sample.size)
    seen, lately = (
        np.bincount(owner, each, count + 1) for each in (vocabulary.seen, survey(recent, columns).present)
    )
    grown, asked = vocabulary.counts["grown"], vocabulary.counts["asked"]
    is_full = vocabulary.width == limits.MAX_COLUMNS and vocabulary.counts["rest"] < 0

    for name, index in vocabulary.field_index.items():
        field = vocabulary.tables.fields[index]
        age, is_used = grown - field["first_at"], not vocabulary.settings.excludes(name)
        if field["first_at"] >= ESTABLISHED and FEW <= age < NEWS_LASTS and seen[index] > age / 2:
            yield APPEARED.format(field["first_at"] + 1), name
        expected_lately = seen[index] >= ESTABLISHED and seen[index] * recent.size > 20 * age
        text_lately = field["texts"] and grown - field["text_at"] <= ESTABLISHED  # it may have had no column
        if field["column"] >= 0 and field["texts"] > max(FEW, 0.01 * seen[index]):
            yield MIXED, name
        elif is_used and expected_lately and lately[index] == 0 and not text_lately:
            yield VANISHED, name
        if is_used and 2 * lately[index] > recent.size and asked - field["asked_at"] >= FEW:
            yield LEAK.format(FEW), name
        if is_used and is_full and field["proven"] and field["columnless"]:
            yield FULL, name
    for name in vocabulary.columnless_names():
        yield NO_COLUMN, name


def numeric_fields(vocabulary: Vocabulary) -> Flags:
    """The columns that hold a field's own numbers."""
    return vocabulary.columns.numeric & (vocabulary.tables.columns["field"][: vocabulary.width] >= 0)


def numbers_of(roles: Roles, sample: Rows) -> Iterator[tuple[str, int, Floats]]:
    """The name, column and values of the target, whose column is -1, and of each numeric field."""
    vocabulary, columns = roles.encoder.vocabulary, roles.encoder.columns
    if not vocabulary.settings.is_series:  # whose rows hold targets less an offset
        yield vocabulary.settings.target, -1, roles.encoder.loss.inverse_link(sample.y)
    for column, _, values in by_column(sample, columns, numeric_fields(vocabulary)):
        yield columns.names[column], column, values


def _of_values(
    roles: Roles, units: Units, scales: Scales, sample: Rows, counts: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    vocabulary, learned = roles.encoder.vocabulary, counts["learned"]
    seen, jumped_at = np.append(vocabulary.seen, learned), np.zeros(vocabulary.width + 1)
    jumped_at[np.append(-1, vocabulary.columns.dense)[: len(scales.jumped_at)]] = scales.jumped_at
    for name, column, values in numbers_of(roles, sample):
        if clash := units.clash(name, values, seen[column], counts["events"]):
            yield clash, name
        elif len(values) < FEW:
            continue
        elif column >= 0 and _counts_up(values):
            yield COUNTS_UP, name
        elif sentinel := find_sentinel(values):
            yield SENTINEL.format(*sentinel), name
        elif _jumps(values) or jumped_at[column] > max(0, learned - NEWS_LASTS):
            yield JUMPED, name


def _counts_up(values: Floats) -> bool:
    steps = np.diff(values)
    return bool(steps.min() >= 0 and np.mean(steps > 0) > 0.9 and (values == np.floor(values)).all())


def find_sentinel(values: Floats) -> tuple[float, float] | None:
    """An extreme that repeats, beyond a gap wider than the middle of the rest. Zero never is one."""
    for extreme in (values.min(), values.max()):
        rest = values[values != extreme]
        repeats = len(values) - len(rest)
        if extreme != 0 and repeats >= 5 and len(rest) >= FEW and len(set(rest[:1000].tolist())) > 10:
            low, high = np.sort(rest)[[len(rest) // 20, -1 - len(rest) // 20]]
            if np.abs(rest - extreme).min() > high - low > 0:
                return float(extreme), repeats / len(values)
    return None


def _jumps(values: Floats) -> bool:
    stretches = np.sort(values[len(values) % STRETCH :].reshape(-1, STRETCH), axis=1)
    low, middle, high = (stretches[:, STRETCH * k // 4] for k in (1, 2, 3))
    if len(stretches) < 3 or not (high > low).all():
        return False
    # A change of unit moves the size and the spread together, at once and for good.
    size, spread = np.log(np.abs(middle) + high - low), np.log(high - low)
    moved = np.minimum(np.abs(size[2:] - size[:-2]), np.abs(spread[2:] - spread[:-2]))
    return bool(moved.max() > np.log(JUMP))
