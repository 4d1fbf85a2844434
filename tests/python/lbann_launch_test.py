"""Scripts that launch jobs."""

import argparse
import contextlib
import io
import os
import re
import signal
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
from scratch import ScratchTest, here

import lbann
from lbann.contrib.data.molecule_dataset import ChemTextDataset, ChemTokenType
from lbann.util.data import construct_python_dataset_reader


def rows(file):
    readers = lbann.reader_pb2.DataReader()
    reader = readers.reader.add(name="numpy", role="train", data_filename=str(Path(file).absolute()))
    reader.fraction_of_data_to_use, reader.disable_labels, reader.disable_responses = 1, True, True
    return readers


def squares(epochs=1):
    return lbann.Model(
        epochs, objective_function=lbann.L2Norm2(lbann.Input(data_field="samples")), callbacks=[lbann.CallbackPrint()]
    )


def objectives(log):
    return [
        float(value) for value in re.findall(r"training epoch \d+ objective function : (\S+)", Path(log).read_text())
    ]


class Launching(ScratchTest):
    def setUp(self):
        super().setUp()
        np.save("x.npy", np.array([[1.0, 2.0], [3.0, 4.0]]))
        self.printed = io.StringIO()
        for redirection in (contextlib.redirect_stdout(self.printed), contextlib.redirect_stderr(self.printed)):
            redirection.__enter__()
            self.addCleanup(redirection.__exit__, None, None, None)

    def launch(self, model=None, readers=None, **keywords):
        return lbann.contrib.launcher.run(
            lbann.Trainer(2), model or squares(), readers or rows("x.npy"), None, **keywords
        )

    def test_two_ranks_in_a_timestamped_directory(self):
        status = self.launch(procs_per_node=2, job_name="demo", scheduler="lsf", lbann_args=" --num_epochs=2 --no_save")
        self.assertEqual(status, 0, self.printed.getvalue())
        (folder,) = Path().glob("*_demo_n1_ppn2")
        self.assertEqual(objectives(folder / "out.log"), [15, 15])
        self.assertIn((folder / "out.log").read_text().splitlines()[-2], self.printed.getvalue())

    def test_a_second_run_sets_the_logs_aside(self):
        self.assertEqual(self.launch(work_dir="a job"), 0)
        with self.assertRaisesRegex(lbann.Error, "already holds batch.sh"):
            self.launch(work_dir="a job")
        self.assertEqual(self.launch(squares(2), work_dir="a job", overwrite_script=True, binary_protobuf=True), 0)
        self.assertEqual((objectives("a job/out.log.1"), objectives("a job/out.log")), ([15], [15, 15]))

    def test_the_job_cites_the_script_until_the_file_is_edited(self):
        wrong, made = lbann.Reshape(lbann.Input(data_field="samples"), dims=[3]), here()
        self.assertEqual(self.launch(lbann.Model(1, wrong), work_dir="job"), 1)
        self.assertRegex(Path("job/err.log").read_text(), rf"{made}: error: Reshape .*\[2\]")
        file = Path("job/experiment.prototext")
        file.write_text(file.read_text().replace("dims: 3", "dims: 5"))
        report = subprocess.run([lbann.lbann_exe(), "check", file], capture_output=True, text=True, check=False).stderr
        self.assertRegex(report, r"^job/experiment.prototext:\d+: error: Reshape")

    def test_flags_reach_the_scheduler(self):
        del os.environ["WEFT_SCHEDULER"]
        parser = argparse.ArgumentParser()
        lbann.contrib.args.add_scheduler_arguments(parser, "demo")
        flags = "--nodes 3 --time-limit 90 --account m1 --setup-only --launcher my-srun --launcher-args=--mpi=pmix"
        keywords = lbann.contrib.args.get_scheduler_kwargs(parser.parse_args(flags.split()))
        self.assertEqual(self.launch(work_dir="job", scheduler="slurm", **keywords), 0)
        for piece in ("#SBATCH --nodes=3", "#SBATCH --account=m1", "my-srun ", "--mpi=pmix"):
            self.assertIn(piece, Path("job/batch.sh").read_text())
        self.assertEqual(Path("job/out.log").read_text(), "")

    def test_keywords_that_do_not_suit(self):
        cases = [
            ({"proc_per_node": 2}, "run has no argument proc_per_node; did you mean procs_per_node"),
            ({"setuponly": True}, "did you mean setup_only"),
            ({"nodes": "2"}, "nodes must be a whole number, but is '2'"),
            ({"time_limit": "1:00"}, "number of minutes"),
            ({"binary_protobuf": True, "proto_file_name": "e.bin"}, 'must contain "protobin"'),
        ]
        for keywords, cause in cases:
            with self.assertRaisesRegex((TypeError, ValueError), cause):
                self.launch(**keywords)
        self.assertEqual(list(Path().iterdir()), [Path("x.npy")])
        self.assertEqual(self.launch(procs_per_node=4 / 2, account=1234, setup_only=True), 0)

    def test_a_script_of_several_commands(self):
        text = "$(touch hacked) 'a'"
        script = lbann.launcher.make_batch_script(procs_per_node=2, environment={"TEXT": text, "COUNT": 3})
        script.add_command(["echo", '"$COUNT"', "> count"])
        script.add_parallel_command(["printenv TEXT"])
        script.add_command("exit 7")
        self.assertEqual(script.submit(), 7)
        self.assertEqual(Path(script.work_dir, "count").read_text(), "3\n")
        self.assertEqual(Path(script.out_log_file).read_text().splitlines().count(text), 2)

    def test_a_data_set_of_molecules(self):
        Path("vocab.txt").write_bytes(b"\xef\xbb\xbf[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n[MASK]\r\nC\r\nCl\r\n[Na+]\r\n")
        Path("a.smi").write_text("id|CCl\n\n")
        Path("b.smi").write_text("[Na+]O\nC\n")
        np.array([6, 8], np.uint64).tofile("b.smi.offsets")
        molecules = ChemTextDataset(["a.smi", "b.smi"], "vocab.txt", 5, ChemTokenType.SMILES, mlm_probability=0)
        want = np.array([[0, 2, 5, 6, 3], [0, 2, 7, 1, 3], [0, 0, 2, 5, 3]])
        np.testing.assert_array_equal([molecules[i].sample[:5] for i in range(3)], want)
        readers = lbann.reader_pb2.DataReader(reader=[construct_python_dataset_reader(molecules)])
        self.assertEqual(self.launch(readers=readers, work_dir="job"), 0, self.printed.getvalue())
        self.assertAlmostEqual(objectives("job/out.log")[0], (want**2).sum() / 3 + 5, places=3)

    def test_ctrl_c_waits_for_the_checkpoint(self):
        code = (
            "from lbann_launch_test import *\nlbann.run(lbann.Trainer(2), squares(10**5), rows('x.npy'), None, 'job')"
        )
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", code], env=variables, **pipes) as script:
            next(line for line in script.stdout if "objective function" in line)
            script.send_signal(signal.SIGINT)
            self.assertIn("KeyboardInterrupt", script.communicate()[1])
        self.assertIn("with status 75", Path("job/out.log").read_text())

    def test_data_sets_are_found_by_a_variable(self):
        os.environ["WEFT_DATASETS"] = "/data"
        self.assertEqual(lbann.contrib.launcher.compute_center(), "lc")
        labels = lbann.contrib.lc.paths.imagenet_labels(data_set="validation", num_classes=10)
        self.assertEqual(labels, "/data/ILSVRC2012/labels/val_c0-9.txt")


if __name__ == "__main__":
    unittest.main()
