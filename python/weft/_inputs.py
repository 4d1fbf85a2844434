"""Several inputs, which lie one after the other in each sample."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from lbann._native import Experiment
from numpy.typing import ArrayLike

import lbann
from weft import _native
from weft._arrays import Floats, check_rows, to_exact_floats, to_rows


@dataclasses.dataclass(frozen=True)
class NamedInput:
    name: str
    dims: tuple[int, ...]
    """Of one sample."""
    is_integer: bool = False
    """An exported ONNX file takes it as int64."""


def declared_inputs(experiment: Experiment) -> list[NamedInput]:
    return [NamedInput(each.name, tuple(each.dims), each.is_integer) for each in _native.named_inputs(experiment)]


def named_inputs(inputs: Sequence[NamedInput]) -> dict[str, lbann.Layer]:
    """The samples, cut into a layer for each of these inputs."""
    source: lbann.Layer = lbann.Input(data_field="samples", part=[dataclasses.asdict(each) for each in inputs])
    if len(inputs) > 1:
        source = lbann.Slice(source, slice_points=[0, *itertools.accumulate(math.prod(each.dims) for each in inputs)])
    return {each.name: lbann.Reshape(source, dims=each.dims) for each in inputs}


def join_inputs(inputs: Sequence[NamedInput], arrays: Mapping[str, ArrayLike]) -> Floats:
    """The samples, as `Data` and `Session` take them, of an array for each input."""
    if set(arrays) != {each.name for each in inputs} or not inputs:
        raise ValueError(f"the model's named inputs are {[each.name for each in inputs]}, but got {list(arrays)}")
    parts = [to_exact_floats(to_rows(arrays[each.name], each.name), each.name) for each in inputs]
    for part, each in zip(parts, inputs, strict=True):
        check_rows(part, len(parts[0]), each.dims, each.name)
    if len(inputs) == 1:
        return parts[0].reshape(len(parts[0]), *inputs[0].dims)
    return np.hstack([part.reshape(len(part), math.prod(each.dims)) for part, each in zip(parts, inputs, strict=True)])
