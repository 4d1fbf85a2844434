"""Recurrent cells. Call one for each time step; weft rolls the steps into a loop."""

import math
from collections.abc import Sequence
from typing import Any

import lbann
from lbann import Layer
from lbann.modules._building import SomeWeights, completed, numbered, symmetric
from lbann.modules.base import ChannelwiseFullyConnectedModule, FullyConnectedModule, Module

_GRU_WEIGHTS = ("ih_matrix", "ih_bias", "hh_matrix", "hh_bias")


class _Cell(Module):
    global_count = 0

    def __init__(self, name: str, size: int, weights: SomeWeights, suffixes: Sequence[str], data_layout: str) -> None:
        self.name, self.size, self.data_layout, self.step = name, size, data_layout, 0
        self.weights = completed(weights, name, {suffix: symmetric(1 / math.sqrt(size)) for suffix in suffixes})
        if len(self.weights) > len(suffixes):
            raise ValueError(
                f"{type(self).__name__} takes at most {len(suffixes)} weights, but got {len(self.weights)}"
            )

    def _layer(self, kind: type[Layer], *parents: Layer, role: str | None = None, **fields: Any) -> Layer:
        """A layer of the present step. Without a role it gets a default name."""
        name = None if role is None else f"{self.name}_step{self.step}_{role}".rstrip("_")
        return kind(*parents, name=name, data_layout=self.data_layout, **fields)

    def _points(self, *multiples: int) -> list[int]:
        return [multiple * self.size for multiple in multiples]


class LSTMCell(_Cell):
    """A long short-term memory. Its weights are a matrix and a bias, for the update and the gates f, i and o."""

    global_count = 0

    def __init__(
        self,
        size: int,
        bias: bool = True,
        weights: SomeWeights = (),
        name: str | None = None,
        data_layout: str = "data_parallel",
    ) -> None:
        super().__init__(numbered(LSTMCell, "lstmcell", name), size, weights, ("matrix", "bias"), data_layout)
        used = self.weights[: 1 + bias]
        self.fc = FullyConnectedModule(4 * size, bias, weights=used, name=f"{self.name}_fc", data_layout=data_layout)

    def forward(self, x: Layer, prev_state: tuple[Layer, Layer]) -> tuple[Layer, tuple[Layer, Layer]]:
        """Returns the output and the new state. A state is the pair of output and cell."""
        self.step += 1
        new, (earlier_output, earlier_cell) = self._layer, prev_state
        product = self.fc(new(lbann.Concatenation, x, earlier_output, role="input"))
        halves = new(lbann.Slice, product, role="fc_slice", slice_points=self._points(0, 1, 4))
        update, gates = new(lbann.Tanh, halves, role="cell_update"), new(lbann.Sigmoid, halves, role="sigmoid")
        gates = new(lbann.Slice, gates, role="sigmoid_slice", slice_points=self._points(0, 1, 2, 3))
        forget, admit, show = (
            new(lbann.Identity, gates, role=f"{gate}_gate") for gate in ("forget", "input", "output")
        )
        kept = new(lbann.Multiply, forget, earlier_cell, role="cell_forget")
        cell = new(lbann.Add, kept, new(lbann.Multiply, admit, update, role="cell_input"), role="cell")
        output = new(lbann.Multiply, show, new(lbann.Tanh, cell, role="cell_activation"), role="")
        return output, (output, cell)


class _GatedUnit(_Cell):
    ones: Layer

    def _update(self, of_input: list[Layer], of_state: list[Layer], state: Layer) -> Layer:
        """The next state, from the two products' pieces for the reset, update and new gates."""
        new = self._layer
        reset = new(lbann.Sigmoid, new(lbann.Add, of_input[0], of_state[0]), role="reset_gate")
        keep = new(lbann.Sigmoid, new(lbann.Add, of_input[1], of_state[1]), role="update_gate")
        fresh = new(lbann.Tanh, new(lbann.Add, of_input[2], new(lbann.Multiply, reset, of_state[2])), role="new_gate")
        admitted = new(lbann.Multiply, new(lbann.WeightedSum, self.ones, keep, scaling_factors=[1, -1]), fresh)
        return new(lbann.Add, admitted, new(lbann.Multiply, keep, state), role="output")


class GRU(_GatedUnit):
    """A gated recurrent unit, as PyTorch's. Its weights are a matrix and a bias for the input, then for the state."""

    global_count = 0

    def __init__(
        self,
        size: int,
        bias: bool = True,
        weights: SomeWeights = (),
        name: str | None = None,
        data_layout: str = "data_parallel",
    ) -> None:
        super().__init__(numbered(GRU, "gru", name), size, weights, _GRU_WEIGHTS, data_layout)
        self.ih_fc, self.hh_fc = (
            FullyConnectedModule(3 * size, bias, False, used[: 1 + bias], None, f"{self.name}_{side}_fc", data_layout)
            for side, used in (("ih", self.weights[:2]), ("hh", self.weights[2:]))
        )
        self.ones = lbann.Constant(value=1, num_neurons=size, data_layout=data_layout, name=f"{self.name}_ones")

    def _gates(self, product: Layer, number: int, source: str) -> list[Layer]:
        cut = self._layer(lbann.Slice, product, role=f"fc{number}_slice", slice_points=self._points(0, 1, 2, 3))
        return [self._layer(lbann.Identity, cut, role=f"W{gate}{source}") for gate in "rzn"]

    def forward(self, x: Layer, prev_state: Layer) -> tuple[Layer, Layer]:
        """Returns the output and the new state, which are the same layer."""
        self.step += 1
        of_input, of_state = self.ih_fc(x), self.hh_fc(prev_state)
        state = self._update(self._gates(of_input, 1, "x"), self._gates(of_state, 2, "h"), prev_state)
        return state, state


class ChannelwiseGRU(_GatedUnit):
    """The same `GRU` on each of `num_channels` rows."""

    global_count = 0

    def __init__(
        self, num_channels: int, size: int, bias: bool = True, weights: SomeWeights = (), name: str | None = None
    ) -> None:
        super().__init__(numbered(ChannelwiseGRU, "gru", name), size, weights, _GRU_WEIGHTS, "data_parallel")
        self.num_channels = num_channels
        self.ih_fc, self.hh_fc = (
            ChannelwiseFullyConnectedModule(3 * size, bias, used[: 1 + bias], name=f"{self.name}_{side}_fc")
            for side, used in (("ih", self.weights[:2]), ("hh", self.weights[2:]))
        )
        self.ones = lbann.Constant(value=1, num_neurons=[num_channels, size], name=f"{self.name}_ones")

    def _as_rows(self, x: Layer, role: str | None = None) -> Layer:
        return self._layer(lbann.Reshape, x, role=role, dims=[self.num_channels, self.size])

    def _gates(self, product: Layer, source: str) -> list[Layer]:
        cut = lbann.Slice(product, axis=1, slice_points=self._points(0, 1, 2, 3))
        return [self._as_rows(lbann.Identity(cut), f"W{source}{gate}") for gate in ("r_x", "z_z", "n_x")]

    def forward(self, x: Layer, prev_state: Layer) -> tuple[Layer, Layer]:
        """Returns the output and the new state, which are the same layer."""
        self.step += 1
        state = self._as_rows(prev_state, "prev_state_reshape")
        of_input, of_state = self.ih_fc(x), self.hh_fc(state)
        state = self._as_rows(self._update(self._gates(of_input, "i"), self._gates(of_state, "h"), state))
        return state, state
