"""Merging, with no broker."""

import json
import random

import numpy as np
import pytest

from stream_linreg.engine import Engine, Member, WorkerSummary, merge_members
from stream_linreg.formats import record_decoder
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings
from tests.support.decoding import as_records
from tests.support.workers import unlike_event


def block_of(events, settings):
    return record_decoder(settings, InputSettings()).decode(
        as_records([json.dumps(one).encode() for one in events])
    )


def learn(events, settings):
    engine = Engine(settings)
    outcome = engine.step(block_of(events, settings))
    engine.refit()
    return engine, outcome


def merged(engines, ages=None):
    settings, ages = engines[0].settings, ages or [None] * len(engines)
    summaries = [WorkerSummary.load(engine.summary(), settings) for engine in engines]
    return merge_members({f"w{n}": Member(one, ages[n]) for n, one in enumerate(summaries)}, settings)


def shares(count=400):
    rng = random.Random(3)
    return [
        [
            unlike_event(rng, partition)
            | {"shop": rng.choice([partition, 7.5, "web"]), "order": f"o{rng.random()}", "day": "2024-05-06"}
            for partition in partitions
            for _ in range(count)
        ]
        for partitions in ((0, 5), (3, 2), (6, 1))
    ]


@pytest.mark.parametrize(
    "options", [{}, {"degree": 2}, {"model": "lasso"}, {"intercept": False}, {"categorical": ()}], ids=str
)
def test_the_group_predicts_as_one_engine_would(options):
    ignore = () if options.get("categorical", True) else ("shop",)
    settings = ModelSettings(**{"penalty": 0.01, "categorical": ("shop",), "ignore": ignore} | options)
    parts = shares()
    everything = [event for part in parts for event in part]
    single, _ = learn(everything, settings)
    group = merged([learn(part, settings)[0] for part in parts])
    deviations = single.report()["deviation"]
    shared = deviations.keys() & group.report["deviation"].keys()  # a product's factors may change places
    assert {"a", "a:missing", "city=oslo"} <= shared
    assert all(
        group.report["deviation"][name] == pytest.approx(deviations[name], rel=1e-3) for name in shared
    )
    asked = block_of([*everything[::7], {}, {"city": "rome", "new": 1}], settings)
    ours, theirs = group.predictor.predict(asked), single.export("refit").predict(asked)
    np.testing.assert_allclose(ours.y_pred, theirs.y_pred, rtol=1e-8, atol=1e-8)
    assert set(group.predictor.required) == set(single.export("refit").required)
    assert group.report["fields"].items() <= single.report()["fields"].items()
    assert group.report["warnings"] == []


def test_scores_are_those_of_all_the_workers_predictions():
    settings = ModelSettings(rolling=100, ignore=("shop",))
    engines, outcomes = zip(*(learn(part, settings) for part in shares()), strict=True)
    scores = merged(engines).report["models"]["sgd"]
    for key, last in (("r2_total", 1), ("r2", -100)):
        y, y_pred = np.concatenate([(one.y[last:], one.y_pred[last:]) for one in outcomes], axis=1)
        assert scores[key] == pytest.approx(1 - np.mean((y - y_pred) ** 2) / y.var())
    assert scores["mae"] == pytest.approx(np.abs(y - y_pred).mean())


@pytest.mark.parametrize(("age", "rows"), [(None, 800), (200, 800), (600, 480), (999, 160), (1000, 0)])
def test_a_worker_that_left_keeps_its_counts_and_its_window_ages_out(age, rows):
    settings = ModelSettings(window=1000, ignore=("shop",))
    report = merged([learn(part, settings)[0] for part in shares()[:2]], [age, None]).report
    assert (report["learned"], report["models"]["ridge"]["rows"]) == (1600, 800 + rows)


def test_a_field_with_two_roles_is_warned_of():
    parts = [[{"size": value, "y": n} for n in range(50)] for value in (3, "large")]
    (warning,) = merged([learn(part, ModelSettings())[0] for part in parts]).report["warnings"]
    assert "categories to others: size" in warning


def test_workers_that_learned_nothing_make_no_model():
    group = merged([Engine(ModelSettings())])
    assert (group.predictor, group.report["learned"], group.report["y_mean"]) == (None, 0, None)
