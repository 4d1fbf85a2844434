"""What the driver and the peers share: the workloads' sizes, and how a step is timed."""

import argparse
import json
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

BLOCKS = 5
BLOCK_SECONDS = 0.25
HIDDEN = 256
VOCABULARY = 8192


@dataclass(frozen=True)
class Workload:
    batch_shape: tuple[int, ...]
    classes: int = 0  # Without any, the loss is the output's squared length.
    uses_adam: bool = True  # Otherwise SGD with momentum.
    gpu_precision: str = "tf32"
    cpu_batch: int | None = None  # Where the GPU's would take a CPU too long.
    is_double: bool = False

    def shape_on(self, device: str) -> tuple[int, ...]:
        return (self.cpu_batch, *self.batch_shape[1:]) if device == "cpu" and self.cpu_batch else self.batch_shape

    @property
    def rate(self) -> float:
        return 1e-5 if self.classes == 0 else 0.001 if self.uses_adam else 0.01


WORKLOADS = {
    "mlp": Workload((256, 784), 10, uses_adam=False),
    "lenet": Workload((256, 1, 28, 28), 10, uses_adam=False),
    "lstm": Workload((64, 128, 128), 10),
    "gru": Workload((64, 128, 128), 10),
    "resnet50": Workload((128, 3, 224, 224), 1000, uses_adam=False, gpu_precision="bf16", cpu_batch=8),
    "transformer": Workload((32, 256), VOCABULARY, gpu_precision="bf16", cpu_batch=4),
    "unet": Workload((8, 2, 64, 64)),
    "mobilenet": Workload((16, 3, 96, 96)),
    "gcn": Workload((64, 64, 96)),
    "surrogate": Workload((64, 16)),
    "volume": Workload((4, 1, 32, 32, 32)),
    "dilated": Workload((16, 8, 512)),
    "fno": Workload((16, 3, 64, 64)),
    "mixer": Workload((32, 64, 128)),
    "double": Workload((256, 32), is_double=True),
    "pinn": Workload((4096, 2)),
    "force_field": Workload((32, 21, 3)),
}
IMAGES = tuple(name for name, workload in WORKLOADS.items() if len(workload.batch_shape) > 3)
RECURRENT = ("lstm", "gru")


@dataclass(frozen=True)
class Result:
    """The keys of `weft bench --json`."""

    ms_per_step: float
    setup_s: float
    peak_bytes: int | None
    device: str


def peer_arguments(description: str | None, ways: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("name", choices=WORKLOADS)
    parser.add_argument("--way", choices=ways, required=True)
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16"], required=True)
    return parser.parse_args()


def seconds_per_step(step: Callable[[], None], wait: Callable[[], None], steps: int) -> float:
    begin = time.perf_counter()
    for _ in range(steps):
        step()
    wait()
    return (time.perf_counter() - begin) / steps


def median_seconds(step: Callable[[], None], wait: Callable[[], None]) -> float:
    """Times a step as `weft bench` does."""
    steps = 2
    for _ in range(2):
        steps = math.ceil(BLOCK_SECONDS / seconds_per_step(step, wait, steps))
    return statistics.median(seconds_per_step(step, wait, steps) for _ in range(BLOCKS))


def report(
    step: Callable[[], None], wait: Callable[[], None], start: float, peak_bytes: Callable[[], int | None], device: str
) -> None:
    """Prints a step's result. Set-up runs from `start` through the first step."""
    seconds_per_step(step, wait, 1)
    setup_s = time.perf_counter() - start
    print(json.dumps(asdict(Result(1000 * median_seconds(step, wait), setup_s, peak_bytes(), device))))
