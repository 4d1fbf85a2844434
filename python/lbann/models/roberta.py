"""RoBERTa (Liu et al., 2019), with the names of Hugging Face's model. One sample holds several sequences."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import lbann
from lbann import Layer
from lbann.modules import Cumsum, Gelu, Module, Permute, PytorchLayerNorm, PytorchLinear, PytorchMatmul, Silu
from lbann.modules._building import constant_array

ACT2FN = {"gelu": Gelu, "relu": lbann.Relu, "sigmoid": lbann.Sigmoid, "silu": Silu, "swish": Silu, "tanh": lbann.Tanh}


class RoBERTa(Module):
    """`config` has the attributes of Hugging Face's, and `input_shape`: the number of sequences and their length.

    `load_weights` is a folder with a file NAME.npy for each tensor, True for ./pretrained_weights, or False.
    Two things are as in LBANN, and unlike Hugging Face's: the dropout "probabilities" are those of keeping an entry,
    and `attention_mask` is added to the scores.
    """

    def __init__(self, config: Any, add_pooling_layer: bool = True, load_weights: bool | str = True) -> None:
        if config.hidden_size % config.num_attention_heads:
            raise ValueError(f"{config.num_attention_heads} heads do not divide the hidden size {config.hidden_size}")
        self.config, self.add_pooling_layer = config, add_pooling_layer
        self.input_shape = tuple(config.input_shape)
        sequences, length = self.input_shape
        self.attn_mask_shape = (sequences, config.num_attention_heads, length, length)
        self._hidden_dims = (sequences, length, config.hidden_size)
        self._folder = Path("pretrained_weights" if load_weights is True else load_weights) if load_weights else None

    def _pretrained(self, owner: str, *roles: str) -> list[lbann.Weights]:
        files = [self._folder.absolute() / f"{owner}.{role}.npy" for role in roles] if self._folder else []
        for file in files:
            if not file.is_file():
                raise ValueError(f"there is no file {file}; name another folder as load_weights, or pass False")
        return [lbann.Weights(lbann.NumpyInitializer(file=file)) for file in files]

    def _linear(self, x: Layer, dims: Sequence[int], size: int, name: str) -> Layer:
        y: Layer = PytorchLinear(x, dims, size, self._pretrained(name, "weight", "bias"), name)
        return y

    def _norm(self, x: Layer, owner: str) -> Layer:
        weights = self._pretrained(owner, "layernorm.weightbias")
        return PytorchLayerNorm(x, self.config.layer_norm_eps, self._hidden_dims, weights, f"{owner}.LayerNorm")

    def _table(self, ids: Layer, role: str, count: int, padding: int | None = None) -> Layer:
        name, size = f"embeddings.{role}_embeddings", self.config.hidden_size
        weights = self._pretrained(name, "weight")
        return lbann.Embedding(
            ids, num_embeddings=count, embedding_dim=size, padding_idx=padding, weights=weights, name=name
        )

    def _positions(self, ids: Layer | None) -> Layer:
        """They start after the padding index, which padding itself has."""
        pad = self.config.pad_token_id
        if ids is None:
            return constant_array(np.broadcast_to(pad + 1 + np.arange(self.input_shape[1]), self.input_shape))
        padding = lbann.Constant(value=pad, num_neurons=self.input_shape)
        is_token = lbann.NotEqual(ids, padding)
        counts = lbann.AddConstant(Cumsum(is_token, self.input_shape, axis=1), constant=0)
        return lbann.Add(lbann.Multiply(counts, is_token), padding)

    def _embed(self, ids: Layer | None, types: Layer, positions: Layer | None, words: Layer | None) -> Layer:
        config, pad = self.config, self.config.pad_token_id
        positions = positions or self._positions(ids)
        if words is None and ids is not None:
            words = self._table(ids, "word", config.vocab_size, pad)
        if words is None:
            raise ValueError("RoBERTa needs input_ids or inputs_embeds")
        x = lbann.Add(words, self._table(types, "token_type", config.type_vocab_size))
        if getattr(config, "position_embedding_type", "absolute") == "absolute":
            x = lbann.Add(x, self._table(positions, "position", config.max_position_embeddings, pad))
        return lbann.Dropout(self._norm(x, "embeddings"), keep_prob=config.hidden_dropout_prob)

    def _attend(self, x: Layer, mask: Layer, head_mask: Layer | None, owner: str) -> Layer:
        sequences, heads, length, _ = scores_dims = self.attn_mask_shape
        size = self.config.hidden_size // heads
        by_token, by_head = (sequences, length, heads, size), (sequences, heads, length, size)

        def project(role: str) -> Any:
            y = self._linear(x, self._hidden_dims, heads * size, f"{owner}.{role}")
            return Permute(lbann.Reshape(y, dims=by_token), by_token, (0, 2, 1, 3))

        q, k, v = map(project, ("query", "key", "value"))
        product = PytorchMatmul(q, by_head, *Permute(k, by_head, (0, 1, 3, 2), return_dims=True))
        scores = lbann.Add(lbann.Scale(product, constant=1 / math.sqrt(size)), mask)
        rows = lbann.ChannelwiseSoftmax(lbann.Reshape(scores, dims=[sequences * heads * length, length]))
        keep = self.config.attention_probs_dropout_prob
        shares: Layer = lbann.Dropout(lbann.Reshape(rows, dims=scores_dims), keep_prob=keep)
        if head_mask is not None:
            shares = lbann.Multiply(shares, head_mask)
        context = Permute(PytorchMatmul(shares, scores_dims, v, by_head), by_head, (0, 2, 1, 3))
        return lbann.Reshape(context, dims=self._hidden_dims)

    def _join(self, branch: Layer, size: int, shortcut: Layer, owner: str) -> Layer:
        y = self._linear(branch, (*self.input_shape, size), self.config.hidden_size, f"{owner}.dense")
        return self._norm(lbann.Add(lbann.Dropout(y, keep_prob=self.config.hidden_dropout_prob), shortcut), owner)

    def _block(self, x: Layer, mask: Layer, head_mask: Layer | None, owner: str) -> Layer:
        config = self.config
        x = lbann.Reshape(x, dims=self._hidden_dims)
        context = self._attend(x, mask, head_mask, f"{owner}.attention.self")
        x = self._join(context, config.hidden_size, x, f"{owner}.attention.output")
        activation: Any = ACT2FN[config.hidden_act] if isinstance(config.hidden_act, str) else config.hidden_act
        wide = activation(self._linear(x, self._hidden_dims, config.intermediate_size, f"{owner}.intermediate.dense"))
        return self._join(wide, config.intermediate_size, x, f"{owner}.output")

    def extend_attention_mask(self, attention_mask: Layer) -> Layer:
        """Repeats it for each head and query."""
        sequences, heads, length, _ = self.attn_mask_shape
        rows = lbann.Reshape(attention_mask, dims=[sequences, 1, length])
        return lbann.Reshape(
            lbann.Tessellate(rows, dims=[sequences, heads * length, length]), dims=self.attn_mask_shape
        )

    def forward(
        self,
        input_ids: Layer | None = None,
        attention_mask: Layer | None = None,
        token_type_ids: Layer | None = None,
        position_ids: Layer | None = None,
        head_mask: Sequence[Layer | None] | None = None,
        inputs_embeds: Layer | None = None,
    ) -> Layer | tuple[Layer]:
        """Returns a vector for each sequence; without the pooling layer, a tuple with the vectors of all tokens."""
        mask = attention_mask or lbann.Constant(value=1, num_neurons=self.input_shape)
        types = token_type_ids or lbann.Constant(value=0, num_neurons=self.input_shape)
        mask = self.extend_attention_mask(mask)
        ids = input_ids and lbann.Reshape(input_ids, dims=self.input_shape)
        x = self._embed(ids, types, position_ids, inputs_embeds)
        for place in range(self.config.num_hidden_layers):
            x = self._block(x, mask, head_mask[place] if head_mask else None, f"encoder.layer.{place}")
        if not self.add_pooling_layer:
            return (x,)
        first, size = lbann.Slice(x, axis=1, slice_points=[0, 1]), self.config.hidden_size
        return lbann.Tanh(
            self._linear(first, (self.input_shape[0], size), size, "pooler.dense"), name="pooler.activation"
        )
