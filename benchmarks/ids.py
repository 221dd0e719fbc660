"""Inputs with many ids. Every event is drawn anew, so that no short block repeats and stays in a cache."""

import numpy as np
import polars as pl

FIELDS, VALUES, NUMBERS = 6, 100_000, 5
LIVE, TURNOVER = 10_000, 2  # under churn: ids in use at once, and events for each new one
CHUNK = 250_000
SHAPES = ("ids", "levels", "churn")


def _ids(shape, at, rng):
    if shape == "ids":
        return rng.integers(VALUES, size=(FIELDS, len(at)))
    if shape == "levels":  # each id comes twice, so that the field shows itself a category
        return [at // 2]
    return [at // TURNOVER + rng.integers(LIVE, size=len(at))]


def frames(shape, count):
    rng = np.random.default_rng(1)
    slopes, effects = rng.normal(size=NUMBERS), rng.normal(size=(FIELDS, VALUES))
    for first in range(0, count, CHUNK):
        at = np.arange(first, min(first + CHUNK, count))
        ids, X = _ids(shape, at, rng), rng.normal(size=(NUMBERS, len(at))).round(4)
        y = slopes @ X + sum(effects[j, one % VALUES] for j, one in enumerate(ids)) + rng.normal(size=len(at))
        texts = {f"id{j}": "u" + pl.Series(one).cast(pl.String) for j, one in enumerate(ids)}
        yield pl.DataFrame(texts | {f"x{j}": x for j, x in enumerate(X)} | {"y": y.round(4)})


def write(frames, form, file):
    for number, frame in enumerate(frames):
        if form == "jsonl":
            frame.write_ndjson(file)
        elif form == "csv":
            frame.write_csv(file, include_header=not number)
        else:
            kinds = frame.drop("y").schema.items()
            cells = [
                pl.format(f"{name}{'=' if kind == pl.String else ':'}{{}}", name) for name, kind in kinds
            ]
            lines = frame.select(pl.concat_str("y", pl.lit("|f"), *cells, separator=" "))
            lines.write_csv(file, include_header=False, quote_style="never")
