#!/usr/bin/env python3
"""Times a training step in weft, PyTorch and JAX, and prints Markdown tables with the ratios.

The batch is already on the device, and a time is the median of five blocks of steps. Each run is a process of its own,
on the cores that this one may use; the first round has empty caches. A peer that is missing, or fails, gets a dash.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from common import IMAGES, RECURRENT, WORKLOADS, Result

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Peer:
    title: str
    module: str
    way: str
    names: tuple[str, ...] = tuple(WORKLOADS)
    devices: tuple[str, ...] = ("cpu", "cuda")


PEERS = [
    Peer("PyTorch eager", "torch", "eager"),
    Peer("The same, channels first", "torch", "channels_first", IMAGES, ("cpu",)),
    Peer("PyTorch graph", "torch", "graph", devices=("cuda",)),
    Peer("torch.compile", "torch", "compile"),
    Peer("nn.LSTM, nn.GRU", "torch", "rnn", RECURRENT),
    Peer("JAX", "jax", "jit"),
]
BASELINES = {"Over PyTorch's best": ("torch",), "Over the best": ("torch", "jax")}


def run(command: list[str], folder: Path, caches: str) -> Result | None:
    """Nothing if it fails, which it reports."""
    settings = dict.fromkeys(["WEFT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"], caches)
    done = subprocess.run(command, cwd=folder, env=os.environ | settings, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr[-2000:]}", file=sys.stderr)
        return None
    report = json.loads(done.stdout.splitlines()[-1])
    return Result(report["ms_per_step"], report["setup_s"], report["peak_bytes"], report["device"])


def median(results: list[Result]) -> Result:
    """The first run, which had empty caches, with the middle time of all."""
    return replace(results[0], ms_per_step=sorted(result.ms_per_step for result in results)[len(results) // 2])


@dataclass(frozen=True)
class Row:
    name: str
    precision: str
    weft: Result
    warm_setup_s: float
    peers: dict[Peer, Result]

    def speed_up(self, modules: tuple[str, ...]) -> float | None:
        """Over the fastest peer of these packages."""
        times = [result.ms_per_step for peer, result in self.peers.items() if peer.module in modules]
        return min(times) / self.weft.ms_per_step if times else None


def measure(name: str, args: argparse.Namespace, workloads: Path) -> Row:
    precision = args.precision or (WORKLOADS[name].gpu_precision if args.device == "cuda" else "fp32")
    flags = [f"--device={args.device}", f"--precision={precision}"]
    peers = [p for p in PEERS if name in p.names and args.device in p.devices and importlib.util.find_spec(p.module)]
    peers = [peer for peer in peers if peer.way not in args.skip]
    of_weft: list[Result] = []
    of_peers: dict[Peer, list[Result]] = {}
    with tempfile.TemporaryDirectory() as caches:

        def run_weft() -> Result:
            # Paths inside an experiment are relative to the working directory.
            command = [str(args.weft), "bench", "experiment.prototext", "--json", *flags]
            command += ["--set", f"trainer.mini_batch_size={WORKLOADS[name].shape_on(args.device)[0]}"]
            return run(command, workloads / name, f"{caches}/weft") or sys.exit("error: weft failed")

        for _ in range(args.rounds):
            of_weft.append(run_weft())
            for peer in peers:
                command = [sys.executable, "-B", f"{peer.module}_peer.py", name, f"--way={peer.way}", *flags]
                if result := run(command, HERE, f"{caches}/{peer.way}"):
                    of_peers.setdefault(peer, []).append(result)
        warm = run_weft()
    return Row(name, precision, median(of_weft), warm.setup_s, {p: median(rs) for p, rs in of_peers.items()})


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in [header, ["---", *["---:"] * (len(header) - 1)], *rows]:
        print("|", " | ".join(cells), "|")
    print()


def ratio_text(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def geometric_mean(ratios: list[float | None]) -> float | None:
    known = [ratio for ratio in ratios if ratio is not None]
    return statistics.geometric_mean(known) if len(known) == len(ratios) else None


def mebibytes(result: Result | None) -> str:
    return f"{result.peak_bytes / 2**20:,.0f}" if result and result.peak_bytes else "-"


def print_results(rows: list[Row], device: str) -> None:
    peers = [peer for peer in PEERS if device in peer.devices]
    times, costs = [], []
    for row in rows:
        best = min(row.peers.values(), key=lambda result: result.ms_per_step, default=None)
        cells = [f"{row.peers[peer].ms_per_step:.4g}" if peer in row.peers else "-" for peer in peers]
        ratios = [ratio_text(row.speed_up(modules)) for modules in BASELINES.values()]
        times.append([f"`{row.name}`", row.precision, *cells, f"{row.weft.ms_per_step:.4g}", *ratios])
        setups = [f"{best.setup_s:.1f}" if best else "-", f"{row.weft.setup_s:.1f}", f"{row.warm_setup_s:.1f}"]
        costs.append([f"`{row.name}`", *setups, mebibytes(best), mebibytes(row.weft)])
    means = [ratio_text(geometric_mean([row.speed_up(modules) for row in rows])) for modules in BASELINES.values()]
    times.append(["Geometric mean", *[""] * (len(peers) + 2), *means])
    print_table(["ms per step", "Precision", *(peer.title for peer in peers), "weft", *BASELINES], times)
    print_table(["", "Best peer's set-up (s)", "weft, cold", "weft, warm", "Best peer (MiB)", "weft (MiB)"], costs)
    versions = sorted({result.device for row in rows for result in row.peers.values()})
    print(f"weft on {rows[0].weft.device}; {', '.join(versions) or 'no peer ran'}.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default all of " + ", ".join(WORKLOADS))
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument(
        "--precision", choices=["fp32", "tf32", "bf16"], help="by default fp32 on the CPU, and on a GPU the workload's"
    )
    parser.add_argument("--weft", type=Path, default=HERE.parent / "build/bin/weft", metavar="PATH")
    parser.add_argument(
        "--workloads",
        type=Path,
        metavar="DIR",
        help="holds NAME/experiment.prototext; by default bench_workloads writes them",
    )
    parser.add_argument("--skip", action="append", default=[], choices=[peer.way for peer in PEERS], help="a peer")
    parser.add_argument("--rounds", type=int, default=1, help="runs of each side, in turn; the median counts")
    args = parser.parse_intermixed_args()
    args.names = args.names or list(WORKLOADS)
    args.weft = args.weft.resolve()
    if unknown := [name for name in args.names if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]}; the choices are {', '.join(WORKLOADS)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    sources = [args.workloads / name / "experiment.prototext" for name in args.names] if args.workloads else []
    for file in [args.weft, *(sources or [args.weft.with_name("bench_workloads")])]:
        if not file.is_file():
            parser.error(f"there is no file {file}")
    return args


def main() -> None:
    args = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        if args.workloads is None:
            subprocess.run([args.weft.with_name("bench_workloads"), scratch], check=True)
        print_results([measure(name, args, args.workloads or Path(scratch)) for name in args.names], args.device)


if __name__ == "__main__":
    main()
