"""What modules are built with."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

import lbann
from lbann.util import make_iterable

SomeWeights: TypeAlias = lbann.Weights | Iterable[lbann.Weights]
Activation: TypeAlias = type[lbann.Layer] | lbann.Layer | None

DEFAULT_NAMES: set[str] = set()  # Those that modules have got so far.


def numbered(kind: Any, prefix: str, name: str | None) -> str:
    """Counts a new module of this kind, and returns its name."""
    kind.global_count += 1
    if not name:
        name = f"{prefix}{kind.global_count}"
        DEFAULT_NAMES.add(name)
    return name


def zeros() -> lbann.Initializer:
    return lbann.ConstantInitializer(value=0)


def symmetric(bound: float) -> lbann.Initializer:
    return lbann.UniformInitializer(min=-bound, max=bound)


def completed(given: SomeWeights, owner: str, wanted: Mapping[str, lbann.Initializer]) -> list[lbann.Weights]:
    """The given weights, followed by a new one named OWNER_SUFFIX for each wanted suffix that they do not reach."""
    weights = list(make_iterable(given))
    missing = list(wanted.items())[len(weights) :]
    return weights + [lbann.Weights(initializer, name=f"{owner}_{suffix}") for suffix, initializer in missing]


def matrix_and_bias(owner: str, initializer: lbann.Initializer) -> list[lbann.Weights]:
    return completed((), owner, {"matrix": initializer, "bias": zeros()})


def activation_class(activation: Activation) -> type[lbann.Layer] | None:
    if not activation:
        return None
    kind = activation if isinstance(activation, type) else type(activation)
    if not issubclass(kind, lbann.Layer):
        raise ValueError(f"an activation must be a class of layers, such as lbann.Relu, but is {activation!r}")
    return kind


def constant_array(values: ArrayLike, name: str | None = None) -> lbann.Layer:
    """A layer whose output is these values, in every sample."""
    array = np.asarray(values)
    weights = lbann.Weights(
        lbann.ValueInitializer(values=array.ravel()), lbann.NoOptimizer(), name and f"{name}_weights"
    )
    return lbann.WeightsLayer(dims=array.shape, weights=weights, name=name)


def pieces(x: lbann.Layer, points: list[int], axis: int, **keywords: Any) -> list[lbann.Layer]:
    """A layer for each range between two neighbouring points."""
    cut = lbann.Slice(x, axis=axis, slice_points=points, **keywords)
    return [lbann.Identity(cut, **keywords) for _ in points[1:]]


def dropout(x: lbann.Layer, rate: float, name: str, **keywords: Any) -> lbann.Layer:
    return lbann.Dropout(x, keep_prob=1 - rate, name=name, **keywords) if rate > 0 else x
