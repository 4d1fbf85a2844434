"""A softmax regression, both as a model and in NumPy, and a way to run scripts."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from scratch import ScratchTest

import lbann

RANDOM = np.random.default_rng(1)
# Multiples of 1/8, which every floating-point type holds exactly.
SAMPLES = (RANDOM.integers(-16, 16, size=(22, 4)) / 8).astype(np.float32)
CLASSES = np.arange(22) % 3
START = (RANDOM.integers(-4, 4, size=(3, 4)) / 8).astype(np.float32)
RATE = 0.25


def classifier(epochs=2, **more):
    start = lbann.Weights(initializer=lbann.ValueInitializer(values=START.flatten("F")), name="w")
    x, labels = lbann.Input(data_field="samples"), lbann.Input(data_field="labels")
    logits = lbann.FullyConnected(x, num_neurons=3, has_bias=False, weights=start, name="logits")
    scores = lbann.Softmax(logits, name="scores")
    loss = lbann.CrossEntropy(scores, labels)
    more["metrics"] = [*more.get("metrics", []), lbann.Metric(lbann.CategoricalAccuracy(scores, labels), "right", "%")]
    return lbann.Model(epochs, layers=loss, objective_function=loss, **more)


def sgd():
    return lbann.SGD(learn_rate=RATE)


def scores_of(w, samples=SAMPLES):
    powers = np.exp(np.asarray(samples, np.float64) @ w.T)
    return powers / powers.sum(axis=1, keepdims=True)


def losses_of(w, samples=SAMPLES, classes=CLASSES):
    return -np.log(scores_of(w, samples)[np.arange(len(classes)), classes])


def descend(w, samples=SAMPLES, classes=CLASSES, rate=RATE):
    return w - rate * (scores_of(w, samples) - np.eye(3)[classes]).T @ samples / len(samples)


def reference(steps, batch_size=22, samples=SAMPLES):
    """The weights after that many steps, which take the samples in order."""
    w, starts = START.astype(np.float64), range(0, len(samples), batch_size)
    for step in range(steps):
        batch = slice(starts[step % len(starts)], starts[step % len(starts)] + batch_size)
        w = descend(w, samples[batch], CLASSES[batch])
    return w


def assert_close(actual, desired):
    np.testing.assert_allclose(actual, desired, rtol=2e-5, atol=2e-6)


class InScratchFolder(ScratchTest):
    def run_command(self, *command, ranks=1, status=0, **variables):
        """A `status` of None is any failure."""
        launcher = [os.environ["WEFT_MPIEXEC"], "-n", str(ranks)] if ranks > 1 else []
        path = os.pathsep.join([str(Path(lbann.__file__).parents[1]), str(Path(__file__).parent)])
        environment = os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"} | variables
        done = subprocess.run(
            [*launcher, *command], env=environment, capture_output=True, text=True, timeout=120, check=False
        )
        is_expected = done.returncode != 0 if status is None else done.returncode == status
        self.assertTrue(is_expected, f"status {done.returncode}\n{done.stdout[-2000:]}{done.stderr}")
        return done

    def run_script(self, code, **options):
        Path("script.py").write_text(textwrap.dedent(code), encoding="utf-8")
        return self.run_command(sys.executable, "script.py", **options)
