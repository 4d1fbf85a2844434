"""What passes and whole runs report."""

from __future__ import annotations

import dataclasses
from typing import Literal, TypeAlias, cast

from weft import _native
from weft._weights import Weights, from_native_weights

Ending: TypeAlias = Literal["finished", "request", "stop_file"]
LbfgsEnding: TypeAlias = Literal[
    "unfinished", "max_iterations", "max_evaluations", "gradient_tolerance", "change_tolerance", "no_progress"
]


@dataclasses.dataclass(frozen=True)
class Convergence:
    """How well a layer that is parallel in time was solved in one direction, at its worst in a pass."""

    layer: str
    is_adjoint: bool
    residual: float
    cycles: int
    tolerance: float


@dataclasses.dataclass(frozen=True)
class PassResult:
    """Means over all samples of a pass, on all ranks. A metric with the unit "%" is already multiplied by 100."""

    objective: float
    metrics: dict[str, float]
    convergence: list[Convergence]


@dataclasses.dataclass(frozen=True)
class LbfgsResult:
    """Where L-BFGS stands, and why it stopped. The counts include those before a restart."""

    ending: LbfgsEnding
    iterations: int
    evaluations: int
    objective: float
    largest_gradient: float


@dataclasses.dataclass(frozen=True)
class TrainingResult:
    """The same on every rank of a trainer. `training` and `validation` have one result for each epoch."""

    weights: Weights = dataclasses.field(repr=False)
    training: list[PassResult]
    validation: list[PassResult]
    test: PassResult | None
    ending: Ending
    lbfgs: LbfgsResult | None = None


def from_native_pass(result: _native.PassResult) -> PassResult:
    convergence = [Convergence(c.layer, c.is_adjoint, c.residual, c.cycles, c.tolerance) for c in result.convergence]
    return PassResult(result.objective, {metric.name: metric.value for metric in result.metrics}, convergence)


def from_native_lbfgs(result: _native.LbfgsResult) -> LbfgsResult:
    ending = cast(LbfgsEnding, result.ending.name)
    return LbfgsResult(ending, result.iterations, result.evaluations, result.objective, result.largest_gradient)


def from_native_training(result: _native.TrainingResult) -> TrainingResult:
    return TrainingResult(
        from_native_weights(result.weights, result.preprocessing),
        [from_native_pass(each) for each in result.training],
        [from_native_pass(each) for each in result.validation],
        None if result.test is None else from_native_pass(result.test),
        cast(Ending, result.ending.name),
        None if result.lbfgs is None else from_native_lbfgs(result.lbfgs),
    )
