"""A fit as text for people."""

import textwrap
from collections.abc import Sequence

from rich.cells import cell_len

from stream_linreg.report.slopes import whole_slopes
from stream_linreg.report.text import printable
from stream_linreg.solve.whole.result import Result

_WIDTH = 100


def summary(result: Result) -> str:
    """The searches come first, so that the answer is what stays on the screen."""
    sections = [
        _search(result, "degree", result.degree_errors, result.settings.degree),
        _search(result, "λ", result.penalty_errors(), result.fit.penalty),
        _losses(result),
        [_headline(result, printable(result.settings.target))],
        _coefficients(result),
        _slopes(result),
        _notes(result),
        _columnless(result),
        _figures(result),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.6g}"


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, the others to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *figures in rows:
        padded = [text.rjust(width) for text, width in zip(figures, widths[1:], strict=True)]
        lines.append("   ".join([name + " " * (widths[0] - cell_len(name)), *padded]).rstrip())
    return lines


def _search(
    result: Result, what: str, errors: dict[float, float] | dict[int, float], used: float
) -> list[str]:
    header = (what, f"mean squared error{' of log y' * result.settings.log_target} on {result.judged_by}", "")
    rows = [(f"{key:.4g}", _number(error), "used" * (key == used)) for key, error in errors.items()]
    return _table([header, *rows]) if rows else []


def _losses(result: Result) -> list[str]:
    if result.losses is None:
        return []
    last = len(result.losses) - 1
    shown = sorted({0, last, *(1 << power for power in range(last.bit_length()))})
    return _table([("iteration", "loss, RSS/2n"), *((str(k), f"{result.losses[k]:.10g}") for k in shown)])


def _headline(result: Result, target: str) -> str:
    parts = [
        f"{result.name} fit of {'log ' * result.settings.log_target}{target} on {result.score.rows:,} rows"
    ]
    parts += ["by Poisson deviance"] * result.settings.fits_counts
    parts += [f"weighted by {printable(result.settings.weight)}"] if result.settings.weight else []
    parts += [f"degree {result.settings.degree}"] * (result.settings.degree > 1)
    parts += [f"λ = {result.fit.penalty:.4g}"] * (result.fit.penalty > 0)
    left_out = " and ".join(f"{count:,} {name}" for name, count in result.counts.items() if count)
    return ", ".join(parts) + (f" ({left_out} left out)" if left_out else "")


def _coefficients(result: Result) -> list[str]:
    stderr = result.stderr or {}
    rows = [
        ("", "coefficient", "standard error"),
        ("intercept", _number(result.fit.model.intercept), _number(result.intercept_stderr)),
        *(
            (printable(name), _number(value), _number(stderr.get(name)))
            for name, value in result.coef().items()
        ),
    ]
    return _table([row[:2] for row in rows] if result.stderr is None else rows)


def _slopes(result: Result) -> list[str]:
    slopes = whole_slopes(result.coef(), result.settings.crosses).values()
    rows = [(printable(label), _number(slope)) for label, slope in slopes]
    return _table([("", "whole slope"), *rows]) if rows else []


def _notes(result: Result) -> list[str]:
    notes = []
    if (selected := result.selected()) is not None:
        notes.append(f"Selected {len(selected)} of {len(result.coef())}: {', '.join(selected) or 'none'}")
    if result.dependent:
        names = ", ".join(result.dependent)
        notes.append(f"These columns are constant or dependent, so this is the fit of least norm: {names}")
    return [textwrap.fill(printable(note), _WIDTH, break_on_hyphens=False) for note in notes]


def _columnless(result: Result) -> list[str]:
    rows = [
        (printable(name), f"{columns:,}", f"{100 * share:.3g}%")
        for name, (columns, share) in result.columnless.items()
    ]
    header = "", "values with a column", "rows with other values"
    return [*_table([header, *rows]), *textwrap.wrap(result.columnless_fate, _WIDTH)] if rows else []


def _figures(result: Result) -> list[str]:
    score = result.score
    figures = {"R²": score.r2, "TSS": score.tss, "RSS": score.rss, "ESS": score.tss - score.rss}
    figures["σ"] = result.sigma(score.rss)
    if result.settings.log_target:
        figures["σ of log y"] = result.log_sigma
    if score.deviance is not None:
        figures["mean deviance"] = score.deviance
    lines = ["   ".join(f"{name} {_number(value)}" for name, value in figures.items())]
    for name, held in result.held_back.items():
        scores = f"R² {_number(held.r2)}   RMSE {_number(held.rmse)}   MAE {_number(held.mae)}"
        lines.append(f"On {held.rows:,} {name} rows: {scores}")
    return lines
