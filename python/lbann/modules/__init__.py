"""Reusable blocks of layers.

Their layers and weights have the names that LBANN gives them, default names included, since names decide the random
numbers and the files of saved weights. So the order in which a module makes its layers matters.
"""

from lbann.modules.activations import Gelu as Gelu, Gelu_approx as Gelu_approx, Silu as Silu
from lbann.modules.base import (
    ChannelwiseFullyConnectedModule as ChannelwiseFullyConnectedModule,
    Convolution2dModule as Convolution2dModule,
    Convolution3dModule as Convolution3dModule,
    ConvolutionModule as ConvolutionModule,
    FullyConnectedModule as FullyConnectedModule,
    Module as Module,
)
from lbann.modules.graph import *
from lbann.modules.pytorch import (
    PytorchLayerNorm as PytorchLayerNorm,
    PytorchLinear as PytorchLinear,
    PytorchMatmul as PytorchMatmul,
)
from lbann.modules.rnn import GRU as GRU, ChannelwiseGRU as ChannelwiseGRU, LSTMCell as LSTMCell
from lbann.modules.transformations import (
    Cumsum as Cumsum,
    PeriodicPadding2D as PeriodicPadding2D,
    PeriodicPadding3D as PeriodicPadding3D,
    Permute as Permute,
)
from lbann.modules.transformer.attention import MultiheadAttention as MultiheadAttention
