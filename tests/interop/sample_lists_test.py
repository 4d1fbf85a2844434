"""The readers of sample lists, on files that h5py wrote, against NumPy."""

import resource
import shutil
import struct
import unittest
from pathlib import Path

import h5py
import numpy as np
from harness import WeftTest, reader
from numpy.testing import assert_allclose, assert_array_equal

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.integers(0, 999, (6, 2, 3, 2)).astype("u2")
SCALARS = RANDOM.normal(size=(6, 3))
BOTH = ("samples", "responses")

GROUPS = """name: "hdf5_data_reader" sample_list: "list" data_schema_filename: "data.yaml" \
    experiment_schema_filename: "experiment.yaml" enable_responses: true """
DATA_SCHEMA = """
out:
  metadata: {ordering: 5, scale: 2}
  (0.0, 0.0):
    0.0:
      metadata: {dims: [2, 3], channels: 2, layout: hwc, scale: [0.5, 4], bias: [1, -1]}
in:
  metadata: {bias: 10}
  b:
    metadata: {ordering: 2}
  c:(4,3):
    metadata: {ordering: 3, bias: 0}
  a:
    metadata: {ordering: 1, scale: 3}
absent:
"""
EXPERIMENT_SCHEMA = "out:\n  metadata: {pack: samples, %s}\nin:\n  metadata: {pack: responses}\n"
SCALED = IMAGES * [0.5, 4] + [1, -1]
RESPONSES = SCALARS * [3, 1, 1] + [10, 10, 0]


def write_group(group, index):
    group["out/(0.0, 0.0)/0.0"] = IMAGES[index]
    inputs = group.create_group("in", track_order=True)
    inputs["c:(4,3)"], inputs["a"], inputs["b"] = SCALARS[index, 2], SCALARS[index, :1], SCALARS[index, 1]


class ListTest(WeftTest):
    def setUp(self):
        super().setUp()
        Path("d").mkdir()
        for number in range(2):
            with h5py.File(f"d/{number}.h5", "w") as file:
                for index in range(3 * number, 3 * number + 3):
                    write_group(file.create_group(f"run/{index + 7:02}"), index)
        self.write_list("CONDUIT_HDF5_EXCLUSION", "6 0 2", "d", "0.h5 3 0", "1.h5 3 0")
        Path("data.yaml").write_text(DATA_SCHEMA)
        Path("experiment.yaml").write_text(EXPERIMENT_SCHEMA % "coerce: float")

    def write_list(self, *lines, name="list"):
        Path(name).write_text("\n".join(lines))

    def write_regression(self, readers, layers='layer { name: "features" parents: "x" identity {} }', batch=2):
        model = f"""num_epochs: 2 objective_function {{ layer_term {{ layer: "loss" }} }} callback {{ print {{}} }}
            layer {{ name: "x" input {{ data_field: "samples" }} }} {layers}
            layer {{ name: "y" input {{ data_field: "responses" }} }}
            layer {{ name: "fit" parents: "features" hint_layer: "y" fully_connected {{ has_bias: true }} }}
            layer {{ name: "loss" parents: ["fit", "y"] mean_squared_error {{}} }}"""
        self.write_experiment(model, readers, batch, "adam { learn_rate: 0.001 }")


class SchemaTest(ListTest):
    def test_metadata_is_inherited_and_overridden(self):
        cases = {
            "coerce: float": SCALED,
            "transpose: chw": SCALED.transpose(0, 3, 1, 2),
            "scale: 1, bias: 0.5, hwc: true": IMAGES + 0.5,
            "layout: chw": IMAGES.reshape(6, 2, 6) * [[0.5], [4]] + [[1], [-1]],
        }
        for metadata, want in cases.items():
            with self.subTest(metadata):
                Path("experiment.yaml").write_text(EXPERIMENT_SCHEMA % metadata)
                samples, responses = self.read(reader(GROUPS), BOTH)
                assert_array_equal(samples, want.reshape(6, 12))
                assert_allclose(responses, RESPONSES, 1e-6)

    def test_files_as_windows_and_browsers_save_them(self):
        for name in ["list", "data.yaml", "experiment.yaml"]:
            text = Path(name).read_text().replace("\n  ", "\n\u00a0\u00a0").replace("\n", " \r\n")
            Path(name).write_bytes(text.encode("utf-16"))
        assert_array_equal(self.read(reader(GROUPS)), SCALED.reshape(6, 12))

    def test_labels_are_given_as_they_are_packed(self):
        Path("experiment.yaml").write_text(EXPERIMENT_SCHEMA.replace("responses", "labels, coerce: int") % "")
        labels = self.read(reader(GROUPS.replace("enable_responses", "enable_labels")), ("labels",))
        assert_array_equal(labels, np.trunc(SCALARS) * [3, 1, 1] + [10, 10, 0])

    def test_each_kind_of_list(self):
        for index in range(2):
            with h5py.File(f"d/only{index}.h5", "w") as file:
                write_group(file, index)
        cases = {
            ("CONDUIT_HDF5_INCLUSION", "3 3 2", "d", "/1.h5 2 1 run/12 run/10", "0.h5 1 2 run/08"): [5, 3, 1],
            ("CONDUIT_HDF5_EXCLUSION", "3 3 2", "d", "0.h5 1 2 run/09 run/07", "1.h5 2 1 run/11"): [1, 3, 5],
            ("SINGLE-SAMPLE", "2", "d", "labels", "only1.h5", "only0.h5"): [1, 0],
        }
        for lines, rows in cases.items():
            with self.subTest(lines[0]):
                self.write_list(*lines)
                assert_allclose(self.read(reader(GROUPS), ("responses",)), RESPONSES[rows], 1e-6)

    def test_more_files_than_can_be_open(self):
        with h5py.File("d/first.h5", "w") as file:
            for index in range(3):
                write_group(file.create_group(f"{index + 8:03}"), index)
        for number in range(300):
            shutil.copy("d/first.h5", f"d/{number}.h5")
        self.write_list("MULTI-SAMPLE_INCLUSION_V2", "900 300", "d", *(f"{n}.h5 3 008 ... 010" for n in range(300)))
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, limits[1]))
        assert_allclose(self.read(reader(GROUPS), ("responses",)), np.tile(RESPONSES[:3], (300, 1)), 1e-6)

    def test_ranks_and_the_data_store_change_no_sample_of_a_split(self):
        self.write_dumper(reader(GROUPS + "shuffle: true validation_fraction: 0.34"), BOTH, epochs=2)
        seen = []
        for ranks, flags in [(1, []), (3, ["--use_data_store"])]:
            self.weft("train", "e.prototext", *flags, ranks=ranks)
            seen.append(np.vstack([self.dumped("responses", mode, 1) for mode in ("training", "validation")]))
        assert_array_equal(*seen)
        assert_allclose(np.sort(seen[0], 0), np.sort(RESPONSES, 0), 1e-6)

    def test_lists_that_do_not_fit_their_files(self):
        cases = {
            ("INCLUSION", "0.h5 1 0 run/7"): 'the group "run/7" in the data file "d/0.h5" does not exist',
            ("INCLUSION", "2.h5 1 0 run/07"): '"d/2.h5" cannot be read: No such file',
            ("INCLUSION", "../list 1 0 run/07"): "is no HDF5 file",
            ("EXCLUSION", "0.h5 1 1 run/07"): "has 3 samples, but the line announces 1 used and 1 unused",
            ("EXCLUSION", "0.h5 2 1 run/10"): 'has no sample "run/10" to leave out',
        }
        for (kind, line), cause in cases.items():
            with self.subTest(line):
                self.write_list("CONDUIT_HDF5_" + kind, "1 0 1", "d", line)
                self.assertIn(cause, self.refusal(reader(GROUPS), at="list:4"))

    def test_a_sample_that_differs_from_the_first_is_named(self):
        cases = [
            (None, "data.yaml:9", 'the dataset "run/11/in/b" in the data file "d/1.h5" does not exist'),
            ([1, 2], "data.yaml:9", "has 2 values, but the first sample's has 1"),
            (np.nan, "list:5", 'the group "run/11" in the data file "d/1.h5" has a NaN in entry 1'),
        ]
        for value, at, cause in cases:
            with self.subTest(cause), h5py.File("d/1.h5", "a") as file:
                file.pop("run/11/in/b", None)
                if value is not None:
                    file["run/11/in/b"] = value
                file.close()
                self.assertIn(cause, self.refusal(reader(GROUPS), BOTH, at))

    def test_an_image_of_another_shape_is_refused(self):
        for group, cause in (("11", "but the first sample's has [2, 3, 2]"), ("10", "but the schema calls for")):
            self.write_list("CONDUIT_HDF5_INCLUSION", "2 1 1", "d", "1.h5 2 1 run/10 run/11")
            Path("experiment.yaml").write_text(EXPERIMENT_SCHEMA % "transpose: chw")
            with h5py.File("d/1.h5", "a") as file:
                path = f"run/{group}/out/(0.0, 0.0)/0.0"
                file[path] = file.pop(path)[()].transpose(2, 0, 1)
            self.assertIn(cause, self.refusal(reader(GROUPS), BOTH, "data.yaml:5"))

    def test_a_restart_follows_moved_data_and_refuses_other_samples(self):
        self.write_regression(reader(GROUPS + "shuffle: true"))
        whole = self.weft("train", "e.prototext").stdout
        saving = ["--set", "trainer.callback=[{ checkpoint { checkpoint_dir: 'saved' checkpoint_epochs: 1 } }]"]
        self.weft("train", "e.prototext", "--num_epochs=1", *saving)
        Path("d").rename("moved")
        self.write_list("CONDUIT_HDF5_EXCLUSION", "6 0 2", "moved", "1.h5 3 0", "0.h5 3 0", name="other")
        refused = self.weft("train", "e.prototext", "--sample_list_train=other", *saving, status=1)
        self.assertIn('has other content in "other"', refused.stderr)
        self.write_list("CONDUIT_HDF5_EXCLUSION", "6 0 2", "moved", "0.h5 3 0", "1.h5 3 0", name="other")
        resumed = self.weft("train", "e.prototext", "--sample_list_train=other", *saving).stdout
        losses = [[line for line in log.splitlines() if "objective function" in line] for log in (whole, resumed)]
        self.assertEqual(losses[0][1:], losses[1])


JAG = 'name: "jag_conduit" sample_list: "list" disable_labels: true '
JAG_SCHEMA = """image_prefix: "/out/" jag_image_keys: "(0.0, 0.0)/0.0" image_height: 2 image_width: 3
    image_num_channels: 2 split_jag_image_channels: true
    scalar_prefix: "/in/" jag_scalar_prefix_filters { key_prefix: "a" min_len: 2 } jag_scalar_filters: "b"
    input_prefix: "/in/" jag_input_keys: ["b", "a"]
    independent { pieces: [JAG_Image, JAG_Scalar] } independent { pieces: JAG_Input } dependent { pieces: JAG_Input }"""
JAG_NORMALIZATION = """jag_image_normalization_params: [{ scale: 0.5 bias: 1 }, { scale: 4 bias: -1 }]
    jag_input_normalization_params: [{ scale: 1 bias: 10 }, { scale: 3 bias: 10 }]"""
JAG_SAMPLES = np.hstack([SCALED.transpose(0, 3, 1, 2).reshape(6, 12), SCALARS[:, [2, 0]], RESPONSES[:, [1, 0]]])
SLICE = """layer { name: "cut" parents: "x" slice { get_slice_points_from_reader: "independent" } }
    layer { name: "features" parents: "cut" identity {} } layer { name: "rest" parents: "cut" identity {} }"""


class JagTest(ListTest):
    def write_metadata(self, schema=JAG_SCHEMA):
        Path("meta").write_text(
            f"data_set_metadata {{ schema {{ {schema} }}\nnormalization {{ {JAG_NORMALIZATION} }} }}"
        )

    def test_images_scalars_and_inputs(self):
        self.write_metadata()
        samples, responses = self.read(reader(JAG), BOTH, ["--metadata=meta"], ranks=2)
        assert_allclose(samples, JAG_SAMPLES, 1e-6)
        assert_allclose(responses, RESPONSES[:, [1, 0]], 1e-6)

    def test_readers_must_find_the_scalars_in_one_order(self):
        self.write_metadata()
        with h5py.File("d/1.h5", "a") as file:
            file["run/10/in/c:(4,3)"] = file.pop("run/10/in/c:(4,3)")[()]
        self.write_list("CONDUIT_HDF5_EXCLUSION", "3 0 1", "d", "1.h5 3 0", name="other")
        self.write_dumper(reader(JAG) + reader(JAG.replace('"list"', '"other"'), "test"), BOTH)
        self.assertIn("in another order", self.weft("train", "e.prototext", "--metadata=meta", status=1).stderr)

    def test_a_slice_cuts_between_the_parts_also_when_it_predicts_for_another_list(self):
        self.write_metadata()
        self.write_regression(reader(JAG + "standardize_features: true"), SLICE)
        self.weft("train", "e.prototext", "--metadata=meta")
        self.write_list("MULTI-SAMPLE_INCLUSION_V2", "1 1", "d", "1.h5 1 run/11", name="other")
        (weights,) = Path("weft-runs").rglob("*.safetensors")
        flags = ["--metadata=meta", f"--weights={weights}", "--input=other", "--layers=rest"]
        self.weft("predict", "e.prototext", *flags, "-o", "y.npy")
        standardized = (JAG_SAMPLES - JAG_SAMPLES.mean(0)) / JAG_SAMPLES.std(0)
        assert_allclose(np.load("y.npy"), standardized[4:5, 14:], 1e-5)

    def test_a_slice_that_the_reader_cannot_serve(self):
        self.write_metadata()
        cases = [
            (GROUPS, "independent", "needs the reader's independent slice points"),
            (JAG, "DEPENDENT", "has 2 children, but the reader's data has 1 DEPENDENT part"),
            (JAG, "independant", 'did you mean "independent"?'),
        ]
        for fields, source, cause in cases:
            with self.subTest(source):
                self.write_regression(reader(fields), SLICE.replace("independent", source))
                self.assertIn(cause, self.weft("check", "e.prototext", "--metadata=meta", status=1).stderr)

    def test_metadata_that_does_not_fit_the_data(self):
        self.assertIn("needs data_set_metadata", self.refusal(reader(JAG)))
        cases = [
            ("image_width: 3", "image_width: 4", 1, "has 12 values, but the schema calls for 16"),
            ('["b", "a"]', '["b", "z"]', 4, 'the dataset "run/07/in/z" in the data file "d/0.h5" does not exist'),
            ('["b", "a"]', '"b"', 7, "needs an entry for each of 1 input, but has 2"),
            ("[JAG_Image, JAG_Scalar]", "Undefined", 5, "pieces takes one or more of"),
        ]
        for old, new, line, cause in cases:
            with self.subTest(cause):
                self.write_metadata(JAG_SCHEMA.replace(old, new))
                message = self.weft("check", "e.prototext", "--metadata=meta", status=1).stderr
                self.assertRegex(message, f"meta:{line}: error: .*{cause}")


class SmilesTest(WeftTest):
    def test_a_launched_job_finds_relative_paths_and_gives_each_trainer_its_list(self):
        Path("m.smi").write_text("CO\nOCC\n")
        Path("m.offsets").write_bytes(struct.pack("=qHqH", 0, 2, 3, 3))
        Path("metadata").write_text("2 m.smi m.offsets\n")
        Path("vocab").write_text("C 0\nO 1\n<bos> 2\n<eos> 3\n<pad> 4\n<unk> 5\n")
        for trainer in range(2):
            Path(f"t{trainer}_list").write_text(f"MULTI-SAMPLE_INCLUSION_V2\n1 1\n.\nm.smi 1 {trainer}\n")
        fields = 'name: "smiles" sample_list: "list" sample_list_per_trainer: true metadata_filename: "metadata"'
        self.write_dumper(reader(fields), ["samples"])
        job = ["--scheduler=mpiexec", "--procs-per-node=2", "--procs_per_trainer=1", "--work-dir=job"]
        self.weft("launch", "e.prototext", "--vocab=vocab", "--sequence_length=3", *job)
        seen = [np.load(path) for path in sorted(Path("job/dump").rglob("*.npy"))]
        assert_array_equal(seen, [[[2, 0, 1, 3, 4]], [[2, 1, 0, 0, 3]]])


if __name__ == "__main__":
    unittest.main()
