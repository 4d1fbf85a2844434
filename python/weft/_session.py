"""Training one mini-batch at a time."""

from __future__ import annotations

import math
import operator
import threading
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

import lbann
from weft import _native
from weft._arrays import FLOAT32, FLOAT64, Floats, check_class_numbers, check_rows, to_field, to_floats, to_rows
from weft._data import Data, Dims, dims_of, to_native_dims
from weft._default_names import DefaultNames
from weft._experiments import Model, to_experiment
from weft._options import SessionOptions, choose, to_native_options
from weft._ranks import Ranks
from weft._results import LbfgsResult, PassResult, from_native_lbfgs, from_native_pass
from weft._weights import (
    HINT_ON_NAMES,
    AnyWeights,
    LoadReport,
    Weights,
    from_native_weights,
    to_native_tensor,
    to_native_weights,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

Mode: TypeAlias = Literal["training", "validation", "test", "tournament"]
_Fields = tuple[Floats, Floats | None, Floats | None, Floats | None]  # Samples, labels, responses and lengths.


class Session:
    """A compiled model with its weights and optimizer state, for callers that bring their own data and loop.

    It ignores the experiment's readers, epochs, Python metrics and callbacks, except for gradient clipping. Threads may
    share a session, and then take turns. On several ranks, all must make the same calls in the same order; a call
    raises on all of them if one differs, has a bad argument, or has been interrupted by Ctrl-C.

    Args:
        model: An `lbann.Model`, an `Experiment`, or the path of an experiment file.
        dims: The `Dims` of the mini-batches, or `Data` that has the same.
        optimizer: For an `lbann.Model`, as is `trainer`, which gives the random seed, averaging, K-FAC and L-BFGS.
        overrides: Each sets a field of the experiment, as in "optimizer.sgd.learn_rate=0.1".
        **options: See `SessionOptions`.
    """

    def __init__(
        self,
        model: Model,
        dims: Dims | Data,
        *,
        optimizer: lbann.Optimizer | None = None,
        trainer: lbann.Trainer | None = None,
        overrides: Sequence[str] = (),
        **options: Unpack[SessionOptions],
    ) -> None:
        self._ranks = Ranks(options.get("comm"))
        with self._ranks.preparing("Session"):
            if isinstance(dims, Data) and dims.reader:
                raise TypeError(f"a Session has no reader, so {', '.join(dims.reader)} would have no effect")
            self._dims = dims_of(dims)
            run_options = to_native_options(options, SessionOptions)
            self._ranks.native.apply_to(run_options)
            experiment = to_experiment(
                model, trains=True, optimizer=optimizer, trainer=trainer, overrides=overrides, options=options
            )
            self._dtype = FLOAT64 if _native.is_float64(experiment) else FLOAT32
        self._native = _native.Session(experiment, to_native_dims(self._dims), run_options)
        self._names = DefaultNames(model)
        self._lock = threading.RLock()  # Reentrant for a signal handler that saves the weights.
        self._modes_under_way: set[Mode] = set()
        self._has_compared_samples = False

    @property
    def dims(self) -> Dims:
        """Those of one sample."""
        return self._dims

    @property
    def weights_names(self) -> list[str]:
        """In the model's order."""
        return self._native.weights_names()

    def step(
        self,
        samples: ArrayLike,
        *,
        labels: ArrayLike | None = None,
        responses: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        mode: Mode = "training",
    ) -> None:
        """Runs one mini-batch; in training, that updates the weights. The first of each mode and size compiles a plan.

        Every rank passes the whole mini-batch, and computes its own share. On one rank, contiguous arrays of the
        model's type are not copied. The arrays are free for reuse on return.
        """
        with self._lock:
            try:
                native_mode = choose(_native.Mode, mode, "mode")
                fields = self._to_fields(samples, labels, responses, lengths)
            except Exception as failure:
                self._ranks.meet("step", failure)
            shares = self._shares_of(fields, f"a {mode} step")
            self._modes_under_way.add(mode)
            self._native.step(native_mode, len(fields[0]), *shares)

    def accumulate(
        self,
        samples: ArrayLike,
        *,
        labels: ArrayLike | None = None,
        responses: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
    ) -> None:
        """The first half of a training `step`: adds the mini-batch's gradients to those since the last `update`."""
        with self._lock:
            try:
                fields = self._to_fields(samples, labels, responses, lengths)
            except Exception as failure:
                self._ranks.meet("accumulate()", failure)
            shares = self._shares_of(fields, "accumulating the gradients")
            self._modes_under_way.add("training")
            self._native.accumulate((len(fields[0]), *shares))

    def gradient(self, name: str) -> Floats:
        """Of these weights: the mean over all accumulated samples, before clipping and L2 terms."""
        with self._lock:
            self._ranks.meet(f"gradient({name!r})")
            tensor = self._native.gradient(name)
        return tensor.values.reshape(tensor.dims).astype(self._dtype)

    def update(self) -> None:
        """The second half: one step of the optimizer by those means, which are then forgotten."""
        with self._lock:
            self._ranks.meet("update()")
            self._native.update()

    def step_on_own(
        self,
        samples: ArrayLike,
        *,
        labels: ArrayLike | None = None,
        responses: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        mode: Mode = "training",
    ) -> None:
        """Runs one mini-batch of all ranks' own samples, of which each may have any number, or none.

        Each new total compiles a plan, and a total of 0 does nothing.
        """
        with self._lock:
            with self._ranks.preparing(f"a {mode} step on its own samples"):
                native_mode = choose(_native.Mode, mode, "mode")
                fields = self._to_fields(samples, labels, responses, lengths)
            self._modes_under_way.add(mode)
            self._native.step_on_own(native_mode, len(fields[0]), *fields)

    def finish_pass(self, mode: Mode = "training") -> PassResult:
        """The means over the steps of this mode since the last call."""
        with self._lock:
            with self._ranks.preparing(f"the end of a {mode} pass"):
                native_mode = choose(_native.Mode, mode, "mode")
                if mode not in self._modes_under_way:
                    raise ValueError(f"the {mode} pass has no steps")
            self._modes_under_way.remove(mode)
            return from_native_pass(self._native.finish_pass(native_mode))

    def minimize(
        self,
        samples: ArrayLike,
        *,
        labels: ArrayLike | None = None,
        responses: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        mini_batch_size: int | None = None,
    ) -> LbfgsResult:
        """Runs the trainer's `lbfgs` on the mean objective of all these samples, between two training passes.

        Every rank passes them all. The limits hold for each call, and Ctrl-C takes effect when it returns. The next
        call keeps the history, unless something else has changed the weights. A `mini_batch_size` only saves memory.
        """
        ranks = self._ranks
        with self._lock:
            try:
                fields = self._to_fields(samples, labels, responses, lengths)
                if mini_batch_size is not None and operator.index(mini_batch_size) < 1:
                    raise ValueError(f"mini_batch_size must be at least 1, but is {mini_batch_size}")
            except Exception as failure:
                ranks.meet("minimize", failure)
            count = len(fields[0])
            size = mini_batch_size or max(count, 1)
            ranks.meet(f"L-BFGS on {count} samples, {size} at a time")
            batches = []
            for first in range(0, count, size):
                own = slice(first + ranks.rank, first + size, ranks.size)
                shares = [None if field is None else np.ascontiguousarray(field[own]) for field in fields]
                batches.append((min(size, count - first), *shares))
            return from_native_lbfgs(self._native.minimize(batches))

    def weights(self) -> Weights:
        """A copy of all weights, which a `Predictor` takes as it is. All ranks must call it, also if only one saves."""
        with self._lock:
            self._ranks.meet("weights()")
            stored = self._native.all_weights()
        preprocessing = stored.preprocessing or _native.preprocessing_of_raw(to_native_dims(self._dims))
        return from_native_weights(stored.tensors, self._names.record(self.weights_names, preprocessing), self._dtype)

    def weights_named(self, name: str) -> Floats:
        """A copy of one tensor."""
        with self._lock:
            self._ranks.meet(f"weights_named({name!r})")
            return from_native_weights({name: self._native.weights(name)}, "", self._dtype)[name]

    def set_weights(self, name: str, values: ArrayLike) -> None:
        """Replaces one tensor. All ranks must give the same."""
        with self._lock:
            with self._ranks.preparing(f"set_weights({name!r})"):
                tensor = to_native_tensor(name, values)
            self._native.set_weights(name, tensor)

    def load_weights(self, weights: AnyWeights) -> LoadReport:
        """Takes each array whose name and shape fit, from a dict or a safetensors file. All ranks must give the same.

        It also takes their preprocessing: from then on mini-batches hold raw numbers, as a `Predictor` takes them.
        """
        with self._lock:
            with self._ranks.preparing("load_weights()"):
                stored = self._names.apply(to_native_weights(weights))
            report = self._native.load_weights(stored)
        if not report.loaded:
            raise ValueError(f"none of the arrays fits the weights {self.weights_names}; {HINT_ON_NAMES}")
        if left_out := report.missing + report.wrong_shape:
            warnings.warn(f"no array fits the weights {left_out}, which keep their values", stacklevel=2)
        if self._dtype == FLOAT32 and _native.needs_doubles(stored.preprocessing):
            warnings.warn("a Session takes float32, which leaves these weights' data under four digits", stacklevel=2)
        return LoadReport(report.loaded, report.missing, report.wrong_shape, report.unused)

    def set_learning_rate(self, rate: float) -> None:
        """Sets the rate of the experiment's optimizer. Weights with one of their own keep their proportion to it."""
        with self._lock:
            with self._ranks.preparing(f"set_learning_rate({rate:.6g})"):
                if not 0 <= rate < math.inf:
                    raise ValueError(f"the learning rate must be finite and not negative, but is {rate}")
            self._native.set_learning_rate(float(rate))

    def _shares_of(self, fields: _Fields, call: str) -> Sequence[Floats | None]:
        ranks, samples = self._ranks, fields[0]
        if ranks.size == 1:
            return fields
        ranks.meet(f"{call} of {len(samples)} samples")
        if not self._has_compared_samples:
            self._has_compared_samples = True
            ranks.warn_if_different(samples, "pass every rank the whole mini-batch, or call step_on_own")
        return [None if field is None else np.ascontiguousarray(field[ranks.rank :: ranks.size]) for field in fields]

    def _to_fields(
        self, samples: ArrayLike, labels: ArrayLike | None, responses: ArrayLike | None, lengths: ArrayLike | None
    ) -> _Fields:
        dims, rows = self._dims, to_rows(samples, "samples")
        count = len(rows)
        check_rows(rows, count, dims.samples, "samples")
        return (
            to_floats(rows, self._dtype, "samples"),
            self._to_labels(labels, count),
            to_field(responses, count, dims.responses, "responses", self._dtype),
            to_field(lengths, count, (1,) if dims.has_lengths else None, "lengths"),
        )

    def _to_labels(self, labels: ArrayLike | None, count: int) -> Floats | None:
        dims = self._dims.labels
        if labels is None or dims is None:
            return to_field(labels, count, dims, "labels")
        rows = to_rows(labels, "labels")
        if self._dims.integer_labels:
            check_rows(rows, count, (), "labels")
            if self._ranks.size > 1:  # A step checks only its own rank's.
                check_class_numbers(rows, dims[0])
            return to_floats(rows, FLOAT32, "labels")
        if rows.ndim == 1 and len(dims) == 1 and dims[0] > 1:
            check_class_numbers(rows, dims[0])
            rows = rows[:, None] == np.arange(dims[0])
        return to_field(rows, count, dims, "labels", self._dtype)
