"""Rearrangements of a sample's entries."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import lbann
from lbann import Layer
from lbann.modules._building import constant_array, pieces


def Permute(
    x: Layer,
    dims: Sequence[int],
    axes: Sequence[int] | None = None,
    name: str = "",
    return_dims: bool = False,
    avoid_gpu_permute: bool = False,
) -> Any:
    """Reorders the axes of x, whose dims are given; by default it reverses them. `avoid_gpu_permute` has no effect."""
    order = list(reversed(range(len(dims)))) if axes is None else [a + len(dims) if a < 0 else a for a in axes]
    y = lbann.TensorPermute(x, axes=order, name=name)
    return (y, tuple(dims[axis] for axis in order)) if return_dims else y


def Cumsum(x: Layer, dims: Sequence[int], axis: int = 0) -> Layer:
    """The running sums along one axis of a matrix."""
    if len(dims) != 2 or axis not in (0, 1):
        raise ValueError(f"Cumsum needs 2 dims and an axis of 0 or 1, but got {list(dims)} and {axis}")
    triangle = constant_array(np.tri(dims[axis]))
    return lbann.MatMul(x, triangle, transpose_b=True) if axis else lbann.MatMul(triangle, x)


def _wrap_around(x: Layer, axis: int, length: int, padding: int) -> Layer:
    first, _, last = pieces(x, [0, padding, length - padding, length], axis)
    return lbann.Concatenation(last, x, first, axis=axis)


def PeriodicPadding2D(x: Layer, height: int, width: int, padding: int = 1) -> Layer:
    """Pads each side of an image with the opposite side."""
    return _wrap_around(_wrap_around(x, 1, height, padding), 2, width, padding)


def PeriodicPadding3D(x: Layer, depth: int, height: int, width: int, padding: int = 1) -> Layer:
    """Pads each face of a volume with the opposite face."""
    slabs = _wrap_around(lbann.Reshape(x, dims=[-1, depth, height * width]), 1, depth, padding)
    images = PeriodicPadding2D(lbann.Reshape(slabs, dims=[-1, height, width]), height, width, padding)
    return lbann.Reshape(images, dims=[-1, *(length + 2 * padding for length in (depth, height, width))])
