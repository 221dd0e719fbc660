"""What `inspect` shows to people, of a state folder or a group."""

import sys
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from stream_linreg import limits
from stream_linreg.report.reports import Report
from stream_linreg.report.table import (
    counts,
    figure,
    keys_table,
    models_table,
    new_table,
    plain_console,
    r_squared,
    text,
    worst_keys,
)

_FILES_SHOWN = 10


def draw_saved(report: Report, verdict: str | None) -> str:
    target, best = report["settings"]["target"], report["best"]
    position = _position(report["position"])
    tables = [
        _pairs("field", "role", report["fields"]),
        *([_pairs("input", "position", position)] if position else []),
        _checkpoints(report["checkpoints"]),
    ]
    how = _blend(report["blend"]) if "blend" in report else f"the best model is {best}"
    title = f"Checkpoint {report['checkpoint']}: predicts {target}; {how}"
    return _page(title, report, tables, text(verdict or ""))


def _blend(weights: dict[str, float]) -> str:
    used = sorted(((share, name) for name, share in weights.items() if share >= 0.005), reverse=True)
    return "the forecast is " + " + ".join(f"{share:.0%} {name}" for share, name in used)


def draw_key(found: dict[str, Any]) -> str:
    about = [f"last seen at {found['last_time']}"] * (found["last_time"] is not None)
    about += [f"level {figure(found['level'])}", f"scale {figure(found['scale'])}"]
    terms = {name: figure(weight) for name, weight in found["coef"].items()}
    head = text(f"Key {found['key']}", "bold"), text(" · ".join(about))
    return _captured(
        Group(*head, keys_table("key", [found]), _pairs("term", "weight in its forecast", terms))
    )


def draw_group(group: str | None, report: Report) -> str:
    workers = new_table("worker", "partitions", "learned", "rows in the fit", "SGD R² rolling", "saved (UTC)")
    for column in workers.columns[1:]:
        column.justify = "right"
    for name, its in report["workers"].items():
        held = sum(len(topic["offsets"]) for topic in its["position"].get("kafka", {}).values())
        workers.add_row(
            text(name, "cyan"),
            "left" if its["left"] else str(held),
            f"{its['learned']:,}",
            f"{its['rows_in_group']:,}",
            r_squared(its["models"]["sgd"]["r2"]),
            its["saved_at"][:19].replace("T", " "),
        )
    return _page(
        f"Group {group}: predicts {report['settings']['target']} with {report['best']}", report, [workers]
    )


def draw_terms(found: dict[str, Any]) -> str:
    weights = {
        term: "not held" if weight is None else f"{weight:.10g}" for term, weight in found["terms"].items()
    }
    return _captured(_pairs("term", f"weight in {found['model']}", weights))


def _page(title: str, report: Report, tables: list[Table], *ending: Text) -> str:
    """Text for stdout, in colour if that is a terminal."""
    head: tuple[RenderableType, ...] = (
        text(title, "bold"),
        counts(report),
        models_table(report, most=2 * limits.MAX_COLUMNS),
        *worst_keys(report),
    )
    warnings = (text(f"warning: {warning}", "yellow") for warning in report["warnings"])
    return _captured(Group(*head, *tables, *warnings, *ending))


def _captured(content: RenderableType) -> str:
    console = plain_console(sys.stdout)
    with console.capture() as captured:
        console.print(content)
    return captured.get()


def _position(position: dict[str, Any]) -> dict[str, str]:
    files = list(enumerate(position.get("files", ()), 1))
    rows = {
        f"file {number} of {len(files)}": f"{file['events']:,} events, {file['bytes']:,} bytes"
        for number, file in files[-_FILES_SHOWN:]
    }
    if (pipe := position.get("pipe")) and pipe["events"]:
        rows["pipe"] = f"{pipe['events']:,} events"
    for topic, saved in position.get("kafka", {}).items():
        rows |= {f"{topic}:{number}": f"offset {offset}" for number, offset in saved["offsets"].items()}
    return rows


def _pairs(key_heading: str, value_heading: str, pairs: dict[str, str]) -> Table:
    table = new_table(key_heading, value_heading)
    for column in table.columns:
        column.overflow = "fold"
    for key, value in pairs.items():
        table.add_row(text(key, "cyan"), text(value))
    return table


def _checkpoints(entries: list[dict[str, Any]]) -> Table:
    table = new_table("checkpoint", "saved (UTC)", "events", "R² rolling")
    for column in table.columns:
        column.justify = "right"
    for entry in entries:
        figures = ["damaged"] if entry.get("damaged") else [f"{entry['events']:,}", r_squared(entry["r2"])]
        table.add_row(str(entry["number"]), f"{entry['saved_at']:%Y-%m-%d %H:%M:%S}", *figures)
    return table
