#!/usr/bin/env python3
"""Times a training step in weft and in PyTorch, in strict fp32, and prints a Markdown table.

PyTorch runs eagerly on the CPU, and as a replayed CUDA graph on the GPU. The batch is already on the device, and the
time is the median of five blocks of steps. Both sides use the cores that this process may run on.
"""

import argparse
import json
import math
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from workloads import CLASSES, WORKLOADS, Workload

BLOCKS = 5
BLOCK_SECONDS = 0.2
WARM_UP_STEPS = 3

Step = Callable[[], None]


@dataclass(frozen=True)
class WeftResult:
    ms_per_step: float
    setup_s: float
    peak_bytes: int


def time_weft(weft: Path, experiment: Path, device: str) -> WeftResult:
    # Paths inside an experiment are relative to the working directory.
    command = [str(weft.resolve()), "bench", experiment.name, f"--device={device}", "--json"]
    done = subprocess.run(command, cwd=experiment.parent, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"error: weft bench ended with status {done.returncode} on {experiment}")
    report = json.loads(done.stdout)
    return WeftResult(report["ms_per_step"], report["setup_s"], report["peak_bytes"])


def configure_torch() -> None:
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    # Gradients vanish along a long recurrence, and denormal numbers would then slow the CPU many times over.
    torch.set_flush_denormal(True)


def training_step(workload: Workload, device: str) -> Step:
    model = workload.model().to(device)
    optimizer = workload.optimizer(model.parameters(), device == "cuda")
    samples = torch.randn(workload.batch_shape, device=device)
    labels = torch.randint(CLASSES, (len(samples),), device=device)

    def step() -> None:
        optimizer.zero_grad(set_to_none=True)
        torch.autograd.backward(torch.nn.functional.cross_entropy(model(samples), labels))
        optimizer.step()

    return step


class GraphedStep:
    """A step replayed as a CUDA graph."""

    def __init__(self, step: Step) -> None:
        self._step = step  # It owns the weights, the optimizer's state and the batch, whose addresses the graph holds.
        # Tuning and lazy allocation must happen before the capture, and not on the default stream.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_STEPS):
                step()
        torch.cuda.current_stream().wait_stream(stream)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=stream):
            step()

    def __call__(self) -> None:
        self._graph.replay()


def seconds_per_step(step: Step, steps: int, device: str) -> float:
    synchronize = torch.cuda.synchronize if device == "cuda" else torch.cpu.synchronize
    synchronize()
    start = time.perf_counter()
    for _ in range(steps):
        step()
    synchronize()
    return (time.perf_counter() - start) / steps


def time_torch(workload: Workload, device: str) -> float:
    """Milliseconds per step."""
    step = training_step(workload, device)
    if device == "cuda":
        step = GraphedStep(step)
    seconds_per_step(step, WARM_UP_STEPS, device)
    steps = math.ceil(BLOCK_SECONDS / seconds_per_step(step, WARM_UP_STEPS, device))
    return 1000 * statistics.median(seconds_per_step(step, steps, device) for _ in range(BLOCKS))


def describe_machine(device: str) -> str:
    peer = f"PyTorch {torch.__version__}"
    if device == "cuda":
        libraries = f"CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"
        return f"{torch.cuda.get_device_name()}; {peer} as a CUDA graph, with {libraries}"
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return (
        f"{model[1] if model else platform.machine()}, {cores} cores; {peer} eager, {torch.get_num_threads()} threads"
    )


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(WORKLOADS)}; by default, all")
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--weft", type=Path, metavar="PATH", help="the weft executable")
    parser.add_argument("--workloads", type=Path, metavar="DIR", help="the folder that holds NAME/experiment.prototext")
    parser.add_argument("--peer-only", action="store_true", help="time PyTorch alone")
    args = parser.parse_intermixed_args()
    args.names = args.names or list(WORKLOADS)
    if unknown := [name for name in args.names if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]}; the choices are {', '.join(WORKLOADS)}")
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    if not args.peer_only:
        if args.weft is None or args.workloads is None:
            parser.error("--weft and --workloads are required without --peer-only")
        for file in [args.weft, *(experiment_file(args.workloads, name) for name in args.names)]:
            if not file.is_file():
                parser.error(f"there is no file {file}")
    return args


def experiment_file(workloads: Path, name: str) -> Path:
    return workloads / name / "experiment.prototext"


def main() -> None:
    args = parse_arguments()
    configure_torch()
    # weft goes first, while PyTorch holds no GPU context and has no threads spinning.
    names = [] if args.peer_only else args.names
    results = {name: time_weft(args.weft, experiment_file(args.workloads, name), args.device) for name in names}

    columns = ["PyTorch (ms)", *(["weft (ms)", "Speed-up", "weft set-up (s)", "weft peak (MiB)"] if results else [])]
    print_row("Workload", *columns)
    print_row("---", *["---:"] * len(columns))
    for name in args.names:
        peer_ms = time_torch(WORKLOADS[name], args.device)
        cells = [f"`{name}`", f"{peer_ms:.3f}"]
        if weft := results.get(name):
            cells += [f"{weft.ms_per_step:.3f}", f"{peer_ms / weft.ms_per_step:.2f}x"]
            cells += [f"{weft.setup_s:.2f}", f"{weft.peak_bytes / 2**20:.0f}"]
        print_row(*cells)
    print(f"\nOne training step in fp32. {describe_machine(args.device)}.")


if __name__ == "__main__":
    main()
