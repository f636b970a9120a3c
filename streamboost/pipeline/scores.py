"""A pipeline's scoreboard, as a part of its processor."""

from typing import Any

from streamboost.core.errors import InputError
from streamboost.pipeline.parts import StoredPart
from streamboost.pipeline.settings import Pipeline
from streamboost.scoring import AmountScoreboard, ClassScoreboard, Scoreboard, restore_scoreboard


def new_scoreboard(pipeline: Pipeline) -> Scoreboard[Any]:
    return AmountScoreboard(()) if pipeline.predicts_amounts else ClassScoreboard(())


def require_task(pipeline: Pipeline, stored: str) -> None:
    if stored != pipeline.task:
        raise InputError(
            f'the snapshots of {pipeline.name!r} are of task = "{stored}". To change the task, '
            "give the pipeline a new name."
        )


class ScoresPart:
    """The scoreboard keeps a format version of its own, in its header."""

    version = 1

    def __init__(self, pipeline: Pipeline, models: tuple[str, ...]) -> None:
        self._pipeline, self._models = pipeline, models
        self.board = self._configured(new_scoreboard(pipeline))

    def dump(self) -> StoredPart:
        return StoredPart(self.version, *self.board.dump())

    def restore(self, stored: StoredPart) -> None:
        board = restore_scoreboard(stored.header, stored.arrays)
        require_task(self._pipeline, board.task)
        self.board = self._configured(board)

    def _configured(self, board: Scoreboard[Any]) -> Scoreboard[Any]:
        pipeline = self._pipeline
        board.segments.choose(pipeline.scores.segments, pipeline.scores.max_segments)
        board.set_models(self._models, pipeline.window)
        if isinstance(board, AmountScoreboard):
            board.levels = pipeline.levels
        elif isinstance(board, ClassScoreboard):
            board.positive = pipeline.decision.positive if pipeline.decision else None
        return board
