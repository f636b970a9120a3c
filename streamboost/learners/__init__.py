"""Weak learners. Each is also a River classifier on its own."""

from streamboost.learners.binned import BernoulliNB, Histogram, RandomStump
from streamboost.learners.gaussian import GaussianNB
from streamboost.learners.hoeffding import HoeffdingTree
from streamboost.learners.knn import KNN
from streamboost.learners.mlp import MLP
from streamboost.learners.perceptron import Perceptron

__all__ = [
    "KNN",
    "MLP",
    "BernoulliNB",
    "GaussianNB",
    "Histogram",
    "HoeffdingTree",
    "Perceptron",
    "RandomStump",
]
