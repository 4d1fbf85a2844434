"""The transformer (Vaswani et al., 2017), on sequences of dims [length, features]."""

from collections.abc import Callable
from typing import Any

import numpy as np

import lbann
from lbann import Layer
from lbann.modules import MultiheadAttention
from lbann.modules._building import completed, constant_array, dropout, matrix_and_bias, numbered, zeros
from lbann.modules.base import CountedModule, Sizes
from lbann.modules.transformer.attention import Mask
from lbann.modules.transformer.encoding import SequenceEncoding
from lbann.util import make_iterable

Stage = Callable[..., Layer]


class LayerNorm(CountedModule):
    """Normalizes the last axis, with a trained scale and bias. Without `builtin`, several layers do it."""

    global_count = 0

    def __init__(self, normalized_shape: Sizes, name: str | None = None, builtin: bool = True) -> None:
        self.name, self.builtin = numbered(LayerNorm, "layernorm", name), builtin
        self.normalized_shape = list(make_iterable(normalized_shape))
        self.weight, self.bias = completed(
            (), self.name, {"weight": lbann.ConstantInitializer(value=1), "bias": zeros()}
        )

    def forward(self, x: Layer, **extra: Any) -> Layer:
        call, weights = self._next_instance(), [self.weight, self.bias]
        if self.builtin:
            name = self.name if self.instance == 1 else call
            return lbann.LayerNorm(x, scale=True, bias=True, start_dim=-1, weights=weights, name=name, **extra)
        x, row = lbann.InstanceNorm(x, **extra), [1, *self.normalized_shape]
        scale, bias = (
            lbann.Tessellate(lbann.WeightsLayer(weights=each, dims=row, **extra), hint_layer=x, **extra)
            for each in weights
        )
        return lbann.Add(lbann.Multiply(scale, x, **extra), bias, **extra)


class _Block(CountedModule):
    """`extra_layer_args` are keywords for all its layers, and `extra_ffn_args` for those of the feed-forward part."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        feedforward_dim: int,
        dropout: float,
        attn_dropout: float,
        pre_layernorm: bool = False,
        activation: Stage = lbann.Relu,
        parallel_attention_heads: int = 0,
        attention_bias: Layer | None = None,
        positional_encoding: SequenceEncoding | None = None,
        attention_module: type[MultiheadAttention] = MultiheadAttention,
        name: str | None = None,
    ) -> None:
        self.embed_dim, self.feedforward_dim, self.dropout_prob = embed_dim, feedforward_dim, dropout
        self.pre_layernorm, self.activation = pre_layernorm, activation
        self.extra_layer_args: dict[str, Any] = {}
        self.extra_ffn_args: dict[str, Any] = {}

        def attention(role: str, is_self: bool) -> MultiheadAttention:
            own: dict[str, Any] = (
                {"self_attention": True, "positional_encoding": positional_encoding} if is_self else {}
            )
            own |= {"dropout": attn_dropout, "subgraph_branches": parallel_attention_heads, "bias": attention_bias}
            return attention_module(embed_dim, num_heads, name=f"{self.name}_{role}", **own)

        self._make_modules(name, attention)
        self.fc1_weights = matrix_and_bias(f"{self.name}_fc1", lbann.HeNormalInitializer())
        self.fc2_weights = matrix_and_bias(f"{self.name}_fc2", lbann.GlorotNormalInitializer())

    def _make_modules(self, name: str | None, attention: Callable[[str, bool], MultiheadAttention]) -> None:
        raise NotImplementedError

    def _norms(self, count: int) -> list[LayerNorm]:
        return [LayerNorm(self.embed_dim, name=f"{self.name}_norm{i + 1}") for i in range(count)]

    def _residual(self, x: Layer, norm: LayerNorm, branch: Callable[[Layer], Layer], name: str) -> Layer:
        extra = self.extra_layer_args
        total = lbann.Sum(x, branch(norm.forward(x, **extra) if self.pre_layernorm else x), name=name, **extra)
        return total if self.pre_layernorm else norm.forward(total, **extra)

    def _attend(
        self, x: Layer, attention: Stage, norm: LayerNorm, memory: Layer | None, mask: Mask, place: int
    ) -> Layer:
        call, extra = f"{self.name}_instance{self.instance}", self.extra_layer_args

        def branch(y: Layer) -> Layer:
            y = attention(y, memory or y, memory or y, mask=mask, **extra)
            return dropout(y, self.dropout_prob, f"{call}_drop{place}", **extra)

        return self._residual(x, norm, branch, f"{call}_sum{place}")

    def _feed_forward(self, x: Layer, norm: LayerNorm, place: int) -> Layer:
        call, extra = f"{self.name}_instance{self.instance}", self.extra_layer_args | self.extra_ffn_args

        def linear(y: Layer, weights: list[lbann.Weights], size: int, role: str) -> Layer:
            name = f"{call}_{role}"
            return lbann.ChannelwiseFullyConnected(y, weights=weights, output_channel_dims=size, name=name, **extra)

        def branch(y: Layer) -> Layer:
            y = self.activation(
                linear(y, self.fc1_weights, self.feedforward_dim, "fc1"), name=f"{call}_ffn_act", **extra
            )
            y = dropout(y, self.dropout_prob, f"{call}_drop{place}", **extra)
            y = linear(y, self.fc2_weights, self.embed_dim, "fc2")
            return dropout(y, self.dropout_prob, f"{call}_drop{place + 1}", **extra)

        return self._residual(x, norm, branch, f"{call}_sum{place}")


class TransformerEncoderLayer(_Block):
    """Self-attention and a feed-forward network, each with a residual connection and a layer norm."""

    global_count = 0

    def _make_modules(self, name: str | None, attention: Callable[[str, bool], MultiheadAttention]) -> None:
        self.name = numbered(TransformerEncoderLayer, "transformerencoderlayer", name)
        self.attention = attention("attention", True)
        self.norm1, self.norm2 = self._norms(2)

    def forward(self, x: Layer, mask: Mask = None) -> Layer:
        self.instance += 1
        return self._feed_forward(self._attend(x, self.attention, self.norm1, None, mask, 1), self.norm2, 2)


class TransformerDecoderLayer(_Block):
    """An encoder's block that, between its two parts, also attends to the encoder's output if there is one."""

    global_count = 0

    def _make_modules(self, name: str | None, attention: Callable[[str, bool], MultiheadAttention]) -> None:
        self.name = numbered(TransformerDecoderLayer, "transformerdecoderlayer", name)
        self.attention1, self.attention2 = attention("attention1", True), attention("attention2", False)
        self.norm1, self.norm2, self.norm3 = self._norms(3)

    def forward(self, x: Layer, memory: Layer | None, src_mask: Mask = None, tgt_mask: Mask = None) -> Layer:
        self.instance += 1
        x = self._attend(x, self.attention1, self.norm1, None, tgt_mask, 1)
        if memory is not None:
            x = self._attend(x, self.attention2, self.norm2, memory, src_mask, 2)
        return self._feed_forward(x, self.norm3, 3)


class Transformer(CountedModule):
    """The lists of blocks `encoder` and `decoder`, either of which may be empty. It has no embeddings.

    `feedforward_size` is 4 times `hidden_size` by default. `pre_layernorm` normalizes before each part of a block,
    rather than after it.
    """

    global_count = 0

    def __init__(
        self,
        hidden_size: int = 512,
        num_heads: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        feedforward_size: int | None = None,
        dropout: float = 0.1,
        attn_dropout: float = 0.0,
        pre_layernorm: bool = False,
        activation: Stage = lbann.Relu,
        parallel_attention_heads: int = 0,
        attention_bias: Layer | None = None,
        positional_encoding: SequenceEncoding | None = None,
        attention_module: type[MultiheadAttention] = MultiheadAttention,
        name: str | None = None,
    ) -> None:
        self.name = numbered(Transformer, "transformer", name)
        self.hidden_size, self.num_heads = hidden_size, num_heads
        self.feedforward_size = feedforward_size or 4 * hidden_size
        self.dropout, self.attn_dropout, self.pre_layernorm = dropout, attn_dropout, pre_layernorm
        self.activation, self.parallel_attention_heads = activation, parallel_attention_heads
        sizes = (hidden_size, num_heads, self.feedforward_size, dropout, attn_dropout, pre_layernorm, activation)
        settings = (*sizes, parallel_attention_heads, attention_bias, positional_encoding, attention_module)
        self.encoder = [
            TransformerEncoderLayer(*settings, f"{self.name}_encoder{i}") for i in range(num_encoder_layers)
        ]
        self.decoder = [
            TransformerDecoderLayer(*settings, f"{self.name}_decoder{i}") for i in range(num_decoder_layers)
        ]
        attentions = [block.attention for block in self.encoder] + [block.attention1 for block in self.decoder]
        self.separate_heads = any(attention.separate_heads for attention in attentions)
        self._masks: dict[int, Layer] = {}

    def _subsequent_mask(self, size: int) -> Layer:
        """Hides each position's future."""
        if size not in self._masks:
            dims = (size, size) if self.separate_heads else (self.num_heads, size, size)
            self._masks[size] = constant_array(np.triu(np.full(dims, -1e9), k=1), f"{self.name}_mask{size}")
        return self._masks[size]

    def forward(
        self,
        source: Layer,
        target: Layer,
        target_length: int,
        target_mask: Layer | None = None,
        cross_attention: Layer | None = None,
    ) -> Layer:
        """The mask is causal by default. Without an encoder, the decoder attends to `cross_attention`, if given."""
        self.instance += 1
        for encoder in self.encoder:
            source = encoder(source)
        if not self.decoder:
            return source
        mask = target_mask or self._subsequent_mask(target_length)
        branches = [
            lbann.Identity(mask, name=f"tgtmask_branch{tag}", parallel_strategy={"grid_tag": tag})
            for tag in range(1, self.parallel_attention_heads + 1)
        ]
        for decoder in self.decoder:
            target = decoder(target, source if self.encoder else cross_attention, tgt_mask=branches or mask)
        return target
