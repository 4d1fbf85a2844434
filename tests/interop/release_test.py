"""What the first release stored still opens. It wrote everything in release/: a run's checkpoint and its outcome."""

import json
import shutil
import unittest
from pathlib import Path

import numpy as np
from harness import WeftTest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

STORED = Path(__file__).resolve().with_name("release")
SCHEDULES = ["step", "cosine"]


def objectives(path):
    return [epoch["objective"] for epoch in json.loads(Path(path).read_text())["training"]]


class ReleaseTest(WeftTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(STORED, ".", dirs_exist_ok=True)

    def test_a_checkpoint_ends_as_the_releases_own_run_did(self):
        for run, ranks in zip(SCHEDULES, [1, 2], strict=True):
            with self.subTest(run):
                words = [f"--restart_dir={run}/checkpoint", f"--checkpoint_dir={run}/new", "--results=r.json"]
                done = self.weft(
                    "train", f"{run}/checkpoint/experiment.prototext", *words, "--save_weights=w", ranks=ranks
                )
                self.assertIn("continuing from the checkpoint", done.stderr)
                assert_allclose(objectives("r.json"), objectives(f"{run}/results.json"), rtol=1e-4)
                for name, values in load_file(f"{run}/weights.safetensors").items():
                    assert_allclose(load_file("w")[name], values, atol=1e-5)

    def test_weights_predict_as_they_did(self):
        for run in SCHEDULES:
            words = [f"{run}/checkpoint/experiment.prototext", f"--weights={run}/weights.safetensors"]
            self.weft("predict", *words, "-o", "y.npy")
            assert_allclose(np.load("y.npy")[:, 0], np.loadtxt(f"{run}/predictions.csv", skiprows=1), rtol=1e-5)


if __name__ == "__main__":
    unittest.main()
