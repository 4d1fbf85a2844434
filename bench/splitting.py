#!/usr/bin/env python3
"""Measures what splitting samples and weights over ranks saves and costs. It needs the package `lbann`.

plans     memory and bytes sent for each rank of CosmoFlow and GPT, from `weft plan`
speed     a 3-D convolutional network with one sample, on one and on two single-threaded ranks
resident  the ranks' peak resident memory beside the plan's, for an empty model and the experiments that follow
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lbann

MIB = 1 << 20
PEAK_OF_CHILD = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "sys.stdout.write(f'{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss} ')"
)


def save(path: Path, loss: Any, dims: Sequence[int], optimizer: Any) -> Path:
    readers = lbann.reader_pb2.DataReader()
    readers.reader.add(
        name="synthetic",
        role="train",
        num_samples=4096,
        synth_dimensions=" ".join(map(str, dims)),
        fraction_of_data_to_use=1,
    )
    model = lbann.Model(1, layers=list(lbann.traverse_layer_graph(loss)), objective_function=loss)
    lbann.proto.save_prototext(
        str(path), trainer=lbann.Trainer(1), model=model, data_reader=readers, optimizer=optimizer
    )
    return path


def cosmoflow(path: Path, width: int) -> Path:
    """The network of Mathuriya et al. (SC 2018), with the sizes that LBANN gives it."""
    x: lbann.Layer = lbann.Input(data_field="samples")
    for level in range(width.bit_length() - 3):
        x = lbann.Convolution(x, num_dims=3, out_channels=min(16 << level, 256), kernel_size=3, padding=1)
        x = lbann.LeakyRelu(x, negative_slope=0.3)
        x = lbann.Pooling(x, num_dims=3, pool_dims_i=3, pool_pads_i=1, pool_strides_i=2, pool_mode="average")
    for size in (2048, 256):
        x = lbann.Dropout(lbann.LeakyRelu(lbann.FullyConnected(x, num_neurons=size), negative_slope=0.3), keep_prob=0.5)
    loss = lbann.L2Norm2(lbann.FullyConnected(x, num_neurons=4))
    return save(path, loss, (4, width, width, width), lbann.SGD(learn_rate=1e-6, momentum=0.9))


def volume_network(path: Path) -> Path:
    x: lbann.Layer = lbann.Input(data_field="samples")
    for channels in (16, 32, 64):
        for _ in range(2):
            x = lbann.Convolution(x, num_dims=3, out_channels=channels, kernel_size=3, padding=1)
            x = lbann.Relu(lbann.BatchNormalization(x))
        x = lbann.Pooling(x, num_dims=3, pool_dims_i=2, pool_strides_i=2, pool_mode="max")
    loss = lbann.L2Norm2(lbann.FullyConnected(lbann.ChannelwiseMean(x), num_neurons=4))
    return save(path, loss, (4, 64, 64, 64), lbann.SGD(learn_rate=1e-6, momentum=0.9))


def gpt(path: Path) -> Path:
    """GPT-3's 6.7B (Brown et al., 2020) on 2,048 tokens, with no mask. Its matrices are model-parallel and sharded."""
    blocks, width, heads, tokens, vocabulary = 32, 4096, 32, 2048, 50304

    def split(layer: Any, x: Any, **fields: Any) -> Any:
        matrix = lbann.Weights(initializer=lbann.NormalInitializer(standard_deviation=0.02), sharded=True)
        return layer(x, weights=[matrix], data_layout="model_parallel", **fields)

    def dense(x: Any, size: int) -> Any:
        return split(lbann.ChannelwiseFullyConnected, x, output_channel_dims=[size])

    def normalized(x: Any) -> Any:
        return lbann.LayerNorm(x, scale=True, bias=True, start_dim=-1)

    def by_head(x: Any) -> Any:
        return lbann.TensorPermute(lbann.Reshape(x, dims=[tokens, heads, -1]), axes=[1, 0, 2])

    def attention(x: Any) -> Any:
        pieces = lbann.Slice(dense(x, 3 * width), axis=1, slice_points=[0, width, 2 * width, 3 * width])
        q, k, v = (by_head(lbann.Identity(pieces)) for _ in range(3))
        scores = lbann.Scale(lbann.MatMul(q, k, transpose_b=True), constant=(width // heads) ** -0.5)
        mixed = lbann.MatMul(lbann.ChannelwiseSoftmax(scores, dim=-1, single_dim_mode=True), v)
        return dense(lbann.Reshape(lbann.TensorPermute(mixed, axes=[1, 0, 2]), dims=[tokens, width]), width)

    text = lbann.Input(data_field="samples")
    x = split(lbann.Embedding, text, num_embeddings=vocabulary, embedding_dim=width)
    for _ in range(blocks):
        x = lbann.Add(x, attention(normalized(x)))
        x = lbann.Add(x, dense(lbann.Gelu(dense(normalized(x), 4 * width)), width))
    shares = lbann.TensorPermute(lbann.ChannelwiseSoftmax(dense(normalized(x), vocabulary)), axes=[1, 0])
    loss = lbann.CrossEntropy(shares, lbann.Reshape(text, dims=[1, tokens]), use_labels=True)
    return save(path, loss, (tokens,), lbann.Adam(learn_rate=1e-4, beta1=0.9, beta2=0.95, eps=1e-8))


def as_json(*command: object) -> Any:
    return json.loads(subprocess.run([*map(str, command), "--json"], check=True, stdout=subprocess.PIPE).stdout)


def print_plans(weft: str, folder: Path) -> None:
    universe, text = cosmoflow(folder / "cosmoflow.prototext", 512), gpt(folder / "gpt.prototext")
    rows = [("CosmoFlow", universe, 1, 1, ""), ("CosmoFlow", universe, 4, 1, "depth: 4")]
    rows += [("CosmoFlow", universe, ranks, ranks // 8, "depth: 8") for ranks in (8, 64, 1024)]
    rows += [("CosmoFlow", universe, ranks, ranks // 64, "depth: 4 height: 4 width: 4") for ranks in (64, 1024)]
    rows += [("GPT", text, ranks, ranks // 8, "model: 8") for ranks in (8, 64, 256, 1024)]
    rows += [("GPT", text, ranks, ranks, "model: 1") for ranks in (8, 64, 256, 1024)]
    print("| Model | Ranks | Mini-batch | `mesh` | Memory (MiB) | Sent (MiB) |\n|---|---:|---:|---|---:|---:|")
    for name, path, ranks, batch, mesh in rows:
        flags = [f"--ranks={ranks}", f"--mini_batch_size={batch}", f"--set=trainer.mesh={{ {mesh} }}"]
        plan = as_json(weft, "plan", path, "--device=cuda", "--arch=sm_90", "--precision=bf16", *flags)
        sizes = f"{plan['peak_bytes'] / MIB:,.0f} | {plan['bytes_sent'] / MIB:,.0f}"
        print(f"| {name} | {ranks:,} | {batch:,} | {f'`{mesh}`' if mesh else ''} | {sizes} |", flush=True)


def print_speed(weft: str, folder: Path, rounds: int) -> None:
    command = [weft, "bench", volume_network(folder / "volume.prototext"), "--device=cpu", "--threads=1"]
    times: dict[int, list[float]] = {1: [], 2: []}
    for _ in range(rounds):
        for ranks, found in times.items():
            found.append(as_json("mpiexec", "-n", ranks, *command, f"--set=trainer.mesh.depth={ranks}")["ms_per_step"])
    one, two = map(statistics.median, times.values())
    print(f"{one:.0f} ms on one rank, {two:.0f} ms on two: {one / two:.2f} times as fast")


def print_resident(weft: str, folder: Path, experiments: Sequence[str], ranks: int) -> None:
    loss = lbann.L2Norm2(lbann.FullyConnected(lbann.Input(data_field="samples"), num_neurons=1))
    for path in [str(save(folder / "empty.prototext", loss, [1], lbann.SGD(learn_rate=1e-6))), *experiments]:
        planned = as_json(weft, "plan", path, "--device=cpu", f"--ranks={ranks}")["peak_bytes"]
        train = [weft, "train", path, "--device=cpu", "--threads=1", "--no_save"]
        command = ["mpiexec", "-n", str(ranks), sys.executable, "-c", PEAK_OF_CHILD, *train]
        peaks = sorted(map(int, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()))
        print(f"{path}: {planned / MIB:.0f} MiB planned, {peaks[0] / 1024:.0f} to {peaks[-1] / 1024:.0f} MiB resident")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["plans", "speed", "resident"])
    parser.add_argument("experiments", nargs="*")
    parser.add_argument("--weft", default="build/bin/weft")
    parser.add_argument("--ranks", type=int, default=4, help="for resident")
    parser.add_argument("--rounds", type=int, default=3, help="for speed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.measure == "plans":
            print_plans(arguments.weft, Path(folder))
        elif arguments.measure == "speed":
            print_speed(arguments.weft, Path(folder), arguments.rounds)
        else:
            print_resident(arguments.weft, Path(folder), arguments.experiments, arguments.ranks)


if __name__ == "__main__":
    main()
