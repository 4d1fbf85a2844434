"""Gradients that add up over several calls, against NumPy's for all their samples at once."""

import unittest

import numpy as np
from weft_support import (
    CLASSES,
    RATE,
    SAMPLES,
    START,
    InScratchFolder,
    assert_close,
    classifier,
    descend,
    losses_of,
    sgd,
)

import lbann
import weft


def session_of(model=None, optimizer=None, **options):
    dims = weft.Dims(4, labels=3)
    return weft.Session(model or classifier(), dims, optimizer=optimizer or sgd(), device="cpu", threads=1, **options)


def accumulate_unevenly(session):
    for part in np.split(np.arange(len(SAMPLES)), [2, 15]):
        session.accumulate(SAMPLES[part], labels=CLASSES[part])


def check_two_updates(session):
    for w in (START, descend(START)):
        accumulate_unevenly(session)
        assert_close(session.weights_named("w"), w)
        assert_close(session.gradient("w"), (w - descend(w)) / RATE)
        assert_close(session.finish_pass().objective, losses_of(w).mean())
        session.update()
        assert_close(session.weights_named("w"), descend(w))


class AccumulateTest(InScratchFolder):
    def test_parts_give_the_gradient_of_the_whole(self):
        check_two_updates(session_of())

    def test_on_three_ranks_with_sharded_weights(self):
        self.run_script(
            """
            from weft_accumulate_test import *
            check_two_updates(session_of())
            check_two_updates(session_of(overrides=["model.weights[0].sharded=true"]))
            """,
            ranks=3,
        )

    def test_clipping_penalties_and_adam_act_once_in_an_update(self):
        model = classifier(callbacks=[lbann.CallbackClipGradientNorm(value=0.1)])
        model.objective_function.add_term(lbann.L2WeightRegularization(scale=0.5))
        session = session_of(model, lbann.Adam(learn_rate=RATE, beta1=0.5, beta2=0.75, eps=1e-12))
        w, first, second = START, 0, 0
        for step in (1, 2):
            gradient = (w - descend(w)) / RATE
            gradient = gradient * 0.1 / np.linalg.norm(gradient) + 0.5 * w
            first, second = 0.5 * first + 0.5 * gradient, 0.75 * second + 0.25 * gradient**2
            w = w - RATE * first / (1 - 0.5**step) / np.sqrt(second / (1 - 0.75**step))
            accumulate_unevenly(session)
            session.update()
        np.testing.assert_allclose(session.weights_named("w"), w, atol=1e-4)

    def test_each_part_has_its_own_dropout_mask(self):
        w = lbann.WeightsLayer(dims=[400], weights=lbann.Weights(initializer=lbann.ConstantInitializer(), name="w"))
        model = lbann.Model(1, objective_function=lbann.Reduction(lbann.Dropout(w, keep_prob=0.5)))
        session = weft.Session(model, weft.Dims(1), optimizer=sgd(), device="cpu")
        for _ in range(2):
            session.accumulate([[0]])
        self.assertEqual(set(session.gradient("w").flat), {0, 1, 2})

    def test_calls_out_of_turn_are_refused(self):
        session = session_of()
        for call in (session.update, lambda: session.gradient("w")):
            self.assertRaisesRegex(weft.Error, "no (accumulated )?gradients", call)
        accumulate_unevenly(session)
        self.assertRaisesRegex(weft.Error, "update the weights first", session.step, SAMPLES, labels=CLASSES)

    def test_a_nan_in_a_validation_keeps_them(self):
        session = session_of()
        accumulate_unevenly(session)
        with self.assertRaisesRegex(weft.Error, "not finite"):
            session.step(SAMPLES * np.nan, labels=CLASSES, mode="validation")
        session.update()
        assert_close(session.weights_named("w"), descend(START))

    def test_a_nan_discards_what_has_added_up(self):
        session = session_of()
        accumulate_unevenly(session)
        with self.assertRaisesRegex(weft.Error, "not finite"):
            session.accumulate(SAMPLES * np.nan, labels=CLASSES)
        check_two_updates(session)


if __name__ == "__main__":
    unittest.main()
