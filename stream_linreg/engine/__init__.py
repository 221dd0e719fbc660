"""Blocks in, predictions out. No I/O, no clock, no threads."""

from stream_linreg.engine.core import Engine

__all__ = ["Engine"]
