"""The transformer application names this class in an annotation, so it must exist."""

from typing import Any

from lbann.modules import Module


class TransformerAllSubgraph(Module):
    """Not supported."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("weft lacks TransformerAllSubgraph; use Transformer with parallel_attention_heads")
