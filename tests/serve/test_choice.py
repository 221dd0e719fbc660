"""The model that answers requests changes only on clear evidence."""

from itertools import pairwise

import pytest

from stream_linreg.formats import record_decoder
from stream_linreg.serve import publisher
from stream_linreg.serve.choice import choose
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings
from tests.support.cli import events
from tests.support.daemons import daemon_of
from tests.support.decoding import as_records


@pytest.mark.parametrize(
    ("current", "sgd", "ridge", "best", "chosen"),
    [
        (None, 0.901, 0.9, "sgd", "sgd"),
        ("refit", 0.901, 0.9, "sgd", "refit"),
        ("sgd", 0.9, 0.901, "ridge", "sgd"),
        ("refit", 0.991, 0.99, "sgd", "sgd"),  # the same gap in R² is here a tenth of the error
        ("sgd", -3.0, -2.0, "ridge", "refit"),
        ("sgd", None, None, "ridge", "refit"),
    ],
)
def test_the_answering_model_stays_while_the_two_are_level(current, sgd, ridge, best, chosen):
    report = {
        "learned": 50_000,
        "best": best,
        "models": {"sgd": {"r2_frozen": sgd}, "ridge": {"r2_frozen": ridge}},
    }
    assert choose(current, report, ModelSettings()) == chosen


def test_a_steady_stream_flips_best_and_not_the_answering_model(tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "COPY_SECONDS", 0)
    monkeypatch.setattr(publisher, "COPY_SHARE", 1e9)
    lines, seen = events(60_000).encode().splitlines(), []
    (empty := tmp_path / "empty").touch()
    with daemon_of({}, [str(empty)]) as daemon:
        watched = publisher.Publisher(daemon)
        decoder = record_decoder(daemon.engine.settings, InputSettings())
        for first in range(0, len(lines), 1000):
            daemon.engine.step(decoder.decode(as_records(lines[first : first + 1000])))
            daemon.take_pulse()
            watched.publish()
            seen.append((watched.latest.figures["best"], watched.latest.predictor.name))
            flips = sum(before[0] != after[0] for before, after in pairwise(seen[10:]))
            if flips >= 2 and seen[-1][0] != seen[-1][1]:
                break
        assert flips >= 2 and seen[-1][0] != seen[-1][1], seen
        assert len({name for _, name in seen[10:]}) == 1

        monkeypatch.setattr(publisher, "REST_SECONDS", 0)
        watched.publish()
        assert watched.latest.predictor.name == seen[-1][0]
