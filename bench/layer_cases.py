"""The rows of layers.py: each layer in prototext, and its counterpart in PyTorch.

A layer has no row if it computes nothing (such as `reshape`), needs several ranks, or has no counterpart. The operators
that only differ from a row in a comparison, or in having a constant for an operand, have none either.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional as f

Dims = tuple[int, ...]
SETTING = 0.25
IMAGE, SEQUENCE, VECTOR = (32, 32, 32), (128, 256), (32768,)


@dataclass(frozen=True)
class Case:
    layer: str
    peer: Callable[..., Any]  # A module, or a function of the inputs.
    dims: Dims = IMAGE  # Of one sample of each input.
    inputs: int = 1
    values: tuple[float, float] = (0.1, 0.9)  # The inputs lie in about this range.
    indices: tuple[Dims, int] | None = None  # A last input of whole numbers: its dims, and their limit.
    settings: tuple[int, ...] = ()  # Further inputs, as the lengths of vectors whose entries are all `SETTING`.


class Recurrent(nn.Module):
    def __init__(self, library: nn.Module) -> None:
        super().__init__()
        self.library = library

    def forward(self, x: Any) -> Any:
        return self.library(x)[0]


class ScaleAndShift(nn.Module):
    def __init__(self, *dims: int) -> None:
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.ones(dims)), nn.Parameter(torch.zeros(dims))

    def forward(self, x: Any) -> Any:
        return x * self.scale + self.shift


class Spectral(nn.Module):
    def __init__(self, channels: int, modes: int) -> None:
        super().__init__()
        self.kernel = nn.Parameter(torch.randn(modes, channels, channels, dtype=torch.complex64))

    def forward(self, x: Any) -> Any:
        kept = torch.fft.rfft(x)[..., : len(self.kernel)]
        return torch.fft.irfft(torch.einsum("bik,kio->bok", kept, self.kernel), x.shape[-1])


def operator(name: str, peer: Callable[..., Any], fields: str = "", **options: Any) -> tuple[str, Case]:
    parameters = f"[type.googleapis.com/lbann_data.{name.split()[0]}Operator] {{ {fields} }}"
    return name, Case(f"operator_layer {{ ops {{ parameters {{ {parameters} }} }} }}", peer, **options)


def layer(name: str, peer: Callable[..., Any], fields: str = "", **options: Any) -> tuple[str, Case]:
    """Anything after the first word of the name only tells rows apart."""
    return name, Case(f"{name.split()[0]} {{ {fields} }}", peer, **options)


def covariance(x: Any, y: Any) -> Any:
    return ((x - x.mean(1, keepdim=True)) * (y - y.mean(1, keepdim=True))).sum(1) / (x.shape[1] - 1)


def rotated(x: Any) -> Any:
    turn = torch.tensor([[1.0, -0.004, 0], [0.004, 1, 0]]).expand(len(x), 2, 3)
    return f.grid_sample(x, f.affine_grid(turn, list(x.shape), align_corners=False), align_corners=False)


def cropped(x: Any) -> Any:
    """At a place of each sample's own, as the layer allows."""
    rows, columns = torch.randint(9, (2, len(x), 1, 1, 1))
    x = x.gather(2, (rows + torch.arange(24)[:, None]).expand(-1, 32, -1, 32))
    return x.gather(3, (columns + torch.arange(24)).expand(-1, 32, 24, -1))


def cut_out(x: Any) -> Any:
    corners = torch.randint(32, (2, len(x), 1, 1, 1))
    return x.masked_fill((torch.arange(32) == corners[0]) & (torch.arange(32)[:, None] == corners[1]), 0)


def focal_loss(scores: Any, targets: Any) -> Any:
    loss = f.cross_entropy(scores, targets, reduction="none")
    return (1 - (-loss).exp()) ** 2 * loss


def is_among_top(scores: Any, targets: Any) -> Any:
    return (scores.topk(5)[1] == targets.argmax(1, keepdim=True)).any(1).float()


SAME_NAME = "Abs Acos Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Negative Reciprocal Round"
SAME_NAME += " Rsqrt Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh"
OF_TWO = {"Add": torch.add, "Subtract": torch.sub, "Multiply": torch.mul, "Divide": torch.div, "Pow": torch.pow}
OF_TWO |= {"Max": torch.maximum, "Min": torch.minimum, "Mod": torch.fmod, "Less": lambda x, y: (x < y).float()}
CONVOLUTION = "num_dims: 2 out_channels: 32 kernel_size: 3 padding: 1"
POOLING = "num_dims: 2 pool_dims_i: 3 pool_strides_i: 2 pool_pads_i: 1 pool_mode:"

CASES = dict(
    [
        *(operator(name, getattr(torch, name.lower())) for name in SAME_NAME.split()),
        *(operator(name, peer, inputs=2) for name, peer in OF_TWO.items()),
        operator("Scale", lambda x: 3 * x, "constant: 3"),
        operator("SquaredDifference", lambda x, y: (x - y).square(), inputs=2),
        operator("SafeDivide", lambda x, y: (x / y).nan_to_num(0, 0, 0), inputs=2),
        operator("LogicalAnd", lambda x, y: torch.logical_and(x, y).float(), inputs=2),
        operator("Select", lambda x, y, z: torch.where(x == 0.5, y, z), "value: 0.5", inputs=3),
        operator("Acosh", torch.acosh, values=(1.5, 4)),
        operator("ErfInv", torch.erfinv),
        operator("Clamp", lambda x: x.clamp(0.3, 0.6), "min: 0.3 max: 0.6"),
        operator("Gelu", nn.GELU("tanh")),
        operator("Gelu exact", f.gelu, "exact: true", values=(-3, 3)),
        operator("Silu", f.silu, values=(-3, 3)),
        operator("LogSigmoid", f.logsigmoid),
        operator("Selu", f.selu, values=(-1, 1)),
        operator("Softplus", f.softplus),
        operator("Softsign", f.softsign),
        operator("BinaryCrossEntropy", nn.BCELoss(reduction="none"), inputs=2),
        operator("SigmoidBinaryCrossEntropy", nn.BCEWithLogitsLoss(reduction="none"), inputs=2),
        layer("relu", f.relu, values=(-1, 1)),
        layer("leaky_relu", f.leaky_relu, values=(-1, 1)),
        layer("elu", f.elu, values=(-1, 1)),
        layer("softmax", lambda x: x.softmax(1), dims=VECTOR),
        layer("log_softmax", lambda x: x.log_softmax(1), dims=VECTOR),
        layer("channelwise_softmax", lambda x: x.softmax(2), dims=SEQUENCE),
        layer("dropout", nn.Dropout(0.1), "keep_prob: 0.9"),
        layer("selu_dropout", nn.AlphaDropout(0.1), "keep_prob: 0.9"),
        layer("batch_normalization", nn.BatchNorm2d(32)),
        layer("entrywise_batch_normalization", nn.BatchNorm1d(VECTOR[0], affine=False), dims=VECTOR),
        layer("group_norm", nn.GroupNorm(8, 32), "num_groups: 8"),
        layer("rms_norm", nn.RMSNorm(256), dims=SEQUENCE),
        layer("instance_norm", f.instance_norm),
        layer("layer_norm", nn.LayerNorm(256), "scale: true bias: true start_dim: -1", dims=SEQUENCE),
        layer(
            "local_response_normalization",
            nn.LocalResponseNorm(5),
            "window_width: 5 lrn_alpha: 1e-4 lrn_beta: 0.75 lrn_k: 1",
        ),
        layer("channelwise_scale_bias", ScaleAndShift(32, 1, 1)),
        layer("entrywise_scale_bias", ScaleAndShift(*IMAGE)),
        layer("fully_connected", nn.Linear(4096, 512), "num_neurons: 512 has_bias: true", dims=(4096,)),
        layer("channelwise_fully_connected", nn.Linear(256, 256), "output_channel_dims: 256", dims=SEQUENCE),
        layer("matmul", lambda x, y: x @ y.mT, "transpose_b: true", dims=SEQUENCE, inputs=2),
        layer("convolution", nn.Conv2d(32, 32, 3, padding=1), CONVOLUTION),
        layer("convolution in groups", nn.Conv2d(32, 32, 3, padding=1, groups=8), CONVOLUTION + " groups { value: 8 }"),
        layer(
            "convolution depthwise", nn.Conv2d(32, 32, 3, padding=1, groups=32), CONVOLUTION + " groups { value: 32 }"
        ),
        layer("deconvolution", nn.ConvTranspose2d(32, 32, 3, 2, 1), CONVOLUTION + " stride: 2"),
        layer("pooling max", nn.MaxPool2d(3, 2, 1), POOLING + ' "max"'),
        layer("pooling average", nn.AvgPool2d(3, 2, 1), POOLING + ' "average"'),
        layer("upsample", nn.Upsample(scale_factor=2), 'upsample_mode: "nearest" num_dims: 2 scale_factors_i: 2'),
        layer("bilinear_resize", nn.Upsample(48, mode="bilinear"), "height: 48 width: 48"),
        layer("gru", Recurrent(nn.GRU(128, 128, batch_first=True)), "hidden_size: 128", dims=(32, 128)),
        layer("lstm", Recurrent(nn.LSTM(128, 128, batch_first=True)), "hidden_size: 128", dims=(32, 128)),
        layer(
            "embedding",
            nn.Embedding(4096, 256),
            "num_embeddings: 4096 embedding_dim: 256",
            inputs=0,
            indices=((128,), 4096),
        ),
        layer("gather", lambda x, at: x[:, at[0]], "axis { value: 0 }", dims=SEQUENCE, indices=((128,), 128)),
        layer(
            "scatter",
            lambda x, at: torch.zeros_like(x).index_add(1, at[0], x),
            "axis { value: 0 } dims: [128, 256]",
            dims=SEQUENCE,
            indices=((128,), 128),
        ),
        layer("sort", lambda x: x.sort(1)[0], dims=(4096,)),
        layer("dft_abs", lambda x: torch.fft.fft2(x).abs()),
        layer("fft", lambda x: torch.fft.fft2(torch.view_as_complex(x)), "num_dims: 2", dims=(16, 32, 32, 2)),
        layer("real_fft", torch.fft.rfft2, "num_dims: 2"),
        layer("real_fft long", torch.fft.rfft, dims=(8, 4096)),
        layer("real_fft odd", lambda x: torch.fft.rfftn(x, dim=(2, 3, 4)), "num_dims: 3", dims=(4, 17, 21, 23)),
        layer(
            "inverse_real_fft",
            lambda x: torch.fft.irfft2(torch.view_as_complex(x)),
            "num_dims: 2",
            dims=(32, 32, 17, 2),
        ),
        layer("spectral_convolution", Spectral(32, 64), "out_channels: 32 modes: 64", dims=(32, 1024)),
        layer("spectral_convolution wide", Spectral(32, 256), "out_channels: 32 modes: 256", dims=(32, 1024)),
        *(
            layer(f"pad {mode}", partial(f.pad, pad=[2] * 4, mode=mode), f'mode: "{mode}" before: [2, 2]')
            for mode in ["constant", "circular", "reflect", "replicate"]
        ),
        layer("interpolate 1-D", nn.Upsample(1536, mode="linear"), "size: 1536", dims=(32, 1024)),
        layer("interpolate", nn.Upsample(scale_factor=2, mode="bilinear"), "scale_factors: 2"),
        layer("interpolate 3-D", nn.Upsample(24, mode="trilinear"), "size: 24", dims=(8, 16, 16, 16)),
        layer("interpolate down", nn.Upsample(20, mode="bilinear", align_corners=True), "size: 20 align_corners: true"),
        layer("permute", lambda x: x.mT.contiguous(), "axes: [1, 0]", dims=SEQUENCE),
        layer("concatenation", lambda *x: torch.cat(x, 1), inputs=2),
        layer("tessellate", lambda x: x.repeat(1, 1, 2, 1), "dims: [32, 64, 32]"),
        layer("sum", lambda x, y, z: x + y + z, inputs=3),
        layer("hadamard", lambda x, y, z: x * y * z, inputs=3),
        layer("weighted_sum", lambda x, y: 2 * x + 3 * y, "scaling_factors: [2, 3]", inputs=2),
        layer("channelwise_mean", lambda x: x.mean((2, 3))),
        layer("reduction", lambda x: x.mean(1), 'mode: "mean"', dims=VECTOR),
        layer("multidim_reduction", lambda x: x.amax(2), 'mode: "max" axes: 1'),
        layer("variance", lambda x: x.var(1), dims=VECTOR),
        layer("covariance", covariance, dims=VECTOR, inputs=2),
        layer("l1_norm", lambda x: x.abs().sum(1), dims=VECTOR),
        layer("l2_norm2", lambda x: x.square().sum(1), dims=VECTOR),
        layer("mean_squared_error", lambda x, y: (x - y).square().mean(1), dims=VECTOR, inputs=2),
        layer("mean_absolute_error", lambda x, y: (x - y).abs().mean(1), dims=VECTOR, inputs=2),
        layer("cross_entropy", lambda x, y: -(y * x.log()).sum(1), dims=VECTOR, inputs=2),
        layer("focal_loss", focal_loss, "gamma: 2 per_sample: true", dims=VECTOR, inputs=2),
        layer("categorical_accuracy", lambda x, y: (x.argmax(1) == y.argmax(1)).float(), dims=VECTOR, inputs=2),
        layer("top_k_categorical_accuracy", is_among_top, "k: 5", dims=VECTOR, inputs=2),
        layer("one_hot", lambda at: f.one_hot(at, 32768).float(), "size: 32768", inputs=0, indices=((1,), 32768)),
        layer("rotation", rotated, settings=(1,)),
        layer("composite_image_transformation", rotated, settings=(1, 2, 2)),
        layer("cutout", cut_out, settings=(1,)),
        layer("crop", cropped, "dims: [32, 24, 24]", settings=(3,)),
        layer("gaussian", lambda: torch.randn(32, *IMAGE), "neuron_dims: [32, 32, 32]", inputs=0),
        layer("uniform", lambda: torch.rand(32, *IMAGE), "neuron_dims: [32, 32, 32]", inputs=0),
        layer(
            "bernoulli",
            lambda: torch.empty(32, *IMAGE).bernoulli_(0.3),
            "prob: 0.3 neuron_dims: [32, 32, 32]",
            inputs=0,
        ),
        layer("categorical_random", lambda x: torch.zeros_like(x).scatter(1, x.multinomial(1), 1), dims=VECTOR),
        layer("argmin", lambda x: x.argmin(1).float(), dims=VECTOR),
        layer("argmax", lambda x: x.argmax(1).float(), dims=VECTOR),
        layer("in_top_k", lambda x: torch.zeros_like(x).scatter(1, x.topk(5)[1], 1), "k: 5", dims=(4096,)),
    ]
)
