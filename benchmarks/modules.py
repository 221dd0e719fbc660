"""The rows of the Kafka, format, HTTP and library benchmarks, which are programs of their own."""

import json
import subprocess
import sys
from collections import defaultdict

from benchmarks.runner import RIVER, Input, RunError
from benchmarks.table import against, ahead, row, under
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


def _throughput(programs, times=1, river=None, start_up=0):
    """A peer that was timed on a prefix is scaled to our count, all but its `start_up` seconds."""
    ours = programs.pop(OURS)
    for figures in programs.values():
        if figures["events"] != ours["events"]:
            figures["seconds"] += (figures["seconds"] - start_up) * (ours["events"] / figures["events"] - 1)
            figures["prefix"] = figures["events"]
    targets = ahead(ours, programs, times), river and ahead(ours, programs, river, "river")
    return row(ours["events"], ours, programs, *targets)


def kafka(runner, scale):
    if not runner.peer_python:
        return {}
    events = max(round(5_000_000 * scale), 1000)
    found = _printed("kafka_bench", "--events", events, "--peer-python", runner.peer_python)
    start_up = runner.peer(RIVER, Input("20", 100))["seconds"]
    rows = {case: _throughput(programs, 2, 20, start_up) for case, programs in found.items()}
    ours = rows["kafka latency"]["ours"]
    rows["kafka latency"] = row(ours["events"], ours, {}, under(ours["p99_ms"], 20, "ms at p99"))
    return rows


def formats(runner, scale):
    if not runner.peer_python:
        return {}
    events = max(round(5_000_000 * scale), 1000)
    found = _printed("format_bench", "--events", events, "--peer-python", runner.peer_python)
    as_json, rows = found["json"][OURS], {"Parquet": _throughput(found["Parquet"], 2)}
    for form in ("avro", "protobuf"):
        result = rows[f"kafka, {form.title()}"] = _throughput(found[form], 2, 50)
        result["targets"].append(against("our JSON", as_json["seconds"] / result["ours"]["seconds"], 1))
    return rows | {"kafka, the same events as JSON": _throughput(found["json"])}


def group(_, scale):
    found = _printed("group_bench", "--events", max(round(5_000_000 * scale), 1000), "--repeats", 2)
    worker = found["group cost"]["worker"]
    ratio = worker["cpu_ratio"]
    target = f"CPU an event ≤ 1.25× one process's ({ratio:.2f}×)", ratio <= 1.25
    return {"kafka: a group's worker": row(worker["events"], worker, {}, target)}


def library(runner, scale):
    if not runner.peer_python:
        return {}
    cells = max(round(10_000_000 * scale), 20_000)
    found = _printed("library_bench", "--cells", cells, "--peer-python", runner.peer_python)
    rows = {}
    for case, programs in found.items():
        result = rows[f"library: {case}"] = _throughput(programs, 2 if "river" in programs else 1)
        if case.startswith("learn_many"):
            result["targets"].append(ahead(result["ours"], programs, 3, "polars-online"))
    return rows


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
