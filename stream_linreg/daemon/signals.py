"""SIGTERM and SIGINT as a request to stop. Light to import, so that it is in place from the start."""

import signal
from types import FrameType


class Stop:
    def __init__(self) -> None:
        self.requested = False

    def on_signals(self) -> "Stop":
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._handle)
        return self

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.requested = True
        # A second Ctrl-C ends the process at once. Supervisors may repeat SIGTERM, and have SIGKILL.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
