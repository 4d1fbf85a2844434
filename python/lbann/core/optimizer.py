"""The optimizers, by the path that some scripts use."""

from lbann._classes import SGD, AdaGrad, Adam, HypergradientAdam, NoOptimizer, RMSprop
from lbann.core.choices import Optimizer

__all__ = ["SGD", "AdaGrad", "Adam", "HypergradientAdam", "NoOptimizer", "Optimizer", "RMSprop"]
