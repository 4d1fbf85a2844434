"""Ways to tell a transformer where in the sequence each token is. Sequences have dims [length, features]."""

from typing import Any

import numpy as np

import lbann
from lbann import Layer
from lbann.modules._building import constant_array, dropout, numbered, pieces


class SequenceEncoding:
    """Leaves everything as it is. A subclass overrides one of the methods; keywords go to the layers that it makes."""

    def apply_input(self, inputs: Layer, input_length: int, **extra_kwargs: Any) -> Layer:
        """Acts on the embedded tokens."""
        return inputs

    def apply_layer(
        self, q: Layer, k: Layer, v: Layer, length: int | None, **extra_kwargs: Any
    ) -> tuple[Layer, Layer, Layer]:
        """Acts on the queries, keys and values of each attention."""
        return q, k, v


class _AddedEncoding(SequenceEncoding):
    def __init__(self, name: str, embed_dim: int, rate: float) -> None:
        self.name, self.embed_dim, self.dropout_prob, self.instance = name, embed_dim, rate, 0

    def _add(self, x: Layer, table: Layer, keywords: dict[str, Any]) -> Layer:
        self.instance += 1
        call = f"{self.name}_instance{self.instance}"
        total = lbann.Add(x, table, name=f"{call}_peadd", **keywords)
        return dropout(total, self.dropout_prob, f"{self.name if self.instance == 1 else call}_pedrop", **keywords)


def _first_rows(table: Layer, count: int, of: int, keywords: dict[str, Any]) -> Layer:
    return table if count == of else pieces(table, [0, count], 0, **keywords)[0]


class PositionalEncoding(_AddedEncoding):
    """Adds sines and cosines of the position, in turn, with wavelengths from 2 pi up to 10000 times that."""

    global_count = 0

    def __init__(self, embed_dim: int, dropout: float = 0.0, name: str | None = None) -> None:
        super().__init__(numbered(PositionalEncoding, "posenc", name), embed_dim, dropout)
        self._tables: dict[int, Layer] = {}

    def apply_input(self, inputs: Layer, input_length: int, **extra_kwargs: Any) -> Layer:
        if input_length not in self._tables:
            feature = np.arange(self.embed_dim)
            angles = np.arange(input_length)[:, None] / 10000 ** (feature // 2 * 2 / self.embed_dim)
            waves = np.where(feature % 2, np.cos(angles), np.sin(angles))
            self._tables[input_length] = constant_array(waves, f"{self.name}_positional{input_length}")
        return self._add(inputs, self._tables[input_length], extra_kwargs)


class LearnedInputEncoding(_AddedEncoding):
    """Adds a trained vector for each position."""

    global_count = 0

    def __init__(self, embed_dim: int, max_sequence_length: int, dropout: float = 0.0, name: str | None = None) -> None:
        super().__init__(numbered(LearnedInputEncoding, "learnedenc", name), embed_dim, dropout)
        self.max_sequence_length = max_sequence_length
        initializer = lbann.NormalInitializer(standard_deviation=0.01)
        self.encoding_weights = lbann.Weights(initializer, name=f"{self.name}_weights")
        self.position_ids = constant_array(np.arange(max_sequence_length))

    def compute_embeddings(self) -> Layer:
        """The vectors of all positions, which several calls of `apply_input` can share."""
        count, weights = self.max_sequence_length, self.encoding_weights
        return lbann.Embedding(self.position_ids, weights=weights, num_embeddings=count, embedding_dim=self.embed_dim)

    def apply_input(
        self, inputs: Layer, input_length: int, learned_encoding: Layer | None = None, **extra_kwargs: Any
    ) -> Layer:
        table = learned_encoding or self.compute_embeddings()
        return self._add(inputs, _first_rows(table, input_length, self.max_sequence_length, extra_kwargs), extra_kwargs)


class RotaryPositionalEmbedding(SequenceEncoding):
    """Rotates pairs of a head's `freq_dim` features by angles that grow with the position (Su et al., 2021)."""

    global_count = 0

    def __init__(
        self,
        freq_dim: int,
        max_sequence_length: int,
        num_heads: int,
        embed_values: bool = False,
        theta: float = 10000.0,
        name: str | None = None,
    ) -> None:
        if freq_dim % 2:
            raise ValueError(f"freq_dim must be even, since features are rotated in pairs, but is {freq_dim}")
        self.name = numbered(RotaryPositionalEmbedding, "rope", name)
        self.dim, self.max_sequence_length, self.num_heads = freq_dim, max_sequence_length, num_heads
        self.embed_values, self.theta = embed_values, theta
        frequencies = theta ** -(np.arange(0, freq_dim, 2) / freq_dim)
        angles = np.tile(np.outer(np.arange(max_sequence_length), frequencies), 2 * num_heads)
        prefix = "rope" if self.name == "rope1" else self.name
        self.cos = constant_array(np.cos(angles), f"{prefix}_cos_{max_sequence_length}")
        self.sin = constant_array(np.sin(angles), f"{prefix}_sin_{max_sequence_length}")

    def apply_layer(
        self, q: Layer, k: Layer, v: Layer, length: int | None, **extra_kwargs: Any
    ) -> tuple[Layer, Layer, Layer]:
        rows, extra = length or self.max_sequence_length, extra_kwargs
        cos, sin = (_first_rows(table, rows, self.max_sequence_length, extra) for table in (self.cos, self.sin))

        def rotate(x: Layer) -> Layer:
            heads = lbann.Reshape(x, dims=[rows, self.num_heads, self.dim], **extra)
            low, high = pieces(heads, [0, self.dim // 2, self.dim], 2, **extra)
            swapped = lbann.Concatenation(lbann.Scale(high, constant=-1, **extra), low, axis=2, **extra)
            normal = lbann.Reshape(swapped, dims=[rows, self.num_heads * self.dim], **extra)
            return lbann.Add(lbann.Multiply(x, cos, **extra), lbann.Multiply(normal, sin, **extra), **extra)

        return rotate(q), rotate(k), rotate(v) if self.embed_values else v
