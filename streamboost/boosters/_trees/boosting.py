"""A round of gradient boosting, for both the quick trees and the long memory."""

from typing import Any

from streamboost.core.jit import kernel


@kernel
def boosting_round(model: Any, columns: Any, mean_weight: float) -> int:
    """Grow a tree on the model's window, in place of the least useful one. Returns its index.

    `model` has a `forest`, `window`, `residuals`, `splitter` and `fitter`. Its method
    `shrink_scores(factor)` scales the trees' part of the window's scores. `columns` holds the
    features of the window's rows, in the form that the splitter searches.
    """
    forest, window, residuals = model.forest, model.window, model.residuals
    t = forest.choose_slot()
    window.add_tree(forest, t, -1.0)
    model.shrink_scores(forest.shrink())
    residuals.compute(forest.loss, window, mean_weight)
    n_sampled = residuals.sample(window, model.splitter.rng)
    n_nodes, depth = model.splitter.grow(forest, t, columns, residuals, n_sampled)
    window.route(forest, t, depth, columns)
    model.fitter.fit(forest, t, n_nodes, window, residuals)
    window.add_tree(forest, t, 1.0)
    return t
