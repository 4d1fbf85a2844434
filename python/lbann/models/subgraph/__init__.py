"""Only a name that LBANN's transformer application imports."""

from lbann.models.subgraph import transformer
from lbann.models.subgraph.transformer import TransformerAllSubgraph

__all__ = ["TransformerAllSubgraph", "transformer"]
