"""Times one workload in JAX, and prints the result as JSON.

The whole step is one jitted function that updates its state in place.
"""

import os
import time
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import numpy as np
from common import WORKLOADS, peer_arguments, report
from jax_models import MODELS, Array

Arrays = list[Array]


def sgd(weights: Arrays, gradients: Arrays, state: Any, rate: float) -> tuple[Arrays, Any]:
    velocity = jax.tree.map(lambda v, g: 0.9 * v + g, state, gradients)
    return jax.tree.map(lambda w, v: w - rate * v, weights, velocity), velocity


def adam(weights: Arrays, gradients: Arrays, state: Any, rate: float) -> tuple[Arrays, Any]:
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state[0], gradients)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, state[1], gradients)
    count = state[2] + 1
    rate = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    weights = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), weights, first, second)
    return weights, (first, second, count)


def initial_weights(name: str, samples: Array) -> Arrays:
    draw, weights = np.random.default_rng(0), []

    def create(shape: tuple[int, ...], deviation: float, mean: float) -> Array:
        weights.append(draw.normal(mean, deviation, shape))
        return jnp.zeros(shape)

    jax.eval_shape(lambda x: MODELS[name](create, x), samples)
    return [jnp.asarray(values) for values in weights]


def loss(name: str, weights: Arrays, samples: Array, labels: Array) -> Array:
    remaining = iter(weights)
    output = MODELS[name](lambda *_: next(remaining), samples)
    if WORKLOADS[name].classes == 0:
        return jnp.square(output).sum() / len(samples)
    return -jnp.take_along_axis(jax.nn.log_softmax(output), labels[..., None], -1).mean()


def main() -> None:
    args = peer_arguments(__doc__, ["jit"])
    workload = WORKLOADS[args.name]
    jax.config.update("jax_platforms", args.device)
    jax.config.update("jax_enable_x64", workload.is_double)
    jax.config.update(
        "jax_default_matmul_precision", {"fp32": "highest", "tf32": "high"}.get(args.precision, "bfloat16")
    )
    jnp.zeros(1).block_until_ready()  # Set-up is counted from after the context exists.
    start = time.perf_counter()

    shape, key = workload.shape_on(args.device), jax.random.key(0)
    takes_tokens = args.name == "transformer"
    labels = jax.random.randint(key, shape if takes_tokens else shape[:1], 0, max(workload.classes, 1))
    samples = jnp.roll(labels, 1) if takes_tokens else jax.random.normal(key, shape)
    initial = initial_weights(args.name, samples)

    def zeros() -> Any:
        return jax.tree.map(jnp.zeros_like, initial)

    def train(weights: Arrays, moments: Any, x: Array, targets: Array) -> tuple[Arrays, Any]:
        gradients = jax.grad(lambda trained: loss(args.name, trained, x, targets))(weights)
        return (adam if workload.uses_adam else sgd)(weights, gradients, moments, workload.rate)

    state = initial, (zeros(), zeros(), jnp.zeros(())) if workload.uses_adam else zeros()
    compiled = jax.jit(train, donate_argnums=(0, 1)).lower(*state, samples, labels).compile()

    def step() -> None:
        nonlocal state
        state = compiled(*state, samples, labels)

    def peak_bytes() -> int | None:
        return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")

    report(step, lambda: jax.block_until_ready(state), start, peak_bytes, f"JAX {jax.__version__}")


if __name__ == "__main__":
    main()
