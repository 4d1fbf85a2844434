"""The speed workloads in PyTorch, layer for layer. Each model ends in logits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

CLASSES = 10


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, CLASSES))


def lenet() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 6, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, CLASSES),
    )


class UnrolledLstm(nn.Module):
    """One product of the input and the previous output gives the candidate and the three gates."""

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.cell = nn.Linear(features + hidden, 4 * hidden)
        self.head = nn.Linear(hidden, CLASSES)

    def forward(self, sequence: Tensor) -> Tensor:
        output = state = sequence.new_zeros(len(sequence), self.hidden)
        for x in sequence.unbind(1):
            candidate, gates = self.cell(torch.cat([x, output], 1)).split([self.hidden, 3 * self.hidden], 1)
            forget, admit, emit = gates.sigmoid().chunk(3, 1)
            state = forget * state + admit * candidate.tanh()
            output = emit * state.tanh()
        logits: Tensor = self.head(output)
        return logits


class UnrolledGru(nn.Module):
    """The input and the previous output each have a product of their own."""

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.from_input = nn.Linear(features, 3 * hidden)
        self.from_output = nn.Linear(hidden, 3 * hidden)
        self.head = nn.Linear(hidden, CLASSES)

    def forward(self, sequence: Tensor) -> Tensor:
        output = sequence.new_zeros(len(sequence), self.hidden)
        for x in sequence.unbind(1):
            x_reset, x_update, x_new = self.from_input(x).chunk(3, 1)
            h_reset, h_update, h_new = self.from_output(output).chunk(3, 1)
            reset = (x_reset + h_reset).sigmoid()
            update = (x_update + h_update).sigmoid()
            new = (x_new + reset * h_new).tanh()
            output = (1 - update) * new + update * output
        logits: Tensor = self.head(output)
        return logits


def sgd(parameters: Iterable[Tensor], _capturable: bool) -> torch.optim.Optimizer:
    """Keeps no step count, so a CUDA graph can always capture it."""
    return torch.optim.SGD(parameters, lr=0.01, momentum=0.9, fused=True)


def adam(parameters: Iterable[Tensor], capturable: bool) -> torch.optim.Optimizer:
    return torch.optim.Adam(parameters, lr=0.001, fused=True, capturable=capturable)


@dataclass(frozen=True)
class Workload:
    model: Callable[[], nn.Module]
    optimizer: Callable[[Iterable[Tensor], bool], torch.optim.Optimizer]
    batch_shape: tuple[int, ...]


WORKLOADS = {
    "mlp": Workload(mlp, sgd, (256, 784)),
    "lenet": Workload(lenet, sgd, (256, 1, 28, 28)),
    "lstm": Workload(lambda: UnrolledLstm(128, 256), adam, (64, 128, 128)),
    "gru": Workload(lambda: UnrolledGru(128, 256), adam, (64, 128, 128)),
}
