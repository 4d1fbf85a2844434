"""The reader of points in a box."""

import json
import shutil
import unittest
from pathlib import Path

import numpy as np
from harness import WeftTest, reader
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

BOX = 'name: "points" points { lower: [-1, 0.1] upper: [3, 0.7] interior: 300 faces: [30, 20, 7, 0] %s } '
TABLE = 'data_filename: "m.csv" columns { responses: "u" } '
MEASURED = np.array([[0.1, 0.2, 1 + 1e-12], [2.5, 0.7, -3], [-1, 0.3, 0.3]])
COUNTS = [300, 30, 20, 7, 0, 3]
FIELDS = ("samples", "labels", "responses")


def operator(name):
    return f"operator_layer {{ ops {{ parameters {{ [type.googleapis.com/lbann_data.{name}Operator] {{}} }} }} }}"


# The loss is the mean over the measurements of (w . x - u)^2.
FIT = f"""layer {{ name: "x" input {{ data_field: "samples" }} }}
    layer {{ name: "kinds" input {{ data_field: "labels" }} }}
    layer {{ name: "measured" parents: "kinds" slice {{ slice_points: [5, 6] }} }}
    layer {{ name: "u" input {{ data_field: "responses" }} }}
    weights {{ name: "w" initializer {{ constant_initializer {{ value: 0.5 }} }} }}
    layer {{ name: "y" parents: "x" weights: "w" fully_connected {{ num_neurons: 1 }} }}
    layer {{ name: "error" parents: ["y", "u"] mean_squared_error {{}} }}
    layer {{ name: "loss" parents: ["error", "measured"] {operator("Multiply")} }}
    objective_function {{ layer_term {{ layer: "loss" }} }}"""


class PointsTest(WeftTest):
    def setUp(self):
        super().setUp()
        np.savetxt("m.csv", MEASURED, delimiter=",", header="x,t,u", comments="")

    def passes(self, readers, *flags, mode="training", field="samples", **options):
        shutil.rmtree("dump", ignore_errors=True)
        self.write_dumper(readers, [field], epochs=2)
        self.weft("train", "e.prototext", *flags, **options)
        return [self.dumped(field, mode, epoch) for epoch in range(2)]

    def test_each_kind_lies_where_its_label_says(self):
        x, labels, u = self.read(reader(BOX % "" + TABLE), FIELDS, ["--precision=fp64"])
        kinds = labels.argmax(1)
        assert_array_equal(np.bincount(kinds), COUNTS)
        assert_array_equal(labels, np.eye(6)[kinds] * (360 / np.array(COUNTS)[kinds, None]))
        for kind, (axis, value) in enumerate([(0, -1), (0, 3), (1, 0.1)], 1):
            assert_array_equal(x[:, axis] == value, (kinds == kind) | ((kinds == 5) & (x[:, axis] == value)))
        assert_array_equal(np.column_stack([x, u])[kinds == 5], MEASURED)
        self.assertFalse(u[kinds != 5].any())
        inside = (x[kinds == 0] - [-1, 0.1]) / [4, 0.6]
        assert_allclose(np.sort(inside, 0), np.linspace([0, 0], [1, 1], 300), atol=0.11)
        self.assertLess(abs(np.corrcoef(inside.T)[0, 1]), 0.2)
        self.assertTrue((x[kinds == 0] != x[kinds == 0].astype(np.float32)).all())
        assert_array_equal(self.read(reader(BOX % "" + TABLE)), x.astype(np.float32))

    def test_only_training_points_are_fresh(self):
        first, second = self.passes(reader(BOX % ""))
        self.assertFalse((first == second).all(1).any())
        assert_array_equal(self.passes(reader(BOX % ""), ranks=3), [first, second])
        self.assertFalse((self.passes(reader(BOX % ""), "--random_seed=5")[0] == first).all(1).any())
        assert_array_equal(*self.passes(reader(BOX % "fixed: true")))
        validation = self.passes(reader(BOX % "") + reader(BOX % "", "validate"), mode="validation")
        assert_array_equal(*validation)
        self.assertFalse((validation[0] == first).all(1).any())

    def test_every_mini_batch_has_its_share(self):
        self.write_dumper(reader(BOX % "fixed: true" + "shuffle: true"), ["samples", "labels"], epochs=2)
        self.weft("train", "e.prototext", "--mini_batch_size=51")
        for path in sorted(Path("dump").rglob("*labels_output0.npy")):
            counts = np.count_nonzero(np.load(path), axis=0)
            assert_allclose(counts, np.array(COUNTS[:5]) * 51 / 357, atol=1.5)
        first, second = ([np.load(p) for p in Path("dump").rglob(f"*epoch.{e}*samples_output0.npy")] for e in range(2))
        self.assertEqual([len(first), len(second)], [7, 7])
        assert_array_equal(np.unique(np.vstack(first), axis=0), np.unique(np.vstack(second), axis=0))
        self.assertFalse(any(np.array_equal(first[0], batch) for batch in second))

    def test_a_factor_gives_the_mean_over_its_kind(self):
        self.write_experiment(
            f"num_epochs: 1 datatype: DOUBLE {FIT}", reader(BOX % "" + TABLE) + reader(BOX % "", "test")
        )
        self.weft("train", "e.prototext", "--results=r.json", "--save_weights=w.safetensors")
        errors = MEASURED[:, :2].sum(1) / 2 - MEASURED[:, 2]
        results = json.loads(Path("r.json").read_text(encoding="utf-8"))
        assert_allclose(
            [results["training"][0]["objective"], results["test"]["objective"]], [np.mean(errors**2), 0], 1e-14
        )
        w = 0.5 - 0.1 * 2 * errors @ MEASURED[:, :2] / 3
        Path("new.csv").write_text("t,x\n0.5,2\n", encoding="utf-8")
        np.save("new.npy", [[2, 0.5]])
        for file in ["new.csv", "new.npy"]:
            lines = self.weft("predict", "e.prototext", "--weights=w.safetensors", f"--input={file}").stdout.split()
            self.assertEqual(lines[0], "u")
            assert_allclose(float(lines[1]), w @ [2, 0.5], 1e-14)
        header, row, *_ = self.weft("predict", "e.prototext", "--weights=w.safetensors").stdout.splitlines()
        self.assertEqual(header, "sample[0],sample[1],u")
        *point, y = map(float, row.split(","))
        assert_allclose(y, w @ point, 1e-14)

    def test_a_restart_draws_the_same_points(self):
        model = FIT.replace("[5, 6]", "[0, 1]") + " callback { print { epoch_interval: 2 } }"
        self.write_experiment(f"num_epochs: 5 {model}", reader(BOX % "" + TABLE), batch=200)
        log = self.weft("train", "e.prototext", "--save_weights=whole.safetensors").stdout
        self.assertEqual([line.split()[5] for line in log.splitlines() if "objective" in line], ["1", "3", "4"])
        saves = ["--set", 'trainer.callback={ checkpoint { checkpoint_dir: "c" checkpoint_epochs: 1 } }']
        self.weft("train", "e.prototext", *saves, "--num_epochs=2")
        self.weft("train", "e.prototext", *saves, "--save_weights=resumed.safetensors")
        assert_array_equal(load_file("resumed.safetensors")["w"], load_file("whole.safetensors")["w"])

    def test_the_last_epoch_of_lbfgs_is_printed(self):
        model = FIT.replace("[5, 6]", "[0, 1]") + " callback { print { epoch_interval: 100 } }"
        self.write_experiment(f"num_epochs: 1 {model}", reader(BOX % "" + TABLE), batch=200)
        lbfgs = ["--set", "trainer.lbfgs={ max_iterations: 2 iterations_per_epoch: 1 }"]
        log = self.weft("train", "e.prototext", "--no_save", *lbfgs).stdout
        self.assertEqual([line.split()[5] for line in log.splitlines() if "objective" in line], ["0", "2"])

    def test_columns_in_another_order_are_noticed(self):
        self.read(reader(BOX % "" + 'data_filename: "m.csv" columns { features: ["t", "x"] responses: "u" }'))
        self.assertIn(
            'measurement 2 lies outside the box: "x" is 2.5, but axis 1 goes from 0.1 to 0.7', self.last.stderr
        )

    def test_refusals(self):
        for fields, message in [
            ('name: "points"', "needs points { lower upper }"),
            ('name: "points" points { lower: [0, 0] upper: 1 }', "upper has 1 value, but lower has 2"),
            ('name: "points" points { lower: 1 upper: 1 }', "axis 0 of the box goes from 1 to 1"),
            ('name: "points" points { lower: 0 upper: inf }', "needs finite ends"),
            ('name: "points" points { lower: 0 upper: 1 }', "it has no points"),
            ('name: "points" points { lower: 0 upper: 1 interior: -1 }', "interior must be from 0"),
            (BOX % "faces: 1", "faces has 5 values, but the box has 4 faces"),
            (BOX % "" + "validation_fraction: 0.1", 'add a points reader with the role "validate"'),
            (BOX % "" + "standardize_features: true", "derivatives need the true coordinates"),
            (BOX % "" + "integer_labels: true", "does not support integer_labels"),
            (BOX % "" + 'data_filename: "m.csv" columns {}', 'the coordinates in "m.csv" are x, t, u'),
            (BOX % "" + 'data_filename: "m.csv" columns { label: "u" }', "has no label"),
            (BOX % "" + 'columns { responses: "u" }', "needs data_filename"),
        ]:
            with self.subTest(fields):
                self.assertIn(message, self.refusal(reader(fields)))


if __name__ == "__main__":
    unittest.main()
