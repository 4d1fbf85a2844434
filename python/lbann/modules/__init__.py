"""Reusable blocks of layers.

Their layers and weights have the names that LBANN gives them, default names included, since names decide the random
numbers and the files of saved weights. So the order in which a module makes its layers matters.
"""

from lbann.modules.activations import Gelu, Gelu_approx, Silu
from lbann.modules.base import (
    ChannelwiseFullyConnectedModule,
    Convolution2dModule,
    Convolution3dModule,
    ConvolutionModule,
    FullyConnectedModule,
    Module,
)
from lbann.modules.graph import *
from lbann.modules.pytorch import PytorchLayerNorm, PytorchLinear, PytorchMatmul
from lbann.modules.rnn import GRU, ChannelwiseGRU, LSTMCell
from lbann.modules.transformations import Cumsum, PeriodicPadding2D, PeriodicPadding3D, Permute
from lbann.modules.transformer.attention import MultiheadAttention
