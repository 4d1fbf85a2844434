"""Scaled dot-product attention with several heads."""

import math
from typing import Any

import lbann
from lbann import Layer
from lbann.modules._building import dropout, matrix_and_bias, numbered, pieces
from lbann.modules.base import CountedModule
from lbann.modules.transformer.encoding import SequenceEncoding

Mask = Layer | list[Layer] | None


class MultiheadAttention(CountedModule):
    """Attention between sequences of dims [length, embed_dim].

    With `self_attention`, one product gives the queries, keys and values. With `batch_heads`, all heads are one batch
    of matrices, and a mask or `bias` has dims [heads, queries, keys]; otherwise [queries, keys]. Both are added to
    the scores. `subgraph_branches` divides the heads into groups, each with a `grid_tag` and a mask of its own.
    """

    global_count = 0

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        self_attention: bool = False,
        batch_heads: bool = True,
        dropout: float = 0.0,
        subgraph_branches: int = 0,
        bias: Layer | None = None,
        positional_encoding: SequenceEncoding | None = None,
        name: str | None = None,
    ) -> None:
        if embed_dim % num_heads or num_heads % max(subgraph_branches, 1):
            raise ValueError(
                f"num_heads ({num_heads}) must divide embed_dim ({embed_dim}), "
                f"and be a multiple of any subgraph_branches ({subgraph_branches})"
            )
        self.name = numbered(MultiheadAttention, "multiheadattention", name)
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.dropout, self.bias, self.positional_encoding = dropout, bias, positional_encoding
        self.self_attention, self.subgraph_branches = self_attention, subgraph_branches
        self.separate_heads = subgraph_branches > 0 or not batch_heads
        if self_attention:
            self.qkv_weights = self._weights("qkv")
        else:
            self.query_weights, self.key_weights, self.value_weights = map(self._weights, ("query", "key", "value"))
        self.output_weights = self._weights("output")

    def _weights(self, role: str) -> list[lbann.Weights]:
        return matrix_and_bias(f"{self.name}_{role}", lbann.GlorotNormalInitializer())

    def forward(
        self, queries: Layer, keys: Layer, values: Layer, mask: Mask = None, seqlen: int | None = None, **extra: Any
    ) -> Layer:
        """Returns a vector for each query. Further keywords go to every layer."""
        name, size = self._next_instance(), self.embed_dim

        def linear(x: Layer, weights: list[lbann.Weights], outputs: int, own_name: str) -> Layer:
            return lbann.ChannelwiseFullyConnected(
                x, weights=weights, output_channel_dims=outputs, name=own_name, **extra
            )

        if not self.self_attention:
            q = linear(queries, self.query_weights, size, f"{name}_queries_fc")
            k = linear(keys, self.key_weights, size, f"{name}_keys_fc")
            v = linear(values, self.value_weights, size, f"{name}_values_fc")
        elif queries is keys is values:
            joined = linear(queries, self.qkv_weights, 3 * size, f"{name}_qkv_fc")
            q, k, v = pieces(joined, [0, size, 2 * size, 3 * size], 1, **extra)
        else:
            raise ValueError(f"{self.name} has self_attention, so its queries, keys and values must be one layer")
        if self.positional_encoding:
            q, k, v = self.positional_encoding.apply_layer(q, k, v, seqlen, **extra)
        attend = self.dot_product_attn_separate_heads if self.separate_heads else self.dot_product_attn_batched
        return linear(attend(name, q, k, v, mask, **extra), self.output_weights, size, name)

    def _probabilities(self, scores: Layer, mask: Mask, name: str, extra: dict[str, Any]) -> Layer:
        for role, term in (("mask", mask), ("attnbias", self.bias)):
            if term:
                scores = lbann.Add(scores, term, name=f"{name}_{role}", **extra)
        softmax = lbann.ChannelwiseSoftmax(scores, dim=-1, single_dim_mode=True, name=f"{name}_softmax", **extra)
        return dropout(softmax, self.dropout, f"{name}_drop", **extra)

    def dot_product_attn_batched(self, name: str, q: Layer, k: Layer, v: Layer, mask: Mask, **extra: Any) -> Layer:
        name = f"{name}_all_heads"
        q = lbann.Scale(q, constant=1 / math.sqrt(self.head_dim), name=f"{name}_scale", **extra)
        by_head = [self.num_heads, self.head_dim, -1]
        q, k, v = (
            lbann.Reshape(lbann.TensorPermute(x, axes=[1, 0], **extra), dims=by_head, **extra) for x in (q, k, v)
        )
        scores = lbann.MatMul(q, k, transpose_a=True, name=f"{name}_matmul", **extra)
        heads = lbann.MatMul(self._probabilities(scores, mask, name, extra), v, transpose_b=True, name=name, **extra)
        return lbann.Reshape(lbann.TensorPermute(heads, axes=[1, 0, 2], **extra), dims=[-1, self.embed_dim], **extra)

    def dot_product_attn_separate_heads(
        self, name: str, q: Layer, k: Layer, v: Layer, mask: Mask, **extra: Any
    ) -> Layer:
        def on_grid(tag: int) -> dict[str, Any]:
            return {"parallel_strategy": {"grid_tag": tag}, **extra} if self.subgraph_branches else extra

        points = range(0, self.embed_dim + 1, self.head_dim)
        cuts = [
            lbann.Slice(x, axis=1, slice_points=points, name=f"{name}_{role}_slice", **on_grid(0))
            for role, x in (("queries", q), ("keys", k), ("values", v))
        ]
        heads = []
        for head in range(self.num_heads):
            own, branch = f"{name}_head{head}", head * self.subgraph_branches // self.num_heads
            q, k, v = (lbann.Identity(cut, **on_grid(branch + 1)) for cut in cuts)
            product = lbann.MatMul(q, k, transpose_b=True, name=f"{own}_matmul", **extra)
            scores = lbann.Scale(product, constant=1 / math.sqrt(self.head_dim), name=f"{own}_scale", **extra)
            own_mask = mask[branch] if isinstance(mask, list) else mask
            heads.append(lbann.MatMul(self._probabilities(scores, own_mask, own, extra), v, name=own, **extra))
        return lbann.Concatenation(heads, axis=1, name=f"{name}_heads_concat", **on_grid(0))
