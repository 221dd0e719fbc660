"""Real clocks: each fault of time costs little, and for a short while."""

import datetime
import zoneinfo

import numpy as np
import pytest

from stream_linreg import OnlineRegressor
from stream_linreg.series import queue, seasons
from stream_linreg.times.calendar import SECOND
from tests.support.panels import DAY, HOUR, HOURLY, START, forecasts, jumbled, panel, r2_by_key, truth

HOURS = 24 * 42
GOOD = 0.95  # the noise allows 0.986, once a profile has many weeks


def worst(events, settings=HOURLY, **span):
    predictions, engine = forecasts(events, **settings)
    return min(r2_by_key(events, predictions, **span).values()), engine.report()


def test_a_tidy_stream():
    score, report = worst(panel(HOURS))
    assert score > GOOD and not report["warnings"]
    assert report["time"] == {
        "now": "2024-02-11T23:00:00Z",
        "step": "1h",
        "seasons": ["1d", "7d"],
        "horizon": "1d",
        "maturing": 72,
        "late": 0,
        "thinned": 0,
    }


def test_gaps_and_repeated_times_shift_no_lag():
    rng = np.random.default_rng(0)
    kept = [e for e in panel(HOURS) if not 10 * DAY < e["t"] - START < 13 * DAY + 5 * HOUR]
    events = [event for event in kept for _ in range(rng.choice([0, 1, 1, 1, 2]))]
    assert worst(events, since=START + 28 * DAY)[0] > GOOD - 0.02


def test_a_clock_that_jitters_keeps_its_step():
    rng = np.random.default_rng(0)
    score, report = worst([event | {"t": event["t"] + rng.uniform(-20, 20)} for event in panel(HOURS)])
    assert score > GOOD - 0.01 and report["time"]["step"] == "1h"


def test_events_at_random_times():
    rng = np.random.default_rng(0)
    times = START + np.cumsum(rng.exponential(600, 6000))
    events = [{"t": t, "y": truth(t) + 0.3 * rng.normal()} for t in times.tolist()]
    score, report = worst(events, {"time": "t", "horizon": float(DAY)})
    assert score > 0.93 and report["time"]["maturing"] < 300


@pytest.mark.parametrize("reach", [10, 100])
def test_events_somewhat_out_of_order(reach):
    score, report = worst(jumbled(panel(HOURS), np.random.default_rng(1), reach))
    assert score > GOOD - 0.015 and report["time"]["late"] < 40 and report["time"]["step"] == "1h"


@pytest.mark.parametrize("in_bursts", [False, True])
def test_a_partition_that_runs_ahead(in_bursts):
    def arrival(event):
        is_ahead = event["k"] != "k1"
        return (event["t"] // (5 * DAY), not is_ahead) if in_bursts else (event["t"] - 5 * DAY * is_ahead,)

    assert worst(sorted(panel(HOURS), key=arrival), since=START + 28 * DAY)[0] > GOOD - 0.02


def test_a_file_sorted_by_key_gets_naive_forecasts_and_says_so():
    score, report = worst(sorted(panel(HOURS), key=lambda event: event["k"]))
    assert 0.5 < score < 0.8 and "Sort the input by time" in report["warnings"][0]


@pytest.mark.parametrize("wild", [0, 10**9, START + 40 * DAY, 4 * 10**9, 253_402_000_000_000 // 3])
@pytest.mark.parametrize("place", [0, 1, 1500])
@pytest.mark.parametrize("sizes", [(1,), (1, 30, 1e6)])
def test_one_wild_time_neither_flushes_nor_poisons(wild, place, sizes):
    events = panel(HOURS, sizes)
    place = min(place, len(events) // 2)
    predictions, engine = forecasts([*events[:place], events[place] | {"t": wild}, *events[place:]], **HOURLY)
    assert min(r2_by_key(events, np.delete(predictions, place)).values()) > GOOD - 0.01
    assert engine.report()["time"]["late"] <= 1
    assert next(engine.forecaster().forecast(1))[0]["time"] == "2024-02-12T00:00:00Z"


def test_a_key_whose_clock_is_years_out_harms_no_other_and_recovers():
    events = panel(HOURS)
    wrong = [
        e | {"t": e["t"] + 10**9} if e["k"] == "k1" and 240 < i < 600 else e for i, e in enumerate(events)
    ]
    scores = r2_by_key(events, forecasts(wrong, **HOURLY)[0], since=START + 30 * DAY)
    assert min(scores.values()) > GOOD - 0.02


def test_a_stream_that_began_in_the_wrong_year_comes_back():
    events = panel(24 * 90)
    wrong = [event | {"t": event["t"] + 10**9} for event in events[:300]] + events[300:]
    assert min(r2_by_key(events, forecasts(wrong, **HOURLY)[0], since=START + 60 * DAY).values()) > GOOD


def test_seasons_follow_the_wall_clock_through_daylight_saving():
    zone, rng, events = zoneinfo.ZoneInfo("Europe/Paris"), np.random.default_rng(0), []
    for t in range(START + 50 * DAY, START + 97 * DAY, HOUR):  # the clocks change on day 90
        events.append(
            {"t": t, "y": 10.0 * (datetime.datetime.fromtimestamp(t, zone).hour == 8) + rng.normal() / 10}
        )
    after = {"since": START + 90 * DAY}
    assert worst(events, {"time": "t", "horizon": 2.0 * HOUR, "timezone": "Europe/Paris"}, **after)[0] > 0.99
    assert worst(events, {"time": "t", "horizon": 2.0 * HOUR}, **after)[0] < 0.8


def test_months_are_the_calendars():
    model = OnlineRegressor(time="month", horizon="28d")
    for month in range(120):
        last_day = datetime.date(2014 + (month + 1) // 12, (month + 1) % 12 + 1, 1) - datetime.timedelta(1)
        model.learn_one({"month": last_day}, 100 + 50 * (last_day.month == 2))
    lines = model.forecast(3)
    assert [line["time"] for line in lines] == ["2024-01-31", "2024-02-29", "2024-03-31"]
    assert [line["y_pred"] for line in lines] == pytest.approx([100, 150, 100], abs=3)
    assert model.report()["time"]["step"] == "1 month"


def test_days_ahead_keep_the_local_time():
    model = OnlineRegressor(time="at", timezone="America/New_York")
    model.learn_many([{"at": f"2024-03-{day:02} 09:00"} for day in range(1, 9)], np.ones(8))
    assert [line["time"] for line in model.forecast(2)] == [
        "2024-03-09T09:00:00-05:00",
        "2024-03-10T09:00:00-04:00",
    ]


@pytest.mark.parametrize(
    ("step", "slots"),
    [
        (1, [288, 672]),
        (900, [96, 672]),
        (HOUR, [24, 168]),
        (DAY, [7, 52]),
        (7 * DAY, [52]),
        (91 * DAY, [4]),
        (365 * DAY, []),
    ],
)
def test_seasons_follow_from_the_step(step, slots):
    found, is_regular = seasons.find_step(np.full(8, step * SECOND), 0, False)
    assert seasons.plan_seasons(None, found, is_regular, False)["slots"].tolist() == slots


def test_a_full_queue_takes_an_even_sample():
    from stream_linreg.jit import Kernel

    def admitted(lessons, out):
        for number in range(len(out)):
            out[number] = queue.admits(lessons, number)

    lessons, out = forecasts(panel(2), **HOURLY)[1]._pipeline.series.arrays.queue, np.zeros(2400, np.bool_)
    for full, share in ((0.4, 1), (0.75, 0.5), (1, 0)):
        lessons.head["floats"] = full * queue.MOST_FLOATS
        Kernel(admitted, callee_folders=("series",))(lessons, out)
        assert out.reshape(-1, 24).mean(axis=0) == pytest.approx(share, abs=0.1)
