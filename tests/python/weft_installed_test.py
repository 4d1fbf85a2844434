"""What a wheel holds, installed from this build into a folder of its own. scripts/check-pip tries pip itself."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from weft_support import InScratchFolder

import lbann

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(lbann.__file__).parents[2]
# Each library does some work, before and after the others.
WORK = {
    "h5py": "import h5py; f = h5py.File('a.h5', 'w'); f['x'] = [[1., 2], [3, 4]]; f.close()",
    "onnxruntime": "import onnxruntime; assert onnxruntime.get_available_providers()",
    "protobuf": "from google.protobuf import any_pb2; assert any_pb2.Any(type_url='a').SerializeToString()",
    "torch": "import torch; assert torch.nn.functional.conv1d(torch.ones(8, 8, 999), torch.ones(8, 8, 3)).mean() == 24",
}
TRAIN_ON_HDF5 = """
readers = lbann.reader_pb2.DataReader()
readers.reader.add(name="hdf5", role="test", fraction_of_data_to_use=1, data_filename="a.h5", hdf5_key_data="x")
x = lbann.Input(data_field="samples")
model = lbann.Model(0, layers=x, objective_function=x)
result = weft.train(model, data_reader=readers, optimizer=lbann.NoOptimizer(), mini_batch_size=2, device="cpu")
print("objective", result.test.objective)
"""


class InstalledTest(InScratchFolder):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.site = Path(folder.name).resolve()
        install = [os.environ["WEFT_CMAKE"], "--install", BUILD, "--component", "python", "--prefix", cls.site]
        subprocess.run(install, stdout=subprocess.DEVNULL, check=True)

    def run_command(self, *command, **options):
        return super().run_command(*command, PYTHONPATH=str(self.site), **options)

    def test_it_is_typed_and_needs_nothing_of_the_build(self):
        files = [path for path in self.site.rglob("*") if not path.is_dir()]
        self.assertEqual([path for path in files if path.is_symlink() or path.suffix in (".cc", ".h", ".pyc")], [])
        for name in ("weft/py.typed", "weft/_native.pyi", "lbann/py.typed"):
            self.assertIn(self.site / name, files)
        maps = self.run_script("import weft; print(open('/proc/self/maps').read())").stdout
        folders = {Path(line.split(maxsplit=5)[5]).parent for line in maps.splitlines() if "libweft_" in line}
        self.assertEqual(folders, {self.site / "weft/lib"})

    def test_the_example_of_the_manual_learns(self):
        example = ROOT / "examples/train_on_arrays.py"
        self.assertTrue(self.run_command(sys.executable, example).stdout.endswith("[1 0]\n"))
        code = example.read_text("utf-8").split("\n\n", 1)[1]
        self.assertIn(code, (ROOT / "docs/python-training.md").read_text("utf-8"))

    def test_the_command_becomes_the_program(self):
        # The program's Python metric reports on the process that has started it.
        Path("m.py").write_text(
            "import os, sys\n"
            "sys.exit(f'{os.getppid()} {os.readlink(f\"/proc/{os.getppid()}/exe\")} {sys.executable} ended')"
        )
        Path("e").write_text(
            'model { layer { name: "x" input { data_field: "samples" } } '
            'metric { python_metric { name: "m" module: "m" function: "f" } } } trainer { mini_batch_size: 1 } '
            'data_reader { reader { name: "synthetic" role: "test" fraction_of_data_to_use: 1 num_samples: 1 '
            'synth_dimensions: "1" } }'
        )
        script = "import os, _weft_command; print(os.getpid(), flush=True); _weft_command.main()"
        done = self.run_command(sys.executable, "-c", script, "check", "e", "--device=cpu", status=1, WEFT_PYTHON="")
        self.assertIn(f"{done.stdout.split()[0]} {self.site}/weft/bin/weft {sys.executable} ended", done.stderr)

    def test_it_shares_a_process_with_other_libraries_in_either_order(self):
        # PyTorch is too large for CI, so it takes part only where it is installed.
        others = "\n".join(code for name, code in WORK.items() if name != "torch" or importlib.util.find_spec(name))
        for start in (f"import weft, lbann\n{others}", f"{others}\nimport weft, lbann"):
            self.assertIn("objective 5.0", self.run_script(start + TRAIN_ON_HDF5 + others).stdout)


if __name__ == "__main__":
    unittest.main()
