"""Online gradient-boosted trees, for numbers and a few categories."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, cast

from msgspec import Meta

from streamboost.boosters._trees import explain, report
from streamboost.boosters._trees.ensemble import TreeEnsemble
from streamboost.boosters._trees.forest import Forest
from streamboost.core.classifier import Classifier
from streamboost.core.formats import Format
from streamboost.core.losses import LogLoss
from streamboost.core.params import Seed
from streamboost.core.scaler import GUARDED_SCALERS
from streamboost.core.state import State
from streamboost.core.values import Features


@dataclass(eq=False)
class BoostedTrees(Classifier):
    """Second-order gradient-boosted trees that learn for ever, in fixed memory.

    The model keeps a window of the latest examples. Every so often it drops the tree that has
    helped least on new events, and grows another on what the rest get wrong in the window. In
    between, corrections on the leaves learn from every event, and a small linear model is blended
    in as far as it helps. The defaults are meant for any stream, and features need no scaling.

    Parameters
    ----------
    seed
        Makes the model repeatable.
    n_trees
        Trees in the ensemble.
    max_leaves
        Leaves of a tree, at most 128.
    max_depth
        Splits from a tree's root to a leaf.
    window
        Examples kept to grow trees from. They are part of a saved model.
    learning_rate
        The part of a full Newton step that a new tree takes.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import boosters
    >>> model = boosters.BoostedTrees(seed=1)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 91.99%
    >>> next(iter(model.feature_importances))
    'empty_server_form_handler'
    """

    seed: Seed = None
    _: KW_ONLY
    n_trees: Annotated[int, Meta(ge=1, le=4096)] = 32
    max_leaves: Annotated[int, Meta(ge=2, le=128)] = 64
    max_depth: Annotated[int, Meta(ge=1, le=64)] = 8
    window: Annotated[int, Meta(ge=16, le=2**20)] = 5000
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.25

    _format = Format(GUARDED_SCALERS)
    _spare_features = True

    def _fresh(self, d: int, k: int, size_factor: int) -> State:
        forest = Forest.blank(d, LogLoss(k), self.n_trees, self.max_leaves, self.max_depth)
        return TreeEnsemble.blank(
            forest, self.window, size_factor, self.learning_rate, self._entropy
        )

    @property
    def feature_importances(self) -> dict[Hashable, float]:
        """How much each feature moves the scores of the present trees, largest first.

        The shares sum to 1, or are all 0 while no tree has a split. A string feature has one share
        for all its categories.
        """
        engine = self._engine
        with engine.lock:
            variances = explain.variances(cast(TreeEnsemble, engine.state).forest)
            return explain.importances((name for name, _ in engine.columns.keys), variances)

    def debug_one(self, x: Features) -> str | None:
        """Explain the prediction for `x`: its path through each tree, and what each one adds.

        Returns None before the first example, as River's trees do.
        """
        engine = self._engine
        with engine.lock:
            p = engine.predict_one(x)
            state, row = cast(TreeEnsemble, engine.state), engine.columns.encode_one(x)[0][0]
            return report.framed(
                report.tree_lines(state, row, p, engine.columns.keys), p, self.classes
            )
