"""Imported networks as parts of a model, against ONNX Runtime."""

import unittest
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.testing import assert_allclose

import lbann
import weft

ENCODER = Path(__file__).resolve().parents[1] / "fuzz/corpus/onnx/good_encoder.onnx"
RANDOM = np.random.default_rng(0)


def batch():
    return {"mask": np.tri(3, 5, 2, dtype="i8"), "ids": RANDOM.integers(11, size=(3, 5))}


def first_of(arrays):
    return onnxruntime.InferenceSession(ENCODER).run(["first"], arrays)[0]


class ImportingTest(unittest.TestCase):
    def setUp(self):
        self.network = weft.import_onnx(ENCODER, outputs="first")

    def test_a_predictor_takes_arrays_by_name(self):
        predictor, arrays = weft.Predictor(self.network.experiment, self.network.weights), batch()
        self.assertEqual(predictor.inputs, [weft.NamedInput("ids", (5,), True), weft.NamedInput("mask", (5,), True)])
        assert_allclose(predictor.predict(arrays), first_of(arrays), atol=1e-5)
        with self.assertRaisesRegex(ValueError, "named inputs are"):
            predictor.predict({"ids": arrays["ids"]})

    def test_two_calls_share_the_weights_which_must_be_loaded(self):
        inputs = [*self.network.inputs, weft.NamedInput("other", (5,))]
        layers = weft.named_inputs(inputs)
        (a,), (b,) = (self.network({"ids": layers[name], "mask": layers["mask"]}) for name in ("ids", "other"))
        model = lbann.Model(1, objective_function=lbann.MeanSquaredError(a, b))
        arrays, other = batch(), batch()
        samples = weft.join_inputs(inputs, arrays | {"other": other["ids"]})

        def objective(weights):
            session = weft.Session(model, weft.Dims(15), optimizer=lbann.SGD(learn_rate=0.1))
            self.assertEqual(set(session.weights_names), set(self.network.weights))
            if weights:
                session.load_weights(weights)
            session.step(samples)
            return session.finish_pass().objective

        assert_allclose(objective(self.network.weights), np.square(first_of(arrays) - first_of(other)).mean(), 1e-5)
        with self.assertRaisesRegex(weft.Error, "NaN until they are loaded"):
            objective(None)


if __name__ == "__main__":
    unittest.main()
