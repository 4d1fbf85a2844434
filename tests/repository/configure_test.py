"""Configures weft without building it. The arguments are the cmake command."""

import json
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CMAKE = sys.argv[1:]


class ConfigureTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        # One folder for all, so that the compiler is examined once.
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.build = Path(folder.name)

    def configure(self, cuda, without, status):
        hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in without]
        command = [*CMAKE, "-S", ROOT, "-B", self.build, "-UCMAKE_DISABLE_FIND_*", f"-DWEFT_CUDA={cuda}", *hidden]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
        self.assertEqual(done.returncode, status, done.stdout)
        return " ".join(done.stdout.split())

    def test_cuda_that_is_demanded_but_missing_is_refused(self):
        log = self.configure("ON", without=["CUDAToolkit"], status=1)
        self.assertIn("WEFT_CUDA is on, but these were not found: CUDA 12.8", log)

    def test_all_missing_libraries_are_named_at_once_with_their_packages(self):
        log = self.configure("OFF", without=["absl", "MPI", "yaml-cpp", "HDF5"], status=1)
        self.assertIn("which were not found: absl, MPI, yaml-cpp, HDF5 On Debian", log)
        self.assertIn("apt-get install libabsl-dev libopenmpi-dev libyaml-cpp-dev libhdf5-dev Without root", log)
        self.assertEqual(log.count("CMake Error"), 1)

    def test_cuda_is_optional(self):
        log = self.configure("AUTO", without=["CUDAToolkit"], status=0)
        self.assertIn("Building without the cuda backend; not found: CUDA 12.8", log)

    def test_an_include_against_the_layout_does_not_compile(self):
        self.configure("OFF", without=[], status=0)
        commands = json.loads((self.build / "compile_commands.json").read_text())
        for folder, header, is_allowed in [
            ("compiler_plan", "compiler/ir/type.h", True),
            ("compiler_ir", "compiler/plan/plan.h", False),
            ("compiler_plan", "proto/names.h", False),
            ("runtime_engine", "runtime/data/data.h", False),
            ("runtime_training", "runtime/training/callbacks/registry.h", False),
        ]:
            words = next(shlex.split(each["command"]) for each in commands if f"_{folder}.dir" in each["file"])
            compiler = next(word for word in words if not word.endswith("ccache"))
            command = [compiler, *[word for word in words if word.startswith("-I")], "-E", "-xc++", "-"]
            question = f'#if !__has_include("{header}")\n#error\n#endif\n'
            done = subprocess.run(command, input=question, capture_output=True, text=True, check=False)
            self.assertTrue((ROOT / header).exists())
            self.assertEqual(done.returncode == 0, is_allowed, (folder, header))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
