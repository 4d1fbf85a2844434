"""Moves features between nodes and edges."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import lbann
from lbann import Layer
from lbann.modules._building import symmetric

Network = Iterable[Callable[[Layer], Layer]]

_expansions, _reductions = itertools.count(1), itertools.count(1)


def GraphExpand(features: Layer, indices: Layer, name: str | None = None) -> Layer:
    """Gives each edge the row of the node that `indices` names for it."""
    number = next(_expansions)
    return lbann.Gather(features, indices, axis=0, name=name or f"graph_expand_{number}")


def GraphReduce(features: Layer, indices: Layer, dims: Sequence[int], name: str | None = None) -> Layer:
    """Adds each edge's row to that of the node that `indices` names for it."""
    number = next(_reductions)
    return lbann.Scatter(features, indices, dims=dims, axis=0, name=name or f"graph_reduce_{number}")


def glorot_weights(name: str, inputs: int, outputs: int) -> lbann.Weights:
    return lbann.Weights(symmetric(math.sqrt(6 / (inputs + outputs))), name=name)


def through(network: Network, x: Layer) -> Layer:
    for stage in network:
        x = stage(x)
    return x
