"""The peers' R² on one data set: `python accuracy_peers.py LABELLED.csv` prints {delay: {peer: R²}}.

Each predicts an event before it learns it. "Tuned" is the best of a grid, chosen in hindsight.
"""

import json
import sys
import warnings
from importlib.util import find_spec

import numpy as np
import polars as pl

DELAYS = (0, 24, 1000)
UNSCORED = 100  # the first events after the first label has come
RIVER_RATES = [(0.01, 0.01), (0.001, 0.01), (0.003, 0.1), (0.0003, 0.001), (0.001, 0.3)]  # its default first
HALF_LIVES = [1000.0, 100.0, 10_000.0]  # the default first


def read(path):
    frame = pl.read_csv(path, infer_schema_length=None)
    return frame.drop("y").with_columns(pl.selectors.numeric().cast(pl.Float64)), frame["y"].to_numpy() * 1.0


def one_hot(X):
    texts = X.select(pl.col(pl.String)).columns
    return (X.to_dummies(texts) if texts else X).cast(pl.Float64)


def delays(y):
    """Those that leave enough events to score."""
    return [delay for delay in DELAYS if len(y) >= delay + 2 * UNSCORED]


def r2(y, predictions, delay=0):
    """A withheld prediction counts as the mean so far, and one that is not finite as a very bad one."""
    mean_so_far = np.append(0, np.cumsum(y)[:-1] / np.arange(1, len(y)))
    filled = np.array([m if p is None else p for p, m in zip(predictions, mean_so_far, strict=True)])
    scored = slice(delay + UNSCORED, None)
    errors = np.nan_to_num(filled - y, nan=1e100).clip(-1e100, 1e100)[scored]
    return float(1 - np.mean(errors**2) / y[scored].var())


def sparse_events(X):
    return [
        dict((f"{k}={x}", 1.0) if isinstance(x, str) else (k, x) for k, x in event.items() if x is not None)
        for event in X.iter_rows(named=True)
    ]


def river_scores(events, y):
    """R² by delay and rate, of `StandardScaler | LinearRegression`.

    The scaler is the same at every rate, and the model after i labels at every delay, so one pass does all.
    """
    from river import linear_model, optim, preprocessing

    scaler = preprocessing.StandardScaler()
    models = [linear_model.LinearRegression(optim.SGD(a), intercept_lr=b) for a, b in RIVER_RATES]
    out = np.zeros((len(DELAYS), len(models), len(y)))
    for at, target in enumerate(y.tolist()):
        for place, delay in enumerate(DELAYS):
            if at + delay < len(y):
                z = scaler.transform_one(events[at + delay])
                out[place, :, at + delay] = [model.predict_one(z) for model in models]
        scaler.learn_one(events[at])
        z = scaler.transform_one(events[at])
        for model in models:
            model.learn_one(z, target)
    return np.array([[r2(y, one, delay) for one in out[place]] for place, delay in enumerate(delays(y))])


def river(X, y):
    """The better of sparse and dense one-hot."""
    encodings = [X, one_hot(X)] if pl.String in X.dtypes else [X]
    scores = np.max([river_scores(sparse_events(encoding), y) for encoding in encodings], axis=0)
    return {
        delay: {"river_default": by_rate[0], "river_tuned": max(by_rate)}
        for delay, by_rate in zip(delays(y), scores.tolist(), strict=True)
    }


def vowpal_wabbit(X, y):
    from vowpalwabbit import Workspace

    breaks = {ord(mark): "_" for mark in " :|"}
    cells = [" ".join(f"{k.translate(breaks)}:{x}" for k, x in event.items()) for event in sparse_events(X)]
    scores = {}
    for name, flags in (("vw_default", []), ("vw_coin", ["--coin"])):
        workspace, predictions = Workspace(arg_list=["--quiet", *flags]), []
        for line, target in zip(cells, y.tolist(), strict=True):
            predictions.append(workspace.predict(f"| {line}"))
            workspace.learn(f"{target} | {line}")
        workspace.finish()
        scores[name] = r2(y, predictions)
    return scores


def polars_online(X, y):
    import polars_online as po

    X, every = one_hot(X), pl.all()
    frame = X.select(every.fill_null(every.fill_null(0).cum_sum() / every.cum_count()).fill_nan(0))
    frame = frame.with_columns(y=y)

    def score(make, half_life):
        spec = make("model", targets=["y"], features=X.columns, half_life=half_life, standardize=True)
        predictions = po.ModelBank([spec]).fit_predict(frame)["model"].struct.field("pred_y")
        return r2(y, predictions.fill_nan(None))

    ridge = [score(po.spec.ewridge, half_life) for half_life in HALF_LIVES]
    return {
        "polars_online_ridge": ridge[0],
        "polars_online_ridge_tuned": max(ridge),
        "polars_online_sgd": score(po.spec.sgd, HALF_LIVES[0]),
    }


def main():
    warnings.simplefilter("ignore")  # divergence is a result here
    X, y = read(sys.argv[1])
    scores = river(X, y)
    for module, peer in (("vowpalwabbit", vowpal_wabbit), ("polars_online", polars_online)):
        if find_spec(module):
            scores[0] |= peer(X, y)
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
