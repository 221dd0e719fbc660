"""Predictions as Python objects, with the keys of their JSON lines."""

from typing import Any

import numpy as np

from stream_linreg.arrays import Floats, Outcome


def _listed(values: Floats) -> list[float | None]:
    return np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload, no-any-return]


def describe_predictions(outcome: Outcome) -> list[dict[str, Any]]:
    is_withheld = False if outcome.withheld is None else outcome.withheld != 0
    columns: dict[str, list[Any]] = {"y_pred": _listed(np.where(is_withheld, np.nan, outcome.y_pred))}
    if outcome.low is not None and outcome.high is not None:
        columns |= {"low": _listed(outcome.low), "high": _listed(outcome.high)}
    if outcome.quantiles:
        rows = zip(*map(_listed, outcome.quantiles.values()), strict=True)
        columns["q"] = [dict(zip(outcome.quantiles, row, strict=True)) for row in rows]
    if reasons := outcome.reasons:
        names, shares = [reasons.names[part] for part in reasons.parts.tolist()], reasons.shares
        columns["model"] = [reasons.models[model] for model in reasons.model.tolist()]
        columns |= {"learned": reasons.learned.tolist(), "base": _listed(reasons.base)}
        columns["parts"] = [
            dict(zip(names[start:end], _listed(shares[start:end]), strict=True))
            for start, end in zip(reasons.starts.tolist(), reasons.ends.tolist(), strict=True)
        ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
