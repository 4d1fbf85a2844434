"""Trainable parameters."""

import enum
import itertools
from collections.abc import Iterable, Iterator, MutableSet
from typing import Any

from lbann._messages import weights_pb2
from lbann.core.choices import Initializer, Optimizer
from lbann.core.part import Part


class ShardingStrategy(enum.Enum):
    FULL = 0
    GRID_ROWS = 1
    GRID_COLS = 2


class Weights(Part):
    """One tensor of parameters. Its shape comes from the layers that use it.

    Without an initializer it starts at zero, and without an optimizer it has the experiment's.
    """

    global_count = 0  # Numbers the default names.
    _serials = itertools.count()

    def __init__(
        self,
        initializer: Initializer | None = None,
        optimizer: Optimizer | None = None,
        name: str | None = None,
        datatype: int | None = None,
        sharded: bool | None = None,
        sharding_strategy: ShardingStrategy | None = None,
        inputs_first: bool | None = None,
    ) -> None:
        Weights.global_count += 1
        self._serial = next(Weights._serials)
        self.name = name or f"weights{Weights.global_count}"
        self.initializer, self.optimizer, self.datatype = initializer, optimizer, datatype
        self.sharded, self.sharding_strategy = sharded, sharding_strategy
        self.inputs_first = inputs_first

    def export_proto(self) -> Any:
        names = ("name", "initializer", "optimizer", "datatype", "sharded", "sharding_strategy", "inputs_first")
        return self._write(weights_pb2.Weights(), {name: getattr(self, name) for name in names})


class WeightsSet(MutableSet[Weights]):
    """A set that lists its weights in the order of their making, so that every run of a script exports the same."""

    def __init__(self, weights: Iterable[Weights] = ()) -> None:
        self._weights: set[Weights] = set()
        self.update(weights)

    def __contains__(self, weights: object) -> bool:
        return weights in self._weights

    def __iter__(self) -> Iterator[Weights]:
        return iter(sorted(self._weights, key=lambda weights: (weights._serial, weights.name)))

    def __len__(self) -> int:
        return len(self._weights)

    def add(self, weights: Weights) -> None:
        self._weights.add(expect_weights(weights))

    def discard(self, weights: Weights) -> None:
        self._weights.discard(weights)

    def update(self, *groups: Iterable[Weights]) -> None:
        self._weights.update(map(expect_weights, itertools.chain(*groups)))


def expect_weights(value: object) -> Weights:
    if not isinstance(value, Weights):
        raise TypeError(f"expected lbann.Weights, but got {value!r:.80}")
    return value
