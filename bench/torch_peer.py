"""Times one workload in PyTorch, and prints the result as JSON.

On a GPU every way but `eager` replays the whole step as a CUDA graph. `compile` applies torch.compile to the model and
its loss, or to a recurrent cell. `rnn` uses nn.LSTM or nn.GRU. Images have their channels last, but for
`channels_first`, which is eager.
"""

import time
from collections.abc import Callable

import torch
from common import IMAGES, RECURRENT, WORKLOADS, peer_arguments, report
from torch import Tensor
from torch_models import MODELS, LibraryRnn

Step = Callable[[], None]


def configure(precision: str) -> None:
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"
    torch.backends.cudnn.allow_tf32 = precision != "fp32"
    torch.backends.cudnn.benchmark = True
    # Gradients vanish along a long recurrence, and denormal numbers would then slow the CPU many times over.
    torch.set_flush_denormal(True)


def training_step(name: str, way: str, device: str, precision: str) -> Step:
    workload = WORKLOADS[name]
    shape = workload.shape_on(device)
    model = (LibraryRnn(name, shape[-1]) if way == "rnn" else MODELS[name]()).to(device)
    if name == "transformer":
        samples, labels = torch.randint(workload.classes, (2, *shape), device=device)
    else:
        samples = torch.randn(shape, device=device, dtype=torch.float64 if workload.is_double else torch.float32)
        labels = torch.randint(max(workload.classes, 1), shape[:1], device=device)
    if name in IMAGES and way != "channels_first" and (name, device) != ("lenet", "cuda"):
        layout = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
        model = model.to(memory_format=layout)
        samples = samples.contiguous(memory_format=layout)
    if workload.uses_adam:
        optimizer = torch.optim.Adam(model.parameters(), lr=workload.rate, fused=True, capturable=device == "cuda")
    else:
        optimizer = torch.optim.SGD(model.parameters(), lr=workload.rate, momentum=0.9, fused=True)

    def loss() -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bf16", cache_enabled=False):
            if workload.classes == 0:
                return model(samples).square().sum() / len(samples)
            return torch.nn.functional.cross_entropy(model(samples).flatten(0, -2), labels.flatten())

    forward = loss
    if way == "compile" and name in RECURRENT:
        model.cell.compile(dynamic=False)
    elif way == "compile":
        forward = torch.compile(loss, dynamic=False)

    def step() -> None:
        optimizer.zero_grad(set_to_none=True)
        torch.autograd.backward(forward())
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
            for _ in range(3):
                step()
        torch.cuda.current_stream().wait_stream(stream)
        torch.cuda.reset_peak_memory_stats()  # What tuning took does not count.
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=stream):
            step()

    def __call__(self) -> None:
        self._graph.replay()


def main() -> None:
    args = peer_arguments(__doc__, ["eager", "channels_first", "graph", "compile", "rnn"])
    configure(args.precision)
    torch.zeros(1, device=args.device)  # Set-up is counted from after the context exists.
    start = time.perf_counter()
    step = training_step(args.name, args.way, args.device, args.precision)
    version = f"PyTorch {torch.__version__}"
    if args.device == "cpu":
        report(step, lambda: None, start, lambda: None, version)
    else:
        step = step if args.way == "eager" else GraphedStep(step)
        report(step, torch.cuda.synchronize, start, torch.cuda.max_memory_allocated, version)


if __name__ == "__main__":
    main()
