"""PyTorch's functions of the last axes, for samples with any number of axes before those. Each needs the dims."""

import math
from collections.abc import Sequence
from typing import Any

import lbann
from lbann import Layer
from lbann.modules._building import SomeWeights
from lbann.modules.transformations import Permute


def _stacked(x: Layer, dims: Sequence[int], kept: int) -> Layer:
    """With all axes but the last `kept` as one."""
    return lbann.Reshape(x, dims=[math.prod(dims[:-kept]), *dims[-kept:]]) if len(dims) > kept + 1 else x


def PytorchMatmul(x: Layer, x_shape: Sequence[int], y: Layer, y_shape: Sequence[int], return_dims: bool = False) -> Any:
    """torch.matmul, without broadcasting."""
    if list(x_shape[:-2]) != list(y_shape[:-2]):
        raise ValueError(f"PytorchMatmul needs the same leading dims, but got {list(x_shape)} and {list(y_shape)}")
    dims = (*x_shape[:-1], y_shape[-1])
    product: Layer = lbann.MatMul(_stacked(x, x_shape, 2), _stacked(y, y_shape, 2))
    if len(dims) > 3:
        product = lbann.Reshape(product, dims=dims)
    return (product, dims) if return_dims else product


def PytorchLinear(
    x: Layer,
    input_shape: Sequence[int],
    hidden_size: int,
    weights: SomeWeights = (),
    name: str = "",
    return_dims: bool = False,
) -> Any:
    """torch.nn.Linear. As in LBANN, a single vector gets no bias."""
    dims, rows = (*input_shape[:-1], hidden_size), _stacked(x, input_shape, 1)
    y: Layer
    if len(dims) == 1:
        y = lbann.FullyConnected(rows, num_neurons=hidden_size, weights=weights, name=name)
    else:
        y = lbann.ChannelwiseFullyConnected(rows, output_channel_dims=hidden_size, weights=weights, name=name)
    if len(dims) > 2:
        y = lbann.Reshape(y, dims=dims)
    return (y, dims) if return_dims else y


def PytorchLayerNorm(
    x: Layer, epsilon: float, input_shape: Sequence[int], weights: SomeWeights = (), name: str = ""
) -> Layer:
    """torch.nn.LayerNorm on the last axis. One weights object holds both the scale and the bias."""
    normalized = lbann.Reshape(lbann.InstanceNorm(_stacked(x, input_shape, 1), epsilon=epsilon), dims=input_shape)
    scaled = lbann.ChannelwiseScaleBias(Permute(normalized, input_shape), weights=weights)
    result: Layer = Permute(scaled, input_shape[::-1], name=name)
    return result
