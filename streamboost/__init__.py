"""Online boosting for live event streams.

>>> from river import datasets, evaluate, metrics
>>> from streamboost import boosters, learners
>>> model = boosters.OSBoost(learners.Perceptron(), n_models=100, seed=1)
>>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
Accuracy: 87.19%
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamboost import boosters, learners
    from streamboost.boosters.catalog import load
    from streamboost.core.saved import save

__all__ = ["boosters", "learners", "load", "save"]

_FUNCTIONS = {"load": "streamboost.boosters.catalog", "save": "streamboost.core.saved"}


def __getattr__(name: str) -> Any:
    # On demand, so that `streamboost --help` does not wait for Numba and River.
    if name in _FUNCTIONS:
        return getattr(importlib.import_module(_FUNCTIONS[name]), name)
    if name in __all__:
        return importlib.import_module(f"streamboost.{name}")
    raise AttributeError(f"module 'streamboost' has no attribute {name!r}")
