"""L-BFGS from Python. At the minimum of a penalized softmax regression, NumPy's gradient is zero."""

import unittest

import numpy as np
import onnxruntime
from weft_support import CLASSES, RATE, SAMPLES, InScratchFolder, classifier, descend, losses_of, sgd

import lbann
import weft

PENALTY = 0.1


def penalized(epochs):
    model = classifier(epochs)
    model.objective_function.add_term(lbann.L2WeightRegularization(scale=PENALTY))
    return model


class LbfgsTest(InScratchFolder):
    def assert_is_minimum(self, w, result):
        np.testing.assert_allclose((w - descend(w)) / RATE + PENALTY * w, 0, atol=1e-3)
        self.assertAlmostEqual(result.objective, losses_of(w).mean() + PENALTY / 2 * (w * w).sum(), places=5)

    def test_it_runs_alone_or_after_the_optimizer(self):
        trainer = lbann.Trainer(8, lbfgs={"max_iterations": 50})
        for epochs, optimizer in ((0, None), (2, sgd())):
            data = weft.Data(SAMPLES, labels=CLASSES)
            result = weft.train(penalized(epochs), data, trainer=trainer, optimizer=optimizer, device="cpu")
            self.assert_is_minimum(result.weights["w"], result.lbfgs)
            self.assertEqual((len(result.training), result.lbfgs.ending), (epochs + 1, "no_progress"))

    def test_a_session_goes_on_where_the_last_call_ended(self):
        def session_of(iterations):
            trainer = lbann.Trainer(8, lbfgs={"max_iterations": iterations})
            return weft.Session(penalized(0), weft.Dims(4, labels=3), trainer=trainer, optimizer=sgd(), device="cpu")

        once, twice = session_of(6), session_of(3)
        for session in (once, twice, twice):
            self.assertEqual(session.minimize(SAMPLES, labels=CLASSES, mini_batch_size=8).ending, "max_iterations")
        np.testing.assert_array_equal(twice.weights()["w"], once.weights()["w"])

        session = session_of(50)
        session.step(SAMPLES, labels=CLASSES)
        with self.assertRaisesRegex(weft.Error, "cannot begin within a training pass"):
            session.minimize(SAMPLES, labels=CLASSES)
        session.finish_pass()
        result = session.minimize(SAMPLES, labels=CLASSES)
        self.assert_is_minimum(session.weights()["w"], result)

    def test_a_float64_session_keeps_every_digit(self):
        line = lbann.FullyConnected(lbann.Input(data_field="samples"), num_neurons=1, has_bias=False, name="line")
        model = lbann.Model(0, objective_function=lbann.MeanSquaredError(line, lbann.Input(data_field="responses")))
        trainer = lbann.Trainer(1, lbfgs={"max_iterations": 20})
        session = weft.Session(model, weft.Dims(1, responses=1), trainer=trainer, precision="fp64", device="cpu")
        session.set_weights("line_linearity_weights", [[1]])
        self.assertEqual(session.weights_named("line_linearity_weights").dtype, np.float64)
        session.minimize([[0.1]], responses=[[0.7]])
        np.testing.assert_allclose(session.weights_named("line_linearity_weights"), 7, 1e-13)

        weft.export_onnx(model, session.weights(), "line.onnx", precision="fp64")
        (y,) = onnxruntime.InferenceSession("line.onnx").run(None, {"samples": np.array([[0.3]])})
        np.testing.assert_allclose(y, 2.1, 1e-13)

    def test_a_session_on_three_ranks(self):
        self.run_script(
            """
            from weft_lbfgs_test import *
            trainer = lbann.Trainer(8, lbfgs={"max_iterations": 50})
            session = weft.Session(penalized(0), weft.Dims(4, labels=3), trainer=trainer, device="cpu", threads=1)
            result = session.minimize(SAMPLES, labels=CLASSES, mini_batch_size=7)
            LbfgsTest().assert_is_minimum(session.weights()["w"], result)
            """,
            ranks=3,
        )


if __name__ == "__main__":
    unittest.main()
