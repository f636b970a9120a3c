"""What a pipeline predicts: a class, or an amount."""

from typing import Any

from streamboost.core.labels import ClassIndex
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.tasks.amounts import AmountTask
from streamboost.pipeline.tasks.base import Task
from streamboost.pipeline.tasks.classes import ClassTask

__all__ = ["AmountTask", "ClassTask", "Task", "task_of"]


def task_of(pipeline: Pipeline, board: Any = None) -> Task[Any]:
    """With a scoreboard, the two number their classes alike."""
    if pipeline.predicts_amounts:
        return AmountTask(pipeline.levels, pipeline.default_label)
    positive = pipeline.decision.positive if pipeline.decision else None
    return ClassTask(board.index if board else ClassIndex(), positive)
