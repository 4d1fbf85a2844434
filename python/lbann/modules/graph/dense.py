"""Graph convolutions that take an adjacency matrix."""

import lbann
from lbann import Layer
from lbann.modules._building import Activation, numbered
from lbann.modules.base import ChannelwiseFullyConnectedModule, Module
from lbann.modules.graph.utils import Network, glorot_weights, through


class DenseGCNConv(Module):
    """A X W, for the adjacency matrix A and the features X."""

    global_count = 0

    def __init__(self, input_channels: int, output_channels: int, name: str | None = None) -> None:
        self.name, dims = numbered(DenseGCNConv, "Dense_GCN_", name), (input_channels, output_channels)
        self.weights = glorot_weights(f"{self.name}_Weights", *dims)
        self.W = lbann.WeightsLayer(dims=dims, weights=self.weights, name=f"{self.name}_layer")

    def forward(self, X: Layer, A: Layer) -> Layer:
        return lbann.MatMul(A, lbann.MatMul(X, self.W, name=f"{self.name}_weight_mult"), name=f"{self.name}_adj_mult")


class DenseGraphConv(Module):
    """X W1 + A X W2, for the adjacency matrix A and the features X."""

    global_count = 0

    def __init__(self, input_channels: int, output_channels: int, name: str | None = None) -> None:
        self.name, dims = name or f"DenseGraph_{DenseGraphConv.global_count}", (input_channels, output_channels)
        DenseGraphConv.global_count += 1  # Its default names start at 0.
        self.weights_1, self.weights_2 = (glorot_weights(f"{self.name}_Weights_{i}", *dims) for i in (1, 2))
        self.W1 = lbann.WeightsLayer(dims=dims, weights=self.weights_1, name=f"{self.name}_param_1")
        self.W2 = lbann.WeightsLayer(dims=dims, weights=self.weights_2, name=f"{self.name}_param_2")

    def forward(self, X: Layer, A: Layer) -> Layer:
        name = self.name
        received = lbann.MatMul(A, lbann.MatMul(X, self.W2, name=f"{name}_w2_mult"), name=f"{name}_adj_mult")
        return lbann.Sum(lbann.MatMul(X, self.W1, name=f"{name}_w1_mult"), received, name=f"{name}_sum_id")


class DenseNNConv(Module):
    """An `NNConv` in which every pair of nodes is an edge, weighted by its adjacency."""

    global_count = 0

    def __init__(
        self,
        sequential_nn: Network,
        num_nodes: int,
        input_channels: int,
        output_channels: int,
        activation: Activation = lbann.Relu,
        name: str | None = None,
    ) -> None:
        self.name = numbered(DenseNNConv, "Dense_NN_", name)
        self.edge_nn, self.num_nodes = sequential_nn, num_nodes
        self.input_channels, self.output_channels = input_channels, output_channels
        self.node_nn = ChannelwiseFullyConnectedModule(
            output_channels, activation=activation, name=f"{self.name}_node_weights"
        )

    def forward(
        self,
        node_features_mat: Layer,
        edge_features_tensor: Layer,
        node_features_tensor: Layer,
        adjacency_tensor: Layer,
    ) -> Layer:
        """The last two have dims [nodes * nodes, 1, input_channels] and [nodes, 1, nodes]."""
        nodes, outputs = self.num_nodes, self.output_channels
        dims, name = [nodes**2, self.input_channels, outputs], f"{self.name}_edge_ft_reshape"
        matrices = lbann.Reshape(through(self.edge_nn, edge_features_tensor), dims=dims, name=name)
        messages = lbann.Reshape(lbann.MatMul(node_features_tensor, matrices), dims=[nodes, nodes, outputs])
        received = lbann.Reshape(lbann.MatMul(adjacency_tensor, messages), dims=[nodes, outputs])
        return lbann.Sum(received, self.node_nn(node_features_mat))
