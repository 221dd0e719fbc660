"""Write the benchmark's results into docs/benchmarks.md and .png: `python -m benchmarks.publish`."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.table import HEADER, cells, lead
from benchmarks.workspace import CACHE, ROOT, markdown_table, write_between_markers

AHEAD, BEHIND = "#2a6fb0", "#d1495b"


def draw(results, path):
    found = {name: lead(one["ours"], one["peers"]) for name, one in results.items() if "failed" not in one}
    leads = {name: one for name, one in found.items() if one}
    ratios = [ratio for ratio, _ in leads.values()]
    figure = Figure(figsize=(11, 1.3 + 0.23 * len(leads)), layout="constrained")
    axes = figure.subplots()
    colours = [AHEAD if ratio >= 1 else BEHIND for ratio in ratios]
    axes.barh(range(len(leads)), [ratio - 1 for ratio in ratios], left=1, color=colours, height=0.7)
    for place, (ratio, peer) in enumerate(leads.values()):
        options = {"xytext": (4, 0), "textcoords": "offset points", "va": "center", "fontsize": 8}
        axes.annotate(f"{ratio:.3g}× {peer}", (max(ratio, 1), place), **options)
    axes.set_yticks(range(len(leads)), list(leads), fontsize=9, parse_math=False)
    axes.set_xscale("log", base=2)
    axes.set(xlim=(min([*ratios, 1]) / 1.3, max([*ratios, 1]) * 16), ylim=(len(leads) - 0.4, -0.6))
    axes.xaxis.set_major_formatter("{x:,g}×")
    axes.set_title("stream-linreg's speed over that of the fastest peer at each job", loc="left")
    axes.set_xlabel("Log scale. Left of the line, the peer is faster.")
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=CACHE / "results.json")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "benchmarks.md")
    arguments = parser.parse_args()
    if not arguments.results.exists():
        parser.error(f"there is no {arguments.results}: run `make bench` first")
    jobs = json.loads(arguments.results.read_text())
    results = {name: result for rows in jobs.values() for name, result in rows.items()}
    table = markdown_table(HEADER, [cells(name, result, "<br>") for name, result in results.items()])
    write_between_markers(arguments.page, "results", table)
    draw(results, arguments.page.with_suffix(".png"))


if __name__ == "__main__":
    main()
