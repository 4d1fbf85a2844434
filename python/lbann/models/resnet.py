"""Residual networks (He et al., 2016). A bottleneck block has its stride in the 3 by 3 convolution, as in v1.5."""

from collections.abc import Sequence
from typing import ClassVar

import lbann
from lbann import Layer
from lbann.models._images import ImageModule
from lbann.modules import Convolution2dModule, FullyConnectedModule
from lbann.modules._building import completed, numbered, zeros


class ConvBNRelu(ImageModule):
    """A convolution, batch normalization over groups of so many ranks (0 for all), and an optional ReLU."""

    def __init__(
        self,
        out_channels: int,
        kernel_size: int,
        stride: int,
        padding: int,
        bn_zero_init: bool,
        bn_statistics_group_size: int,
        relu: bool,
        name: str,
    ) -> None:
        self.name, self.bn_statistics_group_size, self.relu = name, bn_statistics_group_size, relu
        self.conv = Convolution2dModule(out_channels, kernel_size, stride, padding, bias=False, name=f"{name}_conv")
        scale = lbann.ConstantInitializer(value=0 if bn_zero_init else 1)
        self.bn_weights = completed((), name, {"bn_scale": scale, "bn_bias": zeros()})

    def forward(self, x: Layer) -> Layer:
        self.instance += 1
        ranks, name = self.bn_statistics_group_size or -1, self._named("bn")
        x = lbann.BatchNormalization(self.conv(x), weights=self.bn_weights, statistics_group_size=ranks, name=name)
        return lbann.Relu(x, name=self._named("relu")) if self.relu else x


class _Block(ImageModule):
    """The ReLU of a shortcut, `branch1`, plus a chain of convolutions, `branch2a` and on."""

    _kernel_sizes: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        in_channels: int,
        mid_channels: int,
        downsample: bool,
        zero_init_residual: bool,
        bn_statistics_group_size: int,
        name: str,
        width: float = 1,
    ) -> None:
        self.name, self.out_channels = name, self._output_channels(mid_channels, width)
        stride, ranks = 2 if downsample else 1, bn_statistics_group_size
        self.branch1 = None
        if downsample or in_channels != self.out_channels:
            self.branch1 = ConvBNRelu(self.out_channels, 1, stride, 0, False, ranks, False, f"{name}_branch1")
        self._chain = [f"branch2{letter}" for letter in "abc"[: len(self._kernel_sizes)]]
        for place, (role, size) in enumerate(zip(self._chain, self._kernel_sizes, strict=True)):
            is_last = role == self._chain[-1]
            channels = self.out_channels if is_last else int(mid_channels * width)
            own_stride = stride if place == self._kernel_sizes.index(3) else 1
            starts_at_zero = is_last and zero_init_residual
            link = ConvBNRelu(
                channels, size, own_stride, size // 2, starts_at_zero, ranks, not is_last, f"{name}_{role}"
            )
            setattr(self, role, link)

    def _output_channels(self, mid_channels: int, width: float) -> int:
        raise NotImplementedError

    def forward(self, x: Layer) -> Layer:
        self.instance += 1
        shortcut = self.branch1(x) if self.branch1 else x
        for role in self._chain:
            x = getattr(self, role)(x)
        return lbann.Relu(lbann.Add(shortcut, x, name=self._named("sum")), name=self._named("relu"))


class BasicBlock(_Block):
    """Two 3 by 3 convolutions beside a shortcut."""

    _kernel_sizes = (3, 3)

    def _output_channels(self, mid_channels: int, width: float) -> int:
        return int(mid_channels * width)


class BottleneckBlock(_Block):
    """A 3 by 3 convolution between two of 1 by 1, beside a shortcut. `width` widens only the inside."""

    _kernel_sizes = (1, 3, 1)

    def _output_channels(self, mid_channels: int, width: float) -> int:
        return 4 * mid_channels


class ResNet(ImageModule):
    """Stages of `layer_sizes` blocks each. `zero_init_residual` makes every block start as its shortcut."""

    def __init__(
        self,
        block: type[_Block],
        output_size: int,
        layer_sizes: Sequence[int],
        layer_channels: Sequence[int],
        zero_init_residual: bool,
        bn_statistics_group_size: int,
        name: str,
        width: float = 1,
    ) -> None:
        self.name, ranks, inputs = name, bn_statistics_group_size, layer_channels[0]
        self.conv1 = ConvBNRelu(inputs, 7, 2, 3, False, ranks, True, f"{name}_conv1")
        self.blocks: list[_Block] = []
        for stage, count in enumerate(layer_sizes):
            for place in range(count):
                halves, own = stage > 0 and place == 0, f"{name}_layer{stage}_block{place}"
                self.blocks.append(
                    block(inputs, layer_channels[stage], halves, zero_init_residual, ranks, own, width=width)
                )
                inputs = self.blocks[-1].out_channels
        self.fc = FullyConnectedModule(output_size, bias=False, name=f"{name}_fc")

    def forward(self, x: Layer) -> Layer:
        self.instance += 1
        x = self._halved(self.conv1(x), "pool1", 3, padding=1)
        for block in self.blocks:
            x = block(x)
        return self.fc.forward(lbann.ChannelwiseMean(x, name=self._named("avgpool")))


class StandardResNet(ResNet):
    """One of the published sizes, which a subclass gives."""

    global_count = 0
    _design: ClassVar[tuple[str, type[_Block], tuple[int, ...]]]

    def __init__(
        self,
        output_size: int,
        zero_init_residual: bool = True,
        bn_statistics_group_size: int = 1,
        name: str | None = None,
        width: float = 1,
    ) -> None:
        prefix, block, sizes = self._design
        name = numbered(type(self), f"{prefix}_module", name)
        channels = (64, 128, 256, 512)
        super().__init__(block, output_size, sizes, channels, zero_init_residual, bn_statistics_group_size, name, width)


class ResNet18(StandardResNet):
    _design = "resnet18", BasicBlock, (2, 2, 2, 2)


class ResNet34(StandardResNet):
    _design = "resnet34", BasicBlock, (3, 4, 6, 3)


class ResNet50(StandardResNet):
    _design = "resnet50", BottleneckBlock, (3, 4, 6, 3)


class ResNet101(StandardResNet):
    _design = "resnet101", BottleneckBlock, (3, 4, 23, 3)


class ResNet152(StandardResNet):
    _design = "resnet152", BottleneckBlock, (3, 8, 36, 3)
