"""Times one of the four small workloads in JAX, and prints the result as JSON.

The whole step is one jitted function that updates its state in place. A recurrence has its input product hoisted, and
on a GPU its scan unrolled.
"""

import math
import os
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
from common import HIDDEN, WORKLOADS, peer_arguments, report

Array = Any
Layers = list[tuple[Array, Array]]  # The matrix or kernel of each, and its bias.


def dense(x: Array, layer: tuple[Array, Array]) -> Array:
    return x @ layer[0] + layer[1]


def mlp(layers: Layers, x: Array) -> Array:
    for layer in layers[:-1]:
        x = jax.nn.relu(dense(x, layer))
    return dense(x, layers[-1])


def lenet(layers: Layers, x: Array) -> Array:
    x = x.transpose(0, 2, 3, 1)
    for kernel, bias in layers[:2]:
        x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        x = jax.lax.reduce_window(jax.nn.relu(x + bias), -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return mlp(layers[2:], x.reshape(len(x), -1))


def recurrence(cell: Callable[..., tuple[Array, ...]], states: int, layers: Layers, x: Array) -> Array:
    def advance(state: tuple[Array, ...], from_input: Array) -> tuple[tuple[Array, ...], None]:
        return cell(from_input, dense(state[0], layers[1]), *state), None

    initial = (jnp.zeros((len(x), HIDDEN)),) * states
    inputs = dense(x.transpose(1, 0, 2), layers[0])
    final, _ = jax.lax.scan(advance, initial, inputs, unroll=jax.default_backend() != "cpu")
    return dense(final[0], layers[2])


def lstm_cell(from_input: Array, from_output: Array, _output: Array, memory: Array) -> tuple[Array, ...]:
    candidate, forget, admit, emit = jnp.split(from_input + from_output, 4, axis=1)
    memory = jax.nn.sigmoid(forget) * memory + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
    return jax.nn.sigmoid(emit) * jnp.tanh(memory), memory


def gru_cell(from_input: Array, from_output: Array, output: Array) -> tuple[Array, ...]:
    x_reset, x_update, x_new = jnp.split(from_input, 3, axis=1)
    h_reset, h_update, h_new = jnp.split(from_output, 3, axis=1)
    update = jax.nn.sigmoid(x_update + h_update)
    return ((1 - update) * jnp.tanh(x_new + jax.nn.sigmoid(x_reset + h_reset) * h_new) + update * output,)


# The function from layers and samples to logits, and the shape of each layer's matrix or kernel.
MODELS: dict[str, tuple[Callable[[Layers, Array], Array], list[tuple[int, ...]]]] = {
    "mlp": (mlp, [(784, 1024), (1024, 1024), (1024, 10)]),
    "lenet": (lenet, [(5, 5, 1, 6), (5, 5, 6, 16), (256, 120), (120, 84), (84, 10)]),
    "lstm": (lambda *both: recurrence(lstm_cell, 2, *both), [(128, 4 * HIDDEN), (HIDDEN, 4 * HIDDEN), (HIDDEN, 10)]),
    "gru": (lambda *both: recurrence(gru_cell, 1, *both), [(128, 3 * HIDDEN), (HIDDEN, 3 * HIDDEN), (HIDDEN, 10)]),
}


def sgd(weights: Layers, gradients: Layers, state: Any) -> tuple[Layers, Any]:
    velocity = jax.tree.map(lambda v, g: 0.9 * v + g, state, gradients)
    return jax.tree.map(lambda w, v: w - 0.01 * v, weights, velocity), velocity


def adam(weights: Layers, gradients: Layers, state: Any) -> tuple[Layers, Any]:
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state[0], gradients)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, state[1], gradients)
    count = state[2] + 1
    rate = 0.001 * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    weights = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), weights, first, second)
    return weights, (first, second, count)


def main() -> None:
    args = peer_arguments(__doc__, ["jit"])
    jax.config.update("jax_platforms", args.device)
    jax.config.update(
        "jax_default_matmul_precision", {"fp32": "highest", "tf32": "high"}.get(args.precision, "bfloat16")
    )
    jnp.zeros(1).block_until_ready()  # Set-up is counted from after the context exists.
    start = time.perf_counter()

    workload, (model, shapes) = WORKLOADS[args.name], MODELS[args.name]
    keys = iter(jax.random.split(jax.random.key(0), len(shapes) + 2))
    samples = jax.random.normal(next(keys), workload.batch_shape)
    labels = jax.nn.one_hot(jax.random.randint(next(keys), samples.shape[:1], 0, workload.classes), workload.classes)
    layers = [(jax.random.normal(next(keys), s) / math.sqrt(math.prod(s[:-1])), jnp.zeros(s[-1])) for s in shapes]

    def zeros() -> Any:
        return jax.tree.map(jnp.zeros_like, layers)

    def train(weights: Layers, moments: Any, x: Array, targets: Array) -> tuple[Layers, Any]:
        gradients = jax.grad(lambda w: -jnp.sum(targets * jax.nn.log_softmax(model(w, x))) / len(x))(weights)
        return (adam if workload.uses_adam else sgd)(weights, gradients, moments)

    state = layers, (zeros(), zeros(), jnp.zeros(())) if workload.uses_adam else zeros()
    compiled = jax.jit(train, donate_argnums=(0, 1)).lower(*state, samples, labels).compile()

    def step() -> None:
        nonlocal state
        state = compiled(*state, samples, labels)

    def peak_bytes() -> int | None:
        return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")

    report(step, lambda: jax.block_until_ready(state), start, peak_bytes, f"JAX {jax.__version__}")


if __name__ == "__main__":
    main()
