"""The library beside its peers: `python -m benchmarks.library_bench --peer-python PATH`.

Prints one JSON object a row. Each figure is the best of three passes by a new model, after one to warm
up, in a process of its own. Making the data is not timed; converting it from dicts or frames is.
"""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np

WIDTHS = (5, 20, 200)
PASSES = 3
DICTS, WHOLE = "predict_one + learn_one", "learn_many"
BATCHES = {"batches of 10": 10, "batches of 100": 100}
CALLS = 1000  # batches in a pass
US, RIVER, POLARS_ONLINE, SKLEARN = "stream-linreg", "river", "polars-online", "scikit-learn"


def data(rows, width):
    random = np.random.default_rng(1)
    X = random.normal(size=(rows, width))
    return X, X @ random.normal(size=width) + random.normal(size=rows), [f"x{j}" for j in range(width)]


def dict_pass(program, X, y, names):
    events = [
        (dict(zip(names, row, strict=True)), goal) for row, goal in zip(X.tolist(), y.tolist(), strict=True)
    ]
    if program == US:
        from stream_linreg import OnlineRegressor as new
    else:
        from river import linear_model, preprocessing

        def new():
            return preprocessing.StandardScaler() | linear_model.LinearRegression()

    def run():
        model = new()
        for x, target in events:
            model.predict_one(x)
            model.learn_one(x, target)

    return run


def frame_pass(program, X, y, names, size):
    import polars as pl

    whole = pl.DataFrame(X, schema=names).with_columns(y=y)
    frames = [whole.slice(first, size) for first in range(0, len(y), size)]
    if program == US:
        from stream_linreg import OnlineRegressor

        def run():
            model = OnlineRegressor()
            for frame in frames:
                model.learn_many(frame, "y")
    else:
        import polars_online as po

        def run():
            bank = po.ModelBank([po.spec.sgd("sgd", targets=["y"], features=names, half_life=float("inf"))])
            for frame in frames:
                bank.fit_predict(frame)

    return run


def sklearn_pass(X, y, size):
    """On arrays, its quickest input. It alone makes no predictions."""
    from sklearn.linear_model import SGDRegressor
    from sklearn.preprocessing import StandardScaler

    def run():
        scaler, model = StandardScaler(), SGDRegressor(shuffle=False)
        for first in range(0, len(y), size):
            part = X[first : first + size]
            model.partial_fit(scaler.partial_fit(part).transform(part), y[first : first + size])

    return run


def measure(case, program, width, cells):
    if case == DICTS:
        rows = min(cells // 10 // width, 100_000)
        run = dict_pass(program, *data(rows, width))
    else:
        rows = min(cells // width, BATCHES[case] * CALLS) if case in BATCHES else cells // max(width, 20)
        X, y, names = data(rows, width)
        size = BATCHES.get(case, rows)
        run = sklearn_pass(X, y, size) if program == SKLEARN else frame_pass(program, X, y, names, size)
    times = []
    for _ in range(1 + PASSES):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return {"events": rows, "seconds": round(min(times[1:]), 5)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python with polars-online and river")
    parser.add_argument("--cells", type=int, default=40_000_000, help="values in the largest frame")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(*json.loads(arguments.measure), arguments.cells)))
        return
    for case in (DICTS, WHOLE, *BATCHES):
        for width in WIDTHS:
            for program in (US, RIVER) if case == DICTS else (US, POLARS_ONLINE, SKLEARN):
                python = arguments.peer_python if program in (RIVER, POLARS_ONLINE) else sys.executable
                options = ["--peer-python", python, "--cells", str(arguments.cells)]
                command = [
                    python,
                    os.path.abspath(__file__),
                    *options,
                    "--measure",
                    json.dumps([case, program, width]),
                ]
                figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
                print(
                    json.dumps({"case": case, "program": program, "features": width, **figures}), flush=True
                )


if __name__ == "__main__":
    main()
