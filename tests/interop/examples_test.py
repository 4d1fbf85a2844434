"""Runs every example for a few steps on 1, 2 and 4 ranks, on the CPU and on a GPU."""

import gzip
import json
import math
import re
import shutil
import struct
import subprocess
import unittest
from pathlib import Path

import numpy as np
from harness import BIN, WeftTest
from numpy.testing import assert_allclose
from PIL import Image
from safetensors.numpy import save_file

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
RANKS = [1, 2, 4]
RANDOM = np.random.default_rng(1)


def has_gpu():
    def output(*command):
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    if not shutil.which("nvidia-smi") or not re.search(r"GPU \d", output("nvidia-smi", "-L")):
        return False
    return "cuda: CUDA" in output(BIN / "weft", "--version")


def write_mnist(count=22):
    """Random images and labels, under the names of Fashion-MNIST's files."""
    for part in ["train", "t10k"]:
        images = struct.pack(">4I", 0x803, count, 28, 28) + RANDOM.bytes(count * 28 * 28)
        labels = struct.pack(">2I", 0x801, count) + bytes(index % 10 for index in range(count))
        Path(f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        Path(f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))


class OnCpu(WeftTest):
    """Has the test test_NAME for each file examples/NAME."""

    device = "cpu"

    def train(self, *flags, file="e.prototext", ranks_matter=False, length=("--num_epochs=1",)):
        """Each run must give finite objectives, and unless the ranks matter to the model, the same ones."""
        objectives = []
        for ranks in RANKS:
            words = [file, f"--device={self.device}", "--threads=1", "--results=r.json", *length, *flags]
            self.run_program("weft", "train", *words, ranks=ranks)
            objectives.append(json.loads(Path("r.json").read_text())["training"][-1]["objective"])
            Path("r.json").unlink()
            self.assertIsNotNone(objectives[-1], f"it is not finite on {ranks} ranks")
        if not ranks_matter:
            assert_allclose(objectives, objectives[0], rtol=1e-3)

    def train_on_mnist(self, example, **options):
        write_mnist()
        self.run_program(example, "e.prototext", ".")
        self.train("--mini_batch_size=8", **options)

    def output(self, program, *words, **options):
        """Of a program that picks its own device."""
        environment = {"CUDA_VISIBLE_DEVICES": ""} if self.device == "cpu" else {}
        return self.run_program(program, *words, environment=environment, **options).stdout

    def test_none_is_left_out(self):
        for path in [*EXAMPLES.glob("*.cc"), *EXAMPLES.glob("*.prototext"), *EXAMPLES.glob("*/CMakeLists.txt")]:
            name = path.stem if path.parent == EXAMPLES else path.parent.name
            self.assertTrue(hasattr(self, f"test_{name}"), f"{path} has no test")

    def test_lenet(self):
        self.train_on_mnist("lenet")

    def test_lstm(self):
        self.train_on_mnist("lstm")

    def test_transformer(self):
        self.train_on_mnist("transformer")

    def test_parallel_in_time(self):
        self.train_on_mnist("parallel_in_time")

    def test_resnet(self):
        self.train_on_mnist("resnet", ranks_matter=True)  # Each rank has its own batch statistics.

    def test_autoencoder(self):
        write_mnist()
        self.train("--mini_batch_size=8", "--data_filedir=.", file=EXAMPLES / "autoencoder.prototext")

    def test_resnet18(self):
        for index in range(5):
            Path(f"photos/{index % 2}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(RANDOM.integers(0, 256, (64, 64, 3), dtype="u1")).save(f"photos/{index % 2}/{index}.png")
        save_file({"bn1.bias": np.ones(64, "f4")}, "published.safetensors")
        self.run_program("resnet18", "e.prototext", "published.safetensors", "photos", "2")
        self.train("--mini_batch_size=4", ranks_matter=True)

    def test_series(self):
        self.run_program("series", "e.prototext", "machines.csv")
        self.train()

    def test_sharded_classifier(self):
        self.run_program("sharded_classifier", "e.prototext")
        self.run_program("weft", "check", "e.prototext", f"--device={self.device}", "--ranks=4")
        # A million classes would take gigabytes.
        Path("e.prototext").write_text(Path("e.prototext").read_text().replace("1000000", "1001"))
        self.train()

    def test_split_volume(self):
        self.run_program("split_volume", "e.prototext")
        self.train()

    def test_collectives(self):
        self.run_program("collectives", "e.prototext")
        self.train("--absolute_sample_count=144", ranks_matter=True)

    def test_averaging(self):
        for method in ["neighbors", "periods"]:
            self.run_program("averaging", method, "e.prototext")
            self.train("--absolute_sample_count=1920", ranks_matter=True)

    def test_tournaments(self):
        self.run_program("tournaments", "e.prototext")
        self.train("--procs_per_trainer=1", ranks_matter=True, length=())

    def test_surrogate(self):
        for ranks in RANKS:
            self.assertLess(float(self.output("surrogate", ranks=ranks).split()[1].rstrip(",")), 0.02)

    # These use no MPI, so more ranks would only be more copies.

    def test_burgers(self):
        error = float(self.output("burgers", "300", "solution.csv").split()[-1])
        x, t, predicted, exact = np.loadtxt("solution.csv", delimiter=",", skiprows=1).T
        assert_allclose(exact[t == 0], -np.sin(np.pi * x[t == 0]), atol=1e-5)
        self.assertAlmostEqual(error, np.linalg.norm(predicted - exact) / np.linalg.norm(exact), places=4)
        self.assertLess(error, 0.5)

    def test_force_field(self):
        of_forces, of_energy = (float(line.split()[-1]) for line in self.output("force_field").splitlines())
        self.assertLess(of_forces, 0.05)
        self.assertLess(of_energy, 0.01)

    def test_fno(self):
        errors = dict(re.findall(r"relative error on (\d+) points: (\S+)", self.output("fno", "solutions.csv")))
        self.assertEqual(list(errors), ["64", "128"])
        self.assertLess(max(map(float, errors.values())), 0.02)
        self.assertEqual(np.loadtxt("solutions.csv", delimiter=",", skiprows=1).shape, (3 * 128, 5))

    def test_fine_tune(self):
        np.savez("a.npz", ids=RANDOM.integers(11, size=(9, 5)), mask=np.ones((9, 5)), labels=np.arange(9) % 2)
        encoder = EXAMPLES.parent / "tests/fuzz/corpus/onnx/good_encoder.onnx"
        self.run_program("fine_tune", "e.prototext", encoder, "first", "a.npz", "2")
        self.train()

    def test_penguins(self):
        shutil.copy(EXAMPLES / "penguins.csv", ".")
        self.train(file=EXAMPLES / "penguins.prototext")

    def test_external_layer(self):
        self.assertAlmostEqual(float(self.output("external_layer").split()[-1]), 0.25, places=3)

    def test_project(self):
        found = re.search(r"slopes (\S+) and (\S+), intercept (\S+),", self.output("train_in_process"))
        assert_allclose([float(number) for number in found.groups()], [3, -2, 1], atol=1e-3)

    def test_manual(self):
        self.assertIn("512 shared weights", self.output("manual", "sequences"))

        np.save("train.npy", np.c_[RANDOM.normal(size=(64, 16)), np.arange(64) % 4].astype("f4"))
        self.output("manual", "model")
        pattern = r"epoch 4 objective function : (\S+)"
        objectives = [float(re.search(pattern, self.output("manual", "train", ranks=ranks))[1]) for ranks in RANKS]
        assert_allclose(objectives, objectives[0], rtol=1e-3)

        Path("stop").touch()
        self.output("manual", "stoppable", status=75)
        self.assertIn("epoch 4", self.output("manual", "stoppable"))

        self.weft("train", "model.prototext", "--save_weights=model.safetensors")
        self.assertAlmostEqual(math.fsum(map(float, self.output("manual", "predict").split())), 2, places=4)


@unittest.skipUnless(has_gpu(), "there is no GPU, or weft was built without CUDA")
class OnCuda(OnCpu):
    device = "cuda"


if __name__ == "__main__":
    unittest.main()
