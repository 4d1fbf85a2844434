"""`Module`, and the modules that are one layer with its weights."""

from collections.abc import Iterable, Mapping
from typing import Any

import lbann
from lbann.modules._building import Activation, SomeWeights, activation_class, completed, numbered, zeros
from lbann.util import make_iterable

Strategy = Mapping[str, int] | None
Sizes = int | Iterable[int]


class Module:
    """A pattern of layers. Each call adds the layers again, and all calls share the module's weights."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)


class CountedModule(Module):
    """Numbers its calls, to give each call's layers names of their own."""

    global_count = 0
    name: str
    instance = 0

    def _next_instance(self) -> str:
        self.instance += 1
        return f"{self.name}_instance{self.instance}"


class _LinearModule(CountedModule):
    """A linear layer that starts He-normal, an optional bias that starts at zero, and an optional activation."""

    def __init__(
        self, name: str, role: str, bias: bool, weights: SomeWeights, activation: Activation, strategy: Strategy
    ) -> None:
        self.name, self.bias, self.parallel_strategy = name, bias, strategy
        self.weights = completed(
            weights, name, {role: lbann.HeNormalInitializer(), **({"bias": zeros()} if bias else {})}
        )
        if len(self.weights) > 2:
            raise ValueError(f"{type(self).__name__} takes at most 2 weights, but got {len(self.weights)}")
        self.activation = activation_class(activation)

    def _apply(
        self, kind: type[lbann.Layer], suffix: str, x: lbann.Layer, placement: Any, **fields: Any
    ) -> lbann.Layer:
        name = self._next_instance()
        fields |= placement | {"weights": self.weights, "parallel_strategy": self.parallel_strategy}
        if not self.activation:
            return kind(x, name=name, **fields)
        return self.activation(kind(x, name=f"{name}_{suffix}", **fields), name=f"{name}_activation", **placement)


class FullyConnectedModule(_LinearModule):
    """A fully connected layer with `size` outputs. `activation` is a class of layers, such as `lbann.Relu`."""

    global_count = 0

    def __init__(
        self,
        size: int,
        bias: bool = True,
        transpose: bool = False,
        weights: SomeWeights = (),
        activation: Activation = None,
        name: str | None = None,
        data_layout: str = "data_parallel",
        parallel_strategy: Strategy = None,
    ) -> None:
        name = numbered(FullyConnectedModule, "fcmodule", name)
        super().__init__(name, "matrix", bias, weights, activation, parallel_strategy)
        self.size, self.transpose, self.data_layout = size, transpose, data_layout

    def forward(self, x: lbann.Layer) -> lbann.Layer:
        placement = {"data_layout": self.data_layout, "parallel_strategy": self.parallel_strategy}
        fields = {"num_neurons": self.size, "has_bias": self.bias, "transpose": self.transpose}
        return self._apply(lbann.FullyConnected, "fc", x, placement, **fields)


class ChannelwiseFullyConnectedModule(_LinearModule):
    """The same fully connected layer on each slice along axis 0. It has no bias by default."""

    global_count = 0

    def __init__(
        self,
        size: Sizes,
        bias: bool = False,
        weights: SomeWeights = (),
        activation: Activation = None,
        transpose: bool = False,
        name: str | None = None,
        parallel_strategy: Strategy = None,
    ) -> None:
        name = numbered(ChannelwiseFullyConnectedModule, "channelwisefc", name)
        super().__init__(name, "matrix", bias, weights, activation, parallel_strategy)
        self.size, self.transpose, self.data_layout = size, transpose, "data_parallel"

    def forward(self, x: lbann.Layer) -> lbann.Layer:
        placement = {"data_layout": self.data_layout, "parallel_strategy": self.parallel_strategy}
        fields = {"output_channel_dims": self.size, "bias": self.bias, "transpose": self.transpose}
        return self._apply(lbann.ChannelwiseFullyConnected, "fc", x, placement, **fields)


class ConvolutionModule(_LinearModule):
    """A convolution, or with `transpose` a deconvolution. Each size is one number, or one for each spatial axis."""

    global_count = 0

    def __init__(
        self,
        num_dims: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        weights: SomeWeights = (),
        activation: Activation = None,
        name: str | None = None,
        transpose: bool = False,
        parallel_strategy: Strategy = None,
    ) -> None:
        name = numbered(ConvolutionModule, "convmodule", name)
        super().__init__(name, "kernel", bias, weights, activation, parallel_strategy)
        self.num_dims, self.out_channels, self.groups, self.transpose = num_dims, out_channels, groups, transpose
        self.kernel_dims, self.stride = self._per_axis("kernel_size", kernel_size), self._per_axis("stride", stride)
        self.padding, self.dilation = self._per_axis("padding", padding), self._per_axis("dilation", dilation)

    def _per_axis(self, what: str, given: Sizes) -> list[int]:
        sizes = list(make_iterable(given))
        if len(sizes) not in (1, self.num_dims):
            raise ValueError(f"the {what} of {self.name} needs 1 or {self.num_dims} numbers, but is {sizes}")
        return sizes * (self.num_dims // len(sizes))

    def forward(self, x: lbann.Layer) -> lbann.Layer:
        fields: dict[str, Any] = {"kernel_size": self.kernel_dims, "has_bias": self.bias}
        for name in ("num_dims", "out_channels", "stride", "padding", "dilation", "groups"):
            fields[name] = getattr(self, name)
        if self.transpose:
            return self._apply(lbann.Deconvolution, "deconv", x, {}, **fields)
        return self._apply(lbann.Convolution, "conv", x, {}, **fields)


class Convolution2dModule(ConvolutionModule):
    """A `ConvolutionModule` on images."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(2, *args, **kwargs)


class Convolution3dModule(ConvolutionModule):
    """A `ConvolutionModule` on volumes."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(3, *args, **kwargs)
