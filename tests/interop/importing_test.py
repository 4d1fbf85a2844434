"""`weft import`, against ONNX Runtime."""

import json
import os
import shutil
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from harness import WeftTest, reader
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import STEPS, encoder, encoder_inputs, encoder_parameters, model_of, random_tensors
from safetensors.numpy import load_file

RANDOM = np.random.default_rng(2)
EXPERIMENT, RATE = "m/experiment.prototext", 0.01
SIZED = f"--dim=steps={STEPS}"
LINEAR = '(float[N, 3] x) => (float[N, 2] y) { y = Gemm<transB = 1>(x, "fc.weight") }'
NETWORKS = {
    "images": (
        """(float[N, 2, 7, 6] x) => (float[N, 3, 4, 6] y) <float[4] scales = {1, 1, 2, 2}> {
          a = Conv<auto_pad = "SAME_UPPER", strides = [2, 1]>(x, kernel, shift)
          b = BatchNormalization(a, scale, shift, running_mean, running_var)
          c = AveragePool<kernel_shape = [3, 3], strides = [2, 3], pads = [0, 1, 0, 0], ceil_mode = 1>(b)
          y = Resize<mode = "linear">(c, , scales) }""",
        random_tensors(kernel=(3, 2, 2, 2), shift=3, scale=3, running_mean=3) | {"running_var": np.float32([1, 2, 3])},
    ),
    "frames in the batch": (
        """(float[N, 2, 1, 5] x) => (float[N, 18] y) <int64[3] frames = {-1, 1, 5}, int64[2] rows = {-1, 18}> {
          a = Reshape(x, frames)  b = Conv(a, kernel)  y = Reshape(b, rows) }""",
        random_tensors(kernel=(3, 1, 3)),
    ),
    "time first": (
        """(float[N, 4, 3] x) => (float[N, 4, 2, 2] y) {
          a = Transpose<perm = [1, 0, 2]>(x)  b = LSTM<hidden_size = 2, direction = "bidirectional">(a, w, r, bias)
          y = Transpose<perm = [2, 0, 1, 3]>(b) }""",
        random_tensors(w=(2, 8, 3), r=(2, 8, 2), bias=(2, 16)),
    ),
    "a parameter for each sample": (
        """(float[N, 2, 3] x) => (float[N, 3, 3] y) <int64[2] ones = {1, 1}> {
          n = Shape<end = 1>(x)  dims = Concat<axis = 0>(n, ones)  a = Expand(token, dims)
          y = Concat<axis = 1>(a, x) }""",
        random_tensors(token=(1, 1, 3)),
    ),
    "a matrix as a value too": (
        "(float[N, 3, 3] x) => (float[N, 3, 3] y) { a = MatMul(x, weight)  y = Mul(a, weight) }",
        random_tensors(weight=(3, 3)),
    ),
}
REFUSALS = {
    "(float[N, 3] x) => (float[N, 3] y) { y = Softmax<axis = 0>(x) }": "mixes the samples",
    """(float[N, 3] x) => (float[N, 3] y) { n = Shape<end = 1>(x)  f = Cast<to = 1>(n)  y = Div(x, f) }""": (
        "depends on the size of the batch"
    ),
    "(float[N, T] x) => (float[N, T] y) { y = Relu(x) }": "give --dim T=SIZE",
    "(float[N, 3] x) => (float[N, 3] y) { y = Relu<slope = 1.0>(x) }": 'has the attribute "slope"',
    "(float[N, 3] x) => (float[N, 3] y) { y = Add(x, z) }": 'needs "z", which nothing before it gives',
    "(uint8[N, 3] x) => (uint8[N, 3] y) { y = Add(x, x) }": "wrap around",
    """(float[N, 1] x) => (float[N, 1] y) <float a = {0}, float b = {2e9}, float c = {1}> {
       r = Range(a, b, c)  y = Add(x, r) }""": "computes far more constants than it stores",
}


def run_onnx(model, inputs):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


class ImportingTest(WeftTest):
    def imports(self, model, *flags, status=0):
        shutil.rmtree("m", ignore_errors=True)
        if not isinstance(model, str):
            onnx.save(model, "a.onnx")
        path = model if isinstance(model, str) else "a.onnx"
        done = self.run_program("weft", "import", path, "-o", "m", *flags, status=status)
        self.assertEqual(Path("m").exists(), status == 0)
        return done.stderr

    def predict(self, inputs, output, *flags):
        np.savez("new.npz", **inputs)
        self.weft("predict", EXPERIMENT, "--input=new.npz", f"--layers={output}", "-o", "y.npy", *flags)
        return np.load("y.npy")

    def add_loss(self, output, inputs):
        """Makes the experiment minimize the squares of an output in one step."""
        np.savez("train.npz", **inputs)
        archive = reader('name: "numpy_npz" data_filename: "train.npz" disable_labels: true disable_responses: true')
        Path("rest.prototext").write_text(
            f"""model {{ num_epochs: 1 layer {{ name: "loss" parents: "{output}" l2_norm2 {{}} }}
                        objective_function {{ layer_term {{ layer: "loss" }} }} }}
                data_reader {{ {archive} }} optimizer {{ sgd {{ learn_rate: {RATE} }} }}"""
        )
        return [EXPERIMENT, "--model=rest.prototext"]

    def test_networks_give_the_same_outputs_and_export_again(self):
        for name, (text, tensors) in NETWORKS.items():
            with self.subTest(name):
                model = model_of(text, tensors)
                dims = [dim.dim_value or 3 for dim in model.graph.input[0].type.tensor_type.shape.dim]
                inputs = {"x": RANDOM.normal(size=dims).astype("f4")}
                (expected,) = run_onnx(model, inputs)
                self.imports(model)
                assert_allclose(self.predict(inputs, "y"), expected, atol=1e-5)
                self.weft("export", EXPERIMENT, "-o", "again.onnx")
                self.imports("again.onnx")
                assert_allclose(self.predict(inputs, "y"), expected, atol=1e-5)

    def test_a_transformer_keeps_its_names_and_takes_the_fast_paths(self):
        parameters, inputs = encoder_parameters(), encoder_inputs()
        self.imports(encoder(parameters), SIZED)
        for output, expected in zip(["scores", "first"], run_onnx(encoder(parameters), inputs), strict=True):
            assert_allclose(self.predict(inputs, output), expected, atol=1e-5)
        stored = load_file("m/weights.safetensors")
        self.assertEqual(stored.keys(), parameters.keys())
        for name, values in parameters.items():
            assert_array_equal(stored[name], values)
        self.assertRegex(Path(EXPERIMENT).read_text(), 'weights: "norm.weight" weights: "norm.bias" layer_norm')
        self.assertIn("attention", self.weft("plan", *self.add_loss("scores", inputs)).stdout)
        self.assertIn("norm.weight", self.weft("check", EXPERIMENT).stdout)
        self.assertIn("digraph", self.run_program("weft", "draw", EXPERIMENT).stdout)

    def test_fine_tuning_follows_the_originals_gradient_on_any_ranks(self):
        parameters, inputs = encoder_parameters(), encoder_inputs()
        self.imports(encoder(parameters), SIZED)
        words = self.add_loss("scores", inputs)

        def slope(name, direction, step=2e-3):
            changed = (parameters | {name: parameters[name] + sign * step * direction} for sign in (1, -1))
            up, down = (np.square(run_onnx(encoder(each), inputs)[0], dtype="f8").sum() for each in changed)
            return (up - down) / (2 * step) / len(inputs["ids"])

        for ranks in [1, 3]:
            self.weft("train", *words, "--save_weights=tuned.safetensors", ranks=ranks)
            tuned = load_file("tuned.safetensors")
            for name, values in parameters.items():
                gradient = (values - tuned[name]) / RATE
                length = np.linalg.norm(gradient)
                assert_allclose(slope(name, gradient / length), length, rtol=5e-3, err_msg=name)
            Path(EXPERIMENT).write_text(
                Path(EXPERIMENT).read_text().replace("  weights { ", "weights { sharded: true ")
            )

        self.weft("export", EXPERIMENT, "--weights=tuned.safetensors", "--layers=scores", "-o", "tuned.onnx")
        expected = run_onnx(encoder({name: tuned[name] for name in parameters}), inputs)[0]
        assert_allclose(run_onnx(onnx.load("tuned.onnx"), inputs)[0], expected, atol=1e-4)
        self.imports("tuned.onnx")
        assert_allclose(self.predict(inputs, "scores"), expected, atol=1e-4)
        for name in parameters:
            assert_array_equal(load_file("m/weights.safetensors")[name], tuned[name])

    def test_running_statistics_of_an_export_are_not_trained(self):
        self.imports(model_of(*NETWORKS["images"]))
        self.weft("export", EXPERIMENT, "-o", "again.onnx")
        self.imports("again.onnx")
        listing = self.weft("check", *self.add_loss("y", {"x": np.ones((2, 2, 7, 6))})).stdout
        self.assertRegex(listing, r"\nkernel .* yes\n")
        self.assertNotRegex(listing, r"running_var .* yes\n")

    def test_integer_inputs_are_not_standardized_and_must_be_in_range(self):
        self.imports(encoder(encoder_parameters()), SIZED)
        inputs = encoder_inputs()
        words = self.add_loss("scores", inputs)
        self.weft("train", *words, "--set=data_reader.reader[0].standardize_features=true", "--save_weights=w")
        assert_array_equal(self.predict(inputs, "mask", "--weights=w", "--skip=weight", "--skip=bias"), inputs["mask"])
        for stray in [11, -12, 2.5]:
            self.add_loss("scores", inputs | {"ids": np.where(np.eye(4, STEPS), stray, 1)})
            self.assertIn("must be whole numbers below 11", self.weft("train", *words, "--no_save", status=1).stderr)

    def test_stochastic_depth_acts_only_in_training(self):
        text = """(float[N, 4] x) => (float[N, 4] y) <float keep = {0.8}, int64[1] one = {1}> {
            n = Shape<end = 1>(x)  dims = Concat<axis = 0>(n, one)  chances = Expand(keep, dims)
            kept = Bernoulli(chances)  factor = Div(kept, keep)  y = Mul(x, factor) }"""
        self.imports(model_of(text))
        inputs = {"x": np.ones((4000, 4), "f4")}
        assert_array_equal(self.predict(inputs, "y"), inputs["x"])
        self.weft("train", *self.add_loss("y", inputs), "--results=r.json", "--no_save")
        assert_allclose(json.loads(Path("r.json").read_text())["training"][0]["objective"], 4 / 0.8, rtol=0.05)

    def test_an_inner_value_can_be_the_output(self):
        self.imports(encoder(encoder_parameters()), SIZED, "--outputs=x", "--prefix=base.")
        inputs = encoder_inputs()
        assert_array_equal(self.predict(inputs, "x"), encoder_parameters()["words.weight"][inputs["ids"]])
        self.assertEqual(list(load_file("m/weights.safetensors")), ["base.words.weight"])

    def test_all_unsupported_nodes_are_listed(self):
        text = """(float[N, 2, 2] x) => (float[N] y) {
            a = custom.Wobble(x)  b = Relu(a)  unused = custom.Idle(x)  c = NonZero(x)  d = Det(b)  y = Add(c, d) }"""
        message = self.imports(model_of(text), status=1)
        for line in ["a.onnx: error: 3 nodes", '"a" (custom.Wobble)', '"c" (NonZero) needs a constant', '"d" (Det)']:
            self.assertIn(line, message)

    def test_what_would_be_wrong_is_refused(self):
        for text, cause in REFUSALS.items():
            with self.subTest(cause):
                self.assertIn(cause, self.imports(model_of(text), status=1))

    def test_damaged_files_are_refused(self):
        model = model_of(LINEAR, random_tensors(fc__weight=(2, 3)))
        Path("cut.onnx").write_bytes(model.SerializeToString()[:70])
        self.assertIn("cut.onnx: error: this is no ONNX model", self.imports("cut.onnx", status=1))
        with Path("huge.onnx").open("wb") as file:
            file.truncate(3 << 30)
        self.assertIn("huge.onnx: error:", self.imports("huge.onnx", status=1))
        model.graph.initializer[0].dims[0] = 5
        self.assertIn('the tensor "fc.weight" has 24 bytes', self.imports(model, status=1))

    def test_external_data_comes_only_from_the_models_folder(self):
        tensors = random_tensors(fc__weight=(2, 3))
        Path("in").mkdir()
        onnx.save(model_of(LINEAR, tensors), "in/a.onnx", save_as_external_data=True, location="d", size_threshold=0)
        self.imports("in/a.onnx")
        assert_array_equal(load_file("m/weights.safetensors")["fc.weight"], tensors["fc.weight"])

        shutil.copy("in/d", "secret")
        Path("in/link").symlink_to("../secret")
        Path("in/short").write_bytes(b"1234")
        os.mkfifo("in/pipe")
        causes = dict.fromkeys(["../secret", "link", str(Path("secret").resolve())], "outside the model's folder")
        for location, cause in (causes | {"short": "beyond the end", "pipe": "no file", "gone": "no file"}).items():
            model = onnx.load("in/a.onnx", load_external_data=False)
            model.graph.initializer[0].external_data[0].value = location
            Path("in/b.onnx").write_bytes(model.SerializeToString())
            self.assertIn(cause, self.imports("in/b.onnx", status=1))

    def test_an_earlier_import_is_not_overwritten(self):
        self.imports(model_of(LINEAR, random_tensors(fc__weight=(2, 3))))
        Path(EXPERIMENT).write_text("edited")
        self.assertIn("this file exists", self.run_program("weft", "import", "a.onnx", "-o", "m", status=1).stderr)
        self.assertEqual(Path(EXPERIMENT).read_text(), "edited")


if __name__ == "__main__":
    unittest.main()
