"""Every feature through every interface, beside its peers: `python -m benchmarks.bench`.

Each row is saved as it finishes, so --only can rerun a few. `python -m benchmarks.publish` writes the docs.
"""

import argparse
import json
import re
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import modules
from benchmarks.cases import cases, warm_up
from benchmarks.runner import RunError, Runner
from benchmarks.table import print_table
from benchmarks.workspace import CACHE, REAL_DATA, peer_python, say


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regex for the names of rows")
    parser.add_argument("--scale", type=float, default=1, metavar="F", help="of the inputs' lengths")
    parser.add_argument("--repeats", type=int, default=1, help="of each timed process; the best counts")
    parser.add_argument("--data", type=Path, default=REAL_DATA, help="folder of CSVs whose target is y")
    parser.add_argument("--cache", type=Path, default=CACHE, help="folder for inputs and results")
    parser.add_argument("--river-only", action="store_true", help="install no peers")
    return parser.parse_args()


def chosen_jobs(arguments):
    """Name: function of a Runner that gives rows by name."""
    jobs = {
        name: lambda runner, name=name, case=case: {name: case(runner)}
        for name, case in cases(arguments.scale, arguments.data).items()
    }
    for module in (modules.kafka, modules.formats, modules.group, modules.http, modules.library):
        jobs[module.__name__] = lambda runner, module=module: module(runner, arguments.scale)
    return {name: job for name, job in jobs.items() if re.search(arguments.only, name, re.IGNORECASE)}


def main():
    arguments = parse_arguments()
    if not (jobs := chosen_jobs(arguments)):
        sys.exit(f"no row's name matches {arguments.only!r}")
    cache = arguments.cache.resolve()
    cache.mkdir(parents=True, exist_ok=True)
    path = cache / ("results.json" if arguments.scale == 1 else f"results-{arguments.scale:g}.json")
    saved = json.loads(path.read_text()) if arguments.only and path.exists() else {}
    peers, fresh = None if arguments.river_only else peer_python(), {}
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        warm_up(Runner(cache, scratch, peers, repeats=1))
        runner = Runner(cache, scratch, peers, arguments.repeats)
        for number, (name, job) in enumerate(jobs.items(), 1):
            start = time.perf_counter()
            try:
                saved[name] = job(runner)
            except RunError as error:
                say(error)
                saved[name] = {name: {"failed": str(error)}}
            fresh |= saved[name]
            path.write_text(json.dumps(saved, indent=1))
            say(f"{number}/{len(jobs)} {name} ({time.perf_counter() - start:.0f} s)")
    print_table(fresh)
    say(f"Saved in {path}")
    sys.exit(any("failed" in result for result in fresh.values()))


if __name__ == "__main__":
    main()
