"""AlexNet (Krizhevsky et al., 2012), in one tower."""

import lbann
from lbann import Layer
from lbann.models._images import ImageModule
from lbann.modules import FullyConnectedModule
from lbann.modules._building import dropout, numbered


class AlexNet(ImageModule):
    """Five convolutions and three fully connected layers, for images of about 224 by 224."""

    global_count = 0

    def __init__(self, output_size: int, name: str | None = None) -> None:
        self.name = numbered(AlexNet, "alexnet_module", name)
        self.conv1 = self._convolution("conv1", 96, 11, stride=4)
        self.conv2 = self._convolution("conv2", 256, 5, padding=2)
        self.conv3 = self._convolution("conv3", 384, 3, padding=1)
        self.conv4 = self._convolution("conv4", 384, 3, padding=1)
        self.conv5 = self._convolution("conv5", 256, 3, padding=1)
        self.fc6, self.fc7 = self._hidden("fc6", 4096), self._hidden("fc7", 4096)
        self.fc8 = FullyConnectedModule(output_size, name=f"{self.name}_fc8")

    def forward(self, x: Layer) -> Layer:
        self.instance += 1
        for stage, convolution in ((1, self.conv1), (2, self.conv2)):
            x = lbann.LocalResponseNormalization(
                convolution(x), window_width=5, lrn_alpha=1e-4, lrn_beta=0.75, lrn_k=2, name=self._named(f"norm{stage}")
            )
            x = self._halved(x, f"pool{stage}", 3)
        x = self._halved(self.conv5(self.conv4(self.conv3(x))), "pool5", 3)
        for stage, hidden in ((6, self.fc6), (7, self.fc7)):
            x = dropout(hidden(x), 0.5, self._named(f"drop{stage}"))
        return self.fc8.forward(x)
