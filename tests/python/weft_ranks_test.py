"""Scripts on several ranks, with and without mpi4py. The scripts compare their results with NumPy's."""

import textwrap
import unittest

from weft_support import InScratchFolder

START_OF_SCRIPT = """
import os, signal, sys, threading, unittest, warnings
import numpy as np, lbann, weft
from weft_support import *

check = unittest.TestCase()
signal.signal(signal.SIGINT, signal.default_int_handler)
data = weft.Data(SAMPLES, labels=CLASSES, shuffle=False)
options = {"optimizer": sgd(), "device": "cpu", "threads": 1}
"""


class RanksTest(InScratchFolder):
    def run_ranks(self, code, ranks=2, **options):
        return self.run_script(START_OF_SCRIPT + textwrap.dedent(code), ranks=ranks, **options)

    def test_the_launchers_ranks_train_together_without_mpi4py(self):
        done = self.run_ranks(
            """
            rank = weft.rank()
            check.assertEqual(weft.size(), 3)
            result = weft.train(classifier(callbacks=[lbann.CallbackPrint()]), data, mini_batch_size=8, **options)
            assert_close(result.weights["w"], reference(6, 8))

            session = weft.Session(classifier(), data.dims, **options)
            session.step(SAMPLES, labels=CLASSES)
            session.step(SAMPLES[:2], labels=CLASSES[:2])
            own = [slice(0, 0), slice(0, 20), slice(20, 22)][rank]
            session.step_on_own(SAMPLES[own], labels=CLASSES[own])
            w = descend(descend(reference(1), SAMPLES[:2], CLASSES[:2]))
            assert_close(session.weights()["w"], w)

            with check.assertRaisesRegex(weft.Error, r"step of \\d samples, but rank . is at a training step of"):
                session.step(SAMPLES[: 4 + rank], labels=CLASSES[: 4 + rank])
            with check.assertRaisesRegex((ValueError, weft.Error), r"labels\\[2\\] is 3"):
                session.step(SAMPLES, labels=CLASSES + (rank == 1))
            assert_close(session.weights()["w"], w)

            with warnings.catch_warnings(record=True) as caught:
                weft.train(classifier(1), weft.Data(SAMPLES + rank, labels=CLASSES), mini_batch_size=8, **options)
            check.assertEqual(["different samples" in str(each.message) for each in caught], [True] * (rank == 0))
            check.assertNotIn("mpi4py", sys.modules)
            print("passed")
            """,
            ranks=3,
        )
        self.assertEqual(done.stdout.count("passed"), 3)
        self.assertEqual(done.stdout.count("training epoch 1 objective function"), 1)
        self.assertEqual(done.stderr.count("3 ranks"), 2)

    def test_ranks_that_split_the_samples_train_and_predict(self):
        done = self.run_ranks("""
            x = lbann.Input(data_field="samples")
            ones = lbann.Weights(initializer=lbann.ConstantInitializer(value=1), name="k")
            y = lbann.Convolution(x, num_dims=1, out_channels=1, kernel_size=3, padding=1, has_bias=False,
                                  weights=ones, name="y", parallel_strategy={"width_groups": 2})
            model = lbann.Model(1, layers=y, objective_function=lbann.L2Norm2(y))
            rows = SAMPLES[:5].reshape(4, 1, 5)
            taps = np.stack([np.pad(rows, [(0, 0), (0, 0), (1, 1)])[..., i : i + 5] for i in range(3)], axis=-1)
            kernel = 1 - RATE * 2 * np.einsum("ncw,ncwk->k", taps.sum(axis=-1), taps) / 4

            result = weft.train(model, weft.Data(rows), mini_batch_size=4, **options)
            session = weft.Session(model, weft.Data(rows).dims, **options)
            session.step(rows)
            for weights in (result.weights, session.weights()):
                assert_close(weights["k"].ravel(), kernel)

            predictor = weft.Predictor(model, result.weights, layers=y, comm="world", max_batch_size=3, device="cpu")
            given, (output,) = predictor.input_block, predictor.outputs
            check.assertEqual(output.block.slices[1], [slice(0, 3), slice(3, 5)][weft.rank()])
            own = np.stack([row.reshape(given.whole)[given.slices] for row in rows])
            assert_close(predictor.predict(own), (taps @ kernel)[(..., *output.block.slices)])
            with check.assertRaisesRegex(weft.Error, r"a call with . samples, but rank . is at a call with"):
                predictor.predict(own[: 1 + weft.rank()])
            print("passed")
            """)
        self.assertEqual(done.stdout.count("passed"), 2)

    def test_a_rank_that_ends_its_script_leaves_none_waiting(self):
        done = self.run_ranks("""
            session = weft.Session(classifier(), data.dims, **options)
            if weft.rank() == 0:
                with check.assertRaisesRegex(weft.Error, r"is at weights.., but rank 1 has ended its script"):
                    session.weights()
            print("passed")
            """)
        self.assertEqual(done.stdout.count("passed"), 2)

    def test_a_forked_child_has_threads_of_its_own(self):
        self.run_script(
            START_OF_SCRIPT
            + textwrap.dedent("""
            import multiprocessing
            x = lbann.Input(data_field="samples")
            model = lbann.Model(1, objective_function=lbann.L2Norm2(lbann.FullyConnected(x, num_neurons=512)))

            def objective():
                wide = weft.Data(np.ones((256, 512)))
                return weft.train(model, wide, mini_batch_size=256, **options | {"threads": 2}).training[0].objective

            first = objective()
            with multiprocessing.get_context("fork").Pool(1) as pool:
                check.assertEqual(pool.apply_async(objective).get(120), first)
            """)
        )

    def test_ctrl_c_on_one_rank_stops_all_before_the_same_step(self):
        done = self.run_ranks("""
            import time

            def interrupt_at_second_epoch(text):
                if "epoch 1 objective" in text:  # Only the first rank prints.
                    signal.raise_signal(signal.SIGINT)

            model = classifier(10**9, callbacks=[lbann.CallbackPrint()])
            sys.stdout = type("Log", (), {"write": staticmethod(interrupt_at_second_epoch), "flush": lambda _: None})()
            with check.assertRaises(KeyboardInterrupt) as caught:
                weft.train(model, data, mini_batch_size=22, **options)
            sys.stdout = sys.__stdout__
            result = caught.exception.result
            np.testing.assert_allclose(result.weights["w"], reference(len(result.training)), atol=1e-4)

            time.sleep(weft._interrupts.SECONDS_OF_ECHO)
            session = weft.Session(classifier(), data.dims, **options)
            with check.assertRaises(KeyboardInterrupt):
                for step in range(10):
                    if step == 3 and weft.rank() == 1:
                        signal.raise_signal(signal.SIGINT)
                    session.step(SAMPLES, labels=CLASSES)
            signal.raise_signal(signal.SIGINT)  # The launcher's signal may reach a rank this late.
            assert_close(session.weights()["w"], reference(3))
            print("passed")
            """)
        self.assertEqual(done.stdout.count("passed"), 2)

    def test_an_uncaught_exception_on_one_rank_ends_the_job(self):
        done = self.run_ranks(
            """
            session = weft.Session(classifier(), data.dims, **options)
            1 / (weft.rank() - 1)
            session.step(SAMPLES, labels=CLASSES)
            """,
            status=None,
        )
        self.assertIn("ZeroDivisionError", done.stderr)

    def test_mpi4py_communicators(self):
        done = self.run_ranks(
            """
            from mpi4py import MPI

            rank = MPI.COMM_WORLD.rank
            check.assertEqual(weft.rank(), rank)
            group = MPI.COMM_WORLD.Split(rank // 2)
            result = weft.train(classifier(1 + rank // 2), data, mini_batch_size=8, comm=group, **options)
            assert_close(result.weights["w"], reference(3 + rank // 2 * 3, 8))
            for comm in ("self", MPI.COMM_SELF):
                session = weft.Session(classifier(), data.dims, comm=comm, **options)
                session.step(SAMPLES[rank:], labels=CLASSES[rank:])
                assert_close(session.weights()["w"], descend(START, SAMPLES[rank:], CLASSES[rank:]))
            with check.assertRaisesRegex(weft.Error, "MPI_COMM_NULL"):
                weft.Session(classifier(), data.dims, comm=MPI.COMM_WORLD.Split(MPI.UNDEFINED), **options)
            print("passed")
            """,
            ranks=3,
        )
        self.assertEqual(done.stdout.count("passed"), 3)
        self.assertEqual(done.stderr.count("2 ranks"), 1)


if __name__ == "__main__":
    unittest.main()
