"""The streaming peers' programs: `python stream_peers.py PEER JOB`, where JOB is a `Job` as JSON.

Each predicts and then learns every event, and prints how many it read and how long its loop took. river and
polars-online stop after `seconds`. None keeps a window, refits, or saves checkpoints as it goes.
"""

import json
import sys
import time
from contextlib import ExitStack
from itertools import combinations_with_replacement
from pathlib import Path
from typing import NamedTuple


class Job(NamedTuple):
    path: str
    seconds: float
    pipe: bool = False
    degree: int = 1
    late: bool = False
    by_key: bool = False
    bits: int = 18  # of Vowpal Wabbit's hash; this is its default
    predictions: str | None = None
    save: str | None = None
    load: str | None = None  # predict with this model, and learn nothing

    @property
    def layout(self):
        return json.loads(Path(f"{self.path}.json").read_text())


def river_events(job, stack):
    """Dicts of numbers, or None for a broken line."""
    import csv
    import gzip

    import orjson

    layout = job.layout
    opener = gzip.open if job.path.endswith(".gz") else open
    if job.path.endswith(".csv"):
        rows = csv.reader(stack.enter_context(opener(job.path)))
        names = next(rows)
        for row in rows:
            if layout["levels"] or layout["gaps"]:
                cells = [(name, x) for name, x in zip(names, row, strict=True) if x]
                yield dict((f"{k}={x}", 1) if k in layout["levels"] else (k, float(x)) for k, x in cells)
            else:
                yield dict(zip(names, map(float, row), strict=True))
        return
    for line in sys.stdin.buffer if job.pipe else stack.enter_context(opener(job.path, "rb")):
        try:
            event = orjson.loads(line)
        except orjson.JSONDecodeError:
            yield None
            continue
        if layout["nested"]:
            readings = {name: x for name, x in event["readings"].items() if x is not None}
            event = {**readings, **dict.fromkeys(event["user"].values(), 1), "y": event["y"]}
        yield event


def river(job):
    if job.by_key:
        return river_by_key(job)
    import pickle

    import orjson
    from river import feature_extraction, linear_model, metrics, preprocessing

    model = preprocessing.StandardScaler() | linear_model.LinearRegression()
    if job.degree > 1:
        model = feature_extraction.PolynomialExtender(job.degree) | model
    if job.load:
        model = pickle.loads(Path(job.load).read_bytes())
    r2, waiting = metrics.R2(), {}
    with ExitStack() as stack:
        out = job.predictions and stack.enter_context(open(job.predictions, "wb"))
        start = time.perf_counter()
        for count, x in enumerate(river_events(job, stack), 1):
            if x is None:
                continue
            y = x.pop("y", None)
            if not job.late:
                y_pred = model.predict_one(x)
            elif y is None:
                key = x.pop("id")
                waiting[key] = x, model.predict_one(x)
                continue
            else:
                x, y_pred = waiting.pop(x["id"])
            if out:
                out.write(orjson.dumps({"at": count, "y_pred": y_pred, "y": y}) + b"\n")
            if not job.load:
                r2.update(y, y_pred)
                model.learn_one(x, y)
            if count % 16 < 2 and time.perf_counter() > start + job.seconds:
                break
    if job.save:
        Path(job.save).write_bytes(pickle.dumps(model))
    return count, start


def river_by_key(job):
    """A model for each key. The first hour, which makes the models, counts as start-up."""
    from collections import defaultdict

    import orjson
    from river import linear_model, metrics, preprocessing

    models = defaultdict(lambda: preprocessing.StandardScaler() | linear_model.LinearRegression())
    r2, start, first = metrics.R2(), None, 0
    with open(job.path, "rb") as lines:
        for count, x in enumerate(map(orjson.loads, lines), 1):
            model, y = models[x.pop("key")], x.pop("y")
            x |= {x.pop("hour"): 1, x.pop("weekday"): 1}
            r2.update(y, model.predict_one(x))
            model.learn_one(x, y)
            if count == len(models):
                start, first = time.perf_counter(), count
            elif count % 16 == 0 and time.perf_counter() > start + job.seconds:
                return count - first, start
    return count, start


def polars_plan(job):
    import polars as pl

    layout = job.layout
    numeric, texts = dict.fromkeys(layout["numeric"], pl.Float64), dict.fromkeys(layout["levels"], pl.String)
    source = "/dev/stdin" if job.pipe else job.path
    if layout["nested"]:
        schema = {"user": pl.Struct(texts), "readings": pl.Struct(numeric), "y": pl.Float64}
        plan = pl.scan_ndjson(source, schema=schema).unnest("user", "readings")
    elif job.path.endswith(".csv"):
        plan = pl.scan_csv(source, schema_overrides={**numeric, **texts, "y": pl.Float64})
    else:
        source = sys.stdin.buffer.read() if job.pipe else source  # Polars cannot scan a pipe
        plan = pl.scan_ndjson(source, schema={**numeric, "y": pl.Float64})
    features = {name: pl.col(name).fill_null(0) if layout["gaps"] else pl.col(name) for name in numeric}
    if job.degree == 2:
        features |= {f"{a}*{b}": pl.col(a) * pl.col(b) for a, b in combinations_with_replacement(numeric, 2)}
    for name, levels in layout["levels"].items():
        features |= {f"{name}={level}": pl.col(name).eq_missing(level).cast(pl.Float64) for level in levels}
    return plan.select("y", **features), list(features)


def polars_online(job):
    import polars as pl
    import polars_online as po

    plan, features = polars_plan(job)
    spec = po.spec.sgd("sgd", targets=["y"], features=features, half_life=float("inf"))
    bank = po.ModelBank.load(job.load) if job.load else po.ModelBank([spec])
    chunk_size = min(100_000, 10_000_000 // len(features))
    count, start = 0, time.perf_counter()
    with ExitStack() as stack:
        out = job.predictions and stack.enter_context(open(job.predictions, "wb"))
        if job.load:
            chunks = map(bank.predict, plan.collect_batches(chunk_size=chunk_size))
        else:
            chunks = bank.fit_predict_batches(plan, chunk_size=chunk_size)
        for chunk in chunks:
            if out:
                wanted = chunk.select(pl.col("sgd").struct.field("pred_y").alias("y_pred"), "y")
                wanted.with_row_index("at", count + 1).write_ndjson(out)
            count += len(chunk)
            if time.perf_counter() > start + job.seconds:
                break
    if job.save:
        bank.save(job.save)
    return count, start


def vowpal_wabbit(job):
    """As `python -m vowpalwabbit` runs it: wholly in C++, parsing on a second thread."""
    from vowpalwabbit import Workspace

    flags = ["--quiet", "-d", "/dev/stdin" if job.pipe else job.path, "-b", str(job.bits)]
    flags += ["--compressed"] * job.path.endswith(".gz") + ["-q", "ff"] * (job.degree == 2)
    flags += ["-p", job.predictions] if job.predictions else []
    flags += ["-f", job.save] if job.save else []
    flags += ["-t", "-i", job.load] if job.load else []
    start = time.perf_counter()
    workspace = Workspace(arg_list=flags)
    count = round(workspace.get_weighted_examples())
    workspace.finish()
    return count, start


if __name__ == "__main__":
    peer = {"river": river, "polars-online": polars_online, "Vowpal Wabbit": vowpal_wabbit}[sys.argv[1]]
    count, start = peer(Job(**json.loads(sys.argv[2])))
    print(json.dumps({"events": count, "loop_seconds": time.perf_counter() - start}))
