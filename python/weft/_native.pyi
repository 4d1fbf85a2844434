import enum
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from lbann._native import Experiment
from numpy.typing import NDArray

_Path: TypeAlias = str | os.PathLike[str]
_Array: TypeAlias = NDArray[np.floating[Any]]

class Device(enum.Enum):
    auto = 0
    cpu = 1
    cuda = 2
    reference = 3

class Precision(enum.Enum):
    fp32 = 0
    tf32 = 1
    bf16 = 2

class Mode(enum.Enum):
    training = 0
    validation = 1
    test = 2
    tournament = 3

class Ending(enum.Enum):
    finished = 0
    request = 1
    stop_file = 2

@final
class DataDims:
    samples: list[int]
    has_lengths: bool
    def __init__(
        self,
        samples: Sequence[int] | None,
        labels: Sequence[int] | None,
        responses: Sequence[int] | None,
        integer_labels: bool,
        has_lengths: bool,
    ) -> None: ...

@final
class RunOptions:
    device: Device
    gpu: int | None
    threads: int | None
    deterministic: bool
    reader_workers: int
    precision: Precision | None
    procs_per_trainer: int
    global_statistics: bool
    use_data_store: bool
    plain_kernels: bool
    kernel_time_limit: float
    memory_limit: int | None

def add_source(
    options: RunOptions,
    name: str,
    dims: DataDims,
    samples: _Array,
    labels: _Array | None,
    responses: _Array | None,
    lengths: _Array | None,
) -> None: ...
def overridden(experiment: Experiment, overrides: Sequence[str], place: str, /) -> Experiment: ...
def world_handle() -> int | None: ...
def rank_and_size_in_world() -> tuple[int, int]: ...
def abort() -> None: ...

@final
class Ranks:
    rank: int
    size: int
    def __init__(self, handle: int | None) -> None: ...
    def apply_to(self, options: RunOptions, /) -> None: ...
    def disagreement(self, text: str, /) -> list[str]: ...

@final
class Tensor:
    dims: list[int]
    values: NDArray[np.float64]
    def __init__(self, array: _Array, /) -> None: ...

@final
class WeightsSet:
    tensors: dict[str, Tensor]
    preprocessing: str
    def __init__(self, tensors: Mapping[str, Tensor], preprocessing: str, /) -> None: ...
    @staticmethod
    def load(path: _Path, /) -> WeightsSet: ...
    def save(self, path: _Path, /) -> None: ...

@final
class LoadReport:
    loaded: list[str]
    missing: list[str]
    wrong_shape: list[str]
    unused: list[str]

def preprocessing_of_raw(dims: DataDims, /) -> str: ...
def is_float64(experiment: Experiment, /) -> bool: ...
def needs_doubles(preprocessing: str, /) -> bool: ...

@final
class MetricValue:
    name: str
    value: float

@final
class Convergence:
    layer: str
    is_adjoint: bool
    residual: float
    cycles: int
    tolerance: float

@final
class PassResult:
    objective: float
    metrics: list[MetricValue]
    convergence: list[Convergence]

class LbfgsEnding(enum.Enum):
    unfinished = 0
    max_iterations = 1
    max_evaluations = 2
    gradient_tolerance = 3
    change_tolerance = 4
    no_progress = 5

@final
class LbfgsResult:
    ending: LbfgsEnding
    iterations: int
    evaluations: int
    objective: float
    largest_gradient: float

@final
class Session:
    def __init__(self, experiment: Experiment, dims: DataDims, options: RunOptions, /) -> None: ...
    def step(
        self,
        mode: Mode,
        count: int,
        samples: _Array | None,
        labels: _Array | None,
        responses: _Array | None,
        lengths: _Array | None,
    ) -> None: ...
    step_on_own = step
    def accumulate(self, batch: tuple[int | _Array | None, ...], /) -> None: ...
    def gradient(self, name: str, /) -> Tensor: ...
    def update(self) -> None: ...
    def finish_pass(self, mode: Mode, /) -> PassResult: ...
    def minimize(self, batches: Sequence[tuple[int | _Array | None, ...]], /) -> LbfgsResult: ...
    def weights_names(self) -> list[str]: ...
    def weights(self, name: str, /) -> Tensor: ...
    def set_weights(self, name: str, tensor: Tensor, /) -> None: ...
    def all_weights(self) -> WeightsSet: ...
    def load_weights(self, weights: WeightsSet, /) -> LoadReport: ...
    def set_learning_rate(self, rate: float, /) -> None: ...

@final
class TrainingResult:
    weights: dict[str, Tensor]
    preprocessing: str
    training: list[PassResult]
    validation: list[PassResult]
    test: PassResult | None
    ending: Ending
    lbfgs: LbfgsResult | None

def train(
    experiment: Experiment,
    options: RunOptions,
    *,
    write_log: Callable[[bytes], None],
    write_warnings: Callable[[bytes], None],
    has_terminal: bool,
    should_stop: Callable[[], bool],
    seconds_between_looks: float,
    stop_file: _Path,
    always_saves: bool,
) -> tuple[TrainingResult, str, BaseException | None]: ...

class DerivativeKind(enum.Enum):
    none = 0
    jacobian = 1
    divergence = 2
    laplacian = 3

@final
class Prediction:
    in_double: bool
    def __init__(
        self, layers: Sequence[str], data: DataDims | None, in_double: bool, derivatives: Sequence[DerivativeKind]
    ) -> None: ...

@final
class Block:
    whole: list[int]
    start: list[int]
    size: list[int]

@final
class Output:
    layer: str
    dims: list[int]
    names: list[str]
    is_class_scores: bool
    block: Block

@final
class Predictor:
    def __init__(
        self,
        experiment: Experiment,
        weights: WeightsSet,
        prediction: Prediction,
        max_batch_size: int,
        options: RunOptions,
        /,
    ) -> None: ...
    def data(self) -> DataDims: ...
    def outputs(self) -> list[Output]: ...
    def input_block(self) -> Block: ...
    def columns(self) -> list[str]: ...
    def encode(self, cells: Sequence[str], /) -> list[float]: ...
    def set_weights(self, weights: WeightsSet, /) -> None: ...
    def predict(self, samples: _Array, lengths: _Array | None, outputs: Sequence[_Array]) -> None: ...
    def vector_jacobian_product(
        self, samples: _Array, lengths: _Array | None, factors: Sequence[_Array], product: _Array
    ) -> None: ...

def export_onnx(experiment: Experiment, weights: WeightsSet, path: _Path, prediction: Prediction, /) -> None: ...

@final
class NamedInput:
    name: str
    dims: list[int]
    is_integer: bool

@final
class ImportedModel:
    experiment: Experiment
    weights: WeightsSet
    outputs: list[str]
    notices: list[str]
    def __init__(self, path: _Path, dims: Mapping[str, int], outputs: Sequence[str], prefix: str, /) -> None: ...
    def model_bytes(self) -> bytes: ...
    def save(self, directory: _Path, /) -> None: ...

def named_inputs(experiment: Experiment, /) -> list[NamedInput]: ...
