"""Derivatives of a softmax regression from Python, against their formulas."""

import unittest

import numpy as np
from weft_support import RANDOM, SAMPLES, START, InScratchFolder, assert_close, classifier, scores_of

import lbann
import weft

SCORES = scores_of(START)
JACOBIANS = (SCORES[:, :, None] * (np.eye(3) - SCORES[:, None])) @ START


def predictor_of(model, **options):
    return weft.Predictor(model, {"w": START}, dims=weft.Dims(4, labels=3), max_batch_size=8, device="cpu", **options)


class DerivativesTest(InScratchFolder):
    def test_a_predictor_gives_them(self):
        outputs = predictor_of(classifier(), derivatives=["value", "jacobian"]).predict_all(SAMPLES)
        self.assertEqual(list(outputs), ["scores", "scores_jacobian"])
        assert_close(outputs["scores"], SCORES)
        assert_close(outputs["scores_jacobian"], JACOBIANS)
        with self.assertRaisesRegex(ValueError, "no derivative 'hessian'"):
            predictor_of(classifier(), derivatives="hessian")

    def test_a_vector_jacobian_product(self):
        factors = RANDOM.normal(size=SCORES.shape)
        for in_double in (False, True):
            predictor = predictor_of(classifier(), in_double=in_double)
            assert_close(
                predictor.vector_jacobian_product(SAMPLES, factors), np.einsum("si,sij->sj", factors, JACOBIANS)
            )
        with self.assertRaisesRegex(ValueError, "factors"):
            predictor.vector_jacobian_product(SAMPLES, SAMPLES)

    def test_a_model_has_them_as_layers(self):
        x = lbann.Input(data_field="samples")
        logits = lbann.FullyConnected(x, num_neurons=3, has_bias=False, weights=lbann.Weights(name="w"))
        jacobian = lbann.Jacobian(lbann.Softmax(logits), x)
        assert_close(predictor_of(lbann.Model(0, layers=jacobian), layers=jacobian).predict(SAMPLES), JACOBIANS)


if __name__ == "__main__":
    unittest.main()
