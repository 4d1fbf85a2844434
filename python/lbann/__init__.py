"""Builds models as LBANN's Python front-end does, and runs them on weft.

There is a class for each layer, operator, optimizer, initializer and callback of the experiment format. `help` on one
lists its fields.
"""

from lbann import core, launcher, ops, proto, util
from lbann._classes import *
from lbann._installation import has_feature, lbann_exe
from lbann._messages import *
from lbann._native import Error
from lbann.core.choices import Callback, ImageSelectionStrategy, Initializer, Optimizer
from lbann.core.evaluate import evaluate
from lbann.core.layer import Layer, traverse_layer_graph
from lbann.core.metric import BaseMetric, ExecutableMetric, Metric, PythonMetric
from lbann.core.model import AmpOptions, Model, SubgraphCommunication
from lbann.core.objective_function import L2WeightRegularization, LayerTerm, ObjectiveFunction, ObjectiveFunctionTerm
from lbann.core.trainer import Trainer
from lbann.core.training_algorithm import (
    KFAC,
    LTFB,
    BatchedIterativeOptimizer,
    MetaLearningStrategy,
    MutationStrategy,
    RandomPairwiseExchange,
    RegularizedEvolution,
    TrainingAlgorithm,
    TruncationSelectionExchange,
)
from lbann.core.weights import ShardingStrategy, Weights
from lbann.launcher import run
from lbann.util import make_iterable

# isort: split
# These build on the names above. Scripts use some of them without importing them.
import lbann.util.amp
import lbann.util.data
from lbann import contrib, models, modules
