"""Runs ONNX's own node tests through the importer. Each may be refused, but none may give a wrong value."""

import math
import sys
import tempfile
import unittest
import warnings
from collections import Counter

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import weft

# docs/importing.md states the share.
LEAST_PASSED = 1559


def is_random(model):
    """These cases expect the numbers of one generator."""
    kinds = {node.op_type for node in model.graph.node}
    return "training_dropout" in model.graph.name or kinds & {"Bernoulli", "RandomUniformLike"}


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def with_constants(model, inputs, kept):
    """Makes all but the first inputs initializers, as shapes and axes are in a real model."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for declared, value in list(zip(model.graph.input, inputs, strict=True))[kept:]:
        copy.graph.initializer.append(numpy_helper.from_array(np.asarray(value), declared.name))
    return copy


def layouts(expected, count):
    """The ways in which so many samples can lie in an array."""
    rest = expected.size // count
    if expected.size % count == 0:
        for outer in (n for n in range(1, rest + 1) if rest % n == 0):
            yield expected.reshape(outer, count, -1).swapaxes(0, 1).reshape(count, -1)
    yield np.tile(expected.reshape(1, -1), (count, 1))


def agrees(found, expected, case):
    tolerance = {"float16": 5e-3, "bfloat16": 3e-2}.get(expected.dtype.name, case.rtol)
    wide = expected.astype(np.float64)
    floor = max(case.atol, tolerance * 1e-2 * np.abs(wide[np.isfinite(wide)]).max(initial=0))
    if expected.dtype.kind in "iub":
        tolerance = floor = 0
    rows = found.reshape(len(found), -1)
    return any(
        each.shape == rows.shape and np.allclose(rows, each, tolerance, floor, equal_nan=True)
        for each in layouts(wide, len(found))
    )


class OnnxNodesTest(unittest.TestCase):
    def imported(self, case, inputs):
        """With as few constants as will do; None if it is refused."""
        for kept in range(len(inputs), 0, -1):
            with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
                onnx.save(with_constants(case.model, inputs, kept), file.name)
                try:
                    return weft.import_onnx(file.name)
                except weft.Error as error:
                    self.why = str(error)
        return None

    def verdict(self, case):
        inputs, expected = ([as_array(value) for value in values] for values in case.data_sets[0])
        self.why = "it takes no tensors"
        are_tensors = all(isinstance(value, np.ndarray | np.generic) for value in inputs)
        model = self.imported(case, inputs) if are_tensors else None
        if model is None:
            return "refused"
        given = dict(zip((declared.name for declared in case.model.graph.input), inputs, strict=True))
        count = given[model.inputs[0].name].size // math.prod(model.inputs[0].dims)
        arrays = {each.name: given[each.name].astype(np.float64).reshape(count, *each.dims) for each in model.inputs}
        predictor = weft.Predictor(model.experiment, model.weights, layers=model.outputs, device="cpu", threads=1)
        found = predictor.predict_all(arrays)
        self.why = f"{list(found.values())} instead of {expected}"
        pairs = zip(model.outputs, expected, strict=True)
        return "passed" if all(agrees(found[name], np.asarray(each), case) for name, each in pairs) else "wrong"

    def test_no_case_gives_a_wrong_value(self):
        warnings.simplefilter("ignore")
        verdicts = {}
        for case in collect_testcases(None):
            if not is_random(case.model):
                verdicts[case.name] = self.verdict(case)
                if verdicts[case.name] != "passed" and "-v" in sys.argv:
                    print(verdicts[case.name], case.name, " ".join(self.why.split())[:300], flush=True)
        counts = Counter(verdicts.values())
        print(f"{counts['passed']} of {len(verdicts)} pass")
        self.assertEqual([name for name, verdict in verdicts.items() if verdict == "wrong"], [])
        self.assertGreaterEqual(counts["passed"], LEAST_PASSED)


if __name__ == "__main__":
    unittest.main()
