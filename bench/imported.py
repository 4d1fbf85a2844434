#!/usr/bin/env python3
"""Imports four published models that PyTorch exported, fine-tunes them, and compares all of it with PyTorch.

It needs torch, timm, transformers, onnxscript and the package weft, and downloads the models from Hugging Face. Each
framework runs in a process of its own. Dropout is off, so that the losses can agree; batch normalization trains.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from common import median_seconds

STEPS, RATE, TOKENS, CLASSES = 3, 1e-3, 128, 1000
EXPORTERS: dict[str, dict[str, bool]] = {
    "dynamo": {"dynamo": True, "optimize": False},
    "torchscript": {"dynamo": False, "do_constant_folding": False},
}


@dataclass(frozen=True)
class Published:
    source: str
    task: str  # "images" has 1000 classes, "text" takes the first token's features for such, "tokens" the next token.
    batch: int


MODELS = {
    "resnet18": Published("timm/resnet18.a1_in1k", "images", 16),
    "vit": Published("google/vit-base-patch16-224", "images", 4),
    "minilm": Published("sentence-transformers/all-MiniLM-L6-v2", "text", 16),
    "distilgpt2": Published("distilbert/distilgpt2", "tokens", 4),
}


def make_batch(model: Published) -> tuple[dict[str, Any], Any]:
    random = np.random.default_rng(0)
    if model.task == "images":
        images = random.standard_normal((model.batch, 3, 224, 224), np.float32)
        return {"pixel_values": images}, random.integers(CLASSES, size=model.batch)
    tokens = random.integers(1000, 20000, (model.batch, TOKENS + 1))
    mask = np.arange(TOKENS) < random.integers(TOKENS // 2, TOKENS, (model.batch, 1))
    inputs = {"input_ids": tokens[:, :-1].copy(), "attention_mask": mask.astype(np.int64)}
    return inputs, tokens[:, 1:].copy() if model.task == "tokens" else random.integers(384, size=model.batch)


def load_original(model: Published) -> Any:
    """A module that takes the inputs in order, and gives one tensor."""
    import timm
    import torch
    import transformers

    if model.source.startswith("timm/"):
        return timm.create_model("hf_hub:" + model.source, pretrained=True).eval()
    kinds = {"images": "AutoModelForImageClassification", "text": "AutoModel", "tokens": "AutoModelForCausalLM"}
    network = getattr(transformers, kinds[model.task]).from_pretrained(model.source).eval()
    network.config.use_cache = False
    forward, names = network.forward, list(make_batch(model)[0])
    network.forward = lambda *inputs: forward(**dict(zip(names, inputs, strict=True)))[0]
    assert isinstance(network, torch.nn.Module)
    return network


def in_torch(model: Published, folder: Path, exporter: str) -> dict[str, Any]:
    import torch

    network, (arrays, labels) = load_original(model), make_batch(model)
    inputs = tuple(map(torch.from_numpy, arrays.values()))
    batches = [{0: "batch"} for _ in inputs]
    dynamic: dict[str, Any] = {"dynamic_axes": dict(zip(arrays, batches, strict=True))}
    if exporter == "dynamo":
        dynamic = {"dynamic_shapes": (batches[0],) if model.source.startswith("timm/") else (tuple(batches),)}
    torch.onnx.export(
        network, inputs, folder / "model.onnx", input_names=list(arrays), **dynamic, **EXPORTERS[exporter]
    )
    np.save(folder / "outputs.npy", network(*inputs).detach().numpy())

    for module in network.modules():
        module.training = isinstance(module, torch.nn.BatchNorm2d)
    optimizer, losses = torch.optim.SGD(network.parameters(), lr=RATE, momentum=0.9), []

    def step() -> None:
        optimizer.zero_grad()
        scores = network(*inputs)
        scores = scores[:, 0] if model.task == "text" else scores.flatten(0, -2)
        loss = torch.nn.functional.cross_entropy(scores, torch.from_numpy(labels).flatten())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    for _ in range(STEPS):
        step()
    np.save(folder / "tuned.npy", network.eval()(*inputs).detach().numpy())
    for module in network.modules():
        module.training = isinstance(module, torch.nn.BatchNorm2d)
    seconds = {"seconds": median_seconds(step, lambda: None)}
    if model.source.startswith("timm/"):
        network.to(memory_format=torch.channels_last)
        seconds["channels_last"] = median_seconds(step, lambda: None)
    return {"losses": losses[:STEPS], **seconds}


def distance(found: Any, expected: Any) -> float:
    return float(np.abs(found - expected).max() / np.abs(expected).max())


def in_weft(model: Published, folder: Path, _exporter: str) -> dict[str, Any]:
    import lbann
    import weft

    network, (arrays, labels) = weft.import_onnx(folder / "model.onnx"), make_batch(model)
    outputs = weft.Predictor(network.experiment, network.weights, device="cpu").predict(arrays)
    (scores,) = network(weft.named_inputs(network.inputs))
    samples = weft.join_inputs(network.inputs, arrays)
    loss: lbann.Layer
    if model.task == "tokens":
        shares = lbann.Softmax(lbann.TensorPermute(scores, axes=[1, 0]), softmax_mode="channel")
        total = lbann.CrossEntropy(shares, lbann.Input(data_field="responses"), use_labels=True)
        loss, targets = lbann.Scale(total, constant=1 / TOKENS), {"responses": labels[:, None]}
        dims = weft.Dims(samples.shape[1:], responses=(1, TOKENS))
    else:
        if model.task == "text":
            scores = lbann.Reshape(lbann.Slice(scores, slice_points=[0, 1]), dims=[-1])
        loss, targets = lbann.CrossEntropy(lbann.Softmax(scores), lbann.Input(data_field="labels")), {"labels": labels}
        dims = weft.Dims(samples.shape[1:], labels=outputs.shape[-1], integer_labels=True)
    optimizer = lbann.SGD(learn_rate=RATE, momentum=0.9)
    session = weft.Session(lbann.Model(1, objective_function=loss), dims, optimizer=optimizer, device="cpu")
    session.load_weights(network.weights)

    def step() -> None:
        session.step(samples, **targets)

    losses = []
    for _ in range(STEPS):
        step()
        losses.append(session.finish_pass().objective)
    session.weights().save(folder / "tuned.safetensors")
    error = distance(outputs, np.load(folder / "outputs.npy"))
    return {"error": error, "losses": losses, "seconds": median_seconds(step, lambda: None)}


def loaded_back(model: Published, folder: Path, _exporter: str) -> dict[str, Any]:
    import torch
    from safetensors.torch import load_file

    network = load_original(model)
    network.load_state_dict(load_file(folder / "tuned.safetensors"), strict=False)
    outputs = network(*map(torch.from_numpy, make_batch(model)[0].values())).detach().numpy()
    tuned = np.load(folder / "tuned.npy")
    return {"error": distance(outputs, tuned), "moved": distance(np.load(folder / "outputs.npy"), tuned)}


STAGES = {stage.__name__: stage for stage in (in_torch, in_weft, loaded_back)}


def compare(name: str, exporter: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        results = []
        for stage in STAGES:
            command = [sys.executable, __file__, name, "--exporter", exporter, "--stage", stage, "--folder", folder]
            done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
            results.append(json.loads(done.stdout.splitlines()[-1]))
    theirs, ours, back = results
    losses = np.abs(np.divide(ours["losses"], theirs["losses"]) - 1).max()
    ours_seconds = ours["seconds"]
    times = [theirs[key] for key in ("seconds", "channels_last") if key in theirs]
    return (
        f"| {MODELS[name].source} | {MODELS[name].batch} | {ours['error']:.0e} | {losses:.0e} "
        f"| {back['error']:.0e} of {back['moved']:.0e} | {', '.join(f'{1000 * each:.0f}' for each in times)} "
        f"| {1000 * ours_seconds:.0f} | {', '.join(f'{each / ours_seconds:.2f}' for each in times)} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--exporter", choices=EXPORTERS, default="dynamo")
    parser.add_argument("--stage", choices=STAGES, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.stage:
        warnings.simplefilter("ignore")
        print(json.dumps(STAGES[arguments.stage](MODELS[arguments.names[0]], arguments.folder, arguments.exporter)))
        return
    print("| Model | Batch | Outputs | Losses | Loaded back | PyTorch, ms | weft, ms | Ratio |\n" + "|---" * 8 + "|")
    for name in arguments.names:
        print(compare(name, arguments.exporter), flush=True)


if __name__ == "__main__":
    main()
