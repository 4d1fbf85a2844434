"""L-BFGS from Python. At the minimum of a penalized softmax regression, NumPy's gradient is zero."""

import unittest

import numpy as np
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
