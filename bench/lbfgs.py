"""Counts the evaluations that L-BFGS needs to reach a loss, and fails if weft's needs over 1.2 times PyTorch's.

Both start from the same weights in float64, keep 100 steps, and have no tolerances. The counts are summed over ten
random instances of each problem. PyTorch's count ends with the first trial point that reaches the loss, and weft's with
the first iteration that does.

Usage: PYTHONPATH=build/python PYTHON bench/lbfgs.py, where PYTHON has PyTorch and protobuf
"""

import contextlib
import io
import itertools
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import lbann
import weft

Array = NDArray[np.float64]
INSTANCES, MOST_EVALUATIONS, MOST_RATIO = 10, 3000, 1.2


@dataclass(frozen=True)
class Problem:
    start: list[Array]
    x: Array
    y: Array
    in_torch: Callable[..., Any]  # Of x, y and the weights.
    in_weft: Callable[..., lbann.Layer]
    goal: float | None = None  # By default 1e-10 above the least loss that PyTorch finds.


def rosenbrock(random: np.random.Generator, size: int) -> Problem:
    def in_torch(x: Any, y: Any, w: Any) -> Any:
        return (100 * (w[1:] - w[:-1] ** 2) ** 2 + (1 - w[:-1]) ** 2).sum()

    def in_weft(x: lbann.Layer, y: lbann.Layer, weights: lbann.Weights) -> lbann.Layer:
        w = lbann.WeightsLayer(weights=weights, dims=[size])
        head, tail = (lbann.Identity(lbann.Slice(w, slice_points=[first, first + size - 1])) for first in (0, 1))
        wall = lbann.Scale(lbann.L2Norm2(lbann.Subtract(tail, lbann.Square(head))), constant=100)
        return lbann.Add(wall, lbann.L2Norm2(lbann.AddConstant(head, constant=-1)))

    # From a positive first entry, the way to the lowest point passes no other minimum.
    start = np.array([-1.2, 1]) + random.normal(0, 0.1, 2) if size == 2 else random.uniform(0, 0.5, size)
    return Problem([start], np.zeros((1, 1)), np.zeros((1, 1)), in_torch, in_weft, 1e-10)


def logistic_regression(random: np.random.Generator) -> Problem:
    def in_torch(x: Any, y: Any, w: Any) -> Any:
        return torch.nn.functional.softplus(-y * (x @ w.T), threshold=99).mean()

    def in_weft(x: lbann.Layer, y: lbann.Layer, w: lbann.Weights) -> lbann.Layer:
        score = lbann.FullyConnected(x, num_neurons=1, has_bias=False, weights=w)
        return lbann.Softplus(lbann.Negative(lbann.Multiply(y, score)))

    x = random.normal(size=(500, 50)) * np.logspace(0, -2, 50)
    y = np.sign(x @ random.normal(size=(50, 1)) + random.logistic(size=(500, 1)))
    return Problem([np.zeros((1, 50))], x, y, in_torch, in_weft)


def tanh_regression(random: np.random.Generator, goal: float) -> Problem:
    def in_torch(x: Any, y: Any, *weights: Any) -> Any:
        for i in range(0, len(weights), 2):
            x = (torch.tanh(x) if i else x) @ weights[i].T + weights[i + 1]
        return ((x - y) ** 2).mean()

    def in_weft(x: lbann.Layer, y: lbann.Layer, *weights: lbann.Weights) -> lbann.Layer:
        for i, width in enumerate(widths[1:]):
            own = weights[2 * i : 2 * i + 2]
            x = lbann.FullyConnected(lbann.Tanh(x) if i else x, num_neurons=width, has_bias=True, weights=own)
        return lbann.MeanSquaredError(x, y)

    widths, start = (2, 16, 16, 1), []
    for inputs, outputs in itertools.pairwise(widths):
        start += [random.normal(0, inputs**-0.5, (outputs, inputs)), np.zeros(outputs)]
    x = random.uniform(-1, 1, (200, 2))
    return Problem(start, x, np.sin(3 * x[:, :1]) * np.cos(2 * x[:, 1:]), in_torch, in_weft, goal)


PROBLEMS: dict[str, Callable[[np.random.Generator], Problem]] = {
    "Rosenbrock, 2 unknowns, to 1e-10": lambda random: rosenbrock(random, 2),
    "Rosenbrock, 30 unknowns, to 1e-10": lambda random: rosenbrock(random, 30),
    "Logistic regression, to 1e-10 above its minimum": logistic_regression,
    "Tanh network, to 1e-3": lambda random: tanh_regression(random, 1e-3),
    "Tanh network, to 1e-5": lambda random: tanh_regression(random, 1e-5),
}


def losses_in_torch(problem: Problem) -> list[float]:
    """One for each evaluation."""
    x, y = (torch.tensor(each.astype(np.float32), dtype=torch.float64) for each in (problem.x, problem.y))
    weights = [torch.tensor(each, requires_grad=True) for each in problem.start]
    options = {"tolerance_grad": 0, "tolerance_change": 0, "line_search_fn": "strong_wolfe"}
    optimizer = torch.optim.LBFGS(weights, max_iter=MOST_EVALUATIONS, max_eval=MOST_EVALUATIONS, **options)
    losses: list[float] = []

    def evaluate() -> Any:
        if losses and problem.goal is not None and losses[-1] <= problem.goal:
            raise StopIteration
        optimizer.zero_grad()
        loss = problem.in_torch(x, y, *weights)
        loss.backward()
        losses.append(loss.item())
        return loss

    with contextlib.suppress(StopIteration):
        optimizer.step(evaluate)
    return losses


def evaluations_in_weft(problem: Problem, goal: float) -> int:
    double = lbann.DataType.DOUBLE
    initializers = [lbann.ValueInitializer(values_d=each.flatten("F")) for each in problem.start]
    weights = [lbann.Weights(initializer=each, datatype=double) for each in initializers]
    loss = problem.in_weft(lbann.Input(data_field="samples"), lbann.Input(data_field="responses"), *weights)
    model = lbann.Model(0, layers=loss, objective_function=loss, callbacks=[lbann.CallbackPrint()])
    for layer in model.layers:
        layer.datatype = double
    trainer = lbann.Trainer(len(problem.x), lbfgs={"max_evaluations": MOST_EVALUATIONS, "iterations_per_epoch": 1})
    data = weft.Data(problem.x.astype(np.float32), responses=problem.y.astype(np.float32))
    with contextlib.redirect_stdout(io.StringIO()) as log, contextlib.redirect_stderr(io.StringIO()):
        result = weft.train(model, data, trainer=trainer, device="cpu", threads=1)
    counts = re.findall(r"(\d+) evaluation", log.getvalue())
    return next(int(count) for count, epoch in zip(counts, result.training, strict=True) if epoch.objective <= goal)


def main() -> None:
    torch.set_num_threads(1)
    print("| Problem | weft | PyTorch | Ratio |\n|---|---:|---:|---:|")
    worst = 0.0
    for name, make in PROBLEMS.items():
        ours = theirs = 0
        for seed in range(INSTANCES):
            problem = make(np.random.default_rng(seed))
            losses = losses_in_torch(problem)
            goal = min(losses) + 1e-10 if problem.goal is None else problem.goal
            theirs += next(count for count, loss in enumerate(losses, 1) if loss <= goal)
            ours += evaluations_in_weft(problem, goal)
        print(f"| {name} | {ours} | {theirs} | {ours / theirs:.2f} |", flush=True)
        worst = max(worst, ours / theirs)
    if worst > MOST_RATIO:
        sys.exit(f"weft should need at most {MOST_RATIO} times PyTorch's evaluations")


if __name__ == "__main__":
    main()
