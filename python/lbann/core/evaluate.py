"""Runs one mini-batch through a model, as a job."""

import copy
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import ArrayLike

from lbann._classes import CallbackDumpOutputs, NoOptimizer
from lbann._messages import reader_pb2
from lbann.core.choices import Callback
from lbann.core.layer import Layer, Layers
from lbann.core.model import Model
from lbann.core.trainer import Trainer
from lbann.launcher import make_timestamped_work_dir, run
from lbann.proto import experiment
from lbann.util import as_list


def _readers(file: Path, roles: list[str]) -> Any:
    readers = reader_pb2.DataReader()
    for role in roles:
        reader = readers.reader.add(name="numpy", role=role, data_filename=str(file), fraction_of_data_to_use=1)
        reader.disable_labels = reader.disable_responses = True
    return readers


def evaluate(
    model: Model | Layers,
    inputs: ArrayLike,
    outputs: Iterable[str | Layer] | None = None,
    extra_callbacks: Iterable[Callback] | None = None,
    training: bool = False,
    **kwargs: Any,
) -> Any:
    """Returns the outputs of the named layers, by default of those without children: an array, or a tuple of several.

    Each row of `inputs`, flattened, is a sample. The weights are the initial ones. Further keywords go to `lbann.run`.
    """
    model = copy.copy(model) if isinstance(model, Model) else Model(0, model)
    model.epochs, model.metrics, model.callbacks = int(training), [], []
    wanted = as_list(outputs or [layer for layer in model.layers if not layer.children])
    names = [each.name if isinstance(each, Layer) else each for each in wanted]
    known = {layer.name for layer in model.layers}
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"the model has no layer {unknown[0]!r} to return")
    samples = np.atleast_2d(inputs)
    if not samples.size or samples.dtype.kind not in "biuf":
        raise ValueError(f"the inputs must be real numbers, but are {samples.dtype} of shape {samples.shape}")
    experiment(model=model)  # A mistake leaves no folder behind.
    keeps_files = kwargs.get("work_dir") or kwargs.get("experiment_dir")
    kwargs.setdefault("job_name", "lbann_evaluate")
    # Not a temporary folder, which the compute nodes may not see.
    folder = Path(make_timestamped_work_dir(**kwargs))
    dumps, mode = folder / "outputs", "train" if training else "test"
    shutil.rmtree(dumps / "trainer0", ignore_errors=True)
    np.save(folder / "data.npy", samples.reshape(len(samples), -1))

    dump = CallbackDumpOutputs(layers=names, execution_modes=mode, directory=dumps, format="npy")
    model.callbacks = [dump, *(extra_callbacks or ())]
    readers = _readers(folder / "data.npy", ["train"] if training else ["train", "test"])
    kwargs["work_dir"] = folder
    if status := run(Trainer(len(samples)), model, readers, NoOptimizer(), **kwargs):
        raise RuntimeError(f"the job ended with status {status}:\n{(folder / 'err.log').read_text(errors='replace')}")

    files = {unquote(file.name.partition("_")[2]): file for file in dumps.rglob("*.step.0_*.npy")}
    if missing := [name for name in names if f"{name}_output0.npy" not in files]:
        raise RuntimeError(f"the job in {folder} wrote no output of {missing[0]!r}")
    arrays = tuple(np.load(files[f"{name}_output0.npy"]) for name in names)
    if not keeps_files:
        shutil.rmtree(folder)
    return arrays[0] if len(arrays) == 1 else arrays
