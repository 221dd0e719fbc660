"""/predict's latency while learning, and what an open page costs: `python -m benchmarks.http_bench`.

Prints one JSON object a row. The generator and the client share the machine's cores with each server.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from stream_linreg.serve.server import SWITCH_SECONDS

US = [sys.executable, "-m", "stream_linreg"]
SERVE = ["--http", "127.0.0.1:0"]
PEER = [sys.executable, Path(__file__).with_name("http_peer.py")]
FEATURES, RATE = 20, 100_000
GENERATE = [*US, "generate", "--features", str(FEATURES), "--seed", "1"]
REQUESTS_PER_S, WARM_UP_REQUESTS = 200, 100
FILE_EVENTS = 200_000  # sent again and again, so that making events takes no core


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def connect(process):
    for line in process.stderr:
        if line.startswith(b"Serving on"):
            return HTTPConnection(urlsplit(line.split()[-1].decode()).netloc, timeout=120)
    sys.exit(f"{process.args} did not start")


def ask(connection, path, body=None):
    connection.request("POST" if body else "GET", path, body)
    response = connection.getresponse()
    content = response.read()
    if response.status != 200:
        sys.exit(f"{path} answered {response.status}: {content}")
    return content


def learned_at_next_change(connection):
    """A count and its time. Reports are snapshots, so only one that has just appeared is current."""
    before = json.loads(ask(connection, "/report"))["learned"]
    while (count := json.loads(ask(connection, "/report"))["learned"]) == before:
        time.sleep(0.01)
    return count, time.perf_counter()


def latencies(command, seconds):
    """One client on one connection. It is paced, so that requests sample time and not only quiet moments."""
    body = json.dumps({f"x{i}": i / 7 for i in range(FEATURES)}).encode()
    with (
        running([*GENERATE, "--rate", str(RATE)], stdout=subprocess.PIPE) as source,
        running(command, stdin=source.stdout, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server,
        closing(connect(server)) as connection,
    ):
        for _ in range(3):  # past the backlog that built up while the server started
            learned_at_next_change(connection)
        for _ in range(WARM_UP_REQUESTS):
            ask(connection, "/predict", body)
        first, start = learned_at_next_change(connection)
        waits = []
        while (sent := time.perf_counter()) < start + seconds:
            ask(connection, "/predict", body)
            waits.append(time.perf_counter() - sent)
            time.sleep(max(0, 1 / REQUESTS_PER_S - waits[-1]))
        last, end = learned_at_next_change(connection)
    cuts = statistics.quantiles(waits, n=100, method="inclusive")
    figures = {"p50_ms": cuts[49], "p99_ms": cuts[98], "max_ms": max(waits)}
    return {
        "requests": len(waits),
        "events_per_s": round((last - first) / (end - start)),
        **{name: round(1000 * value, 2) for name, value in figures.items()},
    }


def poll_as_the_page_does(connection, done):
    after = ""
    while True:
        live = json.loads(ask(connection, f"/live?after={after}"))
        after = f"{live['run']}-{live['history'][-1]['number']}" if live["history"] else after
        if done.wait(1):
            return


def full_speed(path, events, flags, page):
    """The run's own rate, which leaves out its start-up."""
    copies, done = max(events // FILE_EVENTS, 1), threading.Event()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with running([*US, "run", "--json", *flags], **pipes) as run, ExitStack() as stack:
        if page:
            connection = stack.enter_context(closing(connect(run)))
            poller = threading.Thread(target=poll_as_the_page_does, args=(connection, done))
            poller.start()
            stack.callback(poller.join)
            stack.callback(done.set)
        subprocess.run(["cat", *[path] * copies], stdout=run.stdin, check=True)
        stack.close()
        report = json.loads(run.communicate()[0].splitlines()[-1])
    if report["learned"] != copies * FILE_EVENTS:
        sys.exit(f"learned {report['learned']} of {copies * FILE_EVENTS} events")
    return report["learned"], report["events_per_s"]


def rows(seconds, events, repeats):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.jsonl")
        with path.open("wb") as file:
            subprocess.run([*GENERATE, "-n", str(FILE_EVENTS)], stdout=file, check=True)
        full_speed(path, FILE_EVENTS, SERVE, page=True)  # compiles, if need be

        ours = [*US, "run", "--state", Path(folder, "state"), *SERVE]
        yield "predict latency", "stream-linreg", latencies(ours, seconds)
        for program, switch in (("", sys.getswitchinterval()), (", our switch interval", SWITCH_SECONDS)):
            yield "predict latency", f"river + Starlette{program}", latencies([*PEER, str(switch)], seconds)

        cases = {"no server": ([], False), "server": (SERVE, False), "page open": (SERVE, True)}
        rounds = [[full_speed(path, events, *case) for case in cases.values()] for _ in range(repeats)]
    rates = [statistics.median(rate for _, rate in runs) for runs in zip(*rounds, strict=True)]
    for case, rate in zip(cases, rates, strict=True):
        figures = {
            "events": rounds[0][0][0],
            "events_per_s": round(rate),
            "slowdown": round(1 - rate / rates[0], 3),
        }
        yield f"full speed, {case}", "stream-linreg", figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="of requests to each server")
    parser.add_argument("--events", type=int, default=20_000_000, help="in each run at full speed")
    parser.add_argument("--repeats", type=int, default=3, help="of each run at full speed; the median counts")
    arguments = parser.parse_args()
    for case, program, figures in rows(arguments.seconds, arguments.events, arguments.repeats):
        print(json.dumps({"case": case, "program": program, **figures}), flush=True)


if __name__ == "__main__":
    main()
