"""Predictions that no model has made."""

import numpy as np

from streamboost.scoring.predictions import ClassPredictions


def predicted(board, answers, labels):
    """All the board's models give `answers`: the class chosen, then each one's probability.

    NaN stands for no answer, or for a class that is not known.
    """
    answers = np.asarray(answers, float)[:, None].repeat(len(board.names) - 2, axis=1)
    given, values = ~np.isnan(answers), np.nan_to_num(answers)
    asked, choice = np.ones(answers.shape[:2], bool), values[..., 0].astype(int)
    predictions = ClassPredictions(asked, given[..., 0], choice, given[..., 1:], values[..., 1:])
    return board.with_baselines(predictions, board.index.encode(labels), asked[:, 0])


def score(board, labels, predictions):
    rows = np.flatnonzero([label is not None for label in labels])
    board.score(board.index.encode(labels)[rows], predictions.take(rows))
