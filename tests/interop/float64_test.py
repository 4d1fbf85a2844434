"""A float64 model rounds nothing to float32, from the file that it reads to the one that it writes."""

import unittest
from pathlib import Path

import h5py
import numpy as np
import onnxruntime
from harness import WeftTest, reader
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

RANDOM = np.random.default_rng(0)
X, Y = 1 + 1e-12 * RANDOM.normal(size=(5, 2)), RANDOM.normal(size=(5, 1))
ARCHIVE = 'name: "numpy_npz" data_filename: "a.npz" disable_labels: true '
FP64 = ["--precision=fp64"]
TANH = """operator_layer { ops { input_datatype: FLOAT output_datatype: FLOAT
    parameters { [type.googleapis.com/lbann_data.TanhOperator] {} } } }"""
MODEL = f"""layer {{ name: "x" input {{ data_field: "samples" }} }}
    layer {{ name: "t" input {{ data_field: "responses" }} }}
    weights {{ name: "w" initializer {{ value_initializer {{ values_d: [0.1, -0.3] }} }} }}
    layer {{ name: "z" parents: "x" weights: "w" fully_connected {{ num_neurons: 1 }} }}
    layer {{ name: "y" parents: "z" {TANH} }}
    layer {{ name: "loss" parents: ["y", "t"] mean_squared_error {{}} }}
    objective_function {{ layer_term {{ layer: "loss" }} }}"""
ADAM = "adam { learn_rate: 0.1 beta1: 0.9 beta2: 0.99 eps: 1e-8 }"


def trained_by_adam(x, y, rates):
    w, first, second = np.array([[0.1, -0.3]]), 0, 0
    for step, rate in enumerate(rates, 1):
        output = np.tanh(x @ w.T)
        gradient = (2 * (output - y) * (1 - output**2)).T @ x / len(x)
        first, second = 0.9 * first + 0.1 * gradient, 0.99 * second + 0.01 * gradient**2
        w = w - rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step) * first / (np.sqrt(second) + 1e-8)
    return w


class Float64Test(WeftTest):
    def setUp(self):
        super().setUp()
        np.savez("a.npz", data=X, responses=Y)

    def test_every_reader_keeps_its_digits(self):
        np.save("a.npy", np.hstack([X, Y]))
        np.savetxt("a.csv", np.hstack([X, Y]), delimiter=",", header="a,b,y", comments="")
        with h5py.File("a.h5", "w") as file:
            file["x"], file["y"] = X, Y
        for fields in [
            ARCHIVE,
            'name: "numpy" data_filename: "a.npy" disable_labels: true',
            'name: "csv" data_filename: "a.csv" columns { responses: "y" }',
            'name: "hdf5" data_filename: "a.h5" hdf5_key_data: "x" hdf5_key_responses: "y"',
            'name: "merge_samples" format: "numpy" data_file_pattern: "a*.npy" disable_labels: true',
        ]:
            with self.subTest(fields):
                x, y = self.read(reader(fields), ["samples", "responses"], FP64)
                assert_array_equal(np.hstack([x, y]), np.hstack([X, Y]))

    def test_python_readers_keep_their_digits(self):
        code = f"def get(i): return {X.tolist()}[i]\ndef count(): return 5\ndef dims(): return [2]"
        Path("m.py").write_text(code, encoding="utf-8")
        functions = 'sample_function: "get" num_samples_function: "count" sample_dims_function: "dims"'
        assert_array_equal(self.read(reader(f'name: "python" python {{ module: "m" {functions} }}'), flags=FP64), X)

    def test_transforms_keep_their_digits(self):
        x = self.read(reader(ARCHIVE + 'transforms { normalize { means: "0.1" stddevs: "0.3" } }'), flags=FP64)
        assert_allclose(x, (X - 0.1) / 0.3, 1e-15)
        y = self.read(reader(ARCHIVE + "standardize_responses: true"), ["responses"], FP64)
        assert_allclose(y, (Y - Y.mean()) / Y.std(), 1e-14)

    def test_only_float64_holds_huge_numbers(self):
        Path("a.csv").write_text("a\n1e300\n", encoding="utf-8")
        table = reader('name: "csv" data_filename: "a.csv" columns {}')
        assert_array_equal(self.read(table, flags=FP64), [[1e300]])
        self.assertIn("too large for float32", self.refusal(table))

    def test_random_layers_have_more_bits_than_a_float(self):
        noise = 'layer { name: "noise" uniform { min: 0 max: 1 neuron_dims: 40 } }'
        dump = 'callback { dump_outputs { layers: "noise" format: "npy" directory: "dump" } }'
        self.write_experiment(f"num_epochs: 1 datatype: DOUBLE {noise} {dump}", reader(ARCHIVE))
        self.weft("train", "e.prototext")
        values = self.dumped("noise")
        self.assertTrue((values != values.astype(np.float32)).all())
        assert_allclose(np.sort(values, None), np.linspace(0, 1, 200), atol=0.13)

    def test_training_follows_numpy_on_any_ranks_and_across_a_restart(self):
        x = RANDOM.normal(size=(5, 2))
        np.savez("a.npz", data=x, responses=Y)
        callbacks = """callback { step_learning_rate { step: 1 amt: 0.7 } }
            callback { poly_learning_rate { power: 1 max_iter: 7 } }"""
        self.write_experiment(f"num_epochs: 4 datatype: DOUBLE {MODEL} {callbacks}", reader(ARCHIVE), optimizer=ADAM)
        w = trained_by_adam(x, Y, [0.1 * 0.7**step * (1 - step / 7) for step in range(4)])
        self.run_program("weft", "train", "e.prototext", "--device=reference", "--save_weights=w.safetensors")
        assert_allclose(load_file("w.safetensors")["w"], w, 1e-13)
        saves = ["--set", 'trainer.callback={ checkpoint { checkpoint_dir: "c" checkpoint_epochs: 1 } }']
        self.weft("train", "e.prototext", *saves, "--num_epochs=2", ranks=3)
        narrowed = self.weft("train", "e.prototext", *saves, "--set", "model.datatype=FLOAT", status=1)
        self.assertIn("datatype", narrowed.stderr)
        self.weft("train", "e.prototext", *saves, "--save_weights=w.safetensors")
        assert_allclose(load_file("w.safetensors")["w"], w, 1e-13)

    def test_predictions_and_onnx_keep_their_digits(self):
        self.write_experiment(f"num_epochs: 1 {MODEL}", reader(ARCHIVE), optimizer=ADAM)
        self.weft("train", "e.prototext", *FP64, "--save_weights=w.safetensors")
        expected = np.tanh(X @ trained_by_adam(X, Y, [0.1]).T)
        flags = ["e.prototext", *FP64, "--weights=w.safetensors"]
        self.weft("predict", *flags, "-o", "y.npy")
        assert_allclose(np.load("y.npy"), expected, 1e-14)
        assert_allclose(np.loadtxt(self.weft("predict", *flags).stdout.split()[1:], ndmin=2), expected, 1e-14)
        self.weft("export", *flags, "-o", "m.onnx")
        assert_allclose(onnxruntime.InferenceSession("m.onnx").run(None, {"samples": X})[0], expected, 1e-14)

    def test_fields_that_are_floats_are_pointed_out(self):
        scaled = reader(ARCHIVE + "transforms { scale { scale: 0.1 } }")
        self.write_experiment(f"num_epochs: 1 {MODEL.replace('values_d', 'values')}", scaled)
        warnings = self.weft("check", "e.prototext", *FP64).stderr
        self.assertIn("e.prototext:5: warning: the model is float64, but values keeps only", warnings)
        self.assertIn("e.prototext:1: warning: the model is float64, but scale keeps only", warnings)

    def test_lower_precision_is_refused(self):
        self.write_experiment(f"num_epochs: 1 datatype: DOUBLE {MODEL}", reader(ARCHIVE))
        for flags, message in [
            (["--precision=bf16"], "cannot also run in bf16"),
            (["--precision=tf32"], "cannot also run in tf32"),
            (["--set", "model.amp.enabled=true"], "cannot also have amp"),
            (["--set", "model.layer[2].datatype=FP16"], "cannot also have parts in FP16"),
            (["--set", "model.datatype=FP16"], "must be FLOAT or DOUBLE"),
        ]:
            for command in ["check", "train"]:
                self.assertIn(message, self.weft(command, "e.prototext", *flags, status=1).stderr)


if __name__ == "__main__":
    unittest.main()
