"""The rows that time `run`, `predict` and `fit`, with their targets."""

import compileall
import sys
from functools import partial
from pathlib import Path

import stream_linreg
from benchmarks.runner import POLARS, RIVER, WABBIT, Input, expect, measure
from benchmarks.table import against, ahead, row, under
from benchmarks.workspace import HERE, US, data_sets

BATCH_PEERS = [sys.executable, HERE / "batch_peers.py"]
PEERS = (POLARS, WABBIT, RIVER)
SHAPES = {
    "17-digit floats": "digits",
    "exponent floats": "exponents",
    "json.dumps spacing": "spaced",
    "nested: UUID, time, 3 categories, 10% nulls": "nested",
    "keys in varying order": "shuffled",
}
WINDOW, QUERIES, BANDWIDTH = 50_000, 1000, 3
FORECAST = ("--time", "time", "--key", "key")
HASH_BITS = 24  # so that under 4% of 600,000 ids share one of Vowpal Wabbit's weights


def stream(runner, source, *flags, river=10, job=None, **options):
    ours = runner.ours(source, *flags, **options)
    peers = {name: runner.peer(name, source, **options, **job or {}) for name in PEERS}
    return row(source.count, ours, peers, ahead(ours, peers), ahead(ours, peers, river, RIVER))


def headline(runner, source, times):
    ours = runner.ours(source)
    peers = {name: runner.peer(name, source, whole=name != RIVER) for name in PEERS}
    targets = ahead(ours, peers, times), ahead(ours, peers, 50, RIVER), under(ours["peak_mb"], 400, "MB")
    return row(source.count, ours, peers, *targets)


def junk(runner, percent, count):
    source = Input(f"junk{percent}", count)
    ours = runner.ours(source, learned=count - count * percent // 100)
    peers = {POLARS: "stops at a broken line", WABBIT: "reads only its own format"}
    peers[RIVER] = runner.peer(RIVER, source)
    return row(count, ours, peers, ahead(ours, peers, 3 if percent == 50 else 10, RIVER))


def late_labels(runner, shape, pairs):
    source = Input(shape, 2 * pairs)
    ours = runner.ours(source, "--id", "id", learned=pairs)
    peers = dict.fromkeys((POLARS, WABBIT), "no join by id")
    if shape == "waiting":
        return row(pairs, ours, peers)
    peers[RIVER] = runner.peer(RIVER, source, late=True)
    rate = pairs / ours["seconds"]
    fast_enough = f"≥ 500,000 pairs/s ({rate:,.0f})", rate >= 500_000
    return row(pairs, ours, peers, fast_enough, ahead(ours, peers, 10, RIVER))


def hundred(runner, cold):
    source = Input("20", 100)
    ours = runner.ours(source, cold=cold)
    peers = {} if cold else {name: runner.peer(name, source) for name in PEERS}
    return row(100, ours, peers, under(ours["seconds"], 20 if cold else 1, "s"))


def variant(runner, source, share, *flags, **options):
    """Against our own run at defaults."""
    ours, plain = runner.ours(source, *flags, **options), runner.ours(source)
    kept = plain["seconds"] / ours["seconds"]
    return row(source.count, ours, {}, (f"≥ {share:.0%} of the default rate ({kept:.0%})", kept >= share))


def journal(runner, source):
    """Against the same pipe with no state folder, so the cost of checkpoints is counted in too."""
    ours, bare = runner.ours(source, pipe=True), runner.ours(source, pipe=True, state=False)
    cost = ours["seconds"] / bare["seconds"] - 1
    return row(source.count, ours, {}, (f"under 15% longer than with no --state ({cost:.0%})", cost < 0.15))


def many_ids(runner, source):
    ours = runner.ours(source)
    peers = {WABBIT: runner.peer(WABBIT, source, bits=HASH_BITS)}
    return row(source.count, ours, peers, ahead(ours, peers, 2, WABBIT))


def many_levels(runner, levels):
    ours = runner.ours(Input("levels", 2 * levels))
    expect("levels held", ours["levels"]["held"], levels)
    return row(2 * levels, ours, {}, under(ours["peak_mb"], 400, "MB"))


def churn(runner, count):
    """The shorter run already passes the cap on levels twice over."""
    flags = "--max-levels", str(count // 50)
    ours, tenth = (runner.ours(Input("churn", events, "csv"), *flags) for events in (count, count // 10))
    expect("runs that evicted", sum(run["levels"]["evicted"] > 0 for run in (ours, tenth)), 2)
    larger = ours["peak_mb"] / tenth["peak_mb"]
    return row(count, ours, {}, (f"memory within 10% at ten times the events ({larger:.2f}×)", larger <= 1.1))


def panel(runner, count, form):
    ours = runner.ours(Input("panel", count, form), *FORECAST, "--horizon", "1d")
    lags = Input("panel-lags", count)
    peers = {WABBIT: runner.peer(WABBIT, lags), RIVER: runner.peer(RIVER, lags, by_key=True)}
    return row(count, ours, peers, ahead(ours, peers, 2, WABBIT), ahead(ours, peers, 50, RIVER))


def many_keys(runner, keys, horizon):
    ours = runner.ours(Input("many-keys", 3 * keys), *FORECAST, "--seasons", "none", "--horizon", horizon)
    expect("keys held", ours["keys"]["held"], keys)
    return row(3 * keys, ours, {}, under(ours["peak_mb"], 1000, "MB"))


def tenfold(runner, source):
    ours, tenth = runner.ours(source), runner.ours(source._replace(count=source.count // 10))
    longer, larger = (ours[figure] / tenth[figure] for figure in ("seconds", "peak_mb"))
    time = f"≤ 10× the time ({longer:.1f}×)", longer <= 10
    return row(source.count, ours, {}, time, (f"memory within 10% ({larger:.2f}×)", larger <= 1.1))


def trained(runner, source):
    state = runner.new_path()
    measure([*US, "run", runner.file(source), "--json", "--state", state])
    return state


def printing(runner, command, lines):
    def attempt():
        figures, _, printed = measure(command)
        expect("predictions", printed, lines)
        return figures

    return runner.best(tuple(command), attempt)


def predict(runner, source):
    sample, peers = source._replace(count=min(source.count, 20_000)), {}
    command = [*US, "predict", "--state", trained(runner, sample)]
    measure([*command, runner.file(sample)])  # compiles, if need be
    ours = printing(runner, [*command, runner.file(source)], source.count)
    for name in PEERS:
        model = str(runner.new_path())
        runner.peer(name, sample, save=model)
        peers[name] = runner.peer(name, source, predictions=True, load=model)
    return row(source.count, ours, peers, ahead(ours, peers), ahead(ours, peers, 10, RIVER))


def local(runner, rows):
    window, queries = Input("20", rows, "csv"), runner.file(Input("20", QUERIES, "csv"))
    command = [*US, "predict", "--state", trained(runner, window), "--local", "--bandwidth", BANDWIDTH]
    measure([*command, runner.file(Input("20", 100, "csv"))])
    ours = printing(runner, [*command, queries], QUERIES)
    loop = [*BATCH_PEERS, "local", runner.file(window), queries, BANDWIDTH]
    peers = {"NumPy loop": printing(runner, loop, QUERIES)}
    return row(QUERIES, ours, peers, ahead(ours, peers, 3))


def fit(runner, model, source):
    def attempt(*command):
        figures, report, _ = measure([*command, runner.file(source)])
        expect("rows fitted", report["rows"], source.count)
        return figures

    command = [*US, "fit", "--json", "--model", model]
    measure([*command, runner.file(source._replace(count=1000))])
    ours = runner.best(("fit", model), partial(attempt, *command))
    theirs = runner.best(("pandas", model), partial(attempt, *BATCH_PEERS, model))
    peers = {f"pandas + {model.title()}CV": theirs}
    lean = against("less memory", theirs["peak_mb"] / ours["peak_mb"], 5)
    return row(source.count, ours, peers, ahead(ours, peers, 5), lean)


def warm_up(runner):
    """Compile what the timed runs need: the kernels, and the byte code that an installed package has."""
    compileall.compile_dir(Path(stream_linreg.__file__).parent, quiet=1)
    small = Input("20", 20_000)
    runner.ours(small._replace(form="csv"), "--model", "lasso", "--degree", "2", predictions=True)
    runner.ours(small, "--batch-size", "32")
    runner.ours(Input("pairs", 4000), "--id", "id", learned=2000)
    for shape in ("nested", "sparse", "shuffled", "digits", "ids"):
        runner.ours(Input(shape, 2000))
    runner.ours(Input("junk50", 2000), learned=1000)
    runner.ours(Input("panel", 60_000), *FORECAST, "--horizon", "1h", "--max-keys", "5000")
    runner.ours(Input("churn", 20_000), "--max-levels", "5000")


def cases(scale, data):
    """Name: function of a Runner that gives the row."""

    def sized(count):
        return max(round(count * scale / 100), 1) * 100

    million = sized(1_000_000)
    plain, large = Input("20", million), Input("20", 10 * million, "csv")

    def case(function, *arguments, **options):
        return lambda runner: function(runner, *arguments, **options)

    return {
        "headline: 20 features, CSV": case(headline, large, 3),
        "headline: 20 features, JSON Lines": case(headline, large._replace(form="jsonl"), 4),
        "2 features": case(stream, Input("2", million)),
        "20 features": case(stream, plain),
        "200 features": case(stream, Input("200", million)),
        "200 features, short": case(stream, Input("200", million // 5)),
        "1,000 features": case(stream, Input("1000", million // 5)),
        "1,000 features, short": case(stream, Input("1000", sized(40_000))),
        **{name: case(stream, Input(shape, million)) for name, shape in SHAPES.items()},
        "sparse: 20 of 500 keys": case(stream, Input("sparse", million), river=3),
        **{
            f"six id fields of 100,000 values and five numbers, {name}": case(
                many_ids, Input("ids", 6 * million, form)
            )
            for name, form in (("JSON Lines", "jsonl"), ("CSV", "csv"))
        },
        "two million levels": case(many_levels, 2 * million),
        "endless churn": case(churn, 20 * million),
        **{
            f"forecast: 10,000 keys, hourly, a day ahead, {name}": case(panel, 5 * million, form)
            for name, form in (("JSON Lines", "jsonl"), ("CSV", "csv"))
        },
        "forecast: a million keys, no seasons": case(many_keys, million, "0"),
        "forecast: a million keys, no seasons, a step ahead": case(many_keys, million, "1h"),
        "1% junk": case(junk, 1, million),
        "50% junk": case(junk, 50, million),
        "mini-batches of 32 (peers step on each event)": case(stream, plain, "--batch-size", "32"),
        "degree 2": case(stream, plain, "--degree", "2", job={"degree": 2}),
        "pipe": case(stream, plain, pipe=True),
        "gzip": case(stream, plain._replace(form="jsonl.gz")),
        "predictions written": case(stream, plain, predictions=True),
        "predict": case(predict, plain),
        "late labels: pairs": case(late_labels, "pairs", million),
        "late labels: all waiting at once": case(late_labels, "waiting", million),
        "100 events, start to exit": case(hundred, cold=False),
        "first run, compiling": case(hundred, cold=True),
        "cost of writing predictions": case(variant, large, 0.6, predictions=True),
        "cost of a pipe's journal": case(journal, plain),
        "ten times the events": case(tenfold, large),
        "ten times the window": case(variant, large, 0.75, "--window", str(10 * WINDOW)),
        "lasso refit against ridge": case(variant, large, 0.5, "--model", "lasso"),
        "fit: ridge": case(fit, "ridge", large._replace(count=5 * million)),
        "fit: lasso": case(fit, "lasso", large._replace(count=5 * million)),
        "predict --local": case(local, min(WINDOW, million)),
        **{
            f"real: {name}": case(stream, Input(str(path.resolve()), million, "csv"))
            for name, path in data_sets(data).items()
        },
    }
