"""Centres a spectrum."""

import math
from collections.abc import Sequence

import numpy as np

import lbann
from lbann.modules import Module
from lbann.modules._building import constant_array


class FFTShift(Module):
    """NumPy's fftshift of each channel: the zero frequency moves to the middle."""

    def forward(self, x: lbann.Layer, dims: Sequence[int]) -> lbann.Layer:
        size = math.prod(dims)
        sources = np.fft.fftshift(np.arange(size).reshape(dims), axes=range(1, len(dims)))
        return lbann.Reshape(lbann.Gather(lbann.Reshape(x, dims=size), constant_array(sources.ravel())), dims=dims)
