#!/usr/bin/env python3
"""Times a training step of each layer on the CPU, in weft and in eager PyTorch, and prints a Markdown table.

Each input is trainable weights plus a little of the data, so that the layer's backward pass runs and differs by sample.
The loss is the squared length of the output and of the first input. The step of `identity` shows what all that costs,
and the last column takes it off both sides, for inputs of its size and where enough is left to measure.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from common import median_seconds
from layer_cases import CASES, Case

BATCH, NOISE, RATE = 32, 0.01, 1e-20


def weights_layer(name: str, dims: tuple[int, ...], low: float, high: float, settings: str = "") -> str:
    initializer = f"initializer {{ uniform_initializer {{ min: {low} max: {high} }} }}"
    return f"""weights {{ name: "{name}_weights" {initializer} {settings} }}
        layer {{ name: "{name}" weights: "{name}_weights" weights_layer {{ dims: {list(dims)} }} }}"""


def experiment(case: Case) -> str:
    parts, parents = [], [f"x{i}" for i in range(case.inputs)]
    for name in parents:
        parts.append(weights_layer(f"own_{name}", case.dims, *case.values))
        mix = f"weighted_sum {{ scaling_factors: [1, {NOISE}] }}"
        parts.append(f'layer {{ name: "{name}" parents: ["own_{name}", "data"] {mix} }}')
    if case.indices:
        parts.append(weights_layer("indices", case.indices[0], 0, case.indices[1], "optimizer { no_optimizer {} }"))
    terms = ["y", *parents[:1]]
    parts += [f'layer {{ name: "{name}_loss" parents: "{name}" l2_norm2 {{}} }}' for name in terms]
    objective = " ".join(f'layer_term {{ layer: "{name}_loss" }}' for name in terms)
    return f"""model {{
          num_epochs: 1 objective_function {{ {objective} }}
          layer {{ name: "data" input {{ data_field: "samples" }} }} {" ".join(parts)}
          layer {{ name: "y" parents: {json.dumps(parents + ["indices"] * bool(case.indices))} {case.layer} }}
        }}
        data_reader {{ reader {{ name: "synthetic" role: "train" num_samples: {BATCH} fraction_of_data_to_use: 1
          synth_dimensions: "{" ".join(map(str, case.dims))}" }} }}
        trainer {{ mini_batch_size: {BATCH} }} optimizer {{ sgd {{ learn_rate: {RATE} }} }}"""


def milliseconds_in_weft(case: Case, weft: Path) -> float | None:
    with tempfile.NamedTemporaryFile("w", suffix=".prototext") as file:
        file.write(experiment(case))
        file.flush()
        command = [str(weft), "bench", file.name, "--device=cpu", "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stderr, file=sys.stderr)
        return None
    return float(json.loads(done.stdout)["ms_per_step"])


def milliseconds_in_torch(case: Case) -> float:
    data = torch.randn(BATCH, *case.dims)
    own = [torch.empty(case.dims).uniform_(*case.values).requires_grad_() for _ in range(case.inputs)]
    indices = [torch.randint(case.indices[1], case.indices[0]).expand(BATCH, -1)] if case.indices else []
    optimizer = torch.optim.SGD([*own, *getattr(case.peer, "parameters", list)()], lr=RATE, fused=True)

    def step() -> None:
        optimizer.zero_grad(set_to_none=True)
        inputs = [torch.add(weights, data, alpha=NOISE) for weights in own]
        terms = [value.square().sum() for value in [case.peer(*inputs, *indices), *inputs[:1]]]
        (torch.stack(terms).sum() / BATCH).backward()
        optimizer.step()

    step()
    return 1000 * median_seconds(step, lambda: None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default all of " + ", ".join(CASES))
    parser.add_argument("--weft", type=Path, default=Path("build/bin/weft"), help="the weft executable")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in CASES]:
        parser.error(f"there is no layer {unknown[0]}")
    print("| Layer | PyTorch (ms) | weft (ms) | Speed-up | Less `identity` |\n|---|---:|---:|---:|---:|")
    our_base, their_base = milliseconds_in_weft(CASES["identity"], args.weft), milliseconds_in_torch(CASES["identity"])
    has_failed = False
    for name in args.names or CASES:
        case = CASES[name]
        ours, theirs = milliseconds_in_weft(case, args.weft), milliseconds_in_torch(case)
        cells = "- | - | -"
        if ours is not None and our_base is not None:
            our_own, their_own = ours - our_base, theirs - their_base
            is_comparable = math.prod(case.dims) == math.prod(CASES["identity"].dims) and case.inputs > 0
            is_clear = is_comparable and min(our_own, their_own) > 0 and max(our_own, their_own) >= 1
            cells = f"{ours:.2f} | {theirs / ours:.2f}x | " + (f"{their_own / our_own:.2f}x" if is_clear else "-")
        print(f"| `{name}` | {theirs:.2f} | {cells} |", flush=True)
        has_failed |= ours is None
    sys.exit(1 if has_failed else 0)


if __name__ == "__main__":
    main()
