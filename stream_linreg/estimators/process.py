"""What the command arranges for its whole process, and the library only for a moment."""

import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def one_blas_thread(needed: bool = True) -> AbstractContextManager[Any]:
    """A refit's last bits depend on how many threads sum it."""
    return _blas().limit(limits=1) if needed else nullcontext()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put Ctrl-C off until the end, since an engine that is stopped inside a block cannot go on."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    caught = []
    handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            signal.raise_signal(signal.SIGINT)


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Make the items on a second thread, as fast as it can. It has ended by the time this does."""
    made: SimpleQueue[list[T]] = SimpleQueue()

    def make() -> None:
        try:
            for item in items:
                made.put([item])
        finally:
            made.put([])

    with ThreadPoolExecutor(1, "refit") as pool:
        making = pool.submit(make)
        while box := made.get():
            yield box[0]
        making.result()
