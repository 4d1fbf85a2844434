"""No benchmark workload lands on oneDNN's reference implementation. Takes the paths of weft and bench_workloads."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

WEFT, WRITE_WORKLOADS = sys.argv.pop(1), sys.argv.pop(1)
GUARD = Path(__file__).resolve().parents[2] / "scripts/without-reference-kernels"
ONE_STEP = [
    "--no_save",
    "--num_epochs=1",
    "--set=trainer.mini_batch_size=2",
    "--set=data_reader.reader[0].num_samples=2",
]


class ReferenceKernels(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def guarded(self, program, *words):
        environment = os.environ | {"WEFT": program}
        return subprocess.run([GUARD, *words], cwd=self.folder, env=environment, capture_output=True, text=True)

    def test_the_guard_notices_one_in_the_log_of_either_version(self):
        for start in ["onednn_verbose,exec", "onednn_verbose,v1,primitive,exec"]:
            for implementation, status in [("ref:any", 3), ("gemm:jit", 0)]:
                self.assertEqual(self.guarded("echo", f"{start},cpu,matmul,{implementation},undef").returncode, status)

    def test_the_workloads_have_none(self):
        subprocess.run([WRITE_WORKLOADS, self.folder], check=True)
        experiments = sorted(self.folder.glob("*/experiment.prototext"))
        self.assertGreaterEqual(len(experiments), 10)
        for experiment in experiments:
            for precision in ["fp32", "bf16"]:
                with self.subTest(workload=experiment.parent.name, precision=precision):
                    done = self.guarded(
                        WEFT, "train", experiment, "--device=cpu", f"--precision={precision}", *ONE_STEP
                    )
                    self.assertEqual(done.returncode, 0, done.stdout[-2000:] + done.stderr)


if __name__ == "__main__":
    unittest.main()
