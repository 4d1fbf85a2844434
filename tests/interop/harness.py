"""Runs weft's programs in a scratch folder."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

BIN = Path(os.environ["WEFT_BIN"])
# These start MPI even on one rank, and Open MPI leaks.
LEAKY = {program: {"LSAN_OPTIONS": "detect_leaks=0"} for program in ("manual", "surrogate")}


def reader(fields, role="train"):
    return f'reader {{ role: "{role}" fraction_of_data_to_use: 1 {fields} }}'


class WeftTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(folder.name)

    def run_program(self, program, *words, ranks=1, status=0, environment=None):
        launcher = [os.environ["WEFT_MPIEXEC"], "-n", str(ranks)] if ranks > 1 else []
        command = [*launcher, BIN / program, *words]
        variables = os.environ | LEAKY.get(program, {}) | (environment or {})
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, done.stdout[-2000:] + done.stderr)
        return done

    def weft(self, command, *words, **options):
        return self.run_program("weft", command, "--device=cpu", *words, **options)

    def write_experiment(self, model, readers, batch=1000, optimizer="sgd { learn_rate: 0.1 }"):
        text = f"data_reader {{ {readers} }}\ntrainer {{ mini_batch_size: {batch} }} optimizer {{ {optimizer} }}\n"
        Path("e.prototext").write_text(text + f"model {{ {model} }}", encoding="utf-8")

    def write_dumper(self, readers, fields, epochs=1):
        layers = "".join(f'layer {{ name: "{field}" input {{ data_field: "{field}" }} }}' for field in fields)
        dump = f'callback {{ dump_outputs {{ layers: "{" ".join(fields)}" format: "npy" directory: "dump" }} }}'
        self.write_experiment(f"num_epochs: {epochs} {layers} {dump}", readers)

    def dumped(self, field, mode="training", epoch=0):
        (path,) = Path("dump").rglob(f"*{mode}*epoch*{epoch}*step*{field}_output0.npy")
        return np.load(path)

    def read(self, readers, fields=("samples",), flags=(), **options):
        """What a model sees of each field in the first training pass."""
        self.write_dumper(readers, fields)
        self.last = self.weft("train", "e.prototext", *flags, **options)
        found = [self.dumped(field) for field in fields]
        return found[0] if len(fields) == 1 else found

    def refusal(self, readers, fields=("samples",), at="e.prototext:1"):
        self.write_dumper(readers, fields)
        message = self.weft("train", "e.prototext", status=1).stderr
        self.assertIn(f"{at}: error: ", message)
        return message
