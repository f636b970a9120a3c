"""Weak learners. Each is also a River classifier on its own."""

from streamboost.learners.adaline import Adaline
from streamboost.learners.binned import BernoulliNB, Histogram, RandomStump
from streamboost.learners.gaussian import GaussianNB
from streamboost.learners.histogram_stump import HistogramStump
from streamboost.learners.hoeffding import HoeffdingTree
from streamboost.learners.knn import KNN
from streamboost.learners.mlp import MLP
from streamboost.learners.perceptron import Perceptron
from streamboost.learners.sigmoid_stump import SigmoidStump

__all__ = [
    "KNN",
    "MLP",
    "Adaline",
    "BernoulliNB",
    "GaussianNB",
    "Histogram",
    "HistogramStump",
    "HoeffdingTree",
    "Perceptron",
    "RandomStump",
    "SigmoidStump",
]
