"""Averages a spectrum over directions."""

import math
from collections.abc import Sequence

import numpy as np

import lbann
from lbann.modules import Module
from lbann.modules._building import constant_array


class RadialProfile(Module):
    """Each channel's mean over rings of width 1 around the image's centre, with dims [channels, max_r]."""

    def forward(self, image: lbann.Layer, dims: Sequence[int], max_r: int) -> lbann.Layer:
        channels, *sides = dims
        offsets = np.meshgrid(*(np.arange(side) - (side - 1) / 2 for side in sides), indexing="ij")
        rings = np.sqrt(np.square(offsets).sum(axis=0)).astype(int).ravel()
        bins = np.where(rings < max_r, rings + max_r * np.arange(channels)[:, None], -1)  # Scatter drops -1.
        counts = np.bincount(rings, minlength=max_r)[:max_r]
        entries = lbann.Reshape(image, dims=math.prod(dims))
        sums = lbann.Scatter(entries, constant_array(bins.ravel()), dims=channels * max_r)
        shares = constant_array(np.tile((counts > 0) / np.maximum(counts, 1), channels))
        return lbann.Reshape(lbann.Multiply(shares, sums), dims=[channels, max_r])
