"""Makes an `Experiment` of whatever stands for a model."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from google.protobuf import text_format
from google.protobuf.message import Message
from lbann._native import Experiment

import lbann
from lbann._origin import cite, script_line
from weft import _native
from weft._data import Data
from weft._options import overrides_of

Model: TypeAlias = "lbann.Model | Experiment | str | os.PathLike[str]"


def to_experiment(
    model: Model,
    *,
    trains: bool,
    optimizer: lbann.Optimizer | None = None,
    trainer: lbann.Trainer | None = None,
    data_reader: Message | None = None,
    mini_batch_size: int | None = None,
    data_by_role: Mapping[str, Data] | None = None,
    overrides: Sequence[str] = (),
    options: Mapping[str, object] | None = None,
) -> Experiment:
    if isinstance(overrides, str):
        raise TypeError(f"overrides must be a list, such as [{overrides!r}]")
    if isinstance(model, lbann.Model):
        if trains and optimizer is None and getattr(trainer, "lbfgs", None) is None:
            raise TypeError("an lbann.Model needs an optimizer; for weights that stay as they are, lbann.NoOptimizer()")
        experiment = lbann.proto.experiment(trainer=trainer, model=model, data_reader=data_reader, optimizer=optimizer)
    elif not isinstance(model, Experiment | str | os.PathLike):
        raise TypeError(f"the model must be an lbann.Model, an Experiment or a path, but is {type(model).__name__}")
    elif optimizer is not None or trainer is not None or data_reader is not None:
        raise TypeError(
            "optimizer, trainer and data_reader go with an lbann.Model. An experiment has its own; "
            "change them with overrides, such as ['optimizer.sgd.learn_rate=0.1']"
        )
    else:
        experiment = model if isinstance(model, Experiment) else Experiment.load(Path(model))
    overrides = [*overrides, *overrides_of(options or {})]
    if data_by_role:
        overrides = [_override_of_readers(data_by_role), *overrides]
    if mini_batch_size is not None:
        overrides = [f"trainer.mini_batch_size={operator.index(mini_batch_size)}", *overrides]
    return _native.overridden(experiment, overrides, cite(script_line())) if overrides else experiment


def _override_of_readers(data_by_role: Mapping[str, Data]) -> str:
    """Replaces an experiment's readers by one for each role, which reads the source that `source_name` gives."""
    readers = lbann.reader_pb2.DataReader()
    for role, data in data_by_role.items():
        defaults = {
            "shuffle": role == "train",
            "fraction_of_data_to_use": int("absolute_sample_count" not in data.reader),
        }
        readers.reader.add(name=source_name(role), role=role, **(defaults | data.reader))
    return f"data_reader={{ {text_format.MessageToString(readers, as_one_line=True)} }}"


def source_name(role: str) -> str:
    return f"{role} arrays"
