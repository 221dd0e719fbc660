"""What `inspect` shows to people."""

import json
from typing import Any, TextIO

from rich.table import Table

from stream_linreg import limits
from stream_linreg.sinks.reports import Report
from stream_linreg.sinks.table import counts, models_table, new_table, plain_console, r_squared, text


def print_saved(report: Report, verdict: str | None, stream: TextIO) -> None:
    console = plain_console(stream)
    target, best = report["settings"]["target"], report["best"]
    console.print(
        text(f"Checkpoint {report['checkpoint']}: predicts {target}; the best model is {best}", "bold")
    )
    console.print(counts(report))
    console.print(models_table(report, most=limits.MAX_COLUMNS))
    console.print(_pairs("field", "role", report["fields"]))
    if report["position"]:
        console.print(_pairs("source", "position", report["position"]))
    console.print(_checkpoints(report["checkpoints"]))
    for warning in report["warnings"]:
        console.print(text(f"warning: {warning}", "yellow"))
    if verdict:
        console.print(text(verdict))


def _pairs(key_heading: str, value_heading: str, pairs: dict[str, Any]) -> Table:
    table = new_table(key_heading, value_heading)
    for column in table.columns:
        column.overflow = "fold"
    for key, value in pairs.items():
        table.add_row(text(key, "cyan"), text(value if isinstance(value, str) else json.dumps(value)))
    return table


def _checkpoints(entries: list[dict[str, Any]]) -> Table:
    table = new_table("checkpoint", "saved (UTC)", "events", "SGD R² rolling")
    for column in table.columns:
        column.justify = "right"
    for entry in entries:
        figures = ["damaged"] if entry.get("damaged") else [f"{entry['events']:,}", r_squared(entry["r2"])]
        table.add_row(str(entry["number"]), f"{entry['saved_at']:%Y-%m-%d %H:%M:%S}", *figures)
    return table
