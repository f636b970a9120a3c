"""Which models may travel."""

from streamboost.boosters import FilterBoost
from streamboost.core.classifier import Classifier
from streamboost.core.errors import InputError
from streamboost.learners import Perceptron

# A kind is listed only if its arrays have a fixed size and hold no example. KNN keeps examples,
# and trees and random stumps take thresholds straight from them.
_TRAVELLING = (FilterBoost, Perceptron)


def require_travelling(model: object) -> Classifier:
    if type(model) not in _TRAVELLING or not isinstance(model, Classifier):
        kinds = " and ".join(kind.__name__ for kind in _TRAVELLING)
        raise InputError(f"{type(model).__name__} cannot travel by gossip: only {kinds} can")
    return model
