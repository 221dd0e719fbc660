"""Reports for people: the models side by side, redrawn in place."""

import sys
from collections.abc import Iterator
from typing import Any, TextIO

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from stream_linreg.ports import Status
from stream_linreg.report.effects import ranked_terms
from stream_linreg.report.reports import Report
from stream_linreg.report.slopes import whole_slopes
from stream_linreg.report.text import printable

LARGEST = 8
_NAME_WIDTH = 30
_METRICS = {
    "r2": "R² rolling",
    "r2_frozen": "R² frozen",
    "r2_total": "R² total",
    "rmse": "RMSE",
    "mae": "MAE",
}


class TableReporter:
    interval = 1.0

    def __init__(self, stream: TextIO, live: bool) -> None:
        self._stream, self._console = stream, plain_console(stream)
        self._redraws = live
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=sys.stderr.isatty(),
        )

    def show(self, report: Report, status: Status) -> None:
        if report["final"]:
            self.close()
            # Written here, since rich would exit with status 1 if the reader had left.
            with self._console.capture() as captured:
                self._console.print(Group(counts(report), models_table(report), *worst_keys(report)))
            self._stream.write(captured.get())
            self._stream.flush()
        elif self._redraws:
            warnings = [text(f"warning: {warning}", "yellow") for warning in report["warnings"]]
            self._live.start()
            head = *([_status(report)] if "health" in report else []), counts(report), *_progress(status)
            self._live.update(Group(*head, models_table(report), *worst_keys(report), *warnings))
            self._live.refresh()

    def close(self) -> None:
        self._live.stop()


def plain_console(stream: TextIO) -> Console:
    return Console(file=stream, markup=False, emoji=False, highlight=False)


def text(content: object, style: str = "") -> Text:
    return Text(printable(str(content)), style)


def new_table(*headings: str) -> Table:
    return Table(*headings, box=box.SIMPLE_HEAD, header_style="bold")


def counts(report: Report) -> Text:
    items = [text(f"{report['events']:,} events", "bold"), text(f"{report['learned']:,} learned")]
    if report["unlabelled"]:
        items.append(text(f"{report['unlabelled']:,} unlabelled"))
    if report["rejected"]:
        items.append(text(f"{report['rejected']:,} rejected", "yellow"))
    if alerts := report.get("alerts"):
        active = f" ({alerts['active']:,} active)" if alerts["active"] else ""
        items.append(text(f"{alerts['count']:,} alerts{active}", "bold red" if active else ""))
    for kind in ("keys", "levels"):
        if held := report.get(kind):
            evicted = f" ({held['evicted']:,} evicted)" if held["evicted"] else ""
            items.append(text(f"{held['held']:,} {kind}{evicted}"))
    if (time := report.get("time")) and time["step"]:
        seasons = f", seasons {' and '.join(time['seasons'])}" if time["seasons"] else ""
        items.append(text(f"step {time['step']}{seasons}"))
    if report.get("events_per_s") is not None:
        items.append(text(f"{report['events_per_s']:,.0f}/s"))
    if report.get("lag") is not None:
        items.append(text(f"lag {report['lag']:,}"))
    items.append(text(f"α {figure(report['alpha'], 3)}"))
    return Text(" · ").join(items)


def models_table(report: Report, most: int = LARGEST) -> Table:
    models, served = report["models"], report.get("served")
    if served and served["scored"] and served["rmse"] not in (model["rmse"] for model in models.values()):
        models = {"served": served} | models  # what went out was no single model's, as under --serve best
    table = new_table("", *models)
    for column in table.columns[1:]:
        column.justify, column.overflow, column.min_width = "right", "fold", 9
    table.columns[0].max_width, table.columns[0].overflow = _NAME_WIDTH, "fold"

    for key, label in _METRICS.items():
        values = [model.get(key) for model in models.values()]
        if key == "r2_frozen" and "blend" in report:  # a forecast is scored a horizon ahead instead
            continue
        is_r2 = key.startswith("r2")
        best = (max if is_r2 else min)((value for value in values if value is not None), default=None)
        write = r_squared if is_r2 else figure
        styles = ["bold green" if value is not None and value == best else "" for value in values]
        table.add_row(label, *map(text, map(write, values), styles))
    for label, values in _residual_figures(list(models.values())):
        table.add_row(label, *values)
    table.add_row(
        "λ", *(figure(model["lambda"], 3) if "lambda" in model else "" for model in models.values())
    )
    table.add_section()

    table.add_row("intercept", *(figure(m["intercept"]) if "intercept" in m else "" for m in models.values()))
    coefficients = [model.get("coef") or {} for model in models.values()]
    ranked = ranked_terms(report)
    largest = set(ranked[:most])
    # A live table keeps the model's order, so that its rows hold still.
    names = ranked if report["final"] else dict.fromkeys(name for coef in coefficients for name in coef)
    for name in filter(largest.__contains__, names):
        table.add_row(
            text(name, "cyan"), *(figure(coef[name]) if name in coef else "" for coef in coefficients)
        )
    if len(ranked) > most:
        table.add_row(text(f"{len(ranked) - most:,} of less effect", "dim"))
    if unlisted := report.get("levels", {}).get("unlisted"):
        table.add_row(text(f"{unlisted:,} levels unlisted", "dim"))
    table.add_section()
    _add_slopes(table, report, coefficients, largest)
    return table


def keys_table(heading: str, keys: list[dict[str, Any]]) -> Table:
    table = new_table(heading, "scored", "R²", "naive R²", "RMSE", "naive RMSE")
    for column in table.columns[1:]:
        column.justify = "right"
    table.columns[0].max_width, table.columns[0].overflow = _NAME_WIDTH, "fold"
    for key in keys:
        scores = (
            r_squared(key["r2"]),
            r_squared(key["naive_r2"]),
            figure(key["rmse"]),
            figure(key["naive_rmse"]),
        )
        table.add_row(text(key["key"], "cyan"), f"{key['scored']:,}", *scores)
    return table


def worst_keys(report: Report) -> list[Table]:
    worst = report.get("keys", {}).get("worst")
    return [keys_table("worst keys", worst)] if worst else []


def _add_slopes(table: Table, report: Report, coefficients: list[dict[str, Any]], shown: set[str]) -> None:
    """The whole slope for each cross's term that is shown. A cross with a number has a fill."""
    pairs = [name.partition("*")[::2] for name in report.get("fill", ()) if "*" in name]
    crosses = [pair for pair in pairs if report["fields"].get(pair[0], "").startswith("category")]
    slopes = [whole_slopes(coef, crosses) for coef in coefficients]
    labels = {name: label for found in slopes for name, (label, _) in found.items() if name in shown}
    for name, label in labels.items():
        table.add_row(text(label, "cyan"), *(figure(one[name][1]) if name in one else "" for one in slopes))


def _residual_figures(models: list[dict[str, Any]]) -> Iterator[tuple[str, list[str]]]:
    def share(value: float | None) -> str:
        return "–" if value is None else f"{value:.1%}"

    for key, label, write in (("deviance", "deviance", figure), ("coverage", "interval covers", share)):
        if any(key in model for model in models):
            yield label, [write(model[key]) if key in model else "" for model in models]
    by_model = [model.get("quantiles", {}) for model in models]
    for level in next(filter(None, by_model), ()):
        for key, label, write in (("coverage", "covers", share), ("pinball", "pinball", figure)):
            yield f"q {level} {label}", [write(each[level][key]) if each else "" for each in by_model]


def figure(value: float | None, digits: int = 5) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:#.{digits}g}"


def r_squared(value: float | None) -> str:
    return f"{value:.4f}" if value is not None and value > -100 else figure(value, 3)


def _status(report: Report) -> Text:
    health = report["health"]
    status = text(health["status"], "green" if health["well"] else "bold red")
    return Text.assemble(status, ": ", health["detail"])


def _progress(status: Status) -> list[RenderableType]:
    if not status.total_bytes or status.done_bytes is None:
        return []
    row = Table.grid(padding=(0, 1))
    share = min(status.done_bytes / status.total_bytes, 1)
    row.add_row(ProgressBar(1, share, width=40), f"{share:.0%} of {status.total_bytes / 1e6:,.1f} MB")
    return [row]
