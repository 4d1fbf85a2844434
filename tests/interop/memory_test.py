"""--memory_limit, and the notices of placement hints that have no effect."""

import json
import re
import unittest
from pathlib import Path

import numpy as np
from harness import WeftTest, reader
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

SAMPLES = np.random.default_rng(0).normal(size=(1000, 4))
ARCHIVE = 'name: "numpy_npz" data_filename: "a.npz" disable_labels: true disable_responses: true'
INPUT = 'layer { name: "x" input { data_field: "samples" } }'
WIDE = """layer { name: "wide" parents: "x" fully_connected { num_neurons: 4096 } }
    layer { name: "relu" parents: "wide" relu {} }
    layer { name: "y" parents: "relu" fully_connected { num_neurons: 1 } }
    layer { name: "loss" parents: "y" l2_norm2 {} } objective_function { layer_term { layer: "loss" } }"""


class MemoryTest(WeftTest):
    def setUp(self):
        super().setUp()
        np.savez("a.npz", data=SAMPLES)
        self.write_experiment(f"num_epochs: 1 {INPUT} {WIDE}", reader(ARCHIVE))

    def test_training_and_prediction_within_a_limit(self):
        self.weft("train", "e.prototext", "--save_weights=start.safetensors", "--set", "optimizer.sgd.learn_rate=0")
        first, last = (load_file("start.safetensors")[f"{name}_linearity_weights"] for name in ("wide", "y"))
        hidden = np.maximum(SAMPLES @ first.T, 0)
        y = hidden @ last.T
        for ranks in (1, 2):
            done = self.weft(
                "train", "e.prototext", "--memory_limit=1.5MiB", "--save_weights=w.safetensors", ranks=ranks
            )
            self.assertEqual(done.stderr.count("to fit in 1.5 MiB"), 1)
            want = last - 0.1 * 2 * y.T @ hidden / len(y)
            assert_allclose(load_file("w.safetensors")["y_linearity_weights"], want, atol=1e-5)
        self.weft(
            "predict", "e.prototext", "--weights=start.safetensors", "--layers=y", "--memory_limit=1M", "-o", "y.npy"
        )
        assert_allclose(np.load("y.npy"), y, atol=1e-4)

    def test_the_least_limit_that_is_named_does(self):
        refusal = self.weft("check", "e.prototext", "--memory_limit=10kB", status=1).stderr
        least = re.search(r"the least that would do is (\d+)KiB", refusal)[1]
        plan = json.loads(self.weft("plan", "e.prototext", "--json", f"--memory_limit={least}KiB").stdout)
        self.assertLessEqual(plan["peak_bytes"], int(least) << 10)
        self.assertGreater(plan["parts"], 1)

    def test_a_job_gets_the_limit_to_the_byte(self):
        self.weft("launch", "e.prototext", "--scheduler=slurm", "--setup-only", "--work-dir=job", "--memory_limit=1GiB")
        self.assertIn(f"--memory_limit={1 << 30}", "".join(path.read_text() for path in Path("job").glob("*.sh")))

    def test_what_is_no_size_is_refused(self):
        for size in ["0", "-1G", "much", "3 parsecs", "1e30", "nan"]:
            self.assertIn("memory_limit", self.weft("check", "e.prototext", f"--memory_limit={size}", status=2).stderr)

    def test_idle_hints_are_reported_once_for_each_kind(self):
        hinted = """
            layer { name: "a" parents: "x" relu {} grid_tag { value: 1 } device_allocation: "gpu" }
            layer { name: "b" parents: "x" relu {} parallel_strategy { grid_tag { value: 2 } channel_groups: 2 } }
            layer { name: "c" parents: "x" entrywise_scale_bias {} data_layout: "model_parallel" }
            layer { name: "d" parents: "x" fully_connected { num_neurons: 2 } data_layout: "model_parallel" }"""
        self.write_experiment(f"num_epochs: 1 {INPUT} {hinted} {WIDE}", reader(ARCHIVE))
        for command in ["check", "train"]:
            notices = self.weft(command, "e.prototext").stderr
            self.assertEqual(
                re.findall(r"e.prototext:(\d): notice: (.+) ha(?:s|ve) no effect on (.*):", notices),
                [
                    ("4", "grid_tag", '"a" and 1 other layer'),
                    ("5", "2 channel groups", '"b"'),
                    ("4", "device_allocation", '"a"'),
                    ("6", "model_parallel", '"c"'),
                ],
            )


if __name__ == "__main__":
    unittest.main()
