"""LeNet-5 (LeCun et al., 1998), with ReLU and max pooling."""

from lbann import Layer
from lbann.models._images import ImageModule
from lbann.modules import FullyConnectedModule
from lbann.modules._building import numbered


class LeNet(ImageModule):
    """Two convolutions and three fully connected layers, for images of about 28 by 28."""

    global_count = 0

    def __init__(self, output_size: int, name: str | None = None) -> None:
        self.name = numbered(LeNet, "lenet_module", name)
        self.conv1, self.conv2 = self._convolution("conv1", 6, 5), self._convolution("conv2", 16, 5)
        self.fc1, self.fc2 = self._hidden("fc1", 120), self._hidden("fc2", 84)
        self.fc3 = FullyConnectedModule(output_size, name=f"{self.name}_fc3")

    def forward(self, x: Layer) -> Layer:
        self.instance += 1
        x = self._halved(self.conv1(x), "pool1", 2)
        x = self._halved(self.conv2(x), "pool2", 2)
        return self.fc3.forward(self.fc2(self.fc1(x)))
