"""Our defaults beside tuned peers on real streams: `python -m benchmarks.accuracy [FOLDER]`.

FOLDER holds CSVs, maybe gzipped, whose target is `y`. Rows without one are left out for everybody.
If a folder `raw` beside it has a peers.json, the streams that it lists are scored too.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import polars as pl
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks import accuracy_peers, workspace
from benchmarks.accuracy_peers import DELAYS, UNSCORED, delays, one_hot, r2, read
from benchmarks.workspace import markdown_table, say

STOPS, AHEAD = 9, 1000
RIDGE_ALPHAS = np.logspace(-3, 5, 17)
PEER_TITLES = {
    "river_default": "river",
    "river_tuned": "river, tuned",
    "vw_default": "VW",
    "vw_coin": "VW `--coin`",
    "polars_online_sgd": "polars-online SGD",
    "polars_online_ridge": "polars-online ridge",
    "polars_online_ridge_tuned": "polars-online ridge, tuned",
}


def output_of(*command, stdin=b""):
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr.decode()}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def our_predictions(*arguments, stdin=b""):
    return [line["y_pred"] for line in output_of(*workspace.US, *arguments, stdin=stdin)]


def peer_scores(path, python):
    """Kept by the data's content, the peers' versions and their program."""
    recipe = [path, Path(accuracy_peers.__file__), *([workspace.PINS] if python else [])]
    key = hashlib.sha256(b"".join(part.read_bytes() for part in recipe)).hexdigest()[:16]
    kept = workspace.CACHE / "accuracy" / f"{key}.json"
    if not kept.exists():
        [scores] = output_of(python or sys.executable, accuracy_peers.__file__, path)
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(scores))
    return {int(delay): scores for delay, scores in json.loads(kept.read_text()).items()}


def saved_model_ratios(text, X, y):
    """At each stop, `predict`'s squared error on the next rows over that of RidgeCV on the same window."""
    X, ratios = one_hot(X).to_numpy(), []
    for stop in (len(y) * number // (STOPS + 1) for number in range(1, STOPS + 1)):
        with tempfile.TemporaryDirectory() as state:
            past, coming = (part.write_csv().encode() for part in (text[:stop], text[stop : stop + AHEAD]))
            report = output_of(*workspace.US, "run", "--json", "--state", state, stdin=past)[-1]
            ours = np.array(our_predictions("predict", "--state", state, stdin=coming))
        window, future = slice(max(stop - report["window"], 0), stop), slice(stop, stop + AHEAD)
        ridge = make_pipeline(
            SimpleImputer(keep_empty_features=True), StandardScaler(), RidgeCV(RIDGE_ALPHAS)
        )
        theirs = ridge.fit(X[window], y[window]).predict(X[future])
        ratios.append(np.mean((ours - y[future]) ** 2) / np.mean((theirs - y[future]) ** 2))
    return ratios


def our_scores(path):
    X, y = read(path)
    run = ["run", path, "--predictions", "-", "--label-delay"]
    return {
        "rows": len(y),
        "ours": {delay: r2(y, our_predictions(*run, delay), delay) for delay in delays(y)},
        "curves": r2(y, our_predictions(*run, 0, "--curves", "all"), 0),
        "last_y": {delay: r2(y, ([None] * (delay + 1) + y.tolist())[: len(y)], delay) for delay in delays(y)},
        "saved": saved_model_ratios(pl.read_csv(path, infer_schema=False), X, y),
    }


def raw_streams(folder):
    """What the folder's peers.json says of each stream: its kind, flags, peers' R² and credit."""
    return json.loads(path.read_text()) if (path := folder / "peers.json").exists() else {}


def raw_score(path, flags, without=None):
    """R² over the labelled rows among the last four fifths. A row with no prediction counts as 0."""
    flags = {flag: value for flag, value in zip(flags[::2], flags[1::2], strict=True) if flag != without}
    y = pl.read_csv(path, infer_schema=False)[flags["--target"]].cast(pl.Float64).to_numpy()
    ours = np.array(our_predictions("run", path, "--predictions", "-", *chain(*flags.items())), float)
    return 1 - np.nanmean((y - np.nan_to_num(ours))[len(y) // 5 :] ** 2) / np.nanvar(y[len(y) // 5 :])


def shown(score):
    return "diverged" if score < -100 else f"{score:.3f}"


def with_mean(header, lines, ratios):
    """A table whose last column is a ratio, above its geometric mean."""
    rows = [[*line, f"{ratio:.2f}"] for line, ratio in zip(lines, ratios, strict=True)]
    foot = ["**Geometric mean**", *[""] * (len(header) - 2), f"**{geometric_mean(ratios):.2f}**"]
    return markdown_table(header, [*rows, foot])


def delay_table(results, delay):
    results = {name: one for name, one in results.items() if delay in one["ours"]}
    if not results:
        return "No data set is long enough."
    peers = [peer for peer in PEER_TITLES if all(peer in one["peers"][delay] for one in results.values())]
    lines, ratios = [], []
    for name, one in results.items():
        ours = one["ours"][delay]
        theirs = [one["last_y"][delay], *(one["peers"][delay][peer] for peer in peers)]
        lines.append([name, f"{one['rows']:,}", *map(shown, (ours, *theirs))])
        ratios.append((1 - ours) / (1 - max(theirs)))
    header = ["Data set", "Rows", "stream-linreg", "Last y", *map(PEER_TITLES.get, peers)]
    return with_mean([*header, "Squared error ÷ best peer's"], lines, ratios)


def curves_table(results):
    lines, ratios = [], []
    for name, one in results.items():
        best = max(one["last_y"][0], *one["peers"][0].values())
        lines.append([name, *map(shown, (one["curves"], one["ours"][0], best))])
        ratios.append((1 - one["curves"]) / (1 - best))
    header = ["Data set", "`--curves all`", "Defaults", "Best peer", "Squared error ÷ best peer's"]
    return with_mean(header, lines, ratios)


def ids_table(folder):
    lines, ratios = [], []
    for name, one in raw_streams(folder).items():
        if one["kind"] != "ids":
            continue
        ours, theirs = raw_score(folder / f"{name}.csv.gz", one["flags"], without="--time"), one["peers"]
        scores = ours, theirs["vw_default"], theirs["vw_tuned"], one["lightgbm_retrained"]
        lines.append([name, f"{one['rows']:,}", *map(shown, scores)])
        ratios.append((1 - ours) / (1 - max(theirs.values())))
    header = ["Data set", "Rows", "stream-linreg", "VW", "VW, tuned", "LightGBM", "Squared error ÷ best VW's"]
    return with_mean(header, lines, ratios)


def raw_table(folder):
    lines, ratios = [], []
    for name, one in raw_streams(folder).items():
        path, theirs = folder / f"{name}.csv.gz", one["peers"]
        ours, curved = (raw_score(path, [*one["flags"], *more]) for more in ((), ("--curves", "all")))
        scores = ours, curved, theirs.get("naive"), theirs["vw_tuned"], one["lightgbm_retrained"]
        lines.append(
            [name, one["kind"], f"{one['rows']:,}", *("" if r is None else f"{r:.4f}" for r in scores)]
        )
        ratios.append((1 - ours) / (1 - max(theirs.values())))
    header = ["Data set", "Kind", "Rows", "stream-linreg", "`--curves all`", "Naive", "VW, tuned", "LightGBM"]
    return with_mean([*header, "Squared error ÷ best online peer's"], lines, ratios)


def saved_table(results):
    lines = [[name, f"{min(one['saved']):.2f}", f"{max(one['saved']):.2f}"] for name, one in results.items()]
    ratios = [geometric_mean(one["saved"]) for one in results.values()]
    return with_mean(["Data set", "Best stop", "Worst stop", "Squared error ÷ RidgeCV's"], lines, ratios)


def evaluate(sets, python):
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        paths = {name: Path(folder, f"{name}.csv") for name in sets}
        for name, path in paths.items():
            text = pl.read_csv(sets[name], infer_schema=False)
            if "y" not in text or text["y"].count() < 2 * UNSCORED:
                sys.exit(f"{sets[name]} needs a column named y, with at least {2 * UNSCORED} values")
            text.drop_nulls("y").write_csv(path)
        longest_first = sorted(paths, key=lambda name: -paths[name].stat().st_size)
        peers = {name: pool.submit(peer_scores, paths[name], python) for name in longest_first}
        ours = {name: pool.submit(our_scores, paths[name]) for name in longest_first}
        say(f"Scoring {len(sets)} data sets. The peers take minutes the first time.")
        return {name: ours[name].result() | {"peers": peers[name].result()} for name in sets}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=workspace.REAL_DATA)
    parser.add_argument("--page", type=Path, default=workspace.ROOT / "docs" / "accuracy.md")
    arguments = parser.parse_args()
    if not (sets := workspace.data_sets(arguments.folder)):
        parser.error(f"there is no .csv or .csv.gz file in {arguments.folder}: name a folder of them")
    with threadpool_limits(1):
        results = evaluate(sets, workspace.peer_python())
    tables = {"streams": delay_table(results, 0), "saved model": saved_table(results)}
    tables |= {f"delay {delay}": delay_table(results, delay) for delay in DELAYS[1:]}
    tables["curves"] = curves_table(results)
    if raw_streams(raw := arguments.folder.parent / "raw"):
        tables |= {"ids": ids_table(raw), "raw": raw_table(raw)}
    for name, table in tables.items():
        print(f"{name}\n\n{table}\n")
        workspace.write_between_markers(arguments.page, name, table)


if __name__ == "__main__":
    main()
