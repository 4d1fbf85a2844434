"""Weights at another size of the grid, or length of the series, than they were trained on."""

import unittest
from pathlib import Path

import numpy as np
import onnxruntime
from harness import WeftTest, reader
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

RANDOM = np.random.default_rng(0)
ARCHIVE = 'name: "numpy_npz" data_filename: "a.npz" disable_labels: true '
STANDARDIZED = ARCHIVE + "standardize_features: true standardize_responses: true"
INPUT = 'layer { name: "x" input { data_field: "samples" } }'
LOSS = """layer { name: "t" input { data_field: "responses" } } objective_function { layer_term { layer: "loss" } }
    layer { name: "loss" parents: ["y", "t"] mean_squared_error {} }"""
U_NET = """layer { name: "in" parents: "x" convolution { num_dims: 2 out_channels: 3 kernel_size: 3 padding: 1 } }
    layer { name: "down" parents: "in" pooling { pool_mode: "max" num_dims: 2 pool_dims_i: 2 pool_strides_i: 2 } }
    layer { name: "up" parents: "down" upsample { upsample_mode: "nearest" num_dims: 2 scale_factors_i: 2 } }
    layer { name: "both" parents: ["in", "up"] concatenation {} }
    layer { name: "y" parents: "both" convolution { num_dims: 2 out_channels: 2 kernel_size: 1 } }"""
LOAD = 'callback { load_model { dirs: "w.safetensors" } }'
TRAINED = ["e.prototext", "--weights=w.safetensors"]


def operator(name, fields=""):
    parameters = f"[type.googleapis.com/lbann_data.{name}Operator] {{ {fields} }}"
    return f"operator_layer {{ ops {{ parameters {{ {parameters} }} }} }}"


def chain(*layers):
    """Each reads the one before. The last is "y"."""
    names = ["x", *(f"l{i}" for i in range(len(layers) - 1)), "y"]
    return "".join(f'layer {{ name: "{names[i + 1]}" parents: "{names[i]}" {each} }}' for i, each in enumerate(layers))


def fields(*shape):
    return RANDOM.normal([[[5]], [[-2]]], [[[3]], [[0.5]]], (4, 2, *shape)).astype(np.float32)


class GridTest(WeftTest):
    def setUp(self):
        super().setUp()
        self.x, self.t = fields(4, 4), 10 * fields(4, 4)
        np.savez("a.npz", data=self.x, responses=self.t)
        self.write_experiment(f"num_epochs: 1 {INPUT} {U_NET} {LOSS}", reader(STANDARDIZED))
        self.weft("train", "e.prototext", "--save_weights=w.safetensors")

    def expected(self, x):
        tensors = load_file("w.safetensors")
        first, last = (tensors[f"{name}_kernel"] for name in ["in", "y"])
        first_bias, last_bias = (tensors[f"{name}_bias"].reshape(-1, 1, 1) for name in ["in", "y"])
        (x_mean, x_deviation), (t_mean, t_deviation) = (
            [f(each, (0, 2, 3), keepdims=True) for f in (np.mean, np.std)] for each in (self.x, self.t)
        )
        padded = np.pad((x - x_mean) / x_deviation, [(0, 0), (0, 0), (1, 1), (1, 1)])
        inner = np.einsum("nchwij,ocij->nohw", sliding_window_view(padded, (3, 3), (2, 3)), first) + first_bias
        coarse = sliding_window_view(inner, (2, 2), (2, 3))[:, :, ::2, ::2].max((4, 5))
        both = np.concatenate([inner, coarse.repeat(2, 2).repeat(2, 3)], 1)
        return (np.einsum("nchw,oc->nohw", both, last[:, :, 0, 0]) + last_bias) * t_deviation + t_mean

    def test_predictions_and_onnx_keep_the_statistics_of_each_channel(self):
        for shape in [(8, 6), (2, 8)]:
            x = fields(*shape)
            np.savez("new.npz", data=x)
            self.weft("predict", *TRAINED, "--input=new.npz", "-o", "y.npy")
            assert_allclose(np.load("y.npy"), self.expected(x), atol=1e-3)
            self.weft("export", *TRAINED, f"--dims=2,{shape[0]},{shape[1]}", "-o", "m.onnx")
            (y,) = onnxruntime.InferenceSession("m.onnx").run(None, {"samples": x})
            assert_allclose(y, self.expected(x), atol=1e-3)

    def test_fine_tuning_keeps_them_too(self):
        x, t = fields(8, 6) + 1, fields(8, 6)
        np.savez("a.npz", data=x, responses=t)
        fixed = 'layer { name: "flat" parents: "x" reshape { dims: 96 } }'
        for more in ["", fixed]:
            self.write_experiment(
                f"num_epochs: 1 {INPUT} {U_NET} {LOSS} {LOAD} {more}", reader(STANDARDIZED), optimizer="sgd {}"
            )
            self.weft("train", "e.prototext", "--save_weights=tuned.safetensors")
            self.weft("predict", "e.prototext", "--weights=tuned.safetensors", "-o", "y.npy")
            assert_allclose(np.load("y.npy"), self.expected(x), atol=1e-3)

    def test_a_loss_of_fixed_size_is_no_obstacle(self):
        flat = 'layer { name: "flat" parents: "y" reshape { dims: 32 } } metric { layer_metric { layer: "flat" } }'
        self.write_experiment(f"num_epochs: 1 {INPUT} {U_NET} {LOSS} {flat}", reader(STANDARDIZED))
        np.savez("new.npz", data=(x := fields(6, 6)))
        self.weft("predict", *TRAINED, "--input=new.npz", "-o", "y.npy")
        assert_allclose(np.load("y.npy"), self.expected(x), atol=1e-3)

    def test_other_channels_or_axes_are_refused(self):
        for dims, message in [("3,8,8", "a deviation for each of the 2 entries"), ("128", "not their number")]:
            self.assertIn(message, self.weft("export", *TRAINED, f"--dims={dims}", "-o", "m.onnx", status=1).stderr)


class FixedSizesTest(WeftTest):
    def train(self, layers, dims):
        np.savez("a.npz", data=np.zeros((2, *dims), np.float32))
        model = f'num_epochs: 1 {INPUT} {layers} objective_function {{ layer_term {{ layer: "y" }} }}'
        self.write_experiment(model, reader(ARCHIVE + "disable_responses: true"), optimizer="sgd {}")
        self.weft("train", "e.prototext", "--save_weights=w.safetensors")

    def predict(self, dims, status=0):
        self.x = RANDOM.normal(size=(2, *dims)).astype(np.float32)
        np.savez("a.npz", data=self.x)
        return self.weft("predict", *TRAINED, "-o", "y.npy", status=status).stderr

    def test_layers_that_cannot_follow_are_refused(self):
        dense, flatten = "fully_connected { num_neurons: 2 }", "reshape { dims: [1, -1] }"
        whole_window = 'pooling { pool_mode: "average" num_dims: 1 pool_dims_i: 4 pool_strides_i: 4 }'
        table = 'layer { name: "table" weights_layer { dims: %s } } layer { name: "y" %s }'
        spectral = "spectral_convolution { out_channels: 1 modes: %d }"
        with_constant = """layer { name: "sum" parents: "x" reduction {} }
            layer { name: "c" constant { value: %s num_neurons: 1 } } layer { name: "y" parents: ["sum", "c"] %s }"""
        for layers, trained, new, message in [
            (chain(dense), [4, 4], [4, 8], '"y_linearity_weights" have the shape [2, 32], but were given [2, 16]'),
            (chain(dense), [4, 4], [2, 8], "has weights for each entry"),
            (chain(flatten, "relu {}", dense), [4, 4], [2, 8], "has weights for each entry"),
            (chain("slice { slice_points: [3, 4] }"), [4, 2], [6, 2], 'Slice "y" has slice_points up to 4'),
            (chain("slice { slice_points: [1, 3] }"), [4, 2], [6, 2], "it was trained on [4,2], and now gets [6,2]"),
            (chain("reshape { dims: 8 }"), [4, 2], [6, 2], "cannot turn [6,2]"),
            (chain("reshape { dims: [-1, 4] }"), [1, 4, 4], [1, 8, 8], "would mix axes"),
            (chain("reshape { dims: [4, 4] }"), [1, 4, 4], [1, 2, 8], "would mix axes"),
            (chain("reshape { dims: [1, -1, 4] }"), [16], [64], "cannot tell which axes"),
            (chain(flatten, "reshape { dims: [-1, 4] }"), [4, 4], [8, 8], "cannot tell which axes"),
            (chain(whole_window), [2, 4], [2, 6], "covered its whole input"),
            (chain("tessellate { dims: [3, 4] }"), [1, 4], [1, 6], "would repeat or cut off"),
            (chain("reduction {}", operator("Scale", "constant: 0.25")), [4], [6], "4 terms, but there are now 6"),
            (chain("l2_norm2 {}", "identity {}", operator("Scale", "constant: 0.25")), [4], [6], "by its 4 terms"),
            (chain("reduction {}", "weighted_sum { scaling_factors: 0.25 }"), [4], [6], "by its 4 terms"),
            (chain(operator("Scale", "constant: 0.25"), "l1_norm {}"), [4], [6], "by its 4 terms"),
            (with_constant % (4, operator("Divide")), [4], [6], "by its 4 terms"),
            (with_constant % (0.25, operator("Multiply")), [4], [6], "by its 4 terms"),
            (chain(flatten, "relu {}", "reshape { dims: [1, 4, 4] }"), [1, 4, 4], [1, 2, 8], "cannot tell which axes"),
            (chain(spectral % 4), [1, 4], [1, 8], "too coarse to train"),
            (chain(spectral % 3), [1, 5, 8], [1, 6, 8], "too coarse to train"),
            (table % ("[4, 2]", 'parents: "table" hint_layer: "x" tessellate {}'), [4, 2], [8, 2], "would repeat"),
            (table % ("[4, 4]", f'parents: ["x", "table"] {operator("Add")}'), [4, 4], [2, 8], "no longer agree"),
            (table % (1, 'parents: ["x", "table"] gather {}'), [4], [6], "picks fixed positions"),
        ]:  # fmt: skip
            with self.subTest(layers):
                self.train(layers, trained)
                np.savez("a.npz", data=np.zeros((2, *new), np.float32))
                refusal = self.weft("predict", *TRAINED, "--layers=y", status=1).stderr
                self.assertIn(message, refusal)
                self.assertIn(f"has samples of dims {new}, but the weights were trained on {trained}", refusal)

    def test_layers_that_can_follow_do(self):
        for layers, trained, new, function in [
            (chain("reshape { dims: [-1, 2, 2] }"), [3, 4], [5, 4], lambda x: x.reshape(2, 5, 2, 2)),
            (chain("reshape { dims: [1, -1] }"), [4], [6], lambda x: x[:, None]),
            (chain("reshape { dims: -1 }", 'hint_layer: "x" reshape {}'), [4, 4], [6, 8], lambda x: x),
            (chain("reshape { dims: -1 }", "reshape { dims: [3, 2, 8] }"), [3, 4, 4], [3, 2, 8], lambda x: x),
            (
                chain("reshape { dims: -1 }", "reshape { dims: [3, 16] }"),
                [3, 4, 4],
                [3, 2, 8],
                lambda x: x.reshape(2, 3, 16),
            ),
            (chain("slice { slice_points: [0, 1] }"), [4, 2], [6, 2], lambda x: x[:, :1]),
            (chain("slice { axis: 1 slice_points: [1, 2] }"), [4, 2], [6, 2], lambda x: x[:, :, 1:]),
        ]:
            with self.subTest(layers):
                self.train(layers, trained)
                self.predict(new)
                assert_array_equal(np.load("y.npy"), function(self.x))

    def test_a_model_can_be_written_anew(self):
        self.train(chain("slice { slice_points: [1, 3, 6] }"), [6])
        text = Path("e.prototext").read_text(encoding="utf-8")
        Path("e.prototext").write_text(text.replace("[1, 3, 6]", "[1, 2, 4]"), encoding="utf-8")
        self.predict([4])
        assert_array_equal(np.load("y.npy"), self.x[:, 1:2])

    def test_fine_tuning_is_checked_too(self):
        self.train(chain("slice { slice_points: [3, 4] }", "fully_connected { num_neurons: 1 }"), [4, 2])
        np.savez("a.npz", data=np.zeros((2, 6, 2), np.float32))
        loads = ["--set", 'model.callback={ load_model { dirs: "w.safetensors" } }']
        self.assertIn("has slice_points up to 4", self.weft("train", "e.prototext", *loads, status=1).stderr)


class SeriesTest(WeftTest):
    def write(self, path, series):
        rows = [f"s{i},{a},{b}" for i, each in enumerate(series) for a, b in each]
        Path(path).write_text("\n".join(["id,a,b", *rows]), encoding="utf-8")

    def expected(self, series, trained_on):
        tensors, (a, b) = load_file("w.safetensors"), np.vstack(trained_on).T
        outputs = []
        for each in series:
            h = c = np.zeros(1)
            for x in (each[:, :1] - a.mean()) / a.std():
                gates = tensors["ih"] @ x + tensors["hh"] @ h + tensors["ih_bias"].ravel() + tensors["hh_bias"].ravel()
                i, f, _, o = 1 / (1 + np.exp(-gates))
                c = f * c + i * np.tanh(gates[2])
                h = o * np.tanh(c)
                outputs.append(h * b.std() + b.mean())
        return np.concatenate(outputs)

    def test_an_lstm_takes_longer_series(self):
        short, long = ([RANDOM.normal(3, 2, (n, 2)) for n in lengths] for lengths in [(3, 4), (9, 2)])
        self.write("short.csv", short)
        self.write("long.csv", long)
        names = ["ih", "hh", "ih_bias", "hh_bias"]
        model = "".join(f'weights {{ name: "{name}" initializer {{ normal_initializer {{}} }} }}' for name in names)
        model += f"""num_epochs: 1 {INPUT} layer {{ name: "n" input {{ data_field: "lengths" }} }} {LOSS}
            layer {{ name: "y" parents: ["x", "n"] weights: {names} lstm {{ hidden_size: 1 has_lengths: true }} }}"""
        table = """name: "csv" data_filename: "%s" standardize_features: true standardize_responses: true
            columns { series: "id" responses: "b" responses_at_every_step: true %s }"""
        self.write_experiment(model, reader(table % ("short.csv", "max_steps: 5")))
        self.weft("train", "e.prototext", "--save_weights=w.safetensors")
        self.weft("predict", *TRAINED, "--input=long.csv", "-o", "y.npy")
        y = np.load("y.npy")
        assert_allclose(np.concatenate([y[0, :, 0], y[1, :2, 0]]), self.expected(long, short), 1e-5)

        self.write_experiment(model + LOAD, reader(table % ("long.csv", "max_steps: 5")))
        self.assertIn("raise max_steps", self.weft("train", "e.prototext", status=1).stderr)
        self.write_experiment(model + LOAD, reader(table % ("long.csv", "")), optimizer="sgd {}")
        self.weft("train", "e.prototext", "--save_weights=tuned.safetensors")
        self.weft("predict", "e.prototext", "--weights=tuned.safetensors", "-o", "tuned.npy")
        assert_array_equal(np.load("tuned.npy"), y)


if __name__ == "__main__":
    unittest.main()
