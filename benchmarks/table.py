"""A row of results, its targets, and how both are shown.

A row is {"events", "ours", "peers", "targets"}. A program's figures are "seconds" and maybe "peak_mb" and
"prefix", or else "p99_ms"; a peer that cannot do the job has the reason in their place.
"""

HEADER = ["Job", "Events", "stream-linreg", "Events/s", "Peers", "× fastest", "× river", "Target"]


def row(events, ours, peers, *targets):
    """Each target is (text, met), or None where its peer is absent."""
    return {"events": events, "ours": ours, "peers": peers, "targets": list(filter(None, targets))}


def _cost(figures):
    return figures.get("seconds") or figures["p99_ms"]


def lead(ours, peers, name=""):
    """How many times as fast we are as the fastest peer whose name holds `name`, and that peer."""
    costs = [(_cost(one), peer) for peer, one in peers.items() if name in peer and isinstance(one, dict)]
    return (min(costs)[0] / _cost(ours), min(costs)[1]) if costs else None


def against(what, ratio, times):
    return f"≥ {times}× {what} ({ratio:.1f}×)", ratio >= times


def ahead(ours, peers, times=1, name=""):
    found = lead(ours, peers, name)
    return found and (f"≥ {times}× {name or 'fastest'}", found[0] >= times)


def under(value, limit, unit):
    return f"< {limit} {unit}", value < limit


def _shown(figures):
    if isinstance(figures, str):
        return figures
    if "p99_ms" in figures:
        return f"p50 {figures['p50_ms']} ms, p99 {figures['p99_ms']} ms"
    seconds = figures["seconds"]
    text = "≈" * ("prefix" in figures) + (f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s")
    return text + (f", {figures['peak_mb']:,} MB" if "peak_mb" in figures else "")


def _rate(events, seconds):
    three_digits = float(f"{events / seconds:.3g}")
    return f"{three_digits:,.0f}"


def cells(name, result, newline):
    if "failed" in result:
        return [name, "", "failed", "", "", "", "", "MISSED"]
    ours, peers = result["ours"], result["peers"]
    leads = [lead(ours, peers, peer) for peer in ("", "river")]
    return [
        name,
        f"{result['events']:,}",
        _shown(ours),
        _rate(result["events"], ours["seconds"]) if "seconds" in ours else "",
        newline.join(f"{peer}: {_shown(figures)}" for peer, figures in peers.items()),
        *(f"{found[0]:,.{2 if found[0] < 10 else 0}f}" if found else "" for found in leads),
        newline.join(f"{text}: {'met' if met else 'MISSED'}" for text, met in result["targets"]),
    ]


def print_table(results):
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*HEADER, show_lines=True, caption="≈ is projected from a prefix of the input")
    for name, result in results.items():
        table.add_row(*map(Text, cells(name, result, "\n")))
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(table)
