"""`weft.Session` in one process."""

import signal
import sys
import threading
import tracemalloc
import unittest
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from weft_support import (
    CLASSES,
    SAMPLES,
    START,
    assert_close,
    classifier,
    descend,
    losses_of,
    reference,
    scores_of,
    sgd,
)

import lbann
import weft

CLASS_NUMBERS, ONE_HOT = weft.Dims(4, labels=3, integer_labels=True), weft.Dims(4, labels=3)


def new_session(dims=CLASS_NUMBERS):
    return weft.Session(classifier(), dims, optimizer=sgd(), device="cpu", threads=1)


def wide_session(features, neurons):
    loss = lbann.L2Norm2(lbann.FullyConnected(lbann.Input(data_field="samples"), num_neurons=neurons))
    model = lbann.Model(1, layers=loss, objective_function=loss)
    return weft.Session(model, weft.Dims(features), optimizer=lbann.SGD(learn_rate=1e-9), device="cpu", threads=1)


class SessionTest(unittest.TestCase):
    def test_steps_passes_and_rates_match_numpy(self):
        session = new_session()
        session.step(SAMPLES, labels=CLASSES)
        session.set_learning_rate(0.5)
        session.step_on_own(SAMPLES[:5], labels=CLASSES[:5])
        session.step(SAMPLES, labels=CLASSES, mode="test")
        w = descend(reference(1), SAMPLES[:5], CLASSES[:5], rate=0.5)
        assert_close(session.weights_named("w"), w)
        assert_close(session.finish_pass().objective, np.mean([*losses_of(START), *losses_of(reference(1))[:5]]))
        assert_close(session.finish_pass("test").objective, losses_of(w).mean())
        assert_close(weft.Predictor(classifier(), session.weights(), device="cpu").predict(SAMPLES), scores_of(w))
        with self.assertRaisesRegex(ValueError, "the test pass has no steps"):
            session.finish_pass("test")

    def test_arrays_of_every_kind_give_the_same_result(self):
        unaligned = np.frombuffer(b"\0" + SAMPLES.tobytes(), np.float32, offset=1).reshape(22, 4)
        read_only = np.frombuffer(SAMPLES.tobytes(), np.float32).reshape(22, 4)
        kinds = [SAMPLES.astype(dtype) for dtype in ("f2", "f8", ">f4")] + [unaligned, read_only, SAMPLES.tolist()]
        kinds += [np.asfortranarray(SAMPLES), np.repeat(SAMPLES, 2, axis=1)[:, ::2], SAMPLES[::-1].copy()[::-1]]
        kinds += [SAMPLES.reshape(22, 1, 4), np.ma.array(SAMPLES)]
        for dims, labels in [
            (CLASS_NUMBERS, CLASSES[:, None]),
            (ONE_HOT, CLASSES),
            (ONE_HOT, np.eye(3, dtype=bool)[CLASSES]),
        ]:
            session = new_session(dims)
            for index, samples in enumerate(kinds):
                with self.subTest(dims=dims, kind=index):
                    session.set_weights("w", START.tolist())
                    session.step(samples, labels=labels)
                    assert_close(session.weights_named("w"), reference(1))
        session.set_weights("w", START)
        session.step((SAMPLES * 8).astype(np.int64), labels=labels, mode="test")
        assert_close(session.finish_pass("test").objective, losses_of(START, SAMPLES * 8).mean())

    def test_bad_batches_are_refused_and_change_nothing(self):
        session = new_session()
        for message, samples, fields in [
            (r"shape \(4, 22\), but needs \(N, 4\)", SAMPLES.T, {"labels": CLASSES}),
            (r"shape \(22, 2, 2\), but needs \(N, 4\)", SAMPLES.reshape(22, 2, 2), {"labels": CLASSES}),
            (r"shape \(22, 3\), but needs \(N,\)", SAMPLES, {"labels": np.eye(3)[CLASSES]}),
            ("labels is missing", SAMPLES, {}),
            ("responses is given, but", SAMPLES, {"labels": CLASSES, "responses": CLASSES}),
            ("has the label 3", SAMPLES, {"labels": CLASSES + 1}),
            ("16777217, which float32 would round", [[2**24 + 1] * 4], {"labels": [0]}),
            ("at least 1 sample", SAMPLES[:0], {"labels": []}),
            ("mode is 'train', but", SAMPLES, {"labels": CLASSES, "mode": "train"}),
        ]:
            with self.subTest(message), self.assertRaisesRegex((ValueError, weft.Error), message):
                session.step(samples, **fields)
        np.testing.assert_array_equal(session.weights_named("w"), START)
        with self.assertRaisesRegex(weft.Error, "not finite"):
            session.step(SAMPLES * np.nan, labels=CLASSES)
            session.finish_pass()

    def test_weights_are_copies_and_load_by_name(self):
        session = new_session()
        self.assertEqual(session.weights_names, ["w"])
        before = session.weights()["w"]
        report = session.load_weights({"w": START * 2, "other": [1]})
        self.assertEqual(report, weft.LoadReport(loaded=["w"], missing=[], wrong_shape=[], unused=["other"]))
        with self.assertRaisesRegex(ValueError, "none of the arrays fits"):
            session.load_weights({"w": START.T})
        np.testing.assert_array_equal(session.weights_named("w"), START * 2)
        del session
        self.assertTrue(before.flags.owndata)
        np.testing.assert_array_equal(before, START)

    def test_contiguous_float32_is_not_copied(self):
        session, samples = wide_session(1 << 14, 1), np.ones((16, 1 << 14), np.float32)
        self.addCleanup(tracemalloc.stop)
        for batch, is_copied in [(samples, False), (np.asfortranarray(samples), True)]:
            tracemalloc.start()
            session.step(batch)
            self.assertEqual(tracemalloc.get_traced_memory()[1] >= samples.nbytes, is_copied)
            tracemalloc.stop()

    def test_a_step_releases_the_gil(self):
        # With this interval, the other thread can run only if this one gives way.
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        session, samples, go, has_run = wide_session(256, 256), np.ones((256, 256), np.float32), threading.Event(), []
        threading.Thread(target=lambda: has_run.append(go.wait()), daemon=True).start()
        sys.setswitchinterval(1000)
        go.set()
        for _ in range(2000):
            if not has_run:
                session.step(samples)
        self.assertEqual(has_run, [True])

    def test_threads_take_turns(self):
        session = new_session()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: (session.step(SAMPLES, labels=CLASSES), session.weights()), range(200)))
        assert_close(session.finish_pass().objective, np.mean([losses_of(reference(step)) for step in range(200)]))
        assert_close(session.weights_named("w"), reference(200))

    def test_ctrl_c_comes_between_steps_and_leaves_the_session_usable(self):
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        session = new_session()
        with self.assertRaises(KeyboardInterrupt):
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
            while True:
                session.step(SAMPLES, labels=CLASSES)
        session.set_weights("w", START)
        session.step(SAMPLES, labels=CLASSES)
        assert_close(session.weights_named("w"), reference(1))


if __name__ == "__main__":
    unittest.main()
