"""Builds models as LBANN's Python front-end does, and runs them on weft.

There is a class for each layer, operator, optimizer, initializer and callback of the experiment format. `help` on one
lists its fields.
"""

from lbann import core as core, launcher as launcher, ops as ops, proto as proto, util as util
from lbann._classes import *
from lbann._installation import has_feature as has_feature, lbann_exe as lbann_exe
from lbann._messages import *
from lbann._native import Error as Error
from lbann.core.choices import (
    Callback as Callback,
    ImageSelectionStrategy as ImageSelectionStrategy,
    Initializer as Initializer,
    Optimizer as Optimizer,
)
from lbann.core.evaluate import evaluate as evaluate
from lbann.core.layer import Layer as Layer, traverse_layer_graph as traverse_layer_graph
from lbann.core.metric import (
    BaseMetric as BaseMetric,
    ExecutableMetric as ExecutableMetric,
    Metric as Metric,
    PythonMetric as PythonMetric,
)
from lbann.core.model import AmpOptions as AmpOptions, Model as Model, SubgraphCommunication as SubgraphCommunication
from lbann.core.objective_function import (
    L2WeightRegularization as L2WeightRegularization,
    LayerTerm as LayerTerm,
    ObjectiveFunction as ObjectiveFunction,
    ObjectiveFunctionTerm as ObjectiveFunctionTerm,
)
from lbann.core.trainer import Trainer as Trainer
from lbann.core.training_algorithm import (
    KFAC as KFAC,
    LTFB as LTFB,
    BatchedIterativeOptimizer as BatchedIterativeOptimizer,
    MetaLearningStrategy as MetaLearningStrategy,
    MutationStrategy as MutationStrategy,
    RandomPairwiseExchange as RandomPairwiseExchange,
    RegularizedEvolution as RegularizedEvolution,
    TrainingAlgorithm as TrainingAlgorithm,
    TruncationSelectionExchange as TruncationSelectionExchange,
)
from lbann.core.weights import ShardingStrategy as ShardingStrategy, Weights as Weights
from lbann.launcher import run as run
from lbann.util import make_iterable as make_iterable

# isort: split
# These build on the names above. Scripts use some of them without importing them.
import lbann.core.optimizer
import lbann.util.amp
import lbann.util.data
from lbann import contrib as contrib, models as models, modules as modules
