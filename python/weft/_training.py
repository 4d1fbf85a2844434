"""Runs a whole experiment."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from google.protobuf.message import Message
from lbann._native import Error

import lbann
from lbann._printing import write_log, write_warnings
from weft import _native
from weft._data import Data, add_sources
from weft._default_names import DefaultNames
from weft._experiments import Model, source_name, to_experiment
from weft._interrupts import interrupt
from weft._options import TrainOptions, to_native_options
from weft._ranks import Ranks
from weft._results import TrainingResult, from_native_training

if TYPE_CHECKING:
    from typing_extensions import Unpack

SECONDS_BETWEEN_LOOKS_FOR_SIGNALS = 0.05


class ErrorAfterTraining(Error):  # noqa: N818 (The name that it has in C++.)
    """An error after training has ended, such as in the test."""

    result: TrainingResult
    """Every result but the test's."""


def train(
    model: Model,
    data: Data | None = None,
    *,
    validation: Data | None = None,
    test: Data | None = None,
    optimizer: lbann.Optimizer | None = None,
    mini_batch_size: int | None = None,
    trainer: lbann.Trainer | None = None,
    data_reader: Message | None = None,
    overrides: Sequence[str] = (),
    should_stop: Callable[[], bool] | None = None,
    stop_file: str | os.PathLike[str] | None = None,
    **options: Unpack[TrainOptions],
) -> TrainingResult:
    """Trains with the model's callbacks, then tests, as `weft train` does. All ranks must call it together.

    The log goes to `sys.stdout`, and warnings to `sys.stderr`. Ctrl-C stops all ranks before the same step, with a
    `KeyboardInterrupt` whose attribute `result` is the `TrainingResult` so far.

    Args:
        model: An `lbann.Model`, an `Experiment`, or the path of an experiment file.
        data: The training data. If it, `validation` or `test` is given, they replace all of the experiment's readers.
        validation: Evaluated after each epoch.
        test: Evaluated after the last.
        optimizer: For an `lbann.Model`, as are `trainer` and `data_reader`.
        mini_batch_size: Over all ranks. It replaces the trainer's.
        overrides: Each sets a field of the experiment, as in "model.num_epochs=3".
        should_stop: Asked before each step. If it is true on any rank, all write a checkpoint and return, and the same
            call continues from there.
        stop_file: Stops the run in the same way once it exists, and is then removed.
        **options: See `TrainOptions`.

    Raises:
        Error: For a mistake in the model or the data, a failed check, or a step that is not finite.
    """
    ranks = Ranks(options.get("comm"))
    with ranks.preparing("train"):
        run_options = to_native_options(options, TrainOptions)
        ranks.native.apply_to(run_options)
        given = {"train": data, "validate": validation, "test": test}
        by_role = {role: each for role, each in given.items() if each is not None}
        _check_data(by_role, options.get("sources") or {}, data_reader is not None)
        sources = {source_name(role): each for role, each in by_role.items()} | dict(options.get("sources") or {})
        add_sources(run_options, sources)
        if isinstance(model, lbann.Model) and trainer is None and mini_batch_size is None:
            raise TypeError("an lbann.Model needs a mini_batch_size, or a trainer")
        if isinstance(model, lbann.Model) and not by_role and data_reader is None:
            raise TypeError("an lbann.Model needs data, such as weft.Data(x, labels=y), or a data_reader")
        experiment = to_experiment(
            model,
            trains=True,
            optimizer=optimizer,
            trainer=trainer,
            data_reader=data_reader,
            mini_batch_size=mini_batch_size,
            overrides=overrides,
            options=options,
            data_by_role=by_role,
        )
    if not options.get("procs_per_trainer"):
        for name in sorted(sources):
            ranks.warn_if_different(sources[name].samples, "give every rank the same data, or use Session.step_on_own")
    if sys.executable and not os.environ.get("WEFT_PYTHON"):
        os.environ["WEFT_PYTHON"] = sys.executable  # For Python readers and metrics.

    result, error_after_training, interruption = _native.train(
        experiment,
        run_options,
        write_log=write_log,
        write_warnings=write_warnings,
        has_terminal=sys.stderr is not None and sys.stderr.isatty(),
        should_stop=lambda: interrupt.is_pending or (should_stop is not None and bool(should_stop())),
        seconds_between_looks=SECONDS_BETWEEN_LOOKS_FOR_SIGNALS if should_stop is None else 0,
        stop_file=stop_file or "",
        always_saves=should_stop is not None or stop_file is not None,
    )
    converted = from_native_training(result)
    weights = converted.weights
    weights.preprocessing = DefaultNames(model).record(list(weights), weights.preprocessing)
    return _conclude(converted, error_after_training, interruption, ranks)


def _check_data(by_role: Mapping[str, Data], sources: Mapping[str, Data], has_data_reader: bool) -> None:
    for each in [*by_role.values(), *sources.values()]:
        if not isinstance(each, Data):
            raise TypeError(f"data must be a weft.Data, such as Data(x, labels=y), but is {type(each).__name__}")
    if by_role and (has_data_reader or sources):
        raise TypeError("data, validation and test replace all readers, so data_reader and sources would be unused")
    for name, each in sources.items():
        if each.reader:
            raise TypeError(f"set {', '.join(each.reader)} on the experiment's reader {name!r}, not on its source")


def _conclude(
    result: TrainingResult, error_after_training: str, interruption: BaseException | None, ranks: Ranks
) -> TrainingResult:
    try:
        if error_after_training:  # Other ranks may not know of it, and so may never meet.
            raise ErrorAfterTraining(error_after_training) from interruption
        ranks.meet("the end of train", interruption)
    except (KeyboardInterrupt, ErrorAfterTraining) as error:
        error.result = result  # type: ignore[union-attr]
        raise
    return result
