"""Well-known networks, as modules. Classifiers return logits."""

from lbann.models import subgraph as subgraph
from lbann.models.alexnet import AlexNet as AlexNet
from lbann.models.lenet import LeNet as LeNet
from lbann.models.resnet import (
    ResNet as ResNet,
    ResNet18 as ResNet18,
    ResNet34 as ResNet34,
    ResNet50 as ResNet50,
    ResNet101 as ResNet101,
    ResNet152 as ResNet152,
)
from lbann.models.roberta import RoBERTa as RoBERTa
from lbann.models.transformer import (
    Transformer as Transformer,
    TransformerDecoderLayer as TransformerDecoderLayer,
    TransformerEncoderLayer as TransformerEncoderLayer,
)
