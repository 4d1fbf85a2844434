"""A model is its weights and its preprocessing, and data keeps its digits until it is centred."""

import json
import unittest
from pathlib import Path

import h5py
import numpy as np
import onnxruntime
from harness import WeftTest, reader
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

RANDOM = np.random.default_rng(0)
INPUTS = 'layer { name: "x" input { data_field: "samples" } } layer { name: "t" input { data_field: "%s" } }'
TWO_LAYERS = """objective_function { layer_term { layer: "loss" } }
    layer { name: "first" parents: "x" fully_connected { num_neurons: 2 has_bias: true } }
    layer { name: "last" parents: "first" fully_connected { has_bias: true } hint_layer: "t" }
    layer { name: "loss" parents: ["last", "t"] mean_squared_error {} }"""
TABLE = 'name: "csv" data_filename: "a.csv" standardize_features: true '
REGRESSION = TABLE + 'columns { responses: "y" } standardize_responses: true'
ARCHIVE = 'name: "numpy_npz" data_filename: "a.npz" disable_labels: true disable_responses: true '
TIMES = 1.7e9 + np.arange(8.0).reshape(8, 1)


def standardized(values, axis=0):
    return (values - values.mean(axis, keepdims=True)) / values.std(axis, keepdims=True)


def write_table(header, *columns):
    np.savetxt("a.csv", np.column_stack(columns), delimiter=",", header=header, comments="", fmt="%s")


def preprocessing_of(path):
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["weft_preprocessing"])


class TrainedTest(WeftTest):
    def train(self, fields, saved, load=None, epochs=80, target="responses", **options):
        callback = "" if load is None else f'callback {{ load_model {{ dirs: "base.safetensors" {load} }} }}'
        model = f"num_epochs: {epochs} {INPUTS % target} {TWO_LAYERS} {callback}"
        self.write_experiment(model, reader(fields))
        return self.weft("train", "e.prototext", f"--save_weights={saved}.safetensors", **options)

    def predict(self, saved, *flags):
        self.weft("predict", "e.prototext", f"--weights={saved}.safetensors", "-o", "y.npy", *flags)
        return np.load("y.npy")


class FineTuningTest(TrainedTest):
    def setUp(self):
        super().setUp()
        a, b = RANDOM.normal([[10], [0]], [[3], [1]], (2, 50))
        write_table("a,b,y", a, b, 2 * a - b)
        self.train(REGRESSION, "base")
        self.a, self.b = RANDOM.normal([[14], [1]], 0.1, (2, 20))

    def test_new_data_meets_the_old_statistics_and_order(self):
        write_table("y,b,a", 2 * self.a - self.b, self.b, self.a)
        self.train(REGRESSION, "tuned", load="", epochs=1, ranks=2)
        assert_allclose(self.predict("tuned")[:, 0], 2 * self.a - self.b, atol=1e-2)
        self.assertEqual(preprocessing_of("tuned.safetensors"), preprocessing_of("base.safetensors"))

    def test_a_layer_that_only_rescales_hides_neither_end(self):
        write_table("y,b,a", 2 * self.a - self.b, self.b, self.a)
        layers = TWO_LAYERS.replace('parents: "x"', 'parents: "in"').replace('["last", "t"]', '["out", "t"]')
        for name, parent in [("in", "x"), ("out", "last")]:
            layers += f'layer {{ name: "{name}" parents: "{parent}" entrywise_scale_bias {{}} }}'
        loading = 'num_epochs: 1 callback { load_model { dirs: "base.safetensors" } }'
        self.write_experiment(f"{loading} {INPUTS % 'responses'} {layers}", reader(REGRESSION))
        self.weft("train", "e.prototext", "--save_weights=tuned.safetensors")
        assert_allclose(self.predict("tuned")[:, 0], 2 * self.a - self.b, atol=1e-2)

    def test_other_transforms_are_refused(self):
        scaled = REGRESSION + " transforms { scale { scale: 2 } }"
        self.assertIn("otherwise than the weights were", self.train(scaled, "x", "", status=1).stderr)
        self.assertIn("otherwise than the first one", self.refusal(reader(scaled) + reader(REGRESSION, "test")))

    def test_other_features_need_a_new_first_layer(self):
        write_table("a,b,c,y", self.a, self.b, self.b**2, self.a)
        self.assertIn('"c", which the weights were not trained on', self.train(REGRESSION, "x", "", status=1).stderr)
        self.train(REGRESSION, "tuned", 'rename { from: "first" skip: true }', epochs=1)
        self.assertEqual(preprocessing_of("tuned.safetensors")["feature_names"], ["a", "b", "c"])

    def test_new_classes_need_a_new_last_layer(self):
        fields = TABLE + 'columns { label: "kind" }'
        write_table("a,b,kind", self.a, self.b, ["cat", "dog"] * 10)
        self.train(fields, "base", target="labels")
        write_table("a,b,kind", self.a, self.b, ["dog"] * 20)
        self.train(fields, "tuned", "", target="labels")
        self.assertEqual(preprocessing_of("tuned.safetensors")["class_names"], ["cat", "dog"])
        write_table("a,b,kind", self.a, self.b, ["ant", "dog"] * 10)
        self.assertIn("need a new last layer", self.train(fields, "x", "", target="labels", status=1).stderr)
        self.train(fields, "tuned", 'rename { from: "last" skip: true }', target="labels")
        self.assertEqual(preprocessing_of("tuned.safetensors")["class_names"], ["ant", "dog"])

    def test_loading_nothing_is_refused(self):
        message = self.train(REGRESSION, "x", 'rename { from: "st_" to: "_" }', status=1).stderr
        self.assertIn("has found none of the model's weights", message)

    def with_tensors(self, **tensors):
        with safe_open("base.safetensors", "np") as file:
            save_file(load_file("base.safetensors") | tensors, "other.safetensors", file.metadata())
        return ["e.prototext", "--weights=other.safetensors"]

    def test_a_tensor_without_weights_is_refused_unless_skipped_whatever_its_type(self):
        words = self.with_tensors(spectrum=np.ones(2, "c8"))
        self.assertIn('no weights for the tensor "spectrum"', self.weft("predict", *words, status=1).stderr)
        assert_array_equal(self.predict("other", "--skip=spectrum"), self.predict("base"))
        words = self.with_tensors(last_bias_weights=np.ones(1, "c8"))
        self.assertIn("a type that weft cannot read", self.weft("predict", *words, status=1).stderr)

    def test_diverged_weights_are_refused(self):
        words = self.with_tensors(last_bias_weights=np.full(1, np.nan, "f4"))
        for command, output in [("predict", "y.npy"), ("export", "m.onnx"), ("export", "m.safetensors")]:
            self.assertIn('"last_bias_weights" has a NaN', self.weft(command, *words, "-o", output, status=1).stderr)
            self.assertFalse(Path(output).exists())


class DigitsTest(TrainedTest):
    def test_every_reader_centres_in_float64(self):
        write_table("time", TIMES)
        np.save("a.npy", TIMES)
        np.savez("a.npz", data=TIMES.astype("i8"))
        with h5py.File("a.h5", "w") as file:
            file["x"] = TIMES
        Path("clock.py").write_text("def get(i): return [1.7e9 + i]\ndef size(): return 8\ndef dims(): return (1,)\n")
        for fields in [
            'name: "csv" data_filename: "a.csv" columns {}',
            'name: "numpy" data_filename: "a.npy" disable_labels: true disable_responses: true',
            ARCHIVE,
            'name: "hdf5" data_filename: "a.h5" hdf5_key_data: "x"',
            """name: "python" python { module: "clock" sample_function: "get" num_samples_function: "size"
                                       sample_dims_function: "dims" }""",
        ]:
            with self.subTest(fields):
                assert_allclose(self.read(reader(fields + " standardize_features: true")), standardized(TIMES), 1e-6)

    def test_predictions_keep_them_too(self):
        energies = -4e8 + 3 * (TIMES - TIMES[0])
        write_table("time,y", TIMES, energies)
        self.train(REGRESSION, "base")
        assert_allclose(self.predict("base"), energies, atol=1e-2, rtol=0)
        self.weft("export", "e.prototext", "--weights=base.safetensors", "-o", "m.onnx")
        assert_allclose(onnxruntime.InferenceSession("m.onnx").run(None, {"samples": TIMES})[0], energies, 0, 1e-2)


class AxesTest(WeftTest):
    def seen(self, data, layers, fields="", **options):
        np.savez("a.npz", data=data)
        dump = 'callback { dump_outputs { layers: "samples" format: "npy" directory: "dump" } }'
        model = f'num_epochs: 1 layer {{ name: "samples" input {{ data_field: "samples" }} }} {layers} {dump}'
        self.write_experiment(model, reader(ARCHIVE + "standardize_features: true " + fields))
        done = self.weft("train", "e.prototext", **options)
        return done.stderr if done.returncode else self.dumped("samples")

    def test_the_axis_follows_from_the_layer_or_must_be_given(self):
        data = RANDOM.normal(np.arange(6).reshape(2, 3) * 10, 1, (9, 2, 3))
        by_channel, by_feature = standardized(data, (0, 2)), standardized(data, (0, 1))
        layer = 'layer {{ name: "y" parents: "samples" {} }}'.format
        convolution = layer("convolution { num_dims: 1 out_channels: 1 kernel_size: 1 }")
        dense = layer("fully_connected { num_neurons: 1 }")
        assert_allclose(self.seen(data, convolution), by_channel, atol=1e-6)
        assert_allclose(
            self.seen(data, layer("channelwise_fully_connected { output_channel_dims: 1 }")), by_feature, atol=1e-6
        )
        self.assertIn("set feature_axis", self.seen(data, dense, status=1))
        assert_allclose(self.seen(data, dense, "feature_axis: 0"), by_channel, atol=1e-6)

    def test_indices_stay_exact_or_are_refused(self):
        layers = """layer { name: "s" parents: "samples" children: ["id", "rest"] slice { slice_points: [0, 1, 2] } }
            layer { name: "id" parents: "s" identity {} } layer { name: "rest" parents: "s" identity {} }
            layer { name: "y" parents: "id" embedding { num_embeddings: 9 embedding_dim: 2 } }"""
        data = np.array([[3, 10], [8, 20], [0, 60]])
        assert_allclose(self.seen(data, layers), np.column_stack([data[:, 0], standardized(data)[:, 1]]), 1e-6)
        data[1, 0] = 2**24 + 1
        self.assertIn("the index 16777217, which float32 would round", self.seen(data, layers, status=1))


if __name__ == "__main__":
    unittest.main()
