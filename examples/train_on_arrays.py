"""Learns whether a point lies inside a circle. It also runs as `mpiexec -n 2 python train_on_arrays.py`."""

import numpy as np

import lbann
import weft

points = np.random.default_rng(0).uniform(-1, 1, size=(2000, 2))
inside = np.hypot(*points.T) < 0.8

hidden = lbann.Relu(lbann.FullyConnected(lbann.Input(data_field="samples"), num_neurons=32, has_bias=True))
scores = lbann.Softmax(lbann.FullyConnected(hidden, num_neurons=2, has_bias=True))
loss = lbann.CrossEntropy(scores, lbann.Input(data_field="labels"))
model = lbann.Model(20, layers=loss, objective_function=loss, callbacks=[lbann.CallbackPrint()])

adam = lbann.Adam(learn_rate=0.01)
result = weft.train(model, weft.Data(points, labels=inside), optimizer=adam, mini_batch_size=50)
print(weft.Predictor(model, result.weights).predict([[0, 0], [1, 1]]).argmax(axis=1))  # [1 0]
