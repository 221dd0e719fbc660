"""What a forecast says of its clock and its keys, in reports and in `inspect --key`."""

import datetime
from typing import Any

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import PADDING
from stream_linreg.errors import InputError
from stream_linreg.formats.text.spelling import shown
from stream_linreg.jit.words import u64
from stream_linreg.monitor.metrics import finite
from stream_linreg.series import keys, table
from stream_linreg.series import layout as at
from stream_linreg.series.own import INPUT_TERMS
from stream_linreg.series.seasons import write_step
from stream_linreg.series.store import Forecaster
from stream_linreg.times.calendar import DAY, SECOND, zone_info
from stream_linreg.times.keys import hash_name

FORECAST = "forecast"
WORST, FEWEST_SCORED = 5, 20  # keys that are listed, and the events that one must have for its R² to count
LATE_SHARE = 0.05  # of events, from which their order is worth a warning
_LANES = {
    at.SGD: "sgd",
    at.OWN_CAUTIOUS: "own, cautious",
    at.OWN_BOLD: "own, bold",
    at.LAST_TARGET: "last target",
    at.SHORT_LAG: "lag of the first season",
    at.LONG_LAG: "lag of the last season",
    at.LEVEL_ALONE: "level",
}
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def write_time(forecaster: Forecaster, time: float) -> str | float | None:
    """A plain step as a number, a day as its date, and any other time in ISO 8601."""
    if not abs(time) < 2.5e17:  # the year 9892
        return None
    if forecaster.is_plain or forecaster.clock["plain_votes"] > 0:
        return int(time / SECOND) if time % SECOND == 0 else time / SECOND
    try:
        moment = (_EPOCH + datetime.timedelta(microseconds=time)).astimezone(
            zone_info(forecaster.settings.timezone)
        )
    except OverflowError:
        return None
    is_day = forecaster.clock["step"] >= DAY and moment.time() == datetime.time()
    return moment.date().isoformat() if is_day else moment.isoformat().replace("+00:00", "Z")


def name_of(series: at.Series, slot: int) -> str:
    start = int(series.keys["name_start"][slot])
    return (
        series.names[start : start + int(series.keys["name_size"][slot])].tobytes().decode(errors="replace")
    )


def slot_of(forecaster: Forecaster, name: str) -> int:
    """Raises InputError for a key that the model does not hold."""
    series, text = forecaster.arrays, name.encode(errors="surrogateescape")
    key_hash = hash_name(np.frombuffer(bytearray(text + bytes(PADDING)), np.uint8), len(text))
    if not forecaster.settings.key:
        raise InputError("the model has no --key: it is one series")
    if (slot := int(keys.slot_of(series.table, series.keys, u64(key_hash)))) == at.NONE:
        held = int(forecaster.head["held"])
        some = ", ".join(shown(name_of(series, slot)) for slot in range(min(held, 3)))
        raise InputError(
            f"the model holds no key {shown(name)}" + f". It has {held:,}, such as {some}" * (held > 0)
        )
    return slot


@np.errstate(all="ignore")
def _score(key: Any) -> dict[str, Any]:
    errors = {"": key["squared_error"], "naive_": key["naive_squared_error"]}
    figures = {f"{who}r2": finite(1 - error / key["y_variance"]) for who, error in errors.items()}
    figures |= {
        f"{who}rmse": finite(np.sqrt(error)) if key["scored"] else None for who, error in errors.items()
    }
    return {"scored": int(key["scored"])} | figures


@np.errstate(all="ignore")
def _worst(series: at.Series, held: int) -> list[dict[str, Any]]:
    """By R², which suits keys of any scale. One that never varies has none."""
    scores = series.keys[:held]
    counts = (scores["scored"] >= min(FEWEST_SCORED, scores["scored"].max(initial=0))) & (
        scores["y_variance"] > 0
    )
    slots = np.flatnonzero(counts)
    unexplained = scores["squared_error"][slots] / scores["y_variance"][slots]
    if len(slots) > WORST:
        chosen = np.argpartition(-unexplained, WORST)[:WORST]
        slots, unexplained = slots[chosen], unexplained[chosen]
    return [
        {"key": name_of(series, slot)} | _score(scores[slot])
        for slot in slots[np.lexsort((slots, -unexplained))]
    ]


def figures(forecaster: Forecaster) -> dict[str, Any]:
    series, head, step = forecaster.arrays, forecaster.head, float(forecaster.clock["step"])
    names = {at.REFIT: forecaster.settings.model} | _LANES
    found: dict[str, Any] = {
        "blend": {name: round(float(series.blend["weights"][0, j]), 4) for j, name in names.items()}
    }
    if forecaster.settings.time:
        found["time"] = {
            "now": write_time(forecaster, float(forecaster.clock["now"])),
            "step": write_step(step, forecaster.is_plain) if step else None,
            "seasons": forecaster.season_names,
            "horizon": write_step(float(head["horizon"]), forecaster.is_plain),
            "maturing": len(forecaster.lessons),
            "late": int(head["late"]),
            "thinned": int(head["thinned"]),
        }
    if forecaster.settings.key:
        counts = {name: int(head[name]) for name in ("held", "evicted", "most")}
        size = table.bytes_a_key(len(series.profiles), series.numbers.shape[1])
        found["keys"] = counts | {"bytes_each": size, "worst": _worst(series, counts["held"])}
    return found


def warnings(forecaster: Forecaster) -> list[str]:
    head, settings, found = forecaster.head, forecaster.settings, []
    if head["late"] > max(LATE_SHARE * head["events"], FEWEST_SCORED):
        found.append(
            f"{settings.time}: {head['late'] / head['events']:.0%} of events came after later targets had "
            "been learned, and so got a naive forecast or none. Sort the input by time."
        )
    if settings.horizon and head["taken"] > FEWEST_SCORED and len(forecaster.lessons) == head["taken"]:
        found.append(f"{settings.time}: has yet to advance by one --horizon, so no target can be used.")
    if head["thinned"]:
        found.append(
            f"{settings.time}: one --horizon holds over {limits.MAX_MATURING_BYTES >> 31} GiB of events, "
            "so the models learn from a sample of them. Use a shorter horizon, or add events up first."
        )
    if head["evicted"] and head["most"] < settings.max_keys:
        found.append(
            f"{','.join(settings.key)}: only {head['most']:,} keys fit in "
            f"{limits.MAX_KEY_BYTES >> 30} GiB, so the longest unseen have gone. "
            "Shorter --seasons make a key smaller."
        )
    if (
        not settings.key
        and settings.horizon
        and forecaster.clock["repeats"] > 2 * forecaster.clock["gaps"] > 0
    ):
        found.append(f"{settings.time}: each time has several events. If they are several series, use --key.")
    return found


def naive(forecaster: Forecaster) -> str:
    """What the naive forecast now is."""
    choice, whose = (
        int(np.argmin(forecaster.head["naive_errors"])),
        "each key's" if forecaster.settings.key else "the",
    )
    if not choice or not forecaster.season_names:
        return f"{whose} last known target"
    return f"{whose} target {forecaster.season_names[1 - choice]} before"


def describe_key(
    forecaster: Forecaster, slot: int, shared: dict[int, dict[str, float]], scale: float
) -> dict[str, Any]:
    """`shared` has the shared models' coefficients by lane. The key's are of its blend, in its own units."""
    series, names = forecaster.arrays, forecaster.vocabulary.columns.names
    key, state = series.keys[slot], series.blend[0]
    terms = [names[column] for column in forecaster.term_columns]
    own = state["weights"][[at.OWN_CAUTIOUS, at.OWN_BOLD]] @ series.weights["weights"][slot].astype(
        np.float64
    )
    inputs = [terms[place] for place in INPUT_TERMS[: 2 * min(3, (len(terms) + 2) // at.SEASON_TERMS)]]
    # The filters' inputs are differences from the shared forecast, so they change its weight too.
    through_own = (
        state["weights"][[at.OWN_CAUTIOUS, at.OWN_BOLD]].sum() + own[0, 1] - own[0, 2 : 2 + len(inputs)].sum()
    )

    coef: dict[str, float] = {}
    for lane, share in ((at.REFIT, state["refit_share"]), (at.SGD, 1 - state["refit_share"])):
        for name, value in shared[lane].items():
            if (
                name.endswith(":missing") and name.removesuffix(":missing") in terms
            ):  # only a new key lacks them
                continue
            weight = (state["weights"][lane] + share * through_own) * (1 if name in terms else scale)
            coef[name] = coef.get(name, 0.0) + weight * (value or 0.0)
    lags = (
        [0, *((at.BASE_TERMS, -at.SEASON_TERMS) if len(terms) > at.BASE_TERMS else (0, 0))] if terms else []
    )
    for name, value in (
        *zip(inputs, own[0, 2:], strict=False),
        *zip((names[column] for column in forecaster.number_columns), own[1:].ravel(), strict=False),
        *zip((terms[place] for place in lags), state["weights"][at.LAST_TARGET :], strict=False),
    ):
        coef[name] = coef.get(name, 0.0) + value
    about = {"key": name_of(series, slot), "last_time": write_time(forecaster, float(key["newest"]))}
    return (
        about | _score(key) | {"scale": scale, "coef": {name: finite(value) for name, value in coef.items()}}
    )
