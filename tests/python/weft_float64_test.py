"""Float64 models, points and other sizes, from Python."""

import unittest

import numpy as np
from numpy.testing import assert_allclose
from weft_support import InScratchFolder

import lbann
import weft

RANDOM = np.random.default_rng(0)
X, LABELS, START = RANDOM.normal(size=(5, 2)), RANDOM.uniform(size=(5, 3)), RANDOM.normal(size=(3, 2))
AFTER_STEP = START - 0.1 * 2 / 15 * (X @ START.T - LABELS).T @ X


def line(**more):
    start = lbann.Weights(initializer=lbann.ValueInitializer(values=START.flatten("F")), name="w")
    y = lbann.FullyConnected(lbann.Input(data_field="samples"), num_neurons=3, has_bias=False, weights=start, name="y")
    return lbann.Model(1, objective_function=lbann.MeanSquaredError(y, lbann.Input(data_field="labels")), **more)


def sgd():
    return lbann.SGD(learn_rate=0.1)


class Float64Test(InScratchFolder):
    def test_arrays_keep_their_digits(self):
        model = line(datatype=lbann.DataType.DOUBLE)
        weights = weft.train(model, weft.Data(X, labels=LABELS), optimizer=sgd(), mini_batch_size=5).weights
        assert_allclose(weights["w"], AFTER_STEP, 1e-14)
        assert_allclose(weft.Predictor(model, weights).predict(X), X @ AFTER_STEP.T, 1e-13)
        assert_allclose(weft.Predictor(line(), weights, precision="fp64").predict(X), X @ AFTER_STEP.T, 1e-13)
        session = weft.Session(model, weft.Dims(2, 3), optimizer=sgd())
        session.step(X, labels=LABELS)
        assert_allclose(session.weights()["w"], AFTER_STEP, 1e-14)

    def test_ranks_exchange_doubles(self):
        script = """
            from weft_float64_test import *
            session = weft.Session(line(datatype=lbann.DataType.DOUBLE), weft.Dims(2, 3), optimizer=sgd())
            own = slice(0, 5 if weft.rank() == 1 else 0)
            session.step_on_own(X[own], labels=LABELS[own])
            assert_allclose(session.weights()["w"], AFTER_STEP, 1e-14)
        """
        self.run_script(script, ranks=2)

    def test_points_come_from_a_reader(self):
        readers = lbann.reader_pb2.DataReader()
        readers.reader.add(name="points", role="train", points={"lower": [0.1], "upper": [1], "faces": [1, 3]})
        x, kinds = lbann.Input(data_field="samples"), lbann.Input(data_field="labels")
        loss = lbann.Multiply(x, lbann.Slice(kinds, slice_points=[1, 2]))
        model = lbann.Model(1, objective_function=loss)
        result = weft.train(model, data_reader=readers, optimizer=sgd(), mini_batch_size=4, precision="fp64")
        self.assertEqual(result.training[0].objective, 0.1)


class SizesTest(unittest.TestCase):
    def test_the_input_decides_the_size(self):
        y = lbann.Convolution(
            lbann.Input(data_field="samples"), num_dims=1, out_channels=1, kernel_size=2, has_bias=False, name="y"
        )
        model = lbann.Model(1, objective_function=lbann.MeanSquaredError(y, lbann.Input(data_field="responses")))
        x, t = RANDOM.normal(5, 2, (6, 1, 4)), RANDOM.normal(size=(6, 1, 3))
        data = weft.Data(x, responses=t, standardize_features=True)
        weights = weft.train(model, data, optimizer=sgd(), mini_batch_size=6).weights
        predictor = weft.Predictor(model, weights)
        for factor, shape in [(1, (2, 1, 9)), (1, (2, 6)), (2, (2, 1, 9)), (2, (2, 4))]:
            if factor > 1:
                predictor.set_weights({"y_kernel": factor * weights["y_kernel"]})
            new, (a, b) = RANDOM.normal(size=shape), factor * weights["y_kernel"].ravel()
            z = (new.reshape(2, 1, -1) - x.mean()) / x.std()
            assert_allclose(predictor.predict(new), a * z[..., :-1] + b * z[..., 1:], atol=1e-5)
        with self.assertRaisesRegex(ValueError, r"(?s)needs \(N, 1, 4\).*trained on \[1,4\]"):
            predictor.predict(np.zeros((2, 3, 9)))

        session = weft.Session(model, weft.Dims((1, 9), responses=(1, 8)), optimizer=sgd())
        session.load_weights(weights)
        new = RANDOM.normal(size=(2, 1, 9))
        session.step(new, responses=np.zeros((2, 1, 8)), mode="test")
        assert_allclose(session.finish_pass("test").objective, np.mean((predictor.predict(new) / 2) ** 2), 1e-5)


if __name__ == "__main__":
    unittest.main()
