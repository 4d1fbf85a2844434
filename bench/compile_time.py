#!/usr/bin/env python3
"""Times `weft plan` on graphs of 10,000 and 100,000 layers, and prints a Markdown table.

The time runs from reading the file to the finished plan of a training step, with the source of its kernels.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

WIDTH = 16
SIZES = (10_000, 100_000)
CELL_LAYERS = 4
STEPS = 25  # So the larger size has 1,000 recurrences.


def layer(name: str, parents: list[str], body: str) -> str:
    listed = " ".join(f'parents: "{parent}"' for parent in parents)
    return f'layer {{ name: "{name}" {listed} {body} }}'


def dense(name: str, parent: str, weights: str = "") -> str:
    shared = f'weights: "{weights}_matrix" weights: "{weights}_bias" ' if weights else ""
    return layer(name, [parent], f"{shared}fully_connected {{ num_neurons: {WIDTH} has_bias: true }}")


def cell(name: str, state: str, steps: int) -> Iterator[str]:
    """A cell of four layers, unrolled over shared weights. Its last state is the layer `name`."""
    yield f'weights {{ name: "{name}_matrix" }} weights {{ name: "{name}_bias" }}'
    for i in range(steps):
        output = name if i == steps - 1 else f"{name}_state{i}"
        yield dense(f"{name}_product{i}", state, name)
        yield layer(f"{name}_gate{i}", [f"{name}_product{i}"], "elu {}")
        yield layer(f"{name}_sum{i}", [f"{name}_gate{i}", state], "sum {}")
        yield layer(output, [f"{name}_sum{i}"], "relu {}")
        state = output


def recurrence(count: int) -> Iterator[str]:
    yield from cell("last", "x0", count // CELL_LAYERS)


def parallel_recurrences(count: int) -> Iterator[str]:
    names = [f"cell{i}" for i in range(count // (CELL_LAYERS * STEPS))]
    for name in names:
        yield from cell(name, "x0", STEPS)
    yield layer("last", names, "sum {}")


def serial_recurrences(count: int) -> Iterator[str]:
    state = "x0"
    for i in range(count // (CELL_LAYERS * STEPS)):
        yield from cell(f"cell{i}", state, STEPS)
        state = f"cell{i}"
    yield layer("last", [state], "identity {}")


def perceptron(count: int) -> Iterator[str]:
    """Every other layer has weights of its own, and nothing repeats."""
    for i in range(count // 2):
        yield dense(f"product{i}", f"x{i}")
        yield layer(f"x{i + 1}", [f"product{i}"], "relu {}")
    yield layer("last", [f"x{count // 2}"], "identity {}")


GRAPHS: dict[str, Callable[[int], Iterator[str]]] = {
    "one recurrence": recurrence,
    "recurrences side by side": parallel_recurrences,
    "recurrences in series": serial_recurrences,
    "perceptron": perceptron,
}


def experiment(layers: Iterator[str]) -> str:
    body = "\n".join(layers)
    return f"""model {{
num_epochs: 1
{layer("x0", [], 'input { data_field: "samples" }')}
{body}
{layer("loss", ["last"], "l2_norm2 {}")}
objective_function {{ layer_term {{ layer: "loss" }} }}
}}
data_reader {{ reader {{ name: "synthetic" role: "train" num_samples: 8 synth_dimensions: "{WIDTH}"
  fraction_of_data_to_use: 1 }} }}
trainer {{ mini_batch_size: 8 }}
optimizer {{ sgd {{ learn_rate: 0.01 momentum: 0.9 }} }}
"""


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds, and the most MiB that were resident."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"error: {' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--weft", type=Path, default=Path("build/bin/weft"), help="the weft executable")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda", help="needs no GPU")
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16"], default="tf32")
    args = parser.parse_args()
    if not args.weft.is_file():
        parser.error(f"there is no file {args.weft}")
    command = [str(args.weft.resolve()), "plan", "--json", f"--device={args.device}", f"--precision={args.precision}"]

    print(f"| Graph | {SIZES[0]:,} layers (s) | {SIZES[1]:,} layers (s) | Ratio | Memory (MiB) |")
    print("|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "experiment.prototext"
        for name, layers in GRAPHS.items():
            results = []
            for count in SIZES:
                file.write_text(experiment(layers(count)))
                results.append(measure([*command, str(file)]))
            (small, _), (large, memory) = results
            print(f"| {name} | {small:.2f} | {large:.2f} | {large / small:.1f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
