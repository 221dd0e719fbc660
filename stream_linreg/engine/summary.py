"""The small part of an engine's state that a group's model is made from. It holds no rows."""

from typing import Any, NamedTuple

from stream_linreg.engine import report
from stream_linreg.engine.pipeline import Pipeline
from stream_linreg.features.vocabulary import Vocabulary
from stream_linreg.monitor import layout as at
from stream_linreg.monitor.monitor import Tallies
from stream_linreg.settings.model import ModelSettings
from stream_linreg.solve.moments import Moments
from stream_linreg.state import State

_SCORED = {"sgd": at.SGD, "served": at.SERVED}


class WorkerSummary(NamedTuple):
    report: dict[str, Any]
    vocabulary: Vocabulary
    folds: list[Moments]  # of the window, oldest first
    y_sum: list[float]  # in two parts, for their exact sum
    tallies: dict[str, Tallies]

    @classmethod
    def load(cls, state: State, settings: ModelSettings) -> "WorkerSummary":
        vocabulary = Vocabulary(settings)
        vocabulary.restore(state.part("vocabulary"))
        folds = [state.part(f"fold {number}") for number in range(state.meta["folds"])]
        moments = [
            Moments(fold.meta["rows"], **fold.arrays, weight=fold.meta.get("weight", fold.meta["rows"]))
            for fold in folds
        ]
        tallies = {name: Tallies(**state.part(name).arrays) for name in _SCORED}
        return cls(state.meta["report"], vocabulary, moments, state.meta["y_sum"], tallies)


def summarise(pipeline: Pipeline) -> State:
    refits, head, columns = pipeline.refits, pipeline.monitor.head, pipeline.vocabulary.columns
    folds = refits.folds(columns)
    y_sum = [float(head["y_sum"]), float(head["y_sum_error"])]
    state = State({"report": report.build(pipeline), "folds": len(folds), "y_sum": y_sum})
    state.add("vocabulary", pipeline.vocabulary.state())
    for name, lane in _SCORED.items():
        state.add(name, State({}, pipeline.monitor.tallies(lane)._asdict()))
    for number, fold in enumerate(folds):
        state.add(
            f"fold {number}",
            State(
                {"rows": fold.rows, "weight": fold.weight},
                {name: getattr(fold, name) for name in Moments._fields[1:-1]},
            ),
        )
    return state
