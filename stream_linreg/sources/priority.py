"""Scheduling of the threads that work ahead of the engine."""

import os
import sys
from contextlib import suppress


def give_way() -> None:
    """Let the engine's thread go first: it is the one stage that cannot be spread over cores."""
    if sys.platform == "linux":  # elsewhere the whole process would be lowered
        with suppress(OSError):
            os.nice(5)
