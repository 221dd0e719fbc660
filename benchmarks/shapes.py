"""The benchmark's inputs: `python -m benchmarks.shapes SHAPE COUNT FORMAT PATH` writes one.

A shape is a block of seeded events, longer than the refit's window unless it is wide, repeated to length.
The shapes of ids.py do not repeat.
A path in place of a shape repeats the labelled rows of that CSV. PATH.json describes the file to the peers.
"""

import json
import random
import sys
import uuid
from datetime import UTC, datetime
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
import orjson
import polars as pl
from isal import igzip

from benchmarks import ids, panels

BLOCK_EVENTS, BLOCK_CELLS = 62_500, 2_500_000
LABEL_LAG = 1000  # events between a pair's two records
LEVELS = {"country": 20, "device": 3, "plan": 5}


def numbers(count, width, decimals=4):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(min(count, BLOCK_EVENTS, BLOCK_CELLS // width), width))
    table = np.column_stack((X, 5 + X @ rng.normal(size=width) + rng.normal(size=len(X))))
    return pl.DataFrame(table.round(decimals), schema=[*(f"x{j}" for j in range(width)), "y"])


def nested(count):
    rng = random.Random(1)
    for number, (*x, y) in enumerate(numbers(count, 10).iter_rows()):
        user = {name: f"{name}-{rng.randrange(levels)}" for name, levels in LEVELS.items()}
        yield {
            "uuid": str(uuid.UUID(int=rng.getrandbits(128), version=4)),
            "time": datetime.fromtimestamp(1_700_000_000 + number, UTC).isoformat(),
            "user": user,
            "readings": {f"x{j}": None if rng.random() < 0.1 else value for j, value in enumerate(x)},
            "y": round(y + sum(int(value[-1]) for value in user.values()), 4),
        }


def sparse(count):
    rng = random.Random(1)
    slopes = [rng.gauss(0, 1) for _ in range(500)]
    for *x, _ in numbers(count, 20).iter_rows():
        cells = dict(zip(sorted(rng.sample(range(500), 20)), x, strict=True))
        y = rng.gauss(sum(slopes[j] * value for j, value in cells.items()), 1)
        yield {f"x{j}": value for j, value in cells.items()} | {"y": round(y, 4)}


def block(shape, count):
    if shape.isdigit():
        return numbers(count, int(shape)).to_dicts()
    if shape in ("digits", "exponents"):
        return numbers(count, 20, decimals=17).to_dicts()
    if shape in ("nested", "sparse"):
        return list({"nested": nested, "sparse": sparse}[shape](count))
    if Path(shape).is_absolute():
        frame = pl.read_csv(shape, infer_schema_length=None).drop_nulls("y").head(count)
        return frame.to_dicts()
    return numbers(count, 20).to_dicts()


def flat(event):
    if "uuid" in event:
        return {**event["user"], **event["readings"], "y": event["y"]}
    return event


def spelling(shape):
    return {"digits": "{:.17g}".format, "exponents": "{:.6e}".format}.get(shape, str)


def json_lines(shape, events):
    rng, spell = random.Random(2), spelling(shape)
    if shape == "spaced":
        return [json.dumps(event).encode() for event in events]
    if shape == "shuffled":
        events = [dict(rng.sample(list(event.items()), len(event))) for event in events]
    if spell is not str:
        events = [{name: orjson.Fragment(spell(x)) for name, x in event.items()} for event in events]
    lines = [orjson.dumps(event) for event in events]
    if shape.startswith("junk"):
        every = 100 // int(shape.removeprefix("junk"))
        for at in range(every - 1, len(lines), every):
            cut_short = lines[at][: rng.randrange(1, len(lines[at]))]
            lines[at] = rng.choice([cut_short, b"WARN connection reset by peer"])
    return lines


def wabbit_lines(shape, events):
    spell = spelling(shape)

    def word(text):
        return text.translate({ord(mark): "_" for mark in " :|"})

    words = {name: word(name) for name in set(chain.from_iterable(map(flat, events)))}
    for event in map(flat, events):
        cells = [
            f"{words[name]}={word(x)}" if isinstance(x, str) else f"{words[name]}:{spell(x)}"
            for name, x in event.items()
            if x is not None and name != "y"
        ]
        yield f"{spell(event['y'])} |f {' '.join(cells)}".encode()


def late_labels(events, count, lag):
    """`count` records: events without a y, each followed `lag` events later by its label."""
    labels = [b'"y":%r}\n' % event["y"] for event in events]
    features = [orjson.dumps({k: x for k, x in event.items() if k != "y"})[1:] + b"\n" for event in events]
    pairs = count // 2
    for number in range(pairs + lag):
        if number < pairs:
            yield b'{"id":"e%d",%s' % (number, features[number % len(events)])
        if number >= lag:
            yield b'{"id":"e%d",%s' % (number - lag, labels[(number - lag) % len(events)])


def describe(events):
    """What a peer that needs a schema must be told."""
    frame = pl.DataFrame([flat(event) for event in events[:20_000]], infer_schema_length=None).drop("y")
    texts = [name for name, kind in frame.schema.items() if kind == pl.String]
    return {
        "numeric": [name for name in frame.columns if name not in texts],
        "levels": {name: sorted({flat(event)[name] for event in events} - {None}) for name in texts},
        "gaps": any(None in flat(event).values() or len(event) <= frame.width for event in events),
        "nested": "uuid" in events[0],
    }


def write(shape, count, form, file):
    events = block(shape, count)
    if shape in ("pairs", "waiting"):
        file.writelines(late_labels(events, count, LABEL_LAG if shape == "pairs" else count // 2))
        return events
    if form == "csv":
        header, *lines = pl.DataFrame(events, infer_schema_length=None).write_csv().encode().splitlines()
        file.write(header + b"\n")
    else:
        lines = json_lines(shape, events) if form == "jsonl" else list(wabbit_lines(shape, events))
    whole = b"\n".join([*lines, b""])
    copies, rest = divmod(count, len(lines))
    file.writelines(islice(cycle([whole]), copies))
    file.write(b"\n".join([*lines[:rest], b""]))
    return events


def main():
    shape, count, form, path = sys.argv[1:]
    with (igzip.open if form.endswith(".gz") else open)(path, "wb") as file:
        if drawn := next((module for module in (ids, panels) if shape in module.SHAPES), None):
            events = ids.write(drawn.frames(shape, int(count)), form, file)
        else:
            events = write(shape, int(count), form.removesuffix(".gz"), file)
    Path(f"{path}.json").write_text(json.dumps(describe(events) if events else {}))


if __name__ == "__main__":
    main()
