"""The speed workloads in PyTorch. A classifier ends in logits."""

from collections.abc import Callable

import torch
from common import HIDDEN, VOCABULARY
from torch import Tensor, nn
from torch.nn import functional

State = tuple[Tensor, ...]


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10))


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
        nn.Linear(84, 10),
    )


class LstmCell(nn.Module):
    """One product of the input and the previous output gives the candidate and the three gates."""

    states = 2

    def __init__(self, features: int) -> None:
        super().__init__()
        self.gates = nn.Linear(features + HIDDEN, 4 * HIDDEN)

    def forward(self, x: Tensor, output: Tensor, memory: Tensor) -> State:
        candidate, gates = self.gates(torch.cat([x, output], 1)).split([HIDDEN, 3 * HIDDEN], 1)
        forget, admit, emit = gates.sigmoid().chunk(3, 1)
        memory = forget * memory + admit * candidate.tanh()
        return emit * memory.tanh(), memory


class GruCell(nn.Module):
    """The input and the previous output each have a product of their own."""

    states = 1

    def __init__(self, features: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(features, 3 * HIDDEN)
        self.from_output = nn.Linear(HIDDEN, 3 * HIDDEN)

    def forward(self, x: Tensor, output: Tensor) -> State:
        x_reset, x_update, x_new = self.from_input(x).chunk(3, 1)
        h_reset, h_update, h_new = self.from_output(output).chunk(3, 1)
        update = (x_update + h_update).sigmoid()
        new = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh()
        return ((1 - update) * new + update * output,)


class Unrolled(nn.Module):
    def __init__(self, cell: LstmCell | GruCell) -> None:
        super().__init__()
        self.cell = cell
        self.head = nn.Linear(HIDDEN, 10)

    def forward(self, sequence: Tensor) -> Tensor:
        state = tuple(sequence.new_zeros(len(sequence), HIDDEN) for _ in range(self.cell.states))
        for x in sequence.unbind(1):
            state = self.cell(x, *state)
        return self.head(state[0])


class LibraryRnn(nn.Module):
    """The same recurrence as one call of cuDNN or oneDNN."""

    def __init__(self, name: str, features: int) -> None:
        super().__init__()
        self.rnn = (nn.LSTM if name == "lstm" else nn.GRU)(features, HIDDEN, batch_first=True)
        self.head = nn.Linear(HIDDEN, 10)

    def forward(self, sequence: Tensor) -> Tensor:
        state = self.rnn(sequence)[1]
        return self.head((state[0] if isinstance(state, tuple) else state)[0])


def normalized_convolution(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.change = nn.Sequential(
            normalized_convolution(inputs, width, 1),
            nn.ReLU(inplace=True),
            normalized_convolution(width, width, 3, stride),
            nn.ReLU(inplace=True),
            normalized_convolution(width, 4 * width, 1),
        )
        self.shortcut = nn.Identity() if inputs == 4 * width else normalized_convolution(inputs, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.change(x) + self.shortcut(x), inplace=True)


def resnet50() -> nn.Module:
    layers = [normalized_convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            layers.append(Bottleneck(channels, width, 2 if block == 0 and width > 64 else 1))
            channels = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


class DecoderBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.join = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.project(x).chunk(3, 2))
        x = x + self.join(functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


def transformer() -> nn.Module:
    width = 512
    blocks = [DecoderBlock(width, 8) for _ in range(6)]
    return nn.Sequential(nn.Embedding(VOCABULARY, width), *blocks, nn.LayerNorm(width), nn.Linear(width, VOCABULARY))


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def activated_convolution(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(normalized_convolution(inputs, outputs, size, stride, groups), nn.ReLU(inplace=True))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.top, self.middle, self.bottom, self.middle_again, self.top_again = (
            nn.Sequential(activated_convolution(inputs, outputs, 3), activated_convolution(outputs, outputs, 3))
            for inputs, outputs in [(2, 16), (16, 32), (32, 64), (64, 32), (32, 16)]
        )
        self.to_middle = nn.ConvTranspose2d(64, 32, 2, 2)
        self.to_top = nn.ConvTranspose2d(32, 16, 2, 2)
        self.head = nn.Conv2d(16, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        top = self.top(x)
        middle = self.middle(functional.max_pool2d(top, 2))
        x = self.to_middle(self.bottom(functional.max_pool2d(middle, 2)))
        x = self.to_top(self.middle_again(torch.cat([x, middle], 1)))
        return self.head(self.top_again(torch.cat([x, top], 1)))


def mobilenet() -> nn.Module:
    layers = [activated_convolution(3, 16, 3, 2)]
    for inputs, outputs, stride in [(16, 24, 2), (24, 24, 1), (24, 32, 2), (32, 32, 1)]:
        wide = 6 * inputs
        block = Residual if stride == 1 else nn.Sequential
        depthwise = activated_convolution(wide, wide, 3, stride, wide)
        layers.append(
            block(activated_convolution(inputs, wide, 1), depthwise, normalized_convolution(wide, outputs, 1))
        )
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10))


class GraphNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.matrices = nn.ParameterList(0.02 * torch.randn(dims) for dims in [(32, 64), (64, 64), (64, 16)])
        self.head = nn.Linear(64 * 16, 2)

    def forward(self, sample: Tensor) -> Tensor:
        adjacency, x = sample.split([64, 32], 2)
        for matrix in self.matrices:
            x = (adjacency @ (x @ matrix)).relu()
        return self.head(x.flatten(1))


def tanh_network(inputs: int, width: int) -> nn.Module:
    hidden = (nn.Sequential(nn.Linear(size, width), nn.Tanh()) for size in [inputs, width, width])
    return nn.Sequential(*hidden, nn.Linear(width, 4))


def volume() -> nn.Module:
    levels = (
        nn.Sequential(nn.Conv3d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool3d(2))
        for inputs, outputs in [(1, 16), (16, 32), (32, 64)]
    )
    return nn.Sequential(*levels, nn.Flatten(), nn.Linear(64 * 4**3, 4))


def dilated() -> nn.Module:
    blocks = (Residual(nn.Conv1d(64, 64, 3, padding=gap, dilation=gap), nn.ReLU()) for gap in [1, 2, 4, 8, 16])
    return nn.Sequential(nn.Conv1d(8, 64, 1), *blocks, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, 4))


class FourierBlock(nn.Module):
    """The complex kernel is a list of pairs of real numbers, which suits the fused optimizer and any memory format."""

    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.modes = modes
        self.kernel = nn.Parameter(torch.randn(2 * modes * modes * width * width, 2) / (2 * width) ** 0.5)
        self.pointwise = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        modes, spectrum = self.modes, torch.fft.rfft2(x.float())[..., : self.modes]
        kept = torch.cat([spectrum[:, :, :modes], spectrum[:, :, -modes:]], 2)
        kernel = torch.view_as_complex(self.kernel).view(2 * modes, modes, x.shape[1], -1)
        mixed = torch.einsum("bixy,xyio->boxy", kept, kernel)
        gap = mixed.new_zeros(*mixed.shape[:2], x.shape[2] - 2 * modes, modes)
        whole = torch.cat([mixed[:, :, :modes], gap, mixed[:, :, modes:]], 2)
        return self.pointwise(x) + torch.fft.irfft2(whole, x.shape[2:])


def fno() -> nn.Module:
    blocks = [part for _ in range(4) for part in (FourierBlock(32, 12), nn.GELU())][:-1]
    return nn.Sequential(nn.Conv2d(3, 32, 1), *blocks, nn.Conv2d(32, 128, 1), nn.GELU(), nn.Conv2d(128, 1, 1))


class Transpose(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2)


def mixer() -> nn.Module:
    def mix(size: int) -> nn.Module:
        return nn.Sequential(nn.Linear(size, 2 * size), nn.GELU("tanh"), nn.Linear(2 * size, size))

    layers = []
    for _ in range(4):
        layers += [
            Residual(nn.LayerNorm(128), Transpose(), mix(64), Transpose()),
            Residual(nn.LayerNorm(128), mix(128)),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, 4))


def gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
    """Of the function's sum, and then its value. torch.compile needs torch.func, and eager is faster without."""
    if torch.compiler.is_compiling():
        value, pull_back = torch.func.vjp(function, x)[:2]
        return pull_back(torch.ones_like(value))[0], value
    x = x if x.requires_grad else x.detach().requires_grad_()
    value = function(x)
    return torch.autograd.grad(value.sum(), x, create_graph=True)[0], value


class Pinn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        hidden = (nn.Sequential(nn.Linear(size, 64), nn.Tanh()) for size in [2, 64, 64, 64])
        self.network = nn.Sequential(*hidden, nn.Linear(64, 1))

    def forward(self, points: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            along_x = torch.zeros_like(points) + torch.tensor([1.0, 0.0], device=points.device)
            slopes, pull_back, u = torch.func.vjp(lambda at: gradient(self.network, at), points, has_aux=True)
            curvatures = pull_back(along_x)[0]
        else:
            points = points.detach().requires_grad_()
            slopes, u = gradient(self.network, points)
            (curvatures,) = torch.autograd.grad(slopes[:, 0].sum(), points, create_graph=True)
        return slopes[:, 1] + u[:, 0] * slopes[:, 0] - 0.01 * curvatures[:, 0]


class ForceField(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
            return nn.Sequential(nn.Linear(inputs, hidden), nn.Softplus(), nn.Linear(hidden, outputs))

        self.centres, self.atoms = nn.Parameter(torch.randn(16)), nn.Parameter(torch.randn(1, 21, 64))
        self.filters = nn.ModuleList(perceptron(16, 64, 64) for _ in range(3))
        self.messages = nn.ModuleList(nn.Linear(64, 64) for _ in range(3))
        self.updates = nn.ModuleList(perceptron(64, 64, 64) for _ in range(3))
        self.head = perceptron(64, 32, 1)

    def energy(self, positions: Tensor) -> Tensor:
        distances = ((positions[:, :, None] - positions[:, None]).square().sum(-1, keepdim=True) + 0.01).sqrt()
        bells = (-(distances - self.centres).square()).exp()
        atoms: Tensor = self.atoms
        for filters, message, update in zip(self.filters, self.messages, self.updates, strict=True):
            atoms = atoms + update((filters(bells) * message(atoms)[:, None]).mean(2))
        return self.head(atoms)

    def forward(self, positions: Tensor) -> Tensor:
        return gradient(self.energy, positions)[0]


MODELS: dict[str, Callable[[], nn.Module]] = {
    "mlp": mlp,
    "lenet": lenet,
    "lstm": lambda: Unrolled(LstmCell(128)),
    "gru": lambda: Unrolled(GruCell(128)),
    "resnet50": resnet50,
    "transformer": transformer,
    "unet": UNet,
    "mobilenet": mobilenet,
    "gcn": GraphNetwork,
    "surrogate": lambda: tanh_network(16, 64),
    "volume": volume,
    "dilated": dilated,
    "fno": fno,
    "mixer": mixer,
    "double": lambda: tanh_network(32, 256).double(),
    "pinn": Pinn,
    "force_field": ForceField,
}
