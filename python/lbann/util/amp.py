"""Mixed precision, which weft runs as bf16."""

import argparse

import lbann
from lbann import DataType

_PRODUCTS = (lbann.Convolution, lbann.Deconvolution, lbann.FullyConnected, lbann.ChannelwiseFullyConnected)
FP16_LAYERS = frozenset([*_PRODUCTS, lbann.Embedding, lbann.MatMul])
_LOSSES = (lbann.CrossEntropy, lbann.MeanSquaredError, lbann.MeanAbsoluteError, lbann.L1Norm, lbann.L2Norm2)
FP32_LAYERS = frozenset(
    [*_LOSSES, lbann.Input, lbann.Softmax, lbann.LogSoftmax, lbann.ChannelwiseSoftmax, lbann.LayerNorm]
)


def _initializers(layer: lbann.Layer) -> list[lbann.Initializer]:
    """Of the weights that the layer would make for itself."""
    constants: list[int] = []
    if isinstance(layer, _PRODUCTS):
        has_bias = layer.bias if isinstance(layer, lbann.ChannelwiseFullyConnected) else layer.has_bias
        return [lbann.HeNormalInitializer(), *([lbann.ConstantInitializer(value=0)] if has_bias else [])]
    if isinstance(layer, lbann.BatchNormalization):
        constants = [1, 0, 0, 1]
    if isinstance(layer, lbann.LayerNorm):
        constants = [value for value, is_used in ((1, layer.scale), (0, layer.bias)) if is_used]
    return [lbann.ConstantInitializer(value=value) for value in constants]


def add_weights(model: lbann.Model) -> None:
    """Declares the layers' own weights, as LAYER_w0 and so on, and keeps all weights in float32."""
    for layer in model.layers:
        for place, initializer in enumerate(_initializers(layer)):
            is_statistic = place >= 2
            weights = lbann.Weights(
                initializer, lbann.NoOptimizer() if is_statistic else None, f"{layer.name}_w{place}"
            )
            if place >= len(layer.weights):
                layer.add_weights(weights)
        for weights in layer.weights:
            weights.datatype = weights.datatype or DataType.FLOAT
        model.weights.update(layer.weights)


def set_layer_datatypes(model: lbann.Model) -> None:
    """Gives a type to each layer that has none: that of its kind, or else the widest of its parents'."""
    for layer in lbann.traverse_layer_graph(model.layers):
        if layer.datatype is not None:
            continue
        inherited = {parent.datatype for parent in layer.parents}
        if type(layer) in FP16_LAYERS or (type(layer) not in FP32_LAYERS and inherited == {DataType.FP16}):
            layer.datatype = DataType.FP16
        elif type(layer) not in FP32_LAYERS and DataType.DOUBLE in inherited:
            layer.datatype = DataType.DOUBLE
        else:
            layer.datatype = DataType.FLOAT


def enable_amp(
    model: lbann.Model,
    args: argparse.Namespace,
    init_scale: float | None = None,
    growth_factor: float | None = None,
    backoff_factor: float | None = None,
    growth_interval: int | None = None,
) -> None:
    """Switches the model to mixed precision, if the script was given --amp."""
    if not args.amp:
        return
    add_weights(model)
    set_layer_datatypes(model)
    model.amp = lbann.AmpOptions(True, init_scale, growth_factor, backoff_factor, growth_interval)
