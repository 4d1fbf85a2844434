"""Samples and weights that are split over the ranks: readers, `weft predict` and checkpoints, against NumPy."""

import json
import os
import pickle
import shutil
import sys
import unittest
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
from harness import WeftTest, reader
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

RANDOM = np.random.default_rng(0)
SAMPLES = RANDOM.normal(size=(5, 2, 6, 5, 3)).astype("f4")
RESPONSES = RANDOM.normal(size=(5, 1, 6, 5, 3)).astype("f4")
KERNEL = RANDOM.normal(size=(1, 2, 3, 3, 3)).astype("f4")
MODEL = f"""layer {{ name: "x" input {{ data_field: "samples" }} }}
    layer {{ name: "want" input {{ data_field: "responses" }} }}
    layer {{ name: "volume" parents: "x" reshape {{ dims: [2, 6, 5, 3] }} }}
    layer {{ name: "goal" parents: "want" reshape {{ dims: [1, 6, 5, 3] }} }}
    layer {{ name: "y" parents: "volume" weights: "k" convolution {{ num_dims: 3 out_channels: 1 kernel_size: 3
             padding: 1 has_bias {{ value: false }} }} }}
    layer {{ name: "loss" parents: ["y", "goal"] mean_squared_error {{}} }}
    weights {{ name: "k" initializer {{ value_initializer {{ values: {KERNEL.ravel().tolist()} }} }} }}
    objective_function {{ layer_term {{ layer: "loss" }} }}"""
ARCHIVE = 'name: "numpy_npz" data_filename: "a.npz" disable_labels: true'
MESHES = ["depth: 4", "depth: 2 width: 2", "height: 2"]
VOLUMES = """
import numpy as np
from lbann.util.data import DistConvDataset, Sample, SampleDims

class Volumes(DistConvDataset):
    def __len__(self): return 5
    def get_sample_dims(self): return SampleDims(sample=[2, 6, 5, 3], response=[1, 6, 5, 3])
    def __getitem__(self, index):
        open(f"slabs/{self.rank} of {self.num_io_partitions}", "w").close()
        with np.load("a.npz") as arrays:
            sample, response = (np.split(arrays[key][index], self.num_io_partitions, axis=1)[self.rank]
                                for key in ("data", "responses"))
            return Sample(sample=sample, response=response if index % 2 else arrays["responses"][index])
"""


def windows(samples):
    return sliding_window_view(np.pad(samples, [(0, 0)] * 2 + [(1, 1)] * 3), (3, 3, 3), axis=(2, 3, 4))


def convolved(samples, kernel):
    return np.einsum("ncdhwijk,ocijk->nodhw", windows(samples), kernel)


def trained(batch=3):
    kernel = KERNEL.astype("f8")
    for start in range(0, len(SAMPLES), batch):
        x, want = SAMPLES[start : start + batch], RESPONSES[start : start + batch]
        kernel -= 0.1 * np.einsum("ncdhwijk,nodhw->ocijk", windows(x), 2 * (convolved(x, kernel) - want) / want.size)
    return kernel


class SplitSamplesTest(WeftTest):
    model = MODEL

    def setUp(self):
        super().setUp()
        np.savez("a.npz", data=SAMPLES, responses=RESPONSES)

    def expect_to_train(self, fields, meshes=MESHES, flags=()):
        self.write_experiment(f"num_epochs: 1 {self.model}", reader(fields), batch=3)
        for mesh in meshes:
            with self.subTest(mesh=mesh):
                words = ["e.prototext", f"--set=trainer.mesh={{ {mesh} }}", "--save_weights=w.safetensors", *flags]
                self.assertNotIn("no effect", self.weft("train", *words, ranks=4).stderr)
                assert_allclose(load_file("w.safetensors")["k"], trained(), atol=1e-5)

    def test_arrays_of_any_shape_and_order(self):
        self.expect_to_train(ARCHIVE)
        np.savez("a.npz", data=np.asfortranarray(SAMPLES), responses=RESPONSES.reshape(5, -1))
        self.expect_to_train(ARCHIVE, MESHES[1:2])

    def test_hdf5(self):
        keys = 'name: "hdf5" hdf5_key_data: "x" hdf5_key_responses: "r" disable_labels: true enable_responses: true '
        with h5py.File("all.h5", "w") as file:
            file["x"], file["r"] = SAMPLES.astype(">f8"), RESPONSES.reshape(5, -1)
        self.expect_to_train(keys + 'data_filename: "all.h5"', MESHES[:2])
        for index, (sample, response) in enumerate(zip(SAMPLES, RESPONSES, strict=True)):
            with h5py.File(f"{index}.hdf5", "w") as file:
                file["r"] = response
                file.create_dataset("x", data=sample, chunks=(1, 4, 2, 3), compression="gzip")
        self.expect_to_train(keys + 'data_file_pattern: "*.hdf5"', MESHES[1:], ["--use_data_store"])

    def test_a_python_data_set_is_asked_for_the_thinnest_slab_that_holds_the_block(self):
        Path("volumes.py").write_text(VOLUMES)
        Path("v.pkl").write_bytes(b"cvolumes\nVolumes\n)\x81" + pickle.STOP)
        fields = 'name: "python_dataset" python_dataset { dataset_path: "v.pkl" module_dir: "." }'
        self.enterContext(mock.patch.dict(os.environ, WEFT_PYTHON=sys.executable))
        slabs = [{"0 of 3", "1 of 3", "4 of 6", "5 of 6"}, {"0 of 2", "1 of 2"}, {"0 of 1"}]
        for mesh, want in zip(MESHES, slabs, strict=True):
            Path("slabs").mkdir()
            self.expect_to_train(fields, [mesh])
            self.assertEqual({path.name for path in Path("slabs").iterdir()}, want)
            shutil.rmtree("slabs")
        # Every rank needs all slabs of the responses, which are not cut like the samples.
        Path("slabs").mkdir()
        self.model = MODEL.replace('"want" reshape', '"want" parallel_strategy { height_groups: 2 } reshape')
        self.expect_to_train(fields, ["depth: 2"])

    def test_predict(self):
        self.expect_to_train(ARCHIVE, MESHES[:1])
        for mesh in ["", *MESHES[:2]]:
            words = ["e.prototext", "--weights=w.safetensors", "--layers=y", f"--set=trainer.mesh={{ {mesh} }}"]
            self.weft("predict", *words, "-o", "y.npy", ranks=4)
            assert_allclose(np.load("y.npy"), convolved(SAMPLES, trained()), atol=1e-4)


class CheckpointInPartsTest(WeftTest):
    def setUp(self):
        super().setUp()
        np.savez("a.npz", data=SAMPLES, responses=RESPONSES)
        layers = """layer { name: "x" input { data_field: "samples" } }
            layer { name: "a" parents: "x" weights: "sharded" fully_connected { num_neurons: 7 } }
            layer { name: "b" parents: "a" data_layout: "model_parallel" fully_connected { num_neurons: 5
                    has_bias: true transpose: true } }
            layer { name: "c" parents: "b" fully_connected { num_neurons: 2 } }
            layer { name: "loss" parents: "c" l2_norm2 {} } objective_function { layer_term { layer: "loss" } }
            weights { name: "sharded" sharded: true initializer { he_normal_initializer {} } }"""
        adam = "adam { learn_rate: 0.01 beta1: 0.9 beta2: 0.99 eps: 1e-3 }"
        self.write_experiment(f"num_epochs: 4 {layers}", reader(ARCHIVE), batch=3, optimizer=adam)
        saving = 'trainer { callback { checkpoint { checkpoint_dir: "saved" checkpoint_epochs: 1 } }'
        Path("saving.prototext").write_text(Path("e.prototext").read_text().replace("trainer {", saving))

    def train(self, experiment, ranks, *flags):
        self.last = self.weft("train", experiment, "--save_weights=w.safetensors", *flags, ranks=ranks)
        return load_file("w.safetensors")

    def checkpoint(self, epoch):
        (path,) = Path("saved/trainer0").glob(f"*.epoch.{epoch}.step.*")
        return path

    def test_each_entry_is_stored_once_and_any_number_of_ranks_goes_on(self):
        unbroken = self.train("e.prototext", 3)
        halfway = self.train("saving.prototext", 3, "--num_epochs=2")
        self.assertEqual(json.loads((self.checkpoint(2) / "manifest.json").read_text())["format_version"], 2)
        parts = [load_file(self.checkpoint(2) / f"part{rank}.safetensors") for rank in range(3)]
        blocks = [part["weights/sharded"] for part in parts]
        self.assertEqual([(block.dtype, block.size) for block in blocks], [(np.float32, 7 * 60)] * 3)
        assert_array_equal(np.concatenate(blocks).T, halfway["sharded"])

        self.weft("export", "e.prototext", f"--weights={self.checkpoint(2)}", "-o", "whole.safetensors")
        for name, values in load_file("whole.safetensors").items():
            assert_array_equal(values, halfway[name])

        part = f"--weights={self.checkpoint(2)}/part1.safetensors"
        self.assertIn(
            "one rank's part", self.weft("export", "e.prototext", part, "-o", "p.safetensors", status=1).stderr
        )

        shutil.copytree("saved", "halfway")
        for ranks in (1, 2, 3, 4):
            shutil.rmtree("saved")
            shutil.copytree("halfway", "saved")
            for name, values in self.train("saving.prototext", ranks).items():
                assert_allclose(values, unbroken[name], atol=0 if ranks == 3 else 1e-5, rtol=0)
            self.assertIn("continuing from the checkpoint", self.last.stderr)

    def test_a_whole_checkpoint_goes_on_in_parts(self):
        unbroken = self.train("e.prototext", 1)
        self.train("saving.prototext", 1, "--num_epochs=2")
        self.assertEqual(json.loads((self.checkpoint(2) / "manifest.json").read_text())["format_version"], 1)
        for name, values in self.train("saving.prototext", 4).items():
            assert_allclose(values, unbroken[name], atol=1e-5)

    def test_damage_to_any_part_leads_to_the_checkpoint_before(self):
        unbroken = self.train("e.prototext", 3)
        self.train("saving.prototext", 3, "--num_epochs=2")
        part = self.checkpoint(2) / "part2.safetensors"
        part.write_bytes(part.read_bytes()[:-4] + b"oops")
        for name, values in self.train("saving.prototext", 3).items():
            assert_array_equal(values, unbroken[name])
        self.assertRegex(self.last.stderr, r"(?s)part2.safetensors.*continuing from the checkpoint \S*epoch\.1\.")


if __name__ == "__main__":
    unittest.main()
