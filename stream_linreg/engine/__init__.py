"""Blocks in, predictions out, with no I/O and no clock. Only these names are for use outside."""

from stream_linreg.engine.core import Engine
from stream_linreg.engine.forecasting import SeriesPredictor
from stream_linreg.engine.merge import Member, Merged, merge_members
from stream_linreg.engine.pipeline import Guard
from stream_linreg.engine.predictor import Predictor
from stream_linreg.engine.single import Single
from stream_linreg.engine.summary import WorkerSummary

__all__ = [
    "Engine",
    "Guard",
    "Member",
    "Merged",
    "Predictor",
    "SeriesPredictor",
    "Single",
    "WorkerSummary",
    "merge_members",
]
