"""What the networks for images share."""

import lbann
from lbann import Layer
from lbann.modules import Convolution2dModule, FullyConnectedModule, Module


class ImageModule(Module):
    """Its own layers are named NAME_ROLE_instanceK."""

    name: str
    instance = 0

    def _named(self, role: str) -> str:
        return f"{self.name}_{role}_instance{self.instance}"

    def _convolution(self, role: str, channels: int, size: int, **settings: int) -> Module:
        return Convolution2dModule(channels, size, activation=lbann.Relu, name=f"{self.name}_{role}", **settings)

    def _hidden(self, role: str, size: int) -> Module:
        return FullyConnectedModule(size, activation=lbann.Relu, name=f"{self.name}_{role}")

    def _halved(self, x: Layer, role: str, window: int, padding: int = 0) -> Layer:
        name = self._named(role)
        return lbann.Pooling(
            x, num_dims=2, pool_mode="max", pool_dims_i=window, pool_pads_i=padding, pool_strides_i=2, name=name
        )
