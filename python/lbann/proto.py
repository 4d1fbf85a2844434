"""Makes, writes and reads experiments."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from lbann import _native
from lbann._fields import set_fields
from lbann._messages import lbann_pb2
from lbann._native import Experiment
from lbann._origin import Origin, script_line
from lbann.core.model import Model
from lbann.core.part import Part
from lbann.core.trainer import Trainer

FilePath = str | os.PathLike[str]


def _origins(path: list[str], part: object) -> Iterator[tuple[list[str], list[Origin]]]:
    """The script's lines for the messages at each path of fields. Inner messages come first."""
    lists: dict[str, Any] = part._lists() if isinstance(part, (Model, Trainer)) else {}
    if isinstance(part, Model):
        lists |= {f"objective_function.{name}": terms for name, terms in part.objective_function._lists().items()}
    if isinstance(part, Trainer) and part.training_algo:
        lists["training_algorithm"] = [part.training_algo]
    if isinstance(part, Part):
        for fields, inner in lists.items():
            yield path + fields.split("."), [getattr(each, "_origin", part._origin) for each in inner]
        yield path, [part._origin]


def experiment(**parts: Any) -> Experiment:
    """Joins `trainer`, `model`, `data_reader`, `optimizer` and `data_set_metadata`, as objects or messages.

    Raises `lbann.Error` for a mistake in the model, at the line of the script that made it.
    """
    message = lbann_pb2.LbannPB()
    if unknown := parts.keys() - message.DESCRIPTOR.fields_by_name.keys():
        raise TypeError(f"an experiment has no part named {min(unknown)}")
    set_fields(message, parts)
    if not message.HasField("optimizer") and not message.trainer.HasField("lbfgs"):
        message.optimizer.no_optimizer.SetInParent()
    origins = [entry for name, part in parts.items() for entry in _origins([name], part)]
    try:
        return _native.experiment_of_script(message.SerializeToString(deterministic=True), script_line(), origins)
    except _native.Error:
        if isinstance(model := parts.get("model"), Model):
            model._refuse_outsiders()
        raise


def save_prototext(filename: FilePath, binary: bool = False, **parts: Any) -> None:
    """Writes the `experiment` of those parts. Comments in the text tell weft the script's lines, for its errors."""
    _native.write_experiment(experiment(**parts), Path(filename), binary)


def text2bin(infile: FilePath, outfile: FilePath) -> None:
    _native.write_experiment(Experiment.load(Path(infile)), Path(outfile), True)


def bin2text(infile: FilePath, outfile: FilePath) -> None:
    Path(outfile).write_text(Experiment.from_binary(Path(infile).read_bytes()).to_text(), encoding="utf-8")


def generic_load(filename: FilePath) -> Message:
    """Reads an experiment in any dialect. It is binary if its name contains "protobin"."""
    message: Message = lbann_pb2.LbannPB.FromString(Experiment.load(Path(filename)).to_binary())
    return message
