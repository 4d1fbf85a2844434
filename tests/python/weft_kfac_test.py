"""K-FAC against NumPy, which takes every derivative by a complex step."""

import functools
import sys
import unittest

import numpy as np
from weft_support import InScratchFolder

import lbann
import weft

RANDOM = np.random.default_rng(2)
SHAPES = {"kernel": (4, 2, 2, 2), "kernel_bias": (4,), "scale": (4,), "shift": (4,), "rows": (3, 4), "rows_bias": (3,)}
SHAPES |= {
    "ih": (6, 3),
    "hh": (6, 2),
    "ih_bias": (6,),
    "hh_bias": (6,),
    "twice": (8, 8),
    "last": (2, 8),
    "last_bias": (2,),
}
START = {name: RANDOM.normal(0, 0.5, shape).astype(np.float32) for name, shape in SHAPES.items()}
BATCHES = [(RANDOM.normal(size=(n, 4, 3, 3)).astype("f"), RANDOM.normal(size=(n, 2)).astype("f")) for n in (4, 2)]
EPOCHS, RATE, PENALTY = 3, 2**-7, 0.125


def model():
    def weights(*names):
        return [made.setdefault(name, lbann.Weights(name=name)) for name in names]

    made = {}
    window = {"num_dims": 2, "out_channels": 4, "kernel_size": 2, "stride": 2, "padding": 1, "groups": 2}
    x = lbann.Convolution(lbann.Input(data_field="samples"), weights=weights("kernel", "kernel_bias"), **window)
    x = lbann.BatchNormalization(lbann.Tanh(x), weights=weights("scale", "shift"), statistics_group_size=-1)
    x = lbann.ChannelwiseFullyConnected(x, output_channel_dims=[3], weights=weights("rows", "rows_bias"), name="rows")
    x = lbann.GRU(x, hidden_size=2, weights=weights("ih", "hh", "ih_bias", "hh_bias"))
    for _ in range(2):
        x = lbann.Tanh(lbann.FullyConnected(x, num_neurons=8, has_bias=False, weights=weights("twice")))
    x = lbann.FullyConnected(x, num_neurons=2, has_bias=True, transpose=True, weights=weights("last", "last_bias"))
    loss = lbann.MeanSquaredError(x, lbann.Input(data_field="responses"))
    penalty = lbann.L2WeightRegularization(weights=weights("last"), scale=PENALTY)
    return lbann.Model(EPOCHS, layers=loss, objective_function=[loss, penalty])


def forward(w, x, y):
    """The loss, and each linear map's inputs. A key "+NAME" of `w` is added to that map's outputs."""
    inputs, count = {}, len(x)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (1, 0)]).reshape(count, 2, 2, 2, 2, 2, 2)
    inputs["kernel"] = padded.transpose(0, 3, 5, 1, 2, 4, 6).reshape(count, 4, 2, 8)  # Sample, place, group, window.
    x = np.einsum("npgi,goi->npgo", inputs["kernel"], w["kernel"].reshape(2, 2, 8)).reshape(count, 4, 4)
    x = np.tanh(x + w["kernel_bias"] + w["+kernel"])
    x = x - x.mean((0, 1))
    inputs["scale"] = x / np.sqrt((x * x).sum((0, 1)) / (4 * count - 1) + 1e-5)
    inputs["rows"] = (inputs["scale"] * w["scale"] + w["shift"] + w["+scale"]).transpose(0, 2, 1)
    inputs["ih"] = inputs["rows"] @ w["rows"].T + w["rows_bias"] + w["+rows"]
    of_inputs, states = inputs["ih"] @ w["ih"].T + w["ih_bias"] + w["+ih"], [np.zeros((count, 2))]
    for step in range(4):
        a, b = of_inputs[:, step], states[-1] @ w["hh"].T + w["hh_bias"] + w["+hh"][:, step]
        gates = 1 / (1 + np.exp(-(a + b)[:, :4]))
        states.append(gates[:, 2:] * states[-1] + (1 - gates[:, 2:]) * np.tanh(a[:, 4:] + gates[:, :2] * b[:, 4:]))
    inputs["hh"], stages = np.stack(states[:-1], 1), [np.concatenate(states[1:], 1)]
    for use in range(2):
        stages.append(np.tanh(stages[-1] @ w["twice"].T + w["+twice"][:, use]))
    inputs["twice"], inputs["last"] = np.stack(stages[:2], 1), stages[2][:, None]
    return ((stages[2] @ w["last"].T + w["last_bias"] + w["+last"][:, 0] - y) ** 2).mean(), inputs


def derivatives(weights, x, y):
    outputs = {"kernel": (4, 4), "scale": (4, 4), "rows": (4, 3), "ih": (4, 6), "hh": (4, 6), "twice": (2, 8)}
    w = weights | {"+" + name: np.zeros((len(x), *dims)) for name, dims in (outputs | {"last": (1, 2)}).items()}
    found = {name: np.zeros(value.shape) for name, value in w.items()}
    for name, value in w.items():
        for index in np.ndindex(value.shape):
            nudged = value.astype(complex)
            nudged[index] += 1e-30j
            found[name][index] = forward(w | {name: nudged}, x, y)[0].imag / 1e-30
    return found, forward(w, x, y)[1]


def outer_products(vectors):
    """Of [sample, place, group, entry]."""
    return np.einsum("npgi,npgj->gij", vectors, vectors)


def factors_of(name, inputs, errors):
    count, places = errors.shape[:2]
    if name == "scale":
        of_samples = np.concatenate([(inputs * errors).sum(1), errors.sum(1)], 1)
        return [count * of_samples.T @ of_samples]
    inputs = inputs if name == "kernel" else inputs[:, :, None]
    if name in ("ih", "hh"):
        return [outer_products(inputs) / places, outer_products(errors.reshape(count, places, 3, -1)) / places]
    if name + "_bias" in SHAPES:
        inputs = np.concatenate([inputs, np.ones_like(inputs[..., :1])], -1)
    of_errors = outer_products(errors.reshape(*inputs.shape[:3], -1)) * count
    return [outer_products(inputs) / count, of_errors / (1 if name == "rows" else places)]


def inverses_of(name, factors, dampings, use_pi):
    if name == "scale":
        return [np.linalg.inv(factors[0] + np.diag(np.repeat(dampings[2:], 4)))]
    sizes = [np.einsum("gii->gi", each).mean() for each in factors]
    pi = np.sqrt(sizes[0] / sizes[1]) if use_pi and name in ("kernel", "twice", "last") else 1
    damped = zip(factors, (dampings[0] * pi, dampings[1] / pi), strict=True)
    return [np.linalg.inv(each + damping * np.eye(each.shape[1])) for each, damping in damped]


def precondition(name, inverses, gradients, factor, gru_factor):
    if name == "scale":
        step = factor * inverses[0] @ np.concatenate([gradients["scale"], gradients["shift"]])
        return {"scale": step[:4], "shift": step[4:]}
    right, left = inverses
    matrix, bias = gradients[name].reshape(*left.shape[:2], -1), name + "_bias"
    if name in ("ih", "hh"):
        return {name: gru_factor * left @ matrix @ right}
    if bias in SHAPES:
        matrix = np.concatenate([matrix, gradients[bias].reshape(*left.shape[:2], 1)], 2)
    step = factor * left @ matrix @ right
    parts = {name: step[..., :-1], bias: step[..., -1]} if bias in SHAPES else {name: step}
    return {key: part * min(1, 0.001**0.5 / (RATE * np.linalg.norm(part))) for key, part in parts.items()}


# Each has the settings, then what they mean: the steps that update the factors, and the epochs that use them.
CASES = {
    "defaults": ({}, range(6), range(3)),
    "schedules": (
        {"damping_act": "0.5 0.05", "damping_err": "0.2 0.002", "damping_bn_act": "0.4", "damping_bn_err": "0.7"}
        | {"damping_warmup_steps": 8, "kronecker_decay": 0.6, "use_pi": True, "disable_layers": "rows"}
        | {"compute_interval": 2, "update_intervals": "2 3", "update_interval_steps": 4, "kfac_use_interval": "0 1 2"}
        | {"learning_rate_factor": 0.5, "learning_rate_factor_gru": 0.25},
        (0, 2),  # The update intervals of steps 2 and 4 are 2 and 3.
        (0, 2),
    ),
}


@functools.cache
def reference(case):
    settings, updating_steps, epochs = CASES[case]
    texts = [settings.get("damping_" + name, "0.03").split() for name in ("act", "err", "bn_act", "bn_err")]
    dampings, last = (np.array([float(text[i]) for text in texts]) for i in (0, -1))
    shares, decay = 2 * np.log10(dampings / last) / 8, settings.get("kronecker_decay", 0.99)
    factor = settings.get("learning_rate_factor", 1)
    blocks = [
        name
        for name in ("kernel", "scale", "rows", "ih", "hh", "twice", "last")
        if name != settings.get("disable_layers")
    ]
    w, means, inverses = {name: value.astype(float) for name, value in START.items()}, {}, {}
    for step in range(2 * EPOCHS):
        gradients, inputs = derivatives(w, *BATCHES[step % 2])
        if step % settings.get("compute_interval", 1) == 0:
            dampings = (1 - shares) * dampings + shares * last
        for name in blocks:
            if step in updating_steps:
                latest = factors_of(name, inputs[name], gradients["+" + name])
                means[name] = [
                    decay * a + (1 - decay) * b for a, b in zip(means.get(name, latest), latest, strict=True)
                ]
                inverses[name] = inverses_of(name, means[name], dampings, settings.get("use_pi"))
            if step // 2 in epochs:
                gradients |= precondition(
                    name, inverses[name], gradients, factor, settings.get("learning_rate_factor_gru", factor)
                )
        gradients["last"] = gradients["last"].reshape(SHAPES["last"]) + PENALTY * w["last"]
        w = {name: value - RATE * gradients[name].reshape(value.shape) for name, value in w.items()}
    return w


def trained(case, device):
    algorithm = lbann.KFAC("kfac", lbann.BatchedIterativeOptimizer("sgd", epoch_count=EPOCHS), **CASES[case][0])
    options = {"optimizer": lbann.SGD(learn_rate=RATE), "trainer": lbann.Trainer(4, training_algo=algorithm)}
    session = weft.Session(model(), weft.Dims((4, 3, 3), responses=2), device=device, threads=1, **options)
    for name, value in START.items():
        session.set_weights(name, value)
    for _ in range(EPOCHS):
        for x, y in BATCHES:
            session.step(x, responses=y)
        session.finish_pass()
    return session.weights()


class KfacTest(InScratchFolder):
    def assert_follows_numpy(self, weights, case):
        for name, want in reference(case).items():
            change = np.abs(want - START[name]).max()
            np.testing.assert_allclose(weights[name], want, rtol=5e-7, atol=1e-4 * change, err_msg=name)

    def test_every_kind_of_block_follows_numpy(self):
        for case in CASES:
            for device in ("reference", "cpu"):
                with self.subTest(case=case, device=device):
                    self.assert_follows_numpy(trained(case, device), case)

    def test_so_do_three_ranks_of_which_one_lacks_samples_at_times(self):
        script = "import weft_kfac_test as t; t.np.savez(f'rank{t.weft.rank()}', **t.trained('schedules', 'cpu'))"
        self.run_command(sys.executable, "-c", script, ranks=3)
        with np.load("rank2.npz") as weights:
            self.assert_follows_numpy(weights, "schedules")


if __name__ == "__main__":
    unittest.main()
