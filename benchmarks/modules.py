"""The rows of the Kafka, HTTP and library benchmarks, which are programs of their own."""

import json
import subprocess
import sys
from collections import defaultdict

from benchmarks.runner import RIVER, Input, RunError
from benchmarks.table import ahead, row, under
from benchmarks.workspace import ROOT

OURS = "stream-linreg"


def _printed(module, *flags):
    """Case: program: figures."""
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, flags)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RunError(f"{module} failed:\n{done.stderr[-1500:]}")
    found = defaultdict(dict)
    for figures in map(json.loads, done.stdout.splitlines()):
        width = f", {figures['features']} features" if "features" in figures else ""
        found[figures["case"] + width][figures["program"]] = figures
    return found


def _throughput(programs, river, start_up=0):
    """A peer that was timed on a prefix is scaled to our count, all but its `start_up` seconds."""
    ours = programs.pop(OURS)
    for figures in programs.values():
        if figures["events"] != ours["events"]:
            figures["seconds"] += (figures["seconds"] - start_up) * (ours["events"] / figures["events"] - 1)
            figures["prefix"] = figures["events"]
    targets = ahead(ours, programs), river and ahead(ours, programs, river, "river")
    return row(ours["events"], ours, programs, *targets)


def kafka(runner, scale):
    if not runner.peer_python:
        return {}
    events = max(round(2_000_000 * scale), 1000)
    found = _printed("kafka_bench", "--events", events, "--peer-python", runner.peer_python)
    start_up = runner.peer(RIVER, Input("20", 100))["seconds"]
    return {case: _throughput(programs, 10, start_up) for case, programs in found.items()}


def library(runner, scale):
    if not runner.peer_python:
        return {}
    cells = max(round(10_000_000 * scale), 20_000)
    found = _printed("library_bench", "--cells", cells, "--peer-python", runner.peer_python)
    return {f"library: {case}": _throughput(programs, river=None) for case, programs in found.items()}


def http(_, scale):
    flags = "--seconds", max(5 * scale, 1), "--events", round(5_000_000 * scale), "--repeats", 1
    rows = {}
    for case, programs in _printed("http_bench", *flags).items():
        ours = programs.pop(OURS)
        if "p99_ms" in ours:
            result = row(ours["requests"], ours, programs, under(ours["p99_ms"], 5, "ms at p99"))
        else:
            slowdown = ours["slowdown"]
            target = (f"slows by < 10% ({slowdown:.0%})", slowdown < 0.1) if "page" in case else None
            result = row(ours["events"], {"seconds": ours["events"] / ours["events_per_s"]}, {}, target)
        rows[f"http: {case}"] = result
    return rows
