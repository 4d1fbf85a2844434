"""Derivatives from the command line and in ONNX Runtime, against their formulas."""

import unittest

import numpy as np
import onnxruntime
from harness import WeftTest, reader
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

RANDOM = np.random.default_rng(0)
TANH = "operator_layer { ops { parameters { [type.googleapis.com/lbann_data.TanhOperator] {} } } }"
NETWORK = f"""num_epochs: 1 objective_function {{ layer_term {{ layer: "loss" }} }}
    layer {{ name: "x" input {{ data_field: "samples" }} }} layer {{ name: "t" input {{ data_field: "responses" }} }}
    layer {{ name: "z" parents: "x" fully_connected {{ num_neurons: 7 }} }}
    layer {{ name: "h" parents: "z" {TANH} }}
    layer {{ name: "u" parents: "h" fully_connected {{}} hint_layer: "t" }}
    layer {{ name: "loss" parents: ["u", "t"] mean_squared_error {{}} }}"""


class DerivativesTest(WeftTest):
    def train(self, size, layers="", standardizes=True):
        """Returns the samples, and by the formulas the Jacobians and Laplacians of the predictions."""
        x, t = (RANDOM.normal(3, RANDOM.uniform(0.2, 5, size), (9, size)) for _ in range(2))
        np.savez("a.npz", data=x, responses=t)
        fields = 'name: "numpy_npz" data_filename: "a.npz" disable_labels: true '
        fields += "standardize_features: true standardize_responses: true" * standardizes
        self.write_experiment(NETWORK + layers, reader(fields), optimizer="sgd { learn_rate: 0.001 }")
        self.log = self.weft("train", "e.prototext", "--save_weights=w.safetensors")
        weights = load_file("w.safetensors")
        a, b = (weights[f"{layer}_linearity_weights"].astype("f8") for layer in "zu")
        if standardizes:
            a, b = a / x.std(0), b * t.std(0)[:, None]
        h = np.tanh((x - x.mean(0) * standardizes) @ a.T)
        return x, np.einsum("ih,sh,hj->sij", b, 1 - h * h, a), (-2 * h * (1 - h * h) * (a * a).sum(1)) @ b.T

    def expect(self, flag, x, wanted):
        self.weft("predict", "e.prototext", "--weights=w.safetensors", flag, "-o", "y.npy")
        assert_allclose(np.load("y.npy"), wanted, rtol=1e-3, atol=1e-4)
        self.weft("export", "e.prototext", "--weights=w.safetensors", flag, "-o", "m.onnx")
        (got,) = onnxruntime.InferenceSession("m.onnx").run(None, {"samples": x[:4].astype("f4")})
        assert_allclose(got, wanted[:4], rtol=1e-3, atol=1e-4)

    def test_those_of_a_prediction_are_in_the_units_of_the_data(self):
        for size in (2, 6):
            x, jacobians, laplacians = self.train(size)
            self.expect("--derivatives=jacobian", x, jacobians)
            self.expect("--derivatives=divergence", x, np.einsum("sii->s", jacobians)[:, None])
            self.expect("--derivatives=laplacian", x, laplacians)

    def test_layers_are_predicted_and_exported(self):
        layers = "".join(
            f'layer {{ name: "{kind}" parents: ["u", "x"] {kind} {{}} }}' for kind in ("gradient", "laplacian")
        )
        x, jacobians, laplacians = self.train(3, layers, standardizes=False)
        self.assertNotIn("warning", self.log.stderr)
        self.expect("--layers=gradient", x, jacobians.sum(1))
        self.expect("--layers=laplacian", x, laplacians)
        self.train(3, layers)
        self.assertIn("works on standardized data", self.log.stderr)

    def test_several_kinds_are_named_by_their_layer(self):
        self.train(2)
        flags = ["--weights=w.safetensors", "--derivatives=value,laplacian"]
        self.weft("export", "e.prototext", *flags, "-o", "m.onnx")
        outputs = onnxruntime.InferenceSession("m.onnx").get_outputs()
        self.assertEqual([output.name for output in outputs], ["u", "u_laplacian"])


if __name__ == "__main__":
    unittest.main()
