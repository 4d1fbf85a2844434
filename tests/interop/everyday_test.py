"""Groups of weights, their moving average, early stopping, class weights and initialization, against NumPy."""

import json
import shutil
import unittest
from pathlib import Path

import numpy as np
from harness import WeftTest, reader
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

RANDOM = np.random.default_rng(0)
X, CLASSES = RANDOM.normal(size=(12, 4)).astype("f4"), np.arange(12) % 3
ONE_HOT = np.eye(3)[CLASSES]
START = {"w": RANDOM.normal(size=(3, 4)).astype("f4"), "b": RANDOM.normal(size=3).astype("f4")}
ARCHIVE = 'name: "numpy_npz" data_filename: "a.npz" disable_responses: true num_labels: 3'
SAVING = "--set=trainer.callback=[{ checkpoint { checkpoint_dir: 'saved' checkpoint_epochs: 1 } }]"


def classifier(more="", loss="", l2="", epochs=3, layout="data_parallel"):
    weights = "".join(
        f'weights {{ name: "{name}" initializer {{ value_initializer {{ values: {values.T.ravel().tolist()} }} }} }}'
        for name, values in START.items()
    )
    return f"""num_epochs: {epochs} {more} {weights}
        layer {{ name: "x" input {{ data_field: "samples" }} }} layer {{ name: "t" input {{ data_field: "labels" }} }}
        layer {{ name: "head" parents: "x" weights: ["w", "b"] data_layout: "{layout}"
                 fully_connected {{ num_neurons: 3 has_bias: true }} }}
        layer {{ name: "p" parents: "head" softmax {{}} }}
        layer {{ name: "loss" parents: ["p", "t"] cross_entropy {{ {loss} }} }}
        layer {{ name: "hit" parents: ["p", "t"] categorical_accuracy {{}} }}
        metric {{ layer_metric {{ name: "hit" layer: "hit" }} }}
        objective_function {{ layer_term {{ layer: "loss" }} {l2} }}"""


def log_shares(weights, x=X):
    scores = x @ weights["w"].T.astype("f8") + weights["b"]
    return scores - np.log(np.exp(scores).sum(1, keepdims=True))


def loss_of(weights, targets=ONE_HOT, x=X):
    return -(targets * log_shares(weights, x)).sum(1).mean()


def gradients(weights, targets=ONE_HOT):
    errors = (np.exp(log_shares(weights)) * targets.sum(1, keepdims=True) - targets) / len(X)
    return {"w": errors.T @ X, "b": errors.sum(0)}


def descent(steps, rates=(0.1, 0.1), decays=(0, 0), **more):
    """The weights after each step."""
    path = [START]
    for _ in range(steps):
        now, slopes = path[-1], gradients(path[-1], **more)
        settings = zip(START, rates, decays, strict=True)
        path.append({name: now[name] - rate * (slopes[name] + decay * now[name]) for name, rate, decay in settings})
    return path[1:]


class EverydayTest(WeftTest):
    def setUp(self):
        super().setUp()
        np.savez("a.npz", data=X, labels=CLASSES)

    def train(self, model, *flags, readers=None, optimizer="sgd { learn_rate: 0.1 }", **options):
        self.write_experiment(model, readers or reader(ARCHIVE) + reader(ARCHIVE, "test"), optimizer=optimizer)
        self.last = self.weft("train", "e.prototext", "--save_weights=w", "--results=r", *flags, **options)
        self.results = json.loads(Path("r").read_text())
        return load_file("w")

    def assert_weights(self, got, want):
        for name in START:
            assert_allclose(got[name], want[name], atol=2e-6, err_msg=name)

    def refused(self, model):
        self.write_experiment(model, reader(ARCHIVE + " validation_fraction: 0.25"))
        return self.weft("check", "e.prototext", status=1).stderr


class GroupsTest(EverydayTest):
    def test_each_has_its_own_rate_decay_and_freezing(self):
        l2 = "l2_weight_regularization { scale_factor: 0.3 }"
        cases = {
            'weights_group { kinds: "bias" learn_rate: 0.5 weight_decay: 0 }': ((0.1, 0.5), (0.3, 0)),
            'weights_group { layers: "h*" kinds: "matrix" rate_factor: 2 weight_decay: 0.7 }': ((0.2, 0.1), (0.7, 0.3)),
            'weights_group { freeze: true } weights_group { names: "b" freeze: false }': ((0, 0.1), (0, 0.3)),
        }
        for groups, (rates, decays) in cases.items():
            with self.subTest(groups):
                self.assert_weights(self.train(classifier(groups, l2=l2), ranks=2), descent(3, rates, decays)[-1])

    def test_adamw_decays_only_outside_a_group_without_decay(self):
        adam = "adam { learn_rate: 0.1 beta1: 0.9 beta2: 0.99 eps: 1e-12 adamw_weight_decay: 0.5 }"
        got = self.train(classifier('weights_group { kinds: "bias" weight_decay: 0 }', epochs=1), optimizer=adam)
        signs = {name: np.sign(slope) for name, slope in gradients(START).items()}
        self.assert_weights(got, {"w": 0.95 * START["w"] - 0.1 * signs["w"], "b": START["b"] - 0.1 * signs["b"]})

    def test_a_schedule_keeps_their_proportions(self):
        schedule = "callback { set_learning_rate { step: 1 val: 0.02 } }"
        got = self.train(classifier('weights_group { names: "b" rate_factor: 10 } ' + schedule, epochs=2))
        step = {name: got[name] - descent(1, (0.1, 1))[0][name] for name in START}
        slopes = gradients(descent(1, (0.1, 1))[0])
        assert_allclose(step["b"] / slopes["b"], 10 * np.median(step["w"] / slopes["w"]), rtol=1e-3)

    def test_a_group_that_would_do_nothing_is_refused(self):
        faults = {
            'layers: ["head", "haed"] freeze: true': '"haed" matches no layer',
            'kinds: "biases" freeze: true': 'no kind of weights "biases"',
            'kinds: "embedding" freeze: true': "belong to the weights_group",
            'names: "w"': "changes nothing",
            "learn_rate: 0": "a rate of 0",
        }
        for group, message in faults.items():
            self.assertIn(message, self.refused(classifier(f"weights_group {{ {group} }}")))


class MovingAverageTest(EverydayTest):
    @staticmethod
    def average(steps):
        shares = 0.6 ** np.arange(steps)[::-1]
        return {name: np.average([each[name] for each in descent(steps)], 0, shares) for name in START}

    def test_it_is_tested_and_saved_while_training_goes_its_own_way(self):
        got = self.train(classifier("moving_average_decay: 0.6", epochs=4))
        self.assert_weights(got, self.average(4))
        assert_allclose(self.results["test"]["objective"], loss_of(self.average(4)), rtol=1e-6)
        assert_allclose(self.results["training"][3]["objective"], loss_of(descent(3)[-1]), rtol=1e-6)

    def test_a_checkpoint_has_both(self):
        for layout in ("data_parallel", "model_parallel"):
            shutil.rmtree("saved", ignore_errors=True)
            self.train(classifier("moving_average_decay: 0.6", epochs=2, layout=layout), SAVING, ranks=2)
            self.weft("export", "e.prototext", "--weights=saved", "-o", "so_far.safetensors")
            self.assert_weights(load_file("so_far.safetensors"), self.average(2))
            got = self.train(classifier("moving_average_decay: 0.6", epochs=5, layout=layout), SAVING, ranks=3)
            self.assert_weights(got, self.average(5))


class EarlyStoppingTest(EverydayTest):
    def test_it_ends_with_the_best_weights_also_after_a_restart(self):
        # The validation labels are what an early epoch believes, which later ones unlearn.
        path = descent(30, (0.5, 0.5))
        x = RANDOM.normal(size=(200, 4)).astype("f4")
        labels = log_shares(path[3], x).argmax(1)
        np.savez("v.npz", data=x, labels=labels)
        losses = [loss_of(weights, np.eye(3)[labels], x) for weights in path]
        hits = [np.mean(log_shares(weights, x).argmax(1) == labels) for weights in path]
        other = ARCHIVE.replace("a.npz", "v.npz")
        options = {
            "readers": reader(ARCHIVE) + reader(other, "validate") + reader(other, "test"),
            "optimizer": "sgd { learn_rate: 0.5 }",
        }
        for watched, best in [("", np.argmin(losses)), ('metric: "hit" maximize: true', np.argmax(hits))]:
            shutil.rmtree("saved", ignore_errors=True)
            stopping = f"callback {{ early_stopping {{ patience: 3 restore_best: true {watched} }} }}"
            for epochs, ranks in [(best + 2, 2), (30, 3)]:
                model = classifier(stopping, epochs=epochs, layout="model_parallel")
                self.assert_weights(self.train(model, SAVING, ranks=ranks, **options), path[best])
                assert_allclose(self.results["test"]["objective"], losses[best], rtol=1e-5)
            self.assertIn(f"ending with the weights of epoch {best}", self.last.stdout)
            self.assertEqual(len(self.results["training"]), best + 5)
            assert_allclose(self.results["training"][-1]["objective"], loss_of(path[best + 3]), rtol=1e-5)

    def test_a_metric_that_is_no_loss_needs_a_direction(self):
        self.assertIn("set maximize", self.refused(classifier('callback { early_stopping { metric: "hit" } }')))


class LossTest(EverydayTest):
    def test_class_weights_and_label_smoothing(self):
        targets = (0.8 * ONE_HOT + 0.2 / 3) * [0.5, 0, 3]
        for layout, ranks in [("data_parallel", 1), ("model_parallel", 2)]:
            model = classifier(loss="class_weights: [0.5, 0, 3] label_smoothing: 0.2", layout=layout)
            got = self.train(model, readers=reader(ARCHIVE + " integer_labels: true"), ranks=ranks)
            self.assert_weights(got, descent(3, targets=targets)[-1])
            assert_allclose(self.results["training"][0]["objective"], loss_of(START, targets), rtol=1e-6)
        self.assertIn("has 2 class_weights for 3 classes", self.refused(classifier(loss="class_weights: [1, 2]")))


class InitializationTest(EverydayTest):
    def test_pytorchs_bounds(self):
        np.savez("a.npz", data=np.zeros((2, 6, 5, 5), "f4"), labels=[0, 1])
        window = "num_dims: 2 kernel_size: 3"
        model = f"""num_epochs: 1 pytorch_initialization: true layer {{ name: "x" input {{ data_field: "samples" }} }}
            layer {{ name: "c" parents: "x" convolution {{ {window} out_channels: 200 groups {{ value: 2 }} }} }}
            layer {{ name: "d" parents: "c" deconvolution {{ {window} out_channels: 100 }} }}
            layer {{ name: "f" parents: "d" fully_connected {{ num_neurons: 300 has_bias: true }} }}
            layer {{ name: "g" parents: "f" weights: "own" fully_connected {{ num_neurons: 2 has_bias: true }} }}
            weights {{ name: "own" initializer {{ constant_initializer {{ value: 2 }} }} }}"""
        got = self.train(model, readers=reader(ARCHIVE), optimizer="no_optimizer {}")
        for layer, fan_in in {"c": 3 * 9, "d": 100 * 9, "f": 100 * 25}.items():
            for name in (name for name in got if name.startswith(f"{layer}_")):
                assert_allclose([got[name].min(), got[name].max()], np.array([-1, 1]) / fan_in**0.5, rtol=0.1)
                self.assertLessEqual(np.abs(got[name]).max(), 1.0001 / fan_in**0.5)
        self.assertEqual(len(got), 8)
        assert_array_equal(got["own"], 2)


if __name__ == "__main__":
    unittest.main()
