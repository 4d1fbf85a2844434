"""Wide residual networks (Zagoruyko and Komodakis, 2016)."""

from lbann.models.resnet import BottleneckBlock, StandardResNet


class WideResNet50_2(StandardResNet):
    """ResNet-50 with twice the channels inside each block."""

    _design = "wide_resnet50", BottleneckBlock, (3, 4, 6, 3)

    def __init__(
        self,
        output_size: int,
        zero_init_residual: bool = True,
        bn_statistics_group_size: int = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(output_size, zero_init_residual, bn_statistics_group_size, name, width=2)
