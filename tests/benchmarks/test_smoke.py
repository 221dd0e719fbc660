"""The harness runs and judges rightly. No time is asserted."""

import json
import sys

import pytest

from benchmarks.runner import RunError, measure
from benchmarks.table import ahead, cells, row
from benchmarks.workspace import write_between_markers


def test_a_row_is_measured_saved_and_published(tmp_path, monkeypatch):
    from benchmarks import bench, publish

    flags = ["--only", "^1% junk", "--scale", "0.001", "--cache", str(tmp_path), "--river-only"]
    monkeypatch.setattr(bench, "warm_up", lambda runner: None)
    monkeypatch.setattr(sys, "argv", ["bench", *flags])
    with pytest.raises(SystemExit) as stopped:
        bench.main()
    assert not stopped.value.code
    results, page = tmp_path / "results-0.001.json", tmp_path / "page.md"
    saved = json.loads(results.read_text())["1% junk"]["1% junk"]
    assert saved["events"] == 1000
    assert saved["peers"]["river"].keys() >= saved["ours"].keys() == {"seconds", "peak_mb"}

    monkeypatch.setattr(sys, "argv", ["publish", str(results), "--page", str(page)])
    publish.main()
    assert "| 1% junk | 1,000 |" in page.read_text("utf-8")
    assert page.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_a_loss_to_the_fastest_peer_is_shown_as_missed():
    ours = {"seconds": 2.0}
    peers = {"quick": {"seconds": 1.0}, "river": {"seconds": 40.0, "prefix": 5}, "other": "cannot"}
    shown = cells("job", row(100, ours, peers, ahead(ours, peers), ahead(ours, peers, 10, "river")), ";")
    assert shown[4:] == [
        "quick: 1 s;river: ≈40 s;other: cannot",
        "0.50",
        "20",
        "≥ 1× fastest: MISSED;≥ 10× river: met",
    ]


def test_a_program_that_fails_is_not_timed():
    with pytest.raises(RunError, match="broken"):
        measure([sys.executable, "-c", "raise SystemExit('broken')"])


def test_only_the_text_between_markers_is_replaced(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("above\n<!-- a -->old<!-- /a -->\nbelow\n")
    write_between_markers(page, "a", r"new \1")
    assert page.read_text() == "above\n<!-- a -->\n\nnew \\1\n\n<!-- /a -->\nbelow\n"
