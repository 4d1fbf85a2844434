"""A model's weights, as arrays by name."""

from __future__ import annotations

import dataclasses
import math
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from weft import _native
from weft._arrays import FLOAT32, FLOAT64, Floats, to_floats, to_numbers

AnyWeights: TypeAlias = Mapping[str, ArrayLike] | str | os.PathLike[str]
HINT_ON_NAMES = "default names count all the layers that this process has made, so give each layer with weights a name"


class Weights(dict[str, Floats]):
    """A dict of arrays in PyTorch's layouts: float32, unless a value or the session that gave them has float64.

    Attributes:
        preprocessing: How training prepared its data, as JSON, so that predictions can take raw samples. A plain dict
            of the same arrays lacks it.
    """

    def __init__(
        self, arrays: Mapping[str, Floats] | Iterable[tuple[str, Floats]] = (), preprocessing: str = ""
    ) -> None:
        super().__init__(arrays)
        self.preprocessing: str = preprocessing or getattr(arrays, "preprocessing", "")

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Weights:
        """Reads a safetensors file."""
        stored = _native.WeightsSet.load(path)
        return from_native_weights(stored.tensors, stored.preprocessing)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a safetensors file. An existing one is replaced whole or not at all."""
        to_native_weights(self).save(path)

    def copy(self) -> Weights:
        return Weights(self)

    def __or__(self, other: Mapping[str, Floats]) -> Weights:  # type: ignore[override]
        return Weights({**self, **other}, self.preprocessing)


@dataclasses.dataclass(frozen=True)
class LoadReport:
    """What became of each of a model's weights, by name. All but the loaded ones keep their values."""

    loaded: list[str]
    missing: list[str]
    wrong_shape: list[str]
    unused: list[str]
    """Arrays whose names match no weights."""


def from_native_weights(
    tensors: Mapping[str, _native.Tensor], preprocessing: str, least: np.dtype[Any] = FLOAT32
) -> Weights:
    views = {}
    for name, tensor in tensors.items():
        if tensor.values.size == math.prod(tensor.dims):
            views[name] = tensor.values.reshape(tensor.dims)
        else:
            warnings.warn(f"the tensor {name!r} is left out: weft cannot read its type", stacklevel=3)
    with np.errstate(over="ignore"):
        is_single = all(np.array_equal(view.astype(FLOAT32), view, equal_nan=True) for view in views.values())
    return Weights({name: view.astype(least if is_single else FLOAT64) for name, view in views.items()}, preprocessing)


def to_native_tensor(name: str, values: ArrayLike) -> _native.Tensor:
    subject = f"the tensor {name!r}"
    return _native.Tensor(to_floats(to_numbers(values, subject), FLOAT64, subject))


def to_native_weights(weights: AnyWeights) -> _native.WeightsSet:
    if isinstance(weights, str | os.PathLike):
        return _native.WeightsSet.load(weights)
    if not isinstance(weights, Mapping):
        raise TypeError(f"weights must be a dict of arrays or a path, but is {type(weights).__name__}")
    tensors = {name: to_native_tensor(name, values) for name, values in weights.items()}
    return _native.WeightsSet(tensors, getattr(weights, "preprocessing", ""))
