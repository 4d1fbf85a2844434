"""The readers of arrays, on files that NumPy and h5py wrote."""

import gzip
import os
import subprocess
import unittest
from pathlib import Path

import h5py
import numpy as np
from harness import BIN, WeftTest, reader
from numpy.testing import assert_allclose, assert_array_equal

ALL = ("samples", "labels", "responses")
SAMPLES = np.arange(5 * 2 * 3).reshape(5, 2, 3) - 7
LABELS = np.array([2, 0, 1, 1, 0])
RESPONSES = np.arange(10).reshape(5, 2) / 4
NUMPY = 'name: "numpy" data_filename: "a.npy" disable_labels: true disable_responses: true'
NPZ = 'name: "numpy_npz" data_filename: "a.npz"'


class NumpyTest(WeftTest):
    def test_every_common_type_in_either_order_of_bytes_and_axes(self):
        for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]:
            for byte_order, order in [("<", "F"), (">", "C")]:
                with self.subTest(code=byte_order + code, order=order):
                    array = np.array(abs(SAMPLES) if "u" in code else SAMPLES, dtype=byte_order + code, order=order)
                    np.save("a.npy", array)
                    assert_array_equal(self.read(reader(NUMPY)), array.astype("f4"))

    def test_label_of_a_fortran_matrix_when_kept_gzipped_or_shared_out(self):
        np.save("a.npy", np.asfortranarray(np.column_stack([RESPONSES, LABELS])))
        Path("a.gz").write_bytes(gzip.compress(Path("a.npy").read_bytes()))
        for name, flags, ranks in [("a.npy", ["--use_data_store"], 1), ("a.gz", [], 1), ("a.npy", [], 3)]:
            fields = f'name: "numpy" data_filename: "{name}" disable_responses: true'
            samples, labels = self.read(reader(fields), ALL[:2], flags, ranks=ranks)
            assert_array_equal(samples, RESPONSES)
            assert_array_equal(labels, np.eye(3)[LABELS])

    def test_other_types_are_refused(self):
        for array in [np.ones(3, dtype="c8"), np.array(["a"])]:
            np.save("a.npy", array)
            self.assertIn("not booleans, integers or floats", self.refusal(reader(NUMPY)))

    def test_constant_samples(self):
        np.save("a.npy", np.full((2, 3), 0.1))
        assert_array_equal(self.read(reader(NUMPY + " transforms { sample_normalize {} }")), np.zeros((2, 3)))
        np.save("a.npy", np.full((2, 7), 0.3, "f4"))
        self.weft("predict", "e.prototext", "-o", "y.npy")
        assert_array_equal(np.load("y.npy"), np.zeros((2, 7)))

    def test_float_transforms(self):
        np.save("a.npy", SAMPLES)
        normalize = ' transforms { normalize { means: "1 2" stddevs: "2 4" } }'
        assert_allclose(self.read(reader(NUMPY + normalize)), (SAMPLES - [[1], [2]]) / [[2], [4]])
        own = (SAMPLES - SAMPLES.mean((1, 2), keepdims=True)) / SAMPLES.std((1, 2), keepdims=True)
        assert_allclose(self.read(reader(NUMPY + " transforms { sample_normalize {} }")), own, atol=1e-6)
        one_mean = normalize.replace("1 2", "1")
        self.assertIn("means has 1 number, but a sample has 2 channels", self.refusal(reader(NUMPY + one_mean)))


class NpzTest(WeftTest):
    def test_plain_and_compressed(self):
        for save, dtype, factor in [(np.savez, "f8", 1), (np.savez_compressed, "i2", 0.5)]:
            save("a.npz", data=SAMPLES.astype(dtype), labels=LABELS, responses=RESPONSES)
            samples, labels, responses = self.read(reader(NPZ + " scaling_factor_int16: 0.5"), ALL)
            assert_array_equal(samples, factor * SAMPLES)
            assert_array_equal(labels, np.eye(3)[LABELS])
            assert_array_equal(responses, RESPONSES)

    def test_an_array_too_large_to_keep_is_read_in_place(self):
        data = np.zeros((70_000, 1000), dtype="u1")
        data[:, 7] = np.arange(len(data)) % 251
        np.savez("a.npz", data=data, responses=np.arange(len(data)) % 251)
        fields = NPZ + " disable_labels: true shuffle: true"
        few = reader(fields).replace("fraction_of_data_to_use: 1", "absolute_sample_count: 50")
        samples, responses = self.read(few, ("samples", "responses"))
        assert_array_equal(samples[:, 7], responses[:, 0])
        self.assertGreater(len(set(samples[:, 7])), 20)

    def test_faults(self):
        np.savez("a.npz", data=SAMPLES, labels=LABELS[:4])
        self.assertIn('has no array "responses", only "data", "labels"', self.refusal(reader(NPZ)))
        self.assertIn("has 4 rows for 5 samples", self.refusal(reader(NPZ + " disable_responses: true")))
        content = bytearray(Path("a.npz").read_bytes())
        content[250] ^= 1
        Path("a.npz").write_bytes(content)
        self.assertIn('the array "data" in the data file "a.npz" is damaged', self.refusal(reader(NPZ)))
        Path("a.npz").write_bytes(content[:300])
        self.assertIn("is no .npz archive, or is cut short", self.refusal(reader(NPZ)))


class Hdf5Test(WeftTest):
    BY_KEY = 'name: "hdf5" data_filename: "a.h5" hdf5_key_data: "in/x" hdf5_key_labels: "y" hdf5_key_responses: "r"'
    COSMOFLOW = """name: "hdf5" data_file_pattern: "u/*.hdf5" hdf5_key_data: "full" hdf5_key_responses: "unitPar" \
        num_responses: 2 disable_labels: true enable_responses: true scaling_factor_int16: 0.25"""

    def write_universes(self, dtype):
        Path("u").mkdir(exist_ok=True)
        for index, (sample, response) in enumerate(zip(SAMPLES, RESPONSES, strict=True)):
            with h5py.File(f"u/{index}.hdf5", "w") as file:
                file["full"], file["unitPar"] = sample.astype(dtype), response

    def test_datasets_by_key(self):
        with h5py.File("a.h5", "w") as file:
            file.create_dataset("in/x", data=SAMPLES.astype(">f8"), compression="gzip", chunks=(2, 1, 3))
            file["y"], file["r"] = LABELS, RESPONSES.astype("f2")
        for flags in [[], ["--use_data_store"]]:
            samples, labels, responses = self.read(reader(self.BY_KEY), ALL, flags)
            assert_array_equal(samples, SAMPLES)
            assert_array_equal(labels, np.eye(3)[LABELS])
            assert_array_equal(responses, RESPONSES)
        message = self.refusal(reader(self.BY_KEY.replace("in/x", "in/z")))
        self.assertIn('the dataset "in/z" in the data file "a.h5" does not exist', message)
        self.assertNotIn("HDF5-DIAG", message)

    def test_any_chunks_give_the_same_rows_in_any_order(self):
        rows = np.arange(900 * 40).reshape(900, 40).astype("f4")
        for chunks in [True, (1, 40), (7, 3), (900, 1)]:
            with self.subTest(chunks=chunks):
                with h5py.File("a.h5", "w") as file:
                    file.create_dataset("x", data=rows, compression="gzip", chunks=chunks)
                seen = self.read(reader('name: "hdf5" data_filename: "a.h5" hdf5_key_data: "x" shuffle: true'))
                assert_array_equal(seen, rows[seen[:, 0].astype(int) // 40])
                self.assertEqual(len(set(seen[:, 0])), len(rows))

    def test_a_label_for_each_point(self):
        with h5py.File("0.h5", "w") as file:
            file["volume"], file["mask"] = SAMPLES[:1], SAMPLES[:1] % 3
        fields = """name: "cosmoflow_hdf5" data_file_pattern: "*.h5" hdf5_key_data: "volume" hdf5_key_labels: "mask"
                    hdf5_hyperslab_labels: true disable_responses: true"""
        assert_array_equal(self.read(reader(fields), ("label_reconstruction",))[0], SAMPLES[:1] % 3)

    def test_booleans(self):
        with h5py.File("a.h5", "w") as file:
            file["x"] = [[True, False], [False, False]]
        fields = 'name: "hdf5" data_filename: "a.h5" hdf5_key_data: "x"'
        assert_array_equal(self.read(reader(fields)), [[1, 0], [0, 0]])

    def test_a_file_for_each_sample(self):
        for dtype, factor in [("i2", 0.25), ("f4", 1)]:
            self.write_universes(dtype)
            samples, responses = self.read(reader(self.COSMOFLOW), ("samples", "responses"), ranks=2)
            assert_array_equal(samples, factor * SAMPLES)
            assert_array_equal(responses, RESPONSES)

    def test_a_folder_is_no_pattern(self):
        self.write_universes("f4")
        Path("run [2]").mkdir()
        Path("u").rename("run [2]/u")
        assert_array_equal(self.read(reader(self.COSMOFLOW + ' data_filedir: "run [2]"')), SAMPLES)

    def test_a_dataset_that_cannot_be_read_is_named_with_the_cause(self):
        Path("d").mkdir()
        with h5py.File("d/source.h5", "w") as file:
            file["x"] = SAMPLES
        layout = h5py.VirtualLayout(SAMPLES.shape, "f4")
        layout[:] = h5py.VirtualSource("source.h5", "x", SAMPLES.shape)
        with h5py.File("d/a.h5", "w") as file:
            file.create_virtual_dataset("x", layout)
            file["dangling"] = h5py.SoftLink("/gone")
            file.create_group("group")
        fields = 'name: "hdf5" data_filename: "d/a.h5" hdf5_key_data: '
        assert_array_equal(self.read(reader(fields + '"x"')), SAMPLES)
        self.assertIn("is an input", self.weft("train", "e.prototext", "--results=d/source.h5", status=1).stderr)
        Path("d/source.h5").unlink()
        self.assertIn('its source "x" in "source.h5" is missing', self.refusal(reader(fields + '"x"')))
        self.assertIn("a link that leads nowhere", self.refusal(reader(fields + '"dangling"')))
        self.assertIn("is a group", self.refusal(reader(fields + '"group"')))

    def test_what_was_never_written_is_refused_unless_it_has_a_fill_value(self):
        with h5py.File("a.h5", "w") as file:
            file.create_dataset("never", (5, 2))
            file.create_dataset("half", (5, 2), chunks=(2, 2))[:4] = 1
            file.create_dataset("filled", (5, 2), chunks=(2, 2), fillvalue=7)[:4] = 1
            file.create_dataset("fast", data=SAMPLES, compression="lzf")
        fields = 'name: "hdf5" data_filename: "a.h5" hdf5_key_data: '
        for key, cause in [("never", "never written"), ("half", "never written"), ("fast", 'compressed with "lzf"')]:
            self.assertIn(cause, self.refusal(reader(f'{fields}"{key}"')))
        assert_array_equal(self.read(reader(fields + '"filled"'))[:, 0], [1, 1, 1, 1, 7])

    def test_a_file_system_without_locks(self):
        Path("f.c").write_text("#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }")
        subprocess.run(["cc", "-shared", "-fPIC", "f.c", "-o", "f.so"], check=True)
        self.write_universes("f4")
        without_locks = {"LD_PRELOAD": str(Path("f.so").resolve()), "ASAN_OPTIONS": "verify_asan_link_order=0"}
        assert_array_equal(self.read(reader(self.COSMOFLOW), environment=without_locks), SAMPLES)

    def test_a_bad_file_among_many_is_named(self):
        self.assertIn('no file matches "u/*.hdf5"', self.refusal(reader(self.COSMOFLOW)))
        self.write_universes("f4")
        with h5py.File("u/3.hdf5", "w") as file:
            file["full"], file["unitPar"] = np.ones((3, 2)), RESPONSES[0]
        self.assertIn('"u/3.hdf5" has dims [3, 2], but the first', self.refusal(reader(self.COSMOFLOW)))
        Path("u/3.hdf5").write_text("not HDF5")
        self.assertIn('"u/3.hdf5" is no HDF5 file', self.refusal(reader(self.COSMOFLOW)))


class FaultyDataTest(WeftTest):
    @staticmethod
    def write_all(values):
        """Returns the readers, by what their messages call the data."""
        np.save("a.npy", values)
        np.savez("a.npz", data=values)
        with h5py.File("a.h5", "w") as file:
            file["x"] = values
        return {
            "a.npy": NUMPY,
            "a.npz": NPZ + " disable_labels: true disable_responses: true",
            "a.h5": 'name: "hdf5" data_filename: "a.h5" hdf5_key_data: "x"',
        }

    def test_a_nan_is_refused_with_its_sample_unless_kept(self):
        values = np.array([[1, 2], [3, 4], [5, np.nan]])
        Path("m.py").write_text(
            "def get(i): return [[1, 2], [3, 4], [5, float('nan')]][i]\ndef n(): return 3\ndef d(): return (2,)"
        )
        python = 'python { module: "m" sample_function: "get" num_samples_function: "n" sample_dims_function: "d" }'
        for name, fields in (self.write_all(values) | {"python": 'name: "python" ' + python}).items():
            with self.subTest(name):
                self.assertRegex(self.refusal(reader(fields)), f'"{name}".* has a NaN in entry 1 of sample 2')
                kept = self.read(reader(fields + " keep_non_finite: true standardize_features: true"))
                assert_allclose(kept, (values - np.nanmean(values, 0)) / np.nanstd(values, 0), 1e-6)

    def test_a_file_that_changes_during_training_is_named(self):
        for name, fields in self.write_all(np.ones((50, 4))).items():
            with self.subTest(name):
                model = 'num_epochs: 1000000 layer { name: "x" input { data_field: "samples" } } callback { print {} }'
                self.write_experiment(model, reader(fields))
                command = [BIN / "weft", "train", "e.prototext", "--device=cpu"]
                with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
                    next(line for line in run.stdout if "objective function" in line)
                    os.truncate(name, 200)
                    self.assertIn(f'"{name}" has changed while it was in use', run.communicate()[1])
                self.assertEqual(run.returncode, 1)

    def test_the_later_reader_of_a_role_holds(self):
        np.save("b.npy", RESPONSES)
        assert_array_equal(self.read(reader(NUMPY) + reader(NUMPY.replace("a.npy", "b.npy"))), RESPONSES)
        self.assertIn("this train reader replaces the one at e.prototext:1", self.last.stderr)


if __name__ == "__main__":
    unittest.main()
