"""`weft.train`, `Predictor` and `Weights` in one process."""

import contextlib
import io
import os
import pickle
import signal
import sys
import threading
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
import safetensors.numpy
from weft_support import (
    CLASSES,
    SAMPLES,
    START,
    InScratchFolder,
    assert_close,
    classifier,
    descend,
    losses_of,
    reference,
    scores_of,
    sgd,
)

import lbann
import weft
from lbann.modules import FullyConnectedModule

IN_ORDER = weft.Data(SAMPLES, labels=CLASSES, shuffle=False)


def train(model=None, data=IN_ORDER, **options):
    defaults = {"optimizer": sgd(), "mini_batch_size": 8, "device": "cpu"}
    return weft.train(model or classifier(), data, **defaults | options)


def regression(epochs):
    y = lbann.FullyConnected(lbann.Input(data_field="samples"), num_neurons=1, has_bias=True)
    loss = lbann.MeanSquaredError(y, lbann.Input(data_field="responses"))
    return lbann.Model(epochs, layers=loss, objective_function=loss)


class Captured(InScratchFolder):
    def setUp(self):
        super().setUp()
        self.out, self.err = io.StringIO(), io.StringIO()
        streams = mock.patch.multiple(sys, stdout=self.out, stderr=self.err)
        streams.start()
        self.addCleanup(streams.stop)


class Training(Captured):
    def test_weights_and_results_match_numpy(self):
        few = weft.Data(SAMPLES[:2], labels=CLASSES[:2])  # It lacks the last class.
        result = train(classifier(callbacks=[lbann.CallbackPrint()]), validation=few, test=IN_ORDER)
        w = reference(6, 8)
        assert_close(result.weights["w"], w)
        losses = np.concatenate([losses_of(reference(step, 8))[step * 8 : step * 8 + 8] for step in range(3)])
        assert_close(result.training[0].objective, losses.mean())
        assert_close(
            [each.objective for each in result.validation], [losses_of(reference(n, 8))[:2].mean() for n in (3, 6)]
        )
        assert_close(result.test.metrics["right"], 100 * np.mean(scores_of(w).argmax(axis=1) == CLASSES))
        self.assertEqual(result.ending, "finished")
        self.assertIn(f"training epoch 0 objective function : {losses.mean():.6g}"[:-1], self.out.getvalue())
        self.assertIn("weft: running on cpu", self.err.getvalue())
        self.assertEqual(list(Path().iterdir()), [])

    def test_training_data_is_shuffled_by_default(self):
        shuffled = weft.Data(SAMPLES, labels=CLASSES)
        self.assertGreater(np.abs(train(data=shuffled).weights["w"] - reference(6, 8)).max(), 1e-3)
        assert_close(train(data=shuffled, mini_batch_size=22).weights["w"], reference(2))

    def test_arrays_of_every_kind_give_the_same_result(self):
        for name, samples, labels in [
            ("float64, one-hot", SAMPLES.astype(np.float64), np.eye(3)[CLASSES]),
            ("Fortran", np.asfortranarray(SAMPLES), CLASSES.astype(np.uint8)),
            ("lists", SAMPLES.tolist(), CLASSES.tolist()),
            ("read-only", np.frombuffer(SAMPLES.tobytes(), np.float32).reshape(22, 4), CLASSES.astype(np.float64)),
        ]:
            with self.subTest(name):
                assert_close(train(data=weft.Data(samples, labels=labels, shuffle=False)).weights["w"], reference(6, 8))

    def test_contiguous_floats_are_read_in_place(self):
        for samples in (SAMPLES, SAMPLES.astype(np.float64)):
            self.assertIs(weft.Data(samples).samples, samples)

    def test_a_misspelled_field_is_refused_at_once(self):
        with self.assertRaisesRegex(ValueError, "did you mean responses"):
            weft.Data(SAMPLES, response=CLASSES)

    def test_default_names_follow_the_graph_and_not_the_order_of_making(self):
        def two_heads(make, order):
            x = lbann.Input(data_field="samples")
            heads = [make(x), make(x)][::order]
            loss = lbann.MeanSquaredError(lbann.Concatenation(heads), lbann.Input(data_field="responses"))
            return lbann.Model(200, objective_function=loss)

        want = SAMPLES[:, :2] * [1, -2]
        for make in (lambda x: lbann.FullyConnected(x, num_neurons=1), lambda x: FullyConnectedModule(1, False)(x)):
            lbann.Layer.global_count = FullyConnectedModule.global_count = 0
            train(two_heads(make, 1), weft.Data(SAMPLES, responses=want)).weights.save("w.safetensors")
            lbann.Layer.global_count = FullyConnectedModule.global_count = 0
            for _ in ("swapped names", "new names"):
                predictor = weft.Predictor(two_heads(make, -1), "w.safetensors", device="cpu")
                np.testing.assert_allclose(predictor.predict(SAMPLES), want, atol=1e-3)

    def test_a_restart_refuses_arrays_with_one_other_number(self):
        model = classifier(callbacks=[lbann.CallbackCheckpoint(checkpoint_dir="saved", checkpoint_epochs=1)])
        train(model)
        for row in range(1, 4):
            changed = np.array(SAMPLES)
            changed[row, 0] += 1e-5
            with self.assertRaisesRegex(weft.Error, 'other content in "train arrays"'):
                train(model, weft.Data(changed, labels=CLASSES, shuffle=False))

    def test_bad_data_is_refused_with_its_cause(self):
        for message, samples, fields in [
            ("22 samples, but labels has 21 rows", SAMPLES, {"labels": CLASSES[1:]}),
            (r"labels\[1\] is 0.5, .* as responses", SAMPLES, {"labels": CLASSES / 2}),
            (r"labels\[0\] is -1", SAMPLES, {"labels": CLASSES - 1}),
            (r"labels\[2\] is 2, .* from 0 to 1", SAMPLES, {"labels": CLASSES, "num_labels": 2}),
            ("array of <U3; number the classes", SAMPLES, {"labels": ["cat"] * 22}),
            ("array of complex", SAMPLES * 1j, {}),
            ("not a rectangular array", [[1, 2], [3]], {}),
            ("masked entries", np.ma.masked_less(SAMPLES, 0), {}),
            ("samples is empty", SAMPLES[:0], {}),
            ("is a single number", 3, {}),
        ]:
            with self.subTest(message), self.assertRaisesRegex((ValueError, TypeError), message):
                weft.Data(samples, **fields)
        with_nan = SAMPLES.copy()
        with_nan[5, 2] = np.nan
        with self.assertRaisesRegex(weft.Error, r"training_test.py:\d+: error: .* has a NaN in entry 2 of sample 5"):
            train(data=weft.Data(with_nan, labels=CLASSES))

    def test_bad_arguments_are_refused_with_their_cause(self):
        for message, options in [
            ("did you mean 'threads'", {"thread": 1}),
            ("threads cannot be 'two'", {"threads": "two"}),
            ("must be one of 'auto', 'cpu'", {"device": "gpu"}),
            ("comm must be an intracommunicator", {"comm": 0}),
            ("needs an optimizer", {"optimizer": None}),
            ("needs a mini_batch_size", {"mini_batch_size": None}),
            ("needs data", {"data": None}),
            ("must be a weft.Data", {"data": SAMPLES}),
            ("has no field", {"overrides": ["model.epochs=1"]}),
            ("go with an lbann.Model", {"model": "e.prototext"}),
        ]:
            with self.subTest(message), self.assertRaisesRegex((ValueError, TypeError, weft.Error), message):
                train(**options)

    def test_a_file_or_an_experiment_is_a_model(self):
        readers = lbann.reader_pb2.DataReader()
        readers.reader.add(name="mine", role="train", fraction_of_data_to_use=1)
        parts = {"model": classifier(), "trainer": lbann.Trainer(8), "optimizer": sgd(), "data_reader": readers}
        experiment = lbann.proto.experiment(**parts)
        experiment.save("e.prototext")
        sources = {"mine": weft.Data(SAMPLES, labels=CLASSES)}
        assert_close(weft.train(experiment, sources=sources, device="cpu").weights["w"], reference(6, 8))
        result = weft.train("e.prototext", IN_ORDER, mini_batch_size=11, overrides=["model.num_epochs=3"], device="cpu")
        assert_close(result.weights["w"], reference(6, 11))

    def test_errors_cite_the_models_lines_although_its_readers_are_replaced(self):
        text = lbann.proto.experiment(model=classifier(), optimizer=sgd()).to_text()
        Path("e.prototext").write_text(text)
        line = text[: text.index('name: "scores"')].count("\n")  # That of the "layer {" above it.
        four_classes = weft.Data(SAMPLES, labels=CLASSES, num_labels=4)
        with self.assertRaisesRegex(weft.Error, rf"e.prototext:{line}: note: \[3\] is the output of Softmax"):
            weft.train("e.prototext", four_classes, mini_batch_size=8, device="cpu")
        with self.assertRaisesRegex(weft.Error, r"weft_support.py:\d+: error: .*\[3\] and \[4\]"):
            train(data=four_classes)

    def test_an_error_in_the_test_keeps_the_weights(self):
        check = lbann.CallbackCheckMetric(
            metric="right", lower_bound=200, upper_bound=300, error_on_failure=True, execution_modes="test"
        )
        with self.assertRaisesRegex(weft.ErrorAfterTraining, "check_metric failed") as caught:
            train(classifier(callbacks=[check]), test=IN_ORDER)
        assert_close(caught.exception.result.weights["w"], reference(6, 8))

    def test_python_readers_run_in_this_interpreter(self):
        Path("rows.py").write_text(
            f"import sys\nassert sys.executable == {sys.executable!r}\n"
            "def get(i): return [i, 1]\ndef size(): return 5\ndef dims(): return [2]\n"
        )
        readers = lbann.reader_pb2.DataReader()
        functions = {"sample_function": "get", "num_samples_function": "size", "sample_dims_function": "dims"}
        readers.reader.add(
            name="python", role="test", fraction_of_data_to_use=1, python={"module": "rows", **functions}
        )
        x = lbann.Input(data_field="samples")
        with mock.patch.dict(os.environ, WEFT_PYTHON="", PATH=""):
            result = train(lbann.Model(0, layers=x, objective_function=x), None, data_reader=readers, reader_workers=1)
        self.assertEqual(result.test.objective, 3)


class Stopping(Captured):
    def test_ctrl_c_raises_with_the_weights_so_far_and_writes_nothing(self):
        # The other thread gets to send its signal only if training releases the GIL.
        def interrupt():
            while "epoch 1" not in self.out.getvalue():
                threading.Event().wait(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        threading.Thread(target=interrupt, daemon=True).start()
        with self.assertRaises(KeyboardInterrupt) as caught:
            train(classifier(10**9, callbacks=[lbann.CallbackPrint()]), mini_batch_size=22)
        result = caught.exception.result
        self.assertEqual(result.ending, "request")
        np.testing.assert_allclose(result.weights["w"], reference(len(result.training)), atol=1e-4)
        self.assertEqual(list(Path().iterdir()), [])

    def test_an_interrupted_run_continues_from_the_experiments_checkpoint(self):
        saves = lbann.CallbackCheckpoint(checkpoint_dir="saved")
        model = classifier(callbacks=[lbann.CallbackPrint(), saves])

        class Interrupting(io.StringIO):
            def write(self, text):
                if "objective function" in text:
                    raise KeyboardInterrupt

        with self.assertRaises(KeyboardInterrupt) as caught, contextlib.redirect_stdout(Interrupting()):
            train(model)
        assert_close(caught.exception.result.weights["w"], reference(3, 8))
        assert_close(train(model).weights["w"], reference(6, 8))
        self.assertNotIn("epoch 0 objective", self.out.getvalue())

    def test_should_stop_writes_a_checkpoint_from_which_the_same_call_continues(self):
        model, answers = classifier(), iter([False] * 4 + [True])
        stopped = train(model, should_stop=lambda: next(answers, False))
        self.assertEqual(stopped.ending, "request")
        assert_close(stopped.weights["w"], reference(4, 8))
        assert_close(train(model, should_stop=lambda: False).weights["w"], reference(6, 8))
        self.assertIn("continuing from the checkpoint", self.err.getvalue())
        Path("stop").touch()
        self.assertEqual(train(model, stop_file="stop").ending, "stop_file")


class Predicting(Captured):
    def test_rows_of_a_table_are_encoded_as_its_reader_did(self):
        Path("t.csv").write_text("size,colour\n1,red\n,blue\n5,red\n")
        readers = lbann.reader_pb2.DataReader()
        table = readers.reader.add(name="csv", role="train", data_filename="t.csv", fraction_of_data_to_use=1)
        table.columns.SetInParent()
        y = lbann.FullyConnected(lbann.Input(data_field="samples"), num_neurons=1, has_bias=True, name="y")
        settings = {"moving_average_decay": 0.9, "pytorch_initialization": True}
        frozen = {"kinds": "matrix", "freeze": True}
        model = lbann.Model(1, objective_function=lbann.L2Norm2(y), weights_groups=[frozen], **settings)
        lbann.proto.save_prototext("e", trainer=lbann.Trainer(3), model=model, data_reader=readers, optimizer=sgd())
        self.assertRegex(Path("e").read_text(), r'weights_group {\s+kinds: "matrix"\s+freeze: true')
        predictor = weft.Predictor("e", weft.train("e", device="cpu").weights, layers="y", device="cpu")
        rows = predictor.encode({"colour": ["blue", "pink", None], "size": [np.nan, 2, "4.5"], "more": [0, 0, 0]})
        assert_close(rows, [[3, 1, 1, 0], [2, 0, 0, 0], [4.5, 0, 0, 0]])
        self.assertEqual(predictor.predict(rows).shape, (3, 1))
        with self.assertRaisesRegex(weft.Error, '"big" in the column "size" is not a number'):
            predictor.encode({"colour": ["red"], "size": ["big"]})

    def test_any_number_of_samples_gives_a_new_array(self):
        predictor = weft.Predictor(classifier(), {"w": START}, dims=IN_ORDER, max_batch_size=8, device="cpu")
        for samples in (
            SAMPLES,
            SAMPLES[::-2].astype(np.float64),
            np.asfortranarray(SAMPLES),
            [[1, 2, 3, 4]],
            SAMPLES[:0],
        ):
            scores = predictor.predict(samples)
            assert_close(scores, scores_of(START, samples))
            self.assertTrue(scores.flags.owndata and scores.flags.writeable and scores.dtype == np.float32)
        self.assertEqual(predictor.outputs, [weft.Output("scores", (3,), [], True, weft.Block((3,), (slice(0, 3),)))])
        predictor.set_weights({"w": descend(START)})
        assert_close(predictor.predict(SAMPLES), scores_of(descend(START)))
        with self.assertRaisesRegex(ValueError, r"needs \(N, 4\); for one sample, pass samples\[None\]"):
            predictor.predict(SAMPLES[0])

    def test_several_outputs_come_by_name(self):
        predictor = weft.Predictor(
            classifier(), {"w": START}, dims=weft.Dims(4), layers=["logits", "scores"], device="cpu"
        )
        outputs = predictor.predict_all(SAMPLES)
        assert_close(outputs["logits"], SAMPLES @ START.T)
        assert_close(outputs["scores"], scores_of(START))
        with self.assertRaisesRegex(ValueError, "call predict_all"):
            predictor.predict(SAMPLES)

    def test_standardization_keeps_float64_digits_and_travels_with_the_weights(self):
        times = 1.7e9 + np.arange(64.0)  # Steps of 128 in float32.
        data = weft.Data(times, responses=3 * (times - times[0]), standardize_features=True, standardize_responses=True)
        model = regression(20)
        weights = train(model, data).weights
        weights.save("w.safetensors")
        for carried in (
            "w.safetensors",
            weft.Weights.load("w.safetensors"),
            pickle.loads(pickle.dumps(weights.copy() | {})),
        ):
            predicted = weft.Predictor(model, carried, device="cpu").predict([1.7e9 + 10.5])
            np.testing.assert_allclose(predicted, [[31.5]], atol=1e-3)
        with self.assertRaisesRegex(ValueError, "lack their preprocessing"):
            weft.Predictor(model, dict(weights))

    def test_onnx_runtime_computes_the_exported_model(self):
        weft.export_onnx(classifier(), {"w": START}, "m.onnx", dims=IN_ORDER)
        assert_close(onnxruntime.InferenceSession("m.onnx").run(None, {"samples": SAMPLES})[0], scores_of(START))

    def test_weights_files_are_safetensors(self):
        arrays = {"matrix": np.asfortranarray(START), "count": np.array(7), "none": np.zeros((0, 2))}
        weft.Weights(arrays).save("ours.safetensors")
        np.testing.assert_equal(safetensors.numpy.load_file("ours.safetensors"), arrays)
        for dtype, values in [(np.float32, START.astype(np.float16)), (np.float64, START / np.float64(3))]:
            safetensors.numpy.save_file({"w": values}, "theirs.safetensors")
            loaded = weft.Weights.load(Path("theirs.safetensors"))["w"]
            np.testing.assert_array_equal(loaded, values)
            self.assertTrue(loaded.flags.owndata and loaded.dtype == dtype)
        with self.assertRaisesRegex(weft.Error, "absent.safetensors"):
            weft.Weights.load("absent.safetensors")


if __name__ == "__main__":
    unittest.main()
