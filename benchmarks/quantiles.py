"""Our 0.9 quantile beside Vowpal Wabbit's on real panels: `python -m benchmarks.quantiles [FOLDER]`.

FOLDER has a peers.json, which gives each stream's kind and flags. Scores are over the last four fifths.
Vowpal Wabbit gets the features that an engineer would build, scaled in hindsight, and each label a horizon
late. It is tuned on the very rows that are scored.
"""

import argparse
import json
import subprocess
import tempfile
from itertools import chain, product
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import polars as pl

from benchmarks import workspace
from stream_linreg.settings.spans import read_span

LEVEL = 0.9
RATES = ("--coin", "-l 0.03", "-l 0.1", "-l 0.5", "-l 2", "-l 10")
DAY = 86_400


def read_panel(path, flags):
    """With `key`, `t` in seconds or steps, `y`, and its calendar."""
    frame, time = pl.read_csv(path, infer_schema_length=None), pl.col(flags["--time"])
    calendar = {}
    if frame[flags["--time"]].dtype == pl.String:
        written = flags.get("--time-format", "").replace("%H", "%k") or None
        time = time.str.to_datetime(written)
        calendar = {"hour": time.dt.hour(), "weekday": time.dt.weekday(), "month": time.dt.month()}
        time = time.dt.epoch("s")
    named = {"key": pl.col(flags["--key"]).cast(pl.String), "t": time, "y": pl.col(flags["--target"])}
    others = pl.exclude(*(flags[flag] for flag in ("--time", "--key", "--target")))
    categories = [*filter(None, flags.get("--categorical", "").split(",")), *calendar]
    frame = frame.select(others, **named, **calendar).with_columns(pl.col("t", "y").cast(pl.Float64))
    return frame.with_columns(pl.col(categories).cast(pl.String)).with_row_index("row")


def with_lags(frame, horizon):
    """The last known target, two running means, and the target a season ago."""
    known = frame.drop_nulls("y").sort("t", maintain_order=True)
    means = {f"mean{life}": pl.col("y").ewm_mean(half_life=life).over("key") for life in (3, 30)}
    known, step = known.select("key", "t", last="y", **means), np.median(np.diff(np.unique(frame["t"])))
    seasons = [52] if step < 60 else [DAY, 7 * DAY] if step < DAY else [364 * DAY]
    frame = frame.sort("t", maintain_order=True)
    lags = {season: known.select("key", "t", pl.col("last").alias(f"lag{season}")) for season in seasons}
    for lag, earlier in [(horizon, known), *lags.items()]:
        earlier = earlier.with_columns(pl.col("t") + lag)
        frame = frame.join_asof(earlier, on="t", by="key", check_sortedness=False)
    return frame.with_columns(pl.col(r"^lag\d+$").fill_null(pl.col("last")))


def write_examples(frame, horizon, about_last, path):
    """Each row twice: to be predicted, then labelled a horizon later. Gives the way back to its units."""
    centre = frame["last"].fill_null(0) if about_last else pl.Series(np.full(len(frame), frame["y"].mean()))
    unit, cells = (frame["y"] - centre).std(), []
    for number, (name, kind) in enumerate(frame.drop("row", "t", "y").schema.items()):
        column = pl.col(name)
        if kind.is_numeric():
            scaled = ((column - column.mean()) / column.std()).fill_nan(0).round(5)
            cells.append(pl.format(f"f{number}:{{}}", scaled))
        else:
            cells.append(pl.format(f"f{number}={{}}", column.cast(pl.String).rank("dense")))
    features = pl.concat_str(cells, separator=" ", ignore_nulls=True)
    rows = frame.select("row", "t", label=(pl.col("y") - centre) / unit, text="|f " + features)
    told = rows.drop_nulls("label").with_columns(
        pl.col("t") + horizon, text=pl.format("{} {}", "label", "text"), row=pl.lit(None, pl.UInt32)
    )
    lines = pl.concat([told, rows]).sort("t", maintain_order=True)
    lines.select("text").write_csv(path, include_header=False, quote_style="never")
    asked = lines["row"].is_not_null().to_numpy()
    return lambda found: (found[asked] * unit + centre.to_numpy())[np.argsort(frame["row"].to_numpy())]


def wabbit_quantiles(python, frame, horizon):
    """For each setting, with the target as it is and less its last known value."""
    frame = with_lags(frame, horizon)
    with tempfile.TemporaryDirectory() as folder:
        examples, out = Path(folder, "examples"), Path(folder, "out")
        for about_last, rate in product((False, True), RATES):
            if rate == RATES[0]:
                in_units = write_examples(frame, horizon, about_last, examples)
            flags = f"--quiet -b 22 --loss_function quantile --quantile_tau {LEVEL} {rate}".split()
            subprocess.run([python, "-m", "vowpalwabbit", "-d", examples, "-p", out, *flags], check=True)
            yield in_units(
                pl.read_csv(out, has_header=False, infer_schema=False)[:, 0].cast(float).to_numpy()
            )


def our_quantiles(path, flags):
    """A row with no quantile counts as its prediction, or as 0."""
    command = [*workspace.US, "run", path, *chain(*flags.items()), "--quantiles", str(LEVEL)]
    out = subprocess.run([*command, "--predictions", "-"], capture_output=True, check=True).stdout
    lines = pl.read_ndjson(out, schema={"y_pred": pl.Float64, "q": pl.Struct({str(LEVEL): pl.Float64})})
    return lines.unnest("q").select(pl.coalesce(str(LEVEL), "y_pred", 0)).to_series().to_numpy()


def scores(frame, quantiles):
    """Pinball loss; and coverage in the smallest quarter of keys, in all, and in the largest."""
    rows = frame.select("key", "y", error=pl.col("y") - quantiles)[len(frame) // 5 :].drop_nulls("y")
    keys = rows.group_by("key").agg(pl.col("y").mean()).sort("y", "key")["key"].to_list()
    quarter, covered = -(-len(keys) // 4), pl.col("error") <= 0
    parts = (rows.filter(pl.col("key").is_in(part)) for part in (keys[:quarter], keys, keys[-quarter:]))
    pinball = rows.select((pl.col("error") * (LEVEL - covered)).mean()).item()
    return pinball, [part.select(covered.mean()).item() for part in parts]


def panels(folder):
    """Each one's name, path and flags."""
    for name, one in json.loads((folder / "peers.json").read_text()).items():
        if one["kind"] == "panel":
            yield (
                name,
                folder / f"{name}.csv.gz",
                dict(zip(one["flags"][::2], one["flags"][1::2], strict=True)),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=workspace.REAL_DATA.parent / "raw")
    parser.add_argument("--page", type=Path, default=workspace.ROOT / "docs" / "residuals.md")
    arguments, lines, ratios = parser.parse_args(), [], []
    if not (python := workspace.peer_python()):
        raise SystemExit("this table needs Vowpal Wabbit")
    for name, path, flags in panels(arguments.folder):
        frame = read_panel(path, flags)
        ours = scores(frame, our_quantiles(path, flags))
        theirs = min(
            scores(frame, each) for each in wabbit_quantiles(python, frame, read_span(flags["--horizon"]))
        )
        ratios.append(ours[0] / theirs[0])
        covers = (" / ".join(f"{100 * share:.1f}" for share in each[1]) for each in (ours, theirs))
        lines.append([name, *covers, f"{ours[0]:.4g}", f"{theirs[0]:.4g}", f"{ratios[-1]:.2f}"])
        workspace.say(" ".join(lines[-1]))
    lines.append(["Geometric mean", "", "", "", "", f"{geometric_mean(ratios):.2f}"])
    header = ["Panel", "Covers, %", "VW covers, %", "Pinball loss", "VW's", "Ratio"]
    print(table := workspace.markdown_table(header, lines))
    workspace.write_between_markers(arguments.page, "quantiles", table)


if __name__ == "__main__":
    main()
