"""Trains and runs models in this process, on NumPy arrays.

A model is an `lbann.Model`, an `Experiment`, or the path of an experiment file:

    result = weft.train(model, weft.Data(x, labels=y), optimizer=lbann.Adam(learn_rate=0.01), mini_batch_size=32)
    scores = weft.Predictor(model, result.weights).predict(x)

`train` runs a whole experiment, a `Session` one mini-batch at a time, and a `Predictor` a trained model.
"""

from lbann._native import Error, Experiment

from weft import _loading  # noqa: F401 (It must be the first to import `_native`.)
from weft._data import Data, Dims
from weft._importing import ImportedModel, import_onnx
from weft._inputs import NamedInput, join_inputs, named_inputs
from weft._options import DeviceOptions, SessionOptions, TrainOptions
from weft._predictor import Block, Output, Predictor, export_onnx
from weft._ranks import rank, size
from weft._results import Convergence, LbfgsResult, PassResult, TrainingResult
from weft._session import Session
from weft._training import ErrorAfterTraining, train
from weft._weights import LoadReport, Weights

__all__ = [
    "Block",
    "Convergence",
    "Data",
    "DeviceOptions",
    "Dims",
    "Error",
    "ErrorAfterTraining",
    "Experiment",
    "ImportedModel",
    "LbfgsResult",
    "LoadReport",
    "NamedInput",
    "Output",
    "PassResult",
    "Predictor",
    "Session",
    "SessionOptions",
    "TrainOptions",
    "TrainingResult",
    "Weights",
    "export_onnx",
    "import_onnx",
    "join_inputs",
    "named_inputs",
    "rank",
    "size",
    "train",
]
