import io
import json

import numpy as np
import pytest

from stream_linreg.synthetic.stream import SyntheticStream, random_recipe


def generated(count, features=3, seed=1, form="csv", rate=None, drift=None):
    stream = SyntheticStream(random_recipe(features, seed, 1.0, drift), seed, form, count, rate)
    text = stream.header.encode()
    while not stream.finished:
        if lines := stream.take(1):
            text += lines.data[lines.starts[0] : lines.ends[-1] + 1].tobytes()
    return text


def table(text):
    return np.loadtxt(io.BytesIO(text), delimiter=",", skiprows=1, ndmin=2)


def fit(rows):
    return np.linalg.lstsq(np.c_[rows[:, :-1], np.ones(len(rows))], rows[:, -1])[0]


def test_least_squares_finds_the_recipe():
    rows = table(generated(50_000))
    assert fit(rows) == pytest.approx(
        [*(f.slope for f in random_recipe(3, 1, 1, None).features), 5], abs=0.02
    )
    assert np.cov(rows[:, :-1].T) == pytest.approx(np.eye(3), abs=0.03)


def test_drift_reaches_the_other_slopes():
    expected = [feature.drifted_slope for feature in random_recipe(3, 1, 1, None).features]
    assert fit(table(generated(60_000, drift=56_000))[-8000:])[:3] == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("features", [1, 1200])
def test_both_formats_hold_the_same_events(features):
    events = [json.loads(line) for line in generated(150, features, form="jsonl").splitlines()]
    text = generated(150, features)
    assert list(events[0]) == text.decode().partition("\n")[0].split(",")
    assert [list(event.values()) for event in events] == table(text).tolist()


def test_only_the_seed_changes_the_events():
    longer = generated(50_000, drift=1000)
    assert longer.startswith(generated(45_000, rate=1e6, drift=1000))
    assert not longer.startswith(generated(1, seed=2, drift=1000))


def test_a_paced_stream_holds_back_what_is_not_due():
    stream = SyntheticStream(random_recipe(2, 0, 1, None), 0, "jsonl", None, rate=0.001)
    assert len(stream.take(0).ends) == 1
    assert stream.take(0.001) is None
