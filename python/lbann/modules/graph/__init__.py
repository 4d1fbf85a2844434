"""Graph convolutions. Each sample is a graph, whose nodes' features have dims [nodes, channels]."""

from lbann.modules.graph.dense import DenseGCNConv, DenseGraphConv, DenseNNConv
from lbann.modules.graph.sparse import GatedGraphConv, GCNConv, GINConv, GraphConv, NNConv
from lbann.modules.graph.utils import GraphExpand, GraphReduce

__all__ = [
    "DenseGCNConv",
    "DenseGraphConv",
    "DenseNNConv",
    "GCNConv",
    "GINConv",
    "GatedGraphConv",
    "GraphConv",
    "GraphExpand",
    "GraphReduce",
    "NNConv",
]
