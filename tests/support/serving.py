"""A real `stream-linreg run --http` on loopback, fed through its stdin."""

import threading
from contextlib import contextmanager

import httpx

from tests.support.cli import PATIENCE, start, wait_until


class Server:
    def __init__(self, process, url, said):
        self.process, self.url, self.said = process, url, said
        self.client = httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False)
        self.get, self.post = self.client.get, self.client.post
        self._sent = 0

    def feed(self, lines):
        """Returns once the server shows all these events."""
        self.process.stdin.write(lines.encode())
        self.process.stdin.flush()
        self._sent += lines.count("\n")
        return self.report_when(lambda report: report["events"] == self._sent)

    def report_when(self, condition):
        def report():
            threading.Event().wait(0.03)
            return condition(found := self.get("/report").json()) and found

        return wait_until(report, self.process)


@contextmanager
def server(*arguments, command="run", **options):
    process = start(command, "--http", "127.0.0.1:0", "--report-every", 1000, *arguments, **options)
    said = []
    listener = threading.Thread(target=lambda: said.extend(map(bytes.decode, process.stderr)), daemon=True)
    listener.start()
    try:
        wait_until(lambda: "Serving on" in "".join(said) or not listener.is_alive())
        urls = [line.split()[-1] for line in said if line.startswith("Serving on")]
        assert urls, said
        served = Server(process, urls[0], said)
        with served.client:
            yield served
    finally:
        process.kill()
        process.wait()
        listener.join()
    assert not [line for line in said if "Traceback" in line or line.startswith("error: HTTP")], said
