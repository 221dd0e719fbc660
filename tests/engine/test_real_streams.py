"""The defaults against tuned peers' recorded scores, and a feed with junk in it."""

import json
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pytest

from tests.support.cli import cli, events
from tests.support.streams import r2

STREAMS = Path(__file__).parents[3] / "shared" / "data" / "streams"


@pytest.mark.skipif(not STREAMS.exists(), reason="needs the real data sets")
def test_the_defaults_beat_tuned_peers():
    ratios = {}
    for name, scores in json.loads((STREAMS / "peers.json").read_text()).items():
        lines = cli("run", STREAMS / f"{name}.csv.gz", "--predictions", "-").lines
        y, predictions = np.array([(e["y"], e["y_pred"]) for e in lines if e["y"] is not None][100:]).T
        ratios[name] = (1 - r2(y, predictions)) / (1 - max(scores["peers"].values()))
    assert max(ratios.values()) <= 1.10, ratios
    assert geometric_mean(ratios.values()) <= 0.70, ratios


def test_junk_lines_leave_the_models_as_they_were():
    clean = events(5_000).splitlines(keepends=True)
    junk = ['{"a": 1, "b"\n', "WARN retrying\n", '{"a": 1, "y": "none"}\n', '{"a": 1e300, "y": 1}\n']
    mixed = [junk[i // 100 % 4] * (i % 100 == 0) + line for i, line in enumerate(clean)]
    expected, found = (cli("run", input="".join(lines)).report for lines in (clean, mixed))
    assert (found["rejected"], found["models"]) == (50, expected["models"])
