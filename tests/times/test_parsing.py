"""Times against Python's own datetime and zoneinfo."""

import datetime
import random
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_linreg import OnlineRegressor
from stream_linreg.errors import InputError, SettingsError
from stream_linreg.features.encoder import Encoder
from stream_linreg.settings.model import ModelSettings
from stream_linreg.times import spellings
from stream_linreg.times.stamps import Habits, Stamper
from tests.support.blocks import block_of

NOON = 1_706_704_496  # 2024-01-31 12:34:56 UTC
MIDNIGHT = NOON - 45_296


def read(values, habits=Habits(), **settings):  # noqa: B008
    """Seconds, or the reason for a reject."""
    model = ModelSettings(time="t", **settings)
    stamped = Stamper(model)(block_of([{"t": value} for value in values]), Encoder(model).names, habits)
    return [stamped.rejects.get(i, time / 1e6) for i, time in enumerate(stamped.stamps.times.tolist())]


IN_THE_KERNEL = {
    "2024-01-31T12:34:56Z": NOON,
    "2024-01-31 12:34:56": NOON,
    "2024-01-31t12:34:56.250z": NOON + 0.25,
    "2024-01-31T12:34:56,123456789Z": NOON + 0.123457,
    "2024-01-31T18:04:56+05:30": NOON,
    "2024-01-31 07:34:56 -0500": NOON,
    "2024-01-31 13:34:56+01": NOON,
    "2024-01-31 12:34:56 UTC": NOON,
    "2024/1/31 12:34": NOON - 56,
    "20240131T123456Z": NOON,
    "20240131 1:00": MIDNIGHT + 3600,
    "2024-01-30 24:00": MIDNIGHT,
    "1/31/2024 12:34:56 PM": NOON,
    "1/31/24, 12:00 am": MIDNIGHT,
    "31.01.2024": MIDNIGHT,
    "2024-01": MIDNIGHT - 30 * 86_400,
    "1706704496.500": NOON + 0.5,
    "1706704496000000001": NOON,
    NOON: NOON,
    NOON * 1e3 + 1: NOON + 0.001,
    NOON * 1e6: NOON,
    NOON * 1e9: NOON,
    20240131: MIDNIGHT,
    20240131123456: NOON,
    40: 40,
    -2.5: -2.5,
}
IN_THE_LIBRARY = {
    "Wed, 31 Jan 2024 12:34:56 GMT": NOON,
    "January 31, 2024": MIDNIGHT,
    "31-Jan-2024 13:34:56 +0100": NOON,
    "Jan 2024": MIDNIGHT - 30 * 86_400,
    "2024-W05-3": MIDNIGHT,
    "2024Q1": MIDNIGHT - 30 * 86_400,
}


@pytest.mark.parametrize(("value", "seconds"), (IN_THE_KERNEL | IN_THE_LIBRARY).items())
def test_spellings(value, seconds, monkeypatch):
    if value in IN_THE_KERNEL:
        monkeypatch.setattr(spellings, "read_time", lambda *_, **__: pytest.fail("left to the library"))
    assert read([value]) == pytest.approx([seconds], abs=1e-6, rel=0)


@pytest.mark.parametrize(
    "text",
    [
        "soon",
        "12:30",
        "March 3",
        "2023-02-29",
        "2024-13-01",
        "2024-01-31 25:00",
        "2024-01-31T12:3",
        "Jan 31 2024 12:00 CST",
        "9" * 500,
        1e30,
    ],
)
def test_what_is_no_time_is_rejected(text):
    assert "cannot be read" in read([text])[0]
    assert read([None]) == ["the time 't' is missing"]


@pytest.mark.parametrize(
    "name", ["UTC", "Europe/London", "America/Sao_Paulo", "Australia/Lord_Howe", "Asia/Kathmandu"]
)
def test_local_times_agree_with_zoneinfo(name):
    rng, zone = random.Random(name), zoneinfo.ZoneInfo(name)
    moments = [
        datetime.datetime(1950, 1, 1) + datetime.timedelta(minutes=rng.randrange(140 * 525_600))
        for _ in range(2000)
    ]
    moments += [datetime.datetime(2017, 1, 1) + datetime.timedelta(minutes=30 * k) for k in range(48 * 365)]
    assert read([str(moment) for moment in moments], timezone=name) == [
        m.replace(tzinfo=zone).timestamp() for m in moments
    ]


def test_damaged_times_are_read_rightly_or_rejected():
    rng, texts = random.Random(0), []
    for _ in range(3000):
        text = list("2024-01-31T12:34:56.5+01:00")
        text[rng.randrange(len(text))] = rng.choice("0123456789-:+T .é")
        texts.append("".join(text[: rng.choice([10, 16, 19, 27])]))
    agreed = 0
    for text, found in zip(texts, read(texts, Habits("other")), strict=True):
        try:
            moment = datetime.datetime.fromisoformat(text)
        except ValueError:
            continue
        if not isinstance(found, str):
            agreed += 1
            assert found == pytest.approx(
                moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp(), abs=1e-4, rel=0
            ), text
    assert agreed > 1000


def test_day_and_month_are_told_apart_or_the_run_stops():
    first_of_february, second_of_january = MIDNIGHT + 86_400, MIDNIGHT - 29 * 86_400
    assert read(["01/02/2024", "13/02/2024"])[0] == first_of_february
    assert read(["01/02/2024", "01/13/2024"])[0] == second_of_january
    assert (
        read(["01/02/2024"], time_format="%d/%m/%Y")
        == read(["01/02/2024"], Habits("day first"))
        == [first_of_february]
    )
    assert "cannot be read" in read(["13/02/2024", "02/13/2024"])[1]
    assert "--time-format" in read(["2024-01-31", "01/02/2024"])[1]
    for texts in (["01/01/2024", "01/02/2024"], ["24-01-31"]):
        with pytest.raises(InputError, match="--time-format"):
            read(texts)


def test_a_format_is_strptimes():
    assert read([202401, "x"], time_format="%Y%m") == [
        MIDNIGHT - 30 * 86_400,
        "the time 'x' does not fit --time-format %Y%m",
    ]
    assert read(["2024-31-01 12h34"], time_format="%Y-%d-%m %Hh%M") == [NOON - 56]
    for settings in (
        {"time_format": "%Q"},
        {"time_format": "%d/%m"},
        {"timezone": "Mars/Olympus"},
        {"timezone": "../x"},
    ):
        with pytest.raises(SettingsError):
            OnlineRegressor(time="t", **settings)


def test_a_count_stays_plain_when_it_looks_like_a_date():
    assert read([20240100, 20240101, 20240102]) == [20240100, 20240101, 20240102]


def test_frames_give_the_same_model_as_text():
    times = pd.date_range("1969-12-25", periods=400, freq="h")
    y, texts = np.sin(np.arange(400.0)), [{"t": str(time)} for time in times]
    expected = OnlineRegressor(time="t", horizon=datetime.timedelta(hours=2), features="x").learn_many(
        texts, y
    )
    for frame in (
        pd.DataFrame({"t": times}),
        pd.DataFrame({"t": times.tz_localize("UTC").tz_convert("Asia/Tokyo")}),
        pl.DataFrame({"t": times.to_numpy()}),
    ):
        assert (
            OnlineRegressor(time="t", horizon="2h", features="x").learn_many(frame, y).tolist()
            == expected.tolist()
        )
