"""Two stages at once: one thread prepares the next job while another finishes the last."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def overlapped(jobs: Iterator[Callable[[], T]]) -> Generator[T, None, None]:
    """The jobs' results, in order. While a job is drawn, only the one before it may still be running.

    If drawing one fails, the results before it come first. No job runs on once this is exhausted or closed.
    """
    running: Future[T] | None = None
    with ThreadPoolExecutor(1, "learn") as pool:
        while True:
            try:
                job = next(jobs, None)
            except Exception:
                if running:
                    yield running.result()
                raise
            earlier, running = running, pool.submit(job) if job else None
            if earlier:
                yield earlier.result()
            if running is None:
                return
