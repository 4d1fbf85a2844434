"""Weights, predictions and exports, against the safetensors package, NumPy and ONNX Runtime."""

import csv
import gzip
import json
import re
import shutil
import unittest
from pathlib import Path

import numpy as np
import onnxruntime
from harness import WeftTest, reader
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

RANDOM = np.random.default_rng(0)
REGRESSION = """num_epochs: 60 objective_function { layer_term { layer: "loss" } }
    layer { name: "x" input { data_field: "samples" } } layer { name: "t" input { data_field: "responses" } }
    layer { name: "y" parents: "x" fully_connected { has_bias: true } hint_layer: "t" }
    layer { name: "loss" parents: ["y", "t"] mean_squared_error {} }"""
STANDARDIZED = """name: "csv" data_filename: "a.csv" columns { responses: ["p", "q"] } transforms { scale { scale: 2 } }
    standardize_features: true standardize_responses: true"""


def run_onnx(path, **inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {name: values.astype("f4") for name, values in inputs.items()})


def law(x):
    return x @ [[1, -2], [0.5, 0]] + [1000, 3]


class ModelTest(WeftTest):
    def expect_onnx_to_agree(self, flags, **inputs):
        self.weft("predict", "e.prototext", *flags, "-o", "y.npy")
        self.weft("export", "e.prototext", *flags, "-o", "m.onnx")
        wanted = np.load("y.npy")
        self.assertGreater(wanted.std(0).max(), 1e-3, "the outputs ignore the samples")
        assert_allclose(run_onnx("m.onnx", **inputs)[0], wanted, atol=1e-4, rtol=0)
        one = {name: values[1:2] for name, values in inputs.items()}
        assert_allclose(run_onnx("m.onnx", **one)[0], wanted[1:2], atol=1e-4, rtol=0)
        shutil.rmtree("again", ignore_errors=True)
        self.run_program("weft", "import", "m.onnx", "-o", "again")
        np.savez("again/inputs.npz", **inputs)
        self.weft("predict", "again/experiment.prototext", "--input=again/inputs.npz", "-o", "again/y.npy")
        assert_allclose(np.load("again/y.npy").reshape(wanted.shape), wanted, atol=1e-4, rtol=0)

    def train_regression(self, callbacks="", *flags, ranks=1):
        x = RANDOM.normal([300, -4], [20, 0.1], (40, 2))
        np.savetxt("a.csv", np.hstack([x, law(x)]), delimiter=",", header="a,b,p,q", comments="")
        self.write_experiment(REGRESSION + callbacks, reader(STANDARDIZED), optimizer="sgd { learn_rate: 0.5 }")
        self.weft("train", "e.prototext", *flags, ranks=ranks)

    def test_all_ways_out_take_raw_input_and_give_raw_responses(self):
        callbacks = """callback { save_model { dir: "saved" } } callback { export_onnx { output_filename: "c.onnx" } }
            callback { checkpoint { checkpoint_dir: "kept" checkpoint_epochs: 60 } }"""
        self.train_regression(callbacks, "--save_weights=w.safetensors", ranks=2)
        Path("a.csv").unlink()
        Path("new.csv").write_text("b;note;a\n-4,5;x;250\n-3,5;y;310\n")
        new = np.array([[250, -4.5], [310, -3.5]])
        for weights in ["w.safetensors", "saved", "kept"]:
            lines = self.weft("predict", "e.prototext", f"--weights={weights}", "--input=new.csv").stdout.splitlines()
            self.assertEqual(lines[0], "p,q")
            assert_allclose(np.loadtxt(lines[1:], delimiter=","), law(new), atol=2e-3)
        self.weft("export", "e.prototext", "--weights=kept", "-o", "m.onnx")
        for path in ["c.onnx", "m.onnx"]:
            assert_allclose(run_onnx(path, samples=new)[0], law(new), atol=2e-3)
        with safe_open("w.safetensors", "np") as file:
            self.assertEqual(json.loads(file.metadata()["weft_preprocessing"])["response_names"], ["p", "q"])

    def test_an_evaluation_takes_the_statistics_and_the_columns_from_the_weights(self):
        self.train_regression("", "--save_weights=w.safetensors")
        new = np.array([[250, -4.5], [310, -3.5]])
        np.savetxt("a.csv", np.hstack([new, law(new)])[:, ::-1], delimiter=",", header="q,p,b,a", comments="")
        plain = STANDARDIZED.partition("standardize")[0]
        loading = REGRESSION + 'callback { load_model { dirs: "w.safetensors" } }'
        self.write_experiment(loading, reader(plain, "test"))
        self.weft("train", "e.prototext", "--results=r.json")
        self.assertLess(json.loads(Path("r.json").read_text())["test"]["objective"], 1e-4)
        self.write_experiment(loading, reader(plain))
        self.weft("train", "e.prototext", "--num_epochs=1", "--results=r.json")
        self.assertLess(json.loads(Path("r.json").read_text())["training"][0]["objective"], 1e-4)

    def test_heads_on_slices_of_the_responses_give_their_own_units(self):
        self.train_regression()
        heads = """num_epochs: 60 objective_function { layer_term { layer: "e0" } layer_term { layer: "e1" } }
            layer { name: "x" input { data_field: "samples" } } layer { name: "t" input { data_field: "responses" } }
            layer { name: "baseline" parents: ["x", "t"] mean_squared_error {} }
            layer { name: "s" parents: "t" children: ["t0", "t1"] slice { slice_points: [0, 1, 2] } }"""
        for i in range(2):
            heads += f"""layer {{ name: "t{i}" parents: "s" identity {{}} }}
                layer {{ name: "y{i}" parents: "x" fully_connected {{ num_neurons: 1 has_bias: true }} }}
                layer {{ name: "r{i}" parents: "y{i}" reshape {{ dims: 1 }} }}
                layer {{ name: "e{i}" parents: ["r{i}", "t{i}"] mean_squared_error {{}} }}"""
        self.write_experiment(heads, reader(STANDARDIZED), optimizer="sgd { learn_rate: 0.25 }")
        self.weft("train", "e.prototext", "--save_weights=w.safetensors")
        wanted = np.loadtxt("a.csv", delimiter=",", skiprows=1)[:, 2:]
        for flags, header in [([], "r0.p,r1.q"), (["--layers=y0,y1"], "y0.p,y1.q")]:
            lines = self.weft("predict", "e.prototext", "--weights=w.safetensors", *flags).stdout.splitlines()
            self.assertEqual(lines[0], header)
            assert_allclose(np.loadtxt(lines[1:], delimiter=","), wanted, atol=2e-3)
        self.write_experiment(heads.replace("identity", "relu"), reader(STANDARDIZED))
        message = self.weft("predict", "e.prototext", "--weights=w.safetensors", status=1).stderr
        self.assertIn("its units cannot be restored", message)

    def test_floats_are_not_scaled_like_the_int16_of_the_training(self):
        np.savez("a.npz", data=np.array([[100], [200]], "i2"))
        np.savez("b.npz", data=[[1.0], [2.0]])
        fields = 'name: "numpy_npz" data_filename: "a.npz" scaling_factor_int16: 0.01'
        self.write_dumper(reader(fields + " disable_labels: true disable_responses: true"), ("samples",))
        self.weft("train", "e.prototext", "--save_weights=w.safetensors")
        for file in ["a.npz", "b.npz"]:
            self.weft("predict", "e.prototext", "--weights=w.safetensors", f"--input={file}", "-o", "y.npy")
            assert_allclose(np.load("y.npy"), [[1], [2]], rtol=1e-6)

    def test_what_cannot_be_exported_is_refused_before_the_training(self):
        self.train_regression()
        hashed = REGRESSION.replace('"y" parents: "x"', '"y" parents: "h"')
        more = 'layer { name: "h" parents: "x" uniform_hash {} } callback { export_onnx {} } callback { print {} }'
        self.write_experiment(hashed + more, reader(STANDARDIZED))
        refused = self.weft("train", "e.prototext", status=1)
        self.assertIn('"h" cannot be exported', refused.stderr)
        self.assertNotIn("epoch", refused.stdout)

    def test_exported_operators_keep_their_digits_near_zero_and_near_steps(self):
        x = np.array([[1e-8, -3e-8, 1e-4, 0.099, -0.101, 0.49999997, -0.5, 2.5, 60]], "f4")
        np.save("a.npy", x)
        wide = x.astype("f8")
        rounded = np.sign(wide) * np.floor(np.abs(wide) + 0.5)
        expected = {"Log1p": np.log1p(wide), "Expm1": np.expm1(wide), "Round": rounded}
        for name, wanted in expected.items():
            operator = f"[type.googleapis.com/lbann_data.{name}Operator] {{}}"
            model = f"""layer {{ name: "x" input {{ data_field: "samples" }} }}
                layer {{ name: "y" parents: "x" operator_layer {{ ops {{ parameters {{ {operator} }} }} }} }}"""
            self.write_experiment(
                model, reader('name: "numpy" data_filename: "a.npy" disable_labels: true disable_responses: true')
            )
            self.weft("export", "e.prototext", "--layers=y", "-o", "m.onnx")
            assert_allclose(run_onnx("m.onnx", samples=x)[0], wanted, rtol=3e-6, err_msg=name)
        Path("e.prototext").write_text(Path("e.prototext").read_text().replace("Round", "Sigmoid"))
        self.weft("export", "e.prototext", "--layers=y", "-o", "m.onnx")
        assert_allclose(run_onnx("m.onnx", samples=np.full_like(x, -15))[0], 1 / (1 + np.exp(15)), rtol=3e-6)

    def test_a_kernel_of_another_shape_is_not_loaded(self):
        save_file({"k": np.ones((2, 4, 3, 1), "f4")}, "w.safetensors")
        model = """weights { name: "k" } layer { name: "x" input { data_field: "samples" } }
            layer { name: "y" parents: "x" weights: "k" convolution { num_dims: 2 out_channels: 2 kernel_size: [1, 3]
                    stride: [1, 1] padding: [0, 0] dilation: [1, 1] groups { value: 1 } has_bias {} } }"""
        self.write_experiment(model, reader('name: "synthetic" num_samples: 2 synth_dimensions: "4 3 3"'))
        message = self.weft("predict", "e.prototext", "--weights=w.safetensors", status=1).stderr
        self.assertIn("have the shape [2, 4, 1, 3], but were given [2, 4, 3, 1]", message)

    def test_predictions_that_cannot_be_right_are_refused(self):
        self.train_regression("", "--save_weights=w.safetensors")
        tensors = load_file("w.safetensors")
        save_file(tensors, "bare.safetensors")
        with safe_open("w.safetensors", "np") as file:
            save_file({"y_bias_weights": tensors["y_bias_weights"]}, "part.safetensors", file.metadata())
            later = {"weft_preprocessing": file.metadata()["weft_preprocessing"].replace('"version":1', '"version":3')}
        save_file(tensors, "later.safetensors", later)
        save_file(tensors, "second.safetensors", {"weft_format_version": "2"})
        Path("new.csv").write_text("a,c\n1,2\n")
        Path("y.csv").write_text("earlier")
        rows = {
            "--weights=bare.safetensors": "no weights with those statistics are given",
            "--weights=part.safetensors": 'the weights "y_linearity_weights" were not given; 1 of 2 are missing',
            "--weights=second.safetensors": "comes from a later release",
            "--weights=later.safetensors": "use a newer weft",
            "--weights=w.safetensors --layers=loss": "gives targets, which an output needs",
            "--weights=w.safetensors --layers=z": 'no layer "z"',
            "--weights=w.safetensors --input=new.csv": 'has no column "b", which is a feature of the training data',
        }
        for flags, message in rows.items():
            self.assertIn(message, self.weft("predict", "e.prototext", *flags.split(), "-o", "y.csv", status=1).stderr)
        self.assertEqual(Path("y.csv").read_text(), "earlier")

    def test_weights_have_pytorchs_layouts_and_can_be_renamed(self):
        table, matrix = RANDOM.normal(size=(5, 3)).astype("f4"), RANDOM.normal(size=(4, 6)).astype("f2")
        tensors = {"net.embed": table, "net.dense": matrix, "net.head": np.ones((7, 4), "f4"), "steps": np.array(3)}
        save_file(tensors, "w.safetensors")
        tokens = np.array([[0, 4], [3, 1]])
        np.save("a.npy", tokens)
        model = """weights { name: "embed" } weights { name: "dense" } weights { name: "head" } weights { name: "bias" }
            layer { name: "x" input { data_field: "samples" } }
            layer { name: "e" parents: "x" weights: "embed" embedding { num_embeddings: 5 embedding_dim: 3 } }
            layer { name: "d" parents: "e" weights: "dense" fully_connected { num_neurons: 4 } }
            layer { name: "h" parents: "d" weights: ["head", "bias"] fully_connected { num_neurons: 2 has_bias: true } }
            callback { load_model { dirs: "w.safetensors" rename { from: "net." } } }"""
        fields = 'name: "numpy" data_filename: "a.npy" disable_labels: true disable_responses: true'
        self.write_experiment(model, reader(fields, "test"))
        self.assertIn('nothing that fits the weights "head"', self.weft("train", "e.prototext", status=1).stderr)
        self.write_experiment(model, reader(fields))
        log = self.weft("train", "e.prototext", "--save_weights=out.safetensors").stdout
        for line in ['"dense" loaded', '"head" have the wrong shape', '"bias" are missing', 'tensor "steps" in']:
            self.assertIn(line, log)
        assert_array_equal(load_file("out.safetensors")["embed"], table)
        assert_array_equal(load_file("out.safetensors")["dense"], matrix)
        self.expect_onnx_to_agree(["--layers=d", "--skip=steps"], samples=tokens)
        assert_allclose(np.load("y.npy"), table[tokens].reshape(2, 6) @ matrix.T, atol=1e-5)
        self.assertIn(
            "have the shape [2, 4], but were given [7, 4]", self.weft("predict", "e.prototext", status=1).stderr
        )
        self.weft("export", "e.prototext", "--weights=out.safetensors", "--rename=embed=wte", "-o", "r.safetensors")
        self.assertEqual(set(load_file("r.safetensors")), {"wte", "dense", "head", "bias"})

    def test_examples_on_fashion_mnist(self):
        content = gzip.decompress(Path("/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz").read_bytes())
        images = np.frombuffer(content, "u1", offset=16).reshape(-1, 1, 28, 28)[:150]
        for example in ["lenet", "lstm", "transformer"]:
            with self.subTest(example):
                self.run_program(example, "e.prototext")
                few = ["--set=data_reader.reader[0].first_n=640", "--set=data_reader.reader[1].first_n=150"]
                self.weft("train", "e.prototext", "--num_epochs=1", *few, "--save_weights=w.safetensors")
                self.expect_onnx_to_agree(["--weights=w.safetensors", *few], samples=images)

    def test_resnet18_is_fine_tuned_on_a_folder_and_exported(self):
        images = RANDOM.integers(0, 128, (6, 256, 256, 3), dtype="u1")
        images[:3, :, :, 0] += 127
        for index, image in enumerate(images):
            Path("photos", "red" if index < 3 else "white").mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(f"photos/{'red' if index < 3 else 'white'}/{index}.png")
        save_file({"fc.bias": np.ones(1000, "f4"), "bn1.bias": np.ones(64, "f4")}, "published.safetensors")
        self.run_program("resnet18", "e.prototext", "published.safetensors", "photos", "2")
        self.weft("train", "e.prototext", "--num_epochs=1", "--save_weights=w.safetensors")
        raw = images[:, 16:240, 16:240].transpose(0, 3, 1, 2)
        self.expect_onnx_to_agree(["--weights=w.safetensors", "--layers=logits"], samples=raw)
        lines = self.weft("predict", "e.prototext", "--weights=w.safetensors", "--input=photos/red").stdout.splitlines()
        self.assertEqual(lines[0], "sample,class,red,white")
        self.assertEqual([line.split(",")[0] for line in lines[1:]], [f"photos/red/{i}.png" for i in range(3)])

    def test_published_weights_predict_on_a_folder_of_other_classes(self):
        Path("d/unsorted").mkdir(parents=True)
        Image.new("RGB", (1, 1), "red").save("d/unsorted/0.png")
        save_file({"w": np.arange(15, dtype="f4").reshape(5, 3)}, "w.safetensors")
        model = """weights { name: "w" } objective_function { layer_term { layer: "loss" } }
            layer { name: "x" input { data_field: "samples" } } layer { name: "t" input { data_field: "labels" } }
            layer { name: "y" parents: "x" weights: "w" fully_connected { num_neurons: 5 } }
            layer { name: "loss" parents: ["y", "t"] cross_entropy {} }"""
        self.write_experiment(model, reader('name: "imagenet" data_filedir: "d" transforms { to_rgb {} }', "test"))
        self.weft("predict", "e.prototext", "--weights=w.safetensors", "-o", "y.npy")
        assert_allclose(np.load("y.npy"), [[0, 3, 6, 9, 12]], rtol=1e-6)

    def test_series_of_different_lengths(self):
        self.run_program("series", "e.prototext", "a.csv")
        log = self.weft("train", "e.prototext", "--save_weights=w.safetensors").stdout
        self.assertGreater(float(re.findall(r"validation accuracy : ([\d.]+)", log)[-1]), 90)
        samples, lengths, states = np.zeros((400, 30, 2)), np.zeros((400, 1), int), {}
        for row in csv.DictReader(Path("a.csv").read_text().splitlines()):
            machine = int(row["machine"][1:])
            samples[machine, lengths[machine]] = [float(row["vibration"]), float(row["temperature"])]
            lengths[machine] += 1
            states[row["machine"]] = row["state"]
        self.expect_onnx_to_agree(["--weights=w.safetensors"], samples=samples, lengths=lengths)
        rows = list(csv.DictReader(self.weft("predict", "e.prototext", "--weights=w.safetensors").stdout.splitlines()))
        self.assertGreater(np.mean([row["class"] == states[row["sample"]] for row in rows]), 0.9)

    def test_a_simulation_trains_its_surrogate(self):
        for ranks in [1, 4]:
            self.assertLess(float(self.run_program("surrogate", ranks=ranks).stdout.split()[1].rstrip(",")), 0.02)

    def test_every_layer_that_can_be_exported_gives_its_tabled_values(self):
        self.run_program(
            "layers_test",
            "--gtest_filter=Layers.AreExportedToOnnx",
            "--gtest_brief=1",
            environment={"WEFT_ONNX_FOLDER": "."},
        )
        files = sorted(Path().glob("*.onnx"))
        self.assertGreater(len(files), 150)
        for path in files:
            with self.subTest(path.stem):
                row = json.loads(path.with_suffix(".json").read_text())
                wanted = np.reshape(row["values"], (-1, *row["dims"]))
                assert_allclose(
                    run_onnx(path, samples=wanted)[0], wanted, atol=2e-5 * max(1, abs(wanted).max()), rtol=0
                )


if __name__ == "__main__":
    unittest.main()
