"""Well-known networks, as modules. Classifiers return logits."""

from lbann.models import subgraph
from lbann.models.alexnet import AlexNet
from lbann.models.lenet import LeNet
from lbann.models.resnet import ResNet, ResNet18, ResNet34, ResNet50, ResNet101, ResNet152
from lbann.models.roberta import RoBERTa
from lbann.models.transformer import Transformer, TransformerDecoderLayer, TransformerEncoderLayer
