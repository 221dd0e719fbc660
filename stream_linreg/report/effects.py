"""Which terms matter. A coefficient alone does not say, since it depends on its input's units."""

from stream_linreg.report.reports import Report


def ranked_terms(report: Report) -> list[str]:
    """The models' terms by effect, |coefficient| × deviation, greatest first.

    The best model's coefficient counts where it has one. Terms of unknown deviation come last, by size.
    """
    models, deviation = report["models"], report.get("deviation", {})
    sizes = {
        name: abs(value or 0.0)
        for model in (*reversed(models.values()), models.get(report.get("best"), {}))
        for name, value in (model.get("coef") or {}).items()
    }
    return sorted(sizes, key=lambda name: (-sizes[name] * deviation.get(name, 0.0), -sizes[name]))
