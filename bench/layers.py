#!/usr/bin/env python3
"""Times each layer's forward and backward pass on the CPU, in weft and in eager PyTorch, and prints a Markdown table.

PyTorch runs the layer alone. weft compiles whole steps, so its time is that of a step with the layer, less that of the
step without it. There each input is trainable weights plus a little of the data, so that the backward pass runs and
differs by sample. The loss is the squared length of the inputs and of the output, which is charged to weft.
"""

import argparse
import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from common import median_seconds
from layer_cases import CASES, SETTING, Case

BATCH, NOISE, RATE = 32, 0.01, 1e-20


def weights_layer(name: str, dims: tuple[int, ...], low: float, high: float, settings: str = "") -> str:
    initializer = f"initializer {{ uniform_initializer {{ min: {low} max: {high} }} }}"
    return f"""weights {{ name: "{name}_weights" {initializer} {settings} }}
        layer {{ name: "{name}" weights: "{name}_weights" weights_layer {{ dims: {list(dims)} }} }}"""


def experiment(case: Case, has_layer: bool) -> str:
    parts, parents = [], [f"x{i}" for i in range(case.inputs)]
    for name in parents:
        parts.append(weights_layer(f"own_{name}", case.dims, *case.values))
        mix = f"weighted_sum {{ scaling_factors: [1, {NOISE}] }}"
        parts.append(f'layer {{ name: "{name}" parents: ["own_{name}", "data"] {mix} }}')
    if case.indices:
        parts.append(weights_layer("indices", case.indices[0], 0, case.indices[1], "optimizer { no_optimizer {} }"))
    terms = [*parents, "y"] if has_layer else parents or ["data"]
    others = ["indices"] * bool(case.indices) + [f"setting{i}" for i in range(len(case.settings))]
    for i, length in enumerate(case.settings):
        parts.append(f'layer {{ name: "setting{i}" constant {{ value: {SETTING} num_neurons: {length} }} }}')
    if has_layer:
        parts.append(f'layer {{ name: "y" parents: {json.dumps(parents + others)} {case.layer} }}')
    parts += [f'layer {{ name: "{name}_loss" parents: "{name}" l2_norm2 {{}} }}' for name in terms]
    objective = " ".join(f'layer_term {{ layer: "{name}_loss" }}' for name in terms)
    return f"""model {{
          num_epochs: 1 objective_function {{ {objective} }}
          layer {{ name: "data" input {{ data_field: "samples" }} }} {" ".join(parts)}
        }}
        data_reader {{ reader {{ name: "synthetic" role: "train" num_samples: {BATCH} fraction_of_data_to_use: 1
          synth_dimensions: "{" ".join(map(str, case.dims))}" }} }}
        trainer {{ mini_batch_size: {BATCH} }} optimizer {{ sgd {{ learn_rate: {RATE} }} }}"""


@functools.cache
def milliseconds_in_weft(text: str, weft: Path) -> float | None:
    with tempfile.NamedTemporaryFile("w", suffix=".prototext") as file:
        file.write(text)
        file.flush()
        command = [str(weft), "bench", file.name, "--device=cpu", "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stderr, file=sys.stderr)
        return None
    return float(json.loads(done.stdout)["ms_per_step"])


def milliseconds_in_torch(case: Case) -> float:
    inputs = [torch.empty(BATCH, *case.dims).uniform_(*case.values).requires_grad_() for _ in range(case.inputs)]
    indices = [torch.randint(case.indices[1], case.indices[0]).expand(BATCH, -1)] if case.indices else []
    wanted = [*inputs, *getattr(case.peer, "parameters", list)()]
    signal = torch.randn_like(case.peer(*inputs, *indices))

    def step() -> None:
        output = case.peer(*inputs, *indices)
        if output.requires_grad:
            torch.autograd.grad(output, wanted, signal, allow_unused=True)

    step()
    return 1000 * median_seconds(step, lambda: None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default all of " + ", ".join(CASES))
    parser.add_argument("--weft", type=Path, default=Path("build/bin/weft"), help="the weft executable")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in CASES]:
        parser.error(f"there is no layer {unknown[0]}")
    print("| Layer | PyTorch (ms) | weft (ms) | Times PyTorch's |\n|---|---:|---:|---:|")
    has_failed = False
    for name in args.names or CASES:
        case = CASES[name]
        whole, rest = (milliseconds_in_weft(experiment(case, has_layer), args.weft) for has_layer in (True, False))
        theirs, ours = milliseconds_in_torch(case), None if whole is None or rest is None else max(0, whole - rest)
        cells = "- | -" if ours is None else f"{ours:.2f} | {ours / theirs:.2f}"
        print(f"| `{name}` | {theirs:.2f} | {cells} |", flush=True)
        has_failed |= ours is None
    sys.exit(1 if has_failed else 0)


if __name__ == "__main__":
    main()
