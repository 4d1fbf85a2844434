"""What a process really holds under a memory limit, as Linux counts it."""

import re
import unittest
from pathlib import Path

import numpy as np
from weft_support import InScratchFolder, sgd

import lbann
import weft

MIB = 2**20


def resident_peak():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text(encoding="utf-8"))[1]) * 1024


def session_of(width, limit, optimizer):
    x = lbann.Input(data_field="samples")
    for depth in range(8):
        x = lbann.FullyConnected(x, num_neurons=width, name=f"dense{depth}")
        x = lbann.Tanh(lbann.EntrywiseBatchNormalization(x, name=f"norm{depth}"))
    model = lbann.Model(1, objective_function=lbann.L2Norm2(x))
    return weft.Session(model, weft.Dims(1), optimizer=optimizer, device="cpu", threads=1, memory_limit=limit)


def check_growing_steps():
    samples = np.random.default_rng(0).normal(size=(120_000, 1)).astype(np.float32)
    session = session_of(32, 100 * MIB, sgd())
    before = resident_peak()
    for size in (20_000, 30_000, 120_000, 119_999, 20_000):
        session.step(samples[:size])
    session.accumulate(samples)
    session.update()
    assert 80 * MIB < resident_peak() - before < 125 * MIB, (resident_peak() - before) / MIB


class MemoryTest(InScratchFolder):
    def test_all_plans_of_a_session_share_the_limit(self):
        self.run_script("import weft_memory_test; weft_memory_test.check_growing_steps()")

    def test_an_update_that_would_not_fit_is_refused_before_any_work(self):
        session = session_of(512, 20 * MIB, lbann.Adam())
        self.assertRaisesRegex(weft.Error, "an update cannot run within", session.accumulate, [[0], [1]])

    def test_the_limit_is_in_bytes(self):
        for limit in (1e9, "1GiB", True):
            self.assertRaisesRegex(TypeError, "whole number of bytes", session_of, 2, limit, sgd())


if __name__ == "__main__":
    unittest.main()
