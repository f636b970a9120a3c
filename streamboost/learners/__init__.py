"""Weak learners. Each is also a River classifier on its own."""

from streamboost.learners.gaussian import GaussianNB
from streamboost.learners.perceptron import Perceptron

__all__ = ["GaussianNB", "Perceptron"]
