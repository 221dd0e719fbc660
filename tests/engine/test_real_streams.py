"""The defaults against recorded scores of the first release and of peers, and a feed with junk in it."""

import json
import os
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import polars as pl
import pytest

from benchmarks.accuracy import raw_score, raw_streams
from tests.support.cli import cli, events
from tests.support.streams import r2

STREAMS = Path(__file__).parents[3] / "shared" / "data" / "streams"

DELAYS = (0, 24, 1000)
# Release 0.1.0's squared error over y's variance at those delays, measured as `squared_error` does.
RELEASED = {
    "abalone": (0.337495, 0.444509, 0.994725),
    "air_quality": (0.0590987, 0.1775, 0.218498),
    "appliances_energy": (0.732102, 1.10168, 1.42823),
    "beijing_pm25": (0.0689008, 0.784734, 1.2392),
    "bike_hourly": (0.256729, 0.425688, 0.677324),
    "california_housing": (0.172145, 0.379003, 4.26541),
    "cpu_act": (0.308973, 0.289205, 0.281375),
    "metro_traffic": (0.162527, 0.975437, 1.08333),
    "nyc_flights": (0.0919036, 0.115083, 0.198362),
    "power_plant": (0.0716587, 0.0716632, 0.0719063),
    "trump_approval": (0.0150037, 0.145492, None),
}


@pytest.fixture
def streams():
    if not STREAMS.exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"needs the real data sets in {STREAMS}")
    return STREAMS


def squared_error(path, delay, *flags):
    """Over the labelled rows, from 100 events after the first label."""
    rows = pl.read_csv(path, infer_schema=False).drop_nulls("y")
    result = cli("run", "--predictions", "-", "--label-delay", delay, *flags, input=rows.write_csv())
    predictions = pl.read_ndjson(result.stdout.encode(), schema={"y_pred": pl.Float64})["y_pred"].to_numpy()
    return 1 - r2(rows["y"].cast(pl.Float64).to_numpy()[delay + 100 :], predictions[delay + 100 :])


@pytest.mark.parametrize("delay", DELAYS)
def test_accuracy_is_no_worse_than_the_first_releases(streams, delay):
    ratios = {
        name: squared_error(streams / f"{name}.csv.gz", delay) / released
        for name, errors in RELEASED.items()
        if (released := errors[DELAYS.index(delay)])
    }
    assert geometric_mean(ratios.values()) <= 1, ratios


def test_the_defaults_beat_tuned_peers(streams):
    ratios = {}
    for name, scores in json.loads((streams / "peers.json").read_text()).items():
        lines = cli("run", streams / f"{name}.csv.gz", "--predictions", "-").lines
        y, predictions = np.array([(e["y"], e["y_pred"]) for e in lines if e["y"] is not None][100:]).T
        ratios[name] = (1 - r2(y, predictions)) / (1 - max(scores["peers"].values()))
    assert max(ratios.values()) <= 1.10, ratios
    assert geometric_mean(ratios.values()) <= 0.70, ratios


def test_curves_beat_the_best_peer_by_more(streams):
    ratios = {
        name: squared_error(streams / f"{name}.csv.gz", 0, "--curves", "all")
        / (1 - max(scores["last_y"], *scores["peers"].values()))
        for name, scores in json.loads((streams / "peers.json").read_text()).items()
    }
    assert max(ratios.values()) <= 1.05, ratios
    assert geometric_mean(ratios.values()) <= 0.70, ratios


def raw_ratios(raw, kinds, without=None):
    return {
        name: (1 - raw_score(raw / f"{name}.csv.gz", one["flags"], without))
        / (1 - max(one["peers"].values()))
        for name, one in raw_streams(raw).items()
        if one["kind"] in kinds
    }


def test_streams_with_ids_beat_vowpal_wabbit(streams):
    ratios = raw_ratios(streams.parent / "raw", ["ids"], without="--time")
    assert max(ratios.values()) <= 1.05, ratios
    assert geometric_mean(ratios.values()) <= 0.88, ratios


def test_raw_streams_beat_hand_built_pipelines(streams):
    ratios = raw_ratios(raw := streams.parent / "raw", ["series", "panel", "ids"])
    assert max(ratios.values()) <= 1.05, ratios
    assert geometric_mean(ratios.values()) <= 0.75, ratios
    flags = raw_streams(raw)["gefcom_wind"]["flags"]
    assert raw_score(raw / "gefcom_wind.csv.gz", [*flags, "--curves", "all"]) >= 0.55


def test_junk_lines_leave_the_models_as_they_were():
    clean = events(5_000).splitlines(keepends=True)
    junk = ['{"a": 1, "b"\n', "WARN retrying\n", '{"a": 1, "y": "none"}\n', '{"a": 1e300, "y": 1}\n']
    mixed = [junk[i // 100 % 4] * (i % 100 == 0) + line for i, line in enumerate(clean)]
    expected, found = (cli("run", input="".join(lines)).report for lines in (clean, mixed))
    assert (found["rejected"], found["models"]) == (50, expected["models"])
