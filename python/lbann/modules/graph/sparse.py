"""Graph convolutions that take a list of edges. Each edge's source node receives the message of its target node."""

import math

import lbann
from lbann import Layer
from lbann.modules._building import Activation, numbered, symmetric, zeros
from lbann.modules.base import ChannelwiseFullyConnectedModule, Module, Strategy
from lbann.modules.graph.utils import GraphExpand, GraphReduce, Network, glorot_weights, through
from lbann.modules.rnn import ChannelwiseGRU


class _SparseConvolution(Module):
    global_count = 0

    def __init__(self, name: str, input_channels: int, output_channels: int, num_nodes: int) -> None:
        self.name, self.num_nodes = name, num_nodes
        self.input_channel_size, self.output_channel_size = input_channels, output_channels

    def _matrix(self, role: str) -> lbann.Weights:
        return glorot_weights(f"{self.name}_{role}", self.input_channel_size, self.output_channel_size)

    def _linear(
        self, role: str, matrix: lbann.Weights, bias: bool, activation: Activation, strategy: Strategy = None
    ) -> Module:
        weights = [matrix, lbann.Weights(zeros(), name=f"{self.name}_bias_weights")] if bias else [matrix]
        name, size = f"{self.name}_{role}", self.output_channel_size
        return ChannelwiseFullyConnectedModule(size, bias, weights, activation, name=name, parallel_strategy=strategy)

    def _sum_at_nodes(self, of_edges: Layer, sources: Layer) -> Layer:
        return GraphReduce(of_edges, sources, [self.num_nodes, self.output_channel_size])


class GCNConv(_SparseConvolution):
    """The sum, over a node's neighbours, of a fully connected layer of their features."""

    global_count = 0

    def __init__(
        self,
        input_channels: int,
        output_channels: int,
        num_nodes: int,
        bias: bool = True,
        activation: Activation = lbann.Relu,
        name: str | None = None,
        parallel_strategy: Strategy = None,
    ) -> None:
        super().__init__(numbered(GCNConv, "GCN_", name), input_channels, output_channels, num_nodes)
        self.nn = self._linear("FC_layer", self._matrix("weights"), bias, activation, parallel_strategy)

    def forward(self, node_feature_mat: Layer, source_indices: Layer, target_indices: Layer) -> Layer:
        return self._sum_at_nodes(GraphExpand(self.nn(node_feature_mat), target_indices), source_indices)


class GraphConv(_SparseConvolution):
    """A `GCNConv`, plus a second fully connected layer of the node's own features."""

    global_count = 0

    def __init__(
        self,
        input_channels: int,
        output_channels: int,
        num_nodes: int,
        bias: bool = True,
        activation: Activation = lbann.Relu,
        name: str | None = None,
    ) -> None:
        super().__init__(numbered(GraphConv, "Graph_", name), input_channels, output_channels, num_nodes)
        self.id_nn = self._linear("ID_FC_layer", self._matrix("ID_Weights"), False, activation)
        self.mat_nn = self._linear("Message_FC_layer", self._matrix("Weights"), bias, activation)

    def forward(self, node_feature_mat: Layer, source_indices: Layer, target_indices: Layer) -> Layer:
        own, messages = self.id_nn(node_feature_mat), self.mat_nn(node_feature_mat)
        return lbann.Sum(own, self._sum_at_nodes(GraphExpand(messages, target_indices), source_indices))


class GINConv(_SparseConvolution):
    """The sum, over a node's neighbours, of `sequential_nn` of (2 + eps) times their features.

    That is LBANN's formula. The graph isomorphism network of the literature sums first.
    """

    global_count = 0

    def __init__(
        self,
        sequential_nn: Network,
        input_channels: int,
        output_channels: int,
        num_nodes: int,
        num_edges: int,
        eps: float = 1e-6,
        name: str | None = None,
    ) -> None:
        super().__init__(numbered(GINConv, "GIN_", name), input_channels, output_channels, num_nodes)
        self.nn, self.num_edges, self.eps = sequential_nn, num_edges, eps

    def forward(
        self,
        node_feature_mat: Layer,
        source_indices: Layer,
        target_indices: Layer,
        activation: type[Layer] | None = lbann.Relu,
    ) -> Layer:
        factor = lbann.Constant(value=1 + self.eps, num_neurons=[self.num_nodes, self.input_channel_size])
        scaled = lbann.Sum(lbann.Multiply(node_feature_mat, factor, name=f"{self.name}_epl_mult"), node_feature_mat)
        of_edges = GraphExpand(through(self.nn, scaled), target_indices)
        total = self._sum_at_nodes(
            lbann.Reshape(of_edges, dims=[self.num_edges, self.output_channel_size]), source_indices
        )
        return activation(total) if activation else total


class GatedGraphConv(_SparseConvolution):
    """`num_layers` rounds, in each of which a GRU updates every node from its neighbours' messages."""

    global_count = 0

    def __init__(
        self, input_channels: int, output_channels: int, num_nodes: int, num_layers: int = 1, name: str | None = None
    ) -> None:
        if input_channels > output_channels:
            raise ValueError(f"input_channels ({input_channels}) cannot exceed output_channels ({output_channels})")
        super().__init__(numbered(GatedGraphConv, "GatedGraphConv_", name), input_channels, output_channels, num_nodes)
        self.rnn, self.num_layers = ChannelwiseGRU(num_nodes, output_channels), num_layers
        bound = 1 / math.sqrt(output_channels)
        self.nns = [self._linear(f"nn_{i}", lbann.Weights(symmetric(bound)), False, None) for i in range(num_layers)]

    def forward(self, node_feature_mat: Layer, source_indices: Layer, target_indices: Layer) -> Layer:
        state = node_feature_mat
        if missing := self.output_channel_size - self.input_channel_size:
            padding = lbann.Constant(value=0, num_neurons=[self.num_nodes, missing], name=f"{self.name}_padded")
            state = lbann.Concatenation(state, padding, axis=1)
        for message in self.nns:
            state, _ = self.rnn(self._sum_at_nodes(GraphExpand(message(state), target_indices), source_indices), state)
        return state


class NNConv(Module):
    """Each edge sends its neighbour's features times a matrix, which `sequential_nn` makes of the edge's features."""

    global_count = 0

    def __init__(
        self,
        sequential_nn: Network,
        num_nodes: int,
        num_edges: int,
        input_channels: int,
        output_channels: int,
        edge_input_channels: int,
        activation: Activation = lbann.Relu,
        name: str | None = None,
        parallel_strategy: Strategy = None,
    ) -> None:
        self.name, self.edge_nn = numbered(NNConv, "NNConv_", name), sequential_nn
        self.num_nodes, self.num_edges, self.edge_input_channels = num_nodes, num_edges, edge_input_channels
        self.input_channels, self.output_channels = input_channels, output_channels
        self.node_nn = ChannelwiseFullyConnectedModule(
            output_channels,
            activation=activation,
            name=f"{self.name}_node_weights",
            parallel_strategy=parallel_strategy,
        )

    def message(self, node_features: Layer, neighbor_features: Layer, edge_features: Layer) -> tuple[Layer, Layer]:
        """Returns each node's own term, and each edge's message."""
        nodes = lbann.Reshape(node_features, dims=[self.num_nodes, 1, self.input_channels])
        edges = lbann.Reshape(edge_features, dims=[self.num_edges, 1, self.edge_input_channels])
        own, dims = self.node_nn(nodes), [self.num_edges, self.input_channels, self.output_channels]
        matrices = lbann.Reshape(through(self.edge_nn, edges), dims=dims, name=f"{self.name}_edge_mat_reshape")
        return own, lbann.MatMul(neighbor_features, matrices)

    def aggregate(self, edge_values: Layer, edge_indices: Layer) -> Layer:
        name, size = self.name, self.output_channels
        rows = lbann.Reshape(edge_values, dims=[self.num_edges, size], name=f"{name}_neighbor_features")
        return lbann.Scatter(rows, edge_indices, dims=[self.num_nodes, size], axis=0, name=f"{name}_aggregate")

    def forward(self, node_features: Layer, neighbor_features: Layer, edge_features: Layer, edge_index: Layer) -> Layer:
        """`neighbor_features` has dims [edges, 1, input_channels], and `edge_index` names each edge's receiver."""
        own, messages = self.message(node_features, neighbor_features, edge_features)
        return lbann.Sum(own, self.aggregate(messages, edge_index), name=f"{self.name}_updated_node_features")
