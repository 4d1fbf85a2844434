"""The speed workloads in JAX, as functions that ask for their weights as they go. Images have their channels last."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from common import HIDDEN, VOCABULARY

Array = Any
# Gives the model's next weights, from their shape and the deviation of their initial values around a mean.
Weights = Callable[[tuple[int, ...], float, float], Array]


def matrix(weights: Weights, *shape: int) -> Array:
    return weights(shape, 1 / math.sqrt(math.prod(shape[:-1])), 0)


def bias(weights: Weights, x: Array) -> Array:
    return x + weights(x.shape[-1:], 0, 0)


def dense(weights: Weights, x: Array, size: int) -> Array:
    return bias(weights, x @ matrix(weights, x.shape[-1], size))


def convolve(
    weights: Weights,
    x: Array,
    channels: int,
    size: int,
    stride: int = 1,
    groups: int = 1,
    gap: int = 1,
    pads: bool = True,
) -> Array:
    axes = "DHW"[5 - x.ndim :]
    kernel = matrix(weights, *[size] * len(axes), x.shape[-1] // groups, channels)
    padding = size // 2 * gap if pads else 0
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        [stride] * len(axes),
        [(padding, padding)] * len(axes),
        rhs_dilation=[gap] * len(axes),
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        feature_group_count=groups,
    )


def max_pool(x: Array, size: int = 2, padding: int = 0) -> Array:
    inner = x.ndim - 2
    pads = [(0, 0), *[(padding, padding)] * inner, (0, 0)]
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, *[size] * inner, 1), (1, *[2] * inner, 1), pads)


def normalize(weights: Weights, x: Array, axes: tuple[int, ...] = (-1,)) -> Array:
    centered = x - x.mean(axes, keepdims=True)
    normalized = centered * jax.lax.rsqrt(jnp.square(centered).mean(axes, keepdims=True) + 1e-5)
    return bias(weights, normalized * weights(x.shape[-1:], 0, 1))


def normalized(weights: Weights, x: Array, channels: int, size: int, stride: int = 1, groups: int = 1) -> Array:
    return normalize(weights, convolve(weights, x, channels, size, stride, groups), (0, 1, 2))


def activated(weights: Weights, x: Array, channels: int, size: int, stride: int = 1, groups: int = 1) -> Array:
    return jax.nn.relu(normalized(weights, x, channels, size, stride, groups))


def perceptron(weights: Weights, x: Array, sizes: list[int], activation: Callable[[Array], Array]) -> Array:
    for size in sizes[:-1]:
        x = activation(dense(weights, x, size))
    return dense(weights, x, sizes[-1])


def lenet(weights: Weights, x: Array) -> Array:
    x = jnp.moveaxis(x, 1, -1)
    for channels in [6, 16]:
        x = max_pool(jax.nn.relu(bias(weights, convolve(weights, x, channels, 5, pads=False))))
    return perceptron(weights, x.reshape(len(x), -1), [120, 84, 10], jax.nn.relu)


def recurrence(weights: Weights, x: Array, cell: Callable[..., tuple[Array, ...]], gates: int, states: int) -> Array:
    """Its input product is hoisted, and on a GPU its scan is unrolled."""
    inputs = dense(weights, x.transpose(1, 0, 2), gates * HIDDEN)
    recurrent, offset = matrix(weights, HIDDEN, gates * HIDDEN), weights((gates * HIDDEN,), 0, 0)

    def advance(state: tuple[Array, ...], from_input: Array) -> tuple[tuple[Array, ...], None]:
        return cell(from_input, state[0] @ recurrent + offset, *state), None

    initial = (jnp.zeros((len(x), HIDDEN)),) * states
    final, _ = jax.lax.scan(advance, initial, inputs, unroll=jax.default_backend() != "cpu")
    return dense(weights, final[0], 10)


def lstm_cell(from_input: Array, from_output: Array, _output: Array, memory: Array) -> tuple[Array, ...]:
    candidate, forget, admit, emit = jnp.split(from_input + from_output, 4, axis=1)
    memory = jax.nn.sigmoid(forget) * memory + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
    return jax.nn.sigmoid(emit) * jnp.tanh(memory), memory


def gru_cell(from_input: Array, from_output: Array, output: Array) -> tuple[Array, ...]:
    x_reset, x_update, x_new = jnp.split(from_input, 3, axis=1)
    h_reset, h_update, h_new = jnp.split(from_output, 3, axis=1)
    update = jax.nn.sigmoid(x_update + h_update)
    return ((1 - update) * jnp.tanh(x_new + jax.nn.sigmoid(x_reset + h_reset) * h_new) + update * output,)


def resnet50(weights: Weights, x: Array) -> Array:
    x = max_pool(activated(weights, jnp.moveaxis(x, 1, -1), 64, 7, 2), 3, 1)
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            change = activated(weights, activated(weights, x, width, 1), width, 3, stride)
            shortcut = normalized(weights, x, 4 * width, 1, stride) if block == 0 else x
            x = jax.nn.relu(normalized(weights, change, 4 * width, 1) + shortcut)
    return dense(weights, x.mean((1, 2)), 1000)


def transformer(weights: Weights, tokens: Array) -> Array:
    width = 512
    x = weights((VOCABULARY, width), 1, 0)[tokens]
    for _ in range(6):
        q, k, v = jnp.split(dense(weights, normalize(weights, x), 3 * width).reshape(*tokens.shape, 24, -1), 3, axis=2)
        x = x + dense(weights, jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape), width)
        x = x + perceptron(weights, normalize(weights, x), [4 * width, width], jax.nn.gelu)
    return dense(weights, normalize(weights, x), VOCABULARY)


def unet(weights: Weights, x: Array) -> Array:
    def twice(y: Array, channels: int) -> Array:
        return activated(weights, activated(weights, y, channels, 3), channels, 3)

    def up(y: Array, skipped: Array, channels: int) -> Array:
        y = jax.lax.conv_transpose(y, matrix(weights, 2, 2, y.shape[-1], channels), (2, 2), "VALID")
        return twice(jnp.concatenate([bias(weights, y), skipped], -1), channels)

    top = twice(jnp.moveaxis(x, 1, -1), 16)
    middle = twice(max_pool(top), 32)
    return dense(weights, up(up(twice(max_pool(middle), 64), middle, 32), top, 16), 1)


def mobilenet(weights: Weights, x: Array) -> Array:
    x = activated(weights, jnp.moveaxis(x, 1, -1), 16, 3, 2)
    for outputs, stride in [(24, 2), (24, 1), (32, 2), (32, 1)]:
        wide = 6 * x.shape[-1]
        change = normalized(
            weights, activated(weights, activated(weights, x, wide, 1), wide, 3, stride, wide), outputs, 1
        )
        x = x + change if stride == 1 else change
    return dense(weights, x.mean((1, 2)), 10)


def gcn(weights: Weights, sample: Array) -> Array:
    adjacency, x = sample[..., :64], sample[..., 64:]
    for size in [64, 64, 16]:
        x = jax.nn.relu(adjacency @ (x @ weights((x.shape[-1], size), 0.02, 0)))
    return dense(weights, x.reshape(len(x), -1), 2)


def volume(weights: Weights, x: Array) -> Array:
    x = jnp.moveaxis(x, 1, -1)
    for channels in [16, 32, 64]:
        x = max_pool(jax.nn.relu(bias(weights, convolve(weights, x, channels, 3))))
    return dense(weights, x.reshape(len(x), -1), 4)


def dilated(weights: Weights, x: Array) -> Array:
    x = dense(weights, jnp.moveaxis(x, 1, -1), 64)
    for gap in [1, 2, 4, 8, 16]:
        x = x + jax.nn.relu(bias(weights, convolve(weights, x, 64, 3, gap=gap)))
    return dense(weights, x.mean(1), 4)


def spectral_convolution(weights: Weights, x: Array, modes: int) -> Array:
    width = x.shape[-1]
    real, imaginary = weights((2, 2 * modes, modes, width, width), 1 / math.sqrt(2 * width), 0)
    spectrum = jnp.fft.rfft2(x, axes=(1, 2))[:, :, :modes]
    kept = jnp.concatenate([spectrum[:, :modes], spectrum[:, -modes:]], 1)
    mixed = jnp.einsum("bxyi,xyio->bxyo", kept, jax.lax.complex(real, imaginary))
    gap = jnp.zeros((len(x), x.shape[1] - 2 * modes, modes, width), mixed.dtype)
    return jnp.fft.irfft2(jnp.concatenate([mixed[:, :modes], gap, mixed[:, modes:]], 1), x.shape[1:3], axes=(1, 2))


def fno(weights: Weights, x: Array) -> Array:
    def gelu(y: Array) -> Array:
        return jax.nn.gelu(y, approximate=False)

    x = dense(weights, jnp.moveaxis(x, 1, -1), 32)
    for block in range(4):
        x = spectral_convolution(weights, x, 12) + dense(weights, x, 32)
        x = gelu(x) if block < 3 else x
    return perceptron(weights, x, [128, 1], gelu)


def mixer(weights: Weights, x: Array) -> Array:
    for _ in range(4):
        x = x + perceptron(weights, normalize(weights, x).swapaxes(1, 2), [128, 64], jax.nn.gelu).swapaxes(1, 2)
        x = x + perceptron(weights, normalize(weights, x), [256, 128], jax.nn.gelu)
    return dense(weights, x.mean(2), 4)


def pinn(weights: Weights, points: Array) -> Array:
    sizes = [2, 64, 64, 64, 64, 1]
    layers = [(matrix(weights, *shape), weights(shape[1:], 0, 0)) for shape in itertools.pairwise(sizes)]

    def network(x: Array) -> Array:
        for w, b in layers[:-1]:
            x = jnp.tanh(x @ w + b)
        return (x @ layers[-1][0] + layers[-1][1])[:, 0]

    def along(function: Callable[[Array], Array], axis: int) -> Callable[[Array], Array]:
        return lambda x: jax.jvp(function, (x,), (jnp.zeros_like(x).at[:, axis].set(1),))[1]

    u_x = along(network, 0)
    return along(network, 1)(points) + network(points) * u_x(points) - 0.01 * along(u_x, 0)(points)


def force_field(weights: Weights, positions: Array) -> Array:
    def energy(at: Array) -> Array:
        distances = jnp.sqrt(jnp.square(at[:, :, None] - at[:, None]).sum(-1, keepdims=True) + 0.01)
        bells = jnp.exp(-jnp.square(distances - weights((16,), 1, 0)))
        atoms = weights((1, 21, 64), 1, 0)
        for _ in range(3):
            heard = perceptron(weights, bells, [64, 64], jax.nn.softplus) * dense(weights, atoms, 64)[:, None]
            atoms = atoms + perceptron(weights, heard.mean(2), [64, 64], jax.nn.softplus)
        return perceptron(weights, atoms, [32, 1], jax.nn.softplus).sum()

    return jax.grad(energy)(positions)


MODELS: dict[str, Callable[[Weights, Array], Array]] = {
    "mlp": lambda weights, x: perceptron(weights, x, [1024, 1024, 10], jax.nn.relu),
    "lenet": lenet,
    "lstm": lambda weights, x: recurrence(weights, x, lstm_cell, gates=4, states=2),
    "gru": lambda weights, x: recurrence(weights, x, gru_cell, gates=3, states=1),
    "resnet50": resnet50,
    "transformer": transformer,
    "unet": unet,
    "mobilenet": mobilenet,
    "gcn": gcn,
    "surrogate": lambda weights, x: perceptron(weights, x, [64, 64, 64, 4], jnp.tanh),
    "volume": volume,
    "dilated": dilated,
    "fno": fno,
    "mixer": mixer,
    "double": lambda weights, x: perceptron(weights, x, [256, 256, 256, 4], jnp.tanh),
    "pinn": pinn,
    "force_field": force_field,
}
