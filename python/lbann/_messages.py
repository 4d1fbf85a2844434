"""The format's messages, under the names of LBANN's generated modules."""

import sys
from types import ModuleType
from typing import Any

from google.protobuf.internal import builder

from lbann._schema import FILES

__all__ = [
    "callbacks_pb2",
    "datatype_pb2",
    "layers_pb2",
    "lbann_pb2",
    "metrics_pb2",
    "model_pb2",
    "objective_functions_pb2",
    "operators_pb2",
    "optimizers_pb2",
    "reader_pb2",
    "trainer_pb2",
    "training_algorithm_pb2",
    "transforms_pb2",
    "weights_pb2",
]


def _module(file: str, *names: str) -> Any:
    """LBANN has several modules for what some of our files hold."""
    module = ModuleType(f"lbann.{names[0]}_pb2")
    vars(module)["DESCRIPTOR"] = FILES[file]
    builder.BuildTopDescriptorsAndMessages(FILES[file], module.__name__, vars(module))
    sys.modules.update({f"lbann.{name}_pb2": module for name in names})
    return module


callbacks_pb2 = _module("callbacks", "callbacks")
datatype_pb2 = _module("common", "datatype")
layers_pb2 = _module("layers", "layers")
lbann_pb2 = _module("experiment", "lbann")
model_pb2 = metrics_pb2 = objective_functions_pb2 = _module("model", "model", "metrics", "objective_functions")
operators_pb2 = _module("operators", "operators")
optimizers_pb2 = _module("optimizers", "optimizers")
reader_pb2 = transforms_pb2 = _module("readers", "reader", "transforms")
trainer_pb2 = training_algorithm_pb2 = _module("trainer", "trainer", "training_algorithm")
weights_pb2 = _module("weights", "weights")
