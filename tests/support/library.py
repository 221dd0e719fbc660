"""Events for the library's tests, and a comparison of whole models."""

import copy
import datetime

import numpy as np


def fingerprint(model):
    """Every bit of a model's state."""
    state = copy.copy(model).__getstate__()[0]  # a copy, since restoring turns the ring to its start
    return state.meta, {name: array.tobytes() for name, array in state.arrays.items()}


def numbers(rows, width=3, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    return X, X @ np.arange(1, width + 1) + 5 + random.normal(size=rows) / 10


def mixed(rows, seed=0):
    """Flat dicts with every kind of column, all with nulls, and their targets."""
    random = np.random.default_rng(seed)
    events, targets = [], []
    for i in range(rows):
        city = str(random.choice(["paris", " lyon", "münchen", "NA", f"town {i // 100}"]))
        event = {
            "area": float(random.normal(100, 30)),
            "rooms": int(random.integers(1, 6)),
            "lift": bool(random.integers(2)),
            "city": city,
            "spelled": str(random.choice(["1.5", "2e1", "$3", "ERR", "true"], p=[0.3, 0.3, 0.2, 0.1, 0.1])),
            "day": datetime.datetime(2020, 1, 1) + datetime.timedelta(hours=i),
            "wait": datetime.timedelta(milliseconds=int(random.integers(10**6))),
            "ref": f"ref-{i}",
        }
        y = 3 * event["area"] + 9 * event["rooms"] + 40 * (city == "paris") + 200 + float(random.normal())
        events.append({name: None if random.random() < 0.05 else value for name, value in event.items()})
        targets.append(None if random.random() < 0.03 else y)
    return events, targets


def loop(model, events, targets):
    predictions = []
    for x, y in zip(events, targets, strict=True):
        predictions.append(model.predict_one(x))
        model.learn_one(x, y)
    return predictions
