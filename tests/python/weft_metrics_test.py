"""Python metrics, in this process and in the `weft` program."""

import contextlib
import io
import json
import sys
import unittest
from pathlib import Path

import numpy as np
from weft_support import CLASSES, SAMPLES, InScratchFolder, assert_close, classifier, reference, scores_of, sgd

import lbann
import weft

MODULE = """
import itertools, pathlib
calls = itertools.count(1)

def count(path, rank):
    pathlib.Path(f"rank{rank}").write_text(path)
    return next(calls) + 100 * rank

def seven(path, rank): return 7
def text(path, rank): return "7"
def fail_on_rank_1(path, rank): return 1 / (1 - rank)
"""
# The calls of each epoch, weighted by its mini-batches' sizes.
COUNTS = [np.average(calls, weights=[8, 8, 6]) for calls in ([1, 2, 3], [4, 5, 6])]


def model_with(function, module="measures", **more):
    return classifier(metrics=[lbann.PythonMetric("mine", module, "modules", function)], **more)


class PythonMetricsTest(InScratchFolder):
    def setUp(self):
        super().setUp()
        Path("modules").mkdir()
        Path("modules/measures.py").write_text(MODULE)

    def train(self, model, **options):
        data = weft.Data(SAMPLES, labels=CLASSES, shuffle=False)
        with contextlib.redirect_stderr(io.StringIO()):
            return weft.train(model, data, test=data, optimizer=sgd(), mini_batch_size=8, device="cpu", **options)

    def run_program(self, model, command="train", *flags, **options):
        np.savez("d.npz", data=SAMPLES, labels=CLASSES.astype(np.int32))
        readers = lbann.reader_pb2.DataReader()
        fields = {"data_filename": "d.npz", "num_labels": 3, "disable_responses": True, "fraction_of_data_to_use": 1}
        readers.reader.add(name="numpy_npz", role="train", **fields)
        parts = {"model": model, "trainer": lbann.Trainer(8), "optimizer": sgd(), "data_reader": readers}
        lbann.proto.experiment(**parts).save("e.prototext")
        words = [lbann.lbann_exe(), command, "e.prototext", "--device=cpu", *flags]
        return self.run_command(*words, WEFT_PYTHON=sys.executable, **options)

    def test_a_metric_is_the_mean_of_its_calls_and_leaves_the_others_alone(self):
        result = self.train(model_with("count"))
        assert_close([each.metrics["mine"] for each in result.training], COUNTS)
        assert_close(result.test.metrics["mine"], COUNTS[1] + 3)
        assert_close(result.test.metrics["right"], 100 * np.mean(scores_of(reference(6, 8)).argmax(axis=1) == CLASSES))
        self.assertEqual(Path("rank0").read_text(), "trainer0/model0")

    def test_a_checkpoint_keeps_the_sum_of_an_unfinished_pass(self):
        model, answers = model_with("seven"), iter([False, False, True])
        self.assertEqual(self.train(model, should_stop=lambda: next(answers)).ending, "request")
        self.assertEqual([each.metrics["mine"] for each in self.train(model, should_stop=bool).training], [7, 7])

    def test_every_rank_calls_it_and_the_first_ones_value_counts(self):
        self.run_program(model_with("count", name="net"), "train", "--results=r.json", "--no_save", ranks=2)
        epochs = json.loads(Path("r.json").read_text())["training"]
        assert_close([epoch["metrics"][0]["value"] for epoch in epochs], COUNTS)
        self.assertEqual(Path("rank1").read_text(), "trainer0/net")

    def test_an_exception_on_one_rank_is_reported_once_and_ends_all(self):
        errors = self.run_program(model_with("fail_on_rank_1"), ranks=2, status=1).stderr
        self.assertEqual(errors.count("fail_on_rank_1('trainer0/model0', 1) raised ZeroDivisionError"), 1)

    def test_mistakes_are_named(self):
        errors = self.run_program(model_with("cuont"), "check", status=1).stderr
        self.assertRegex(errors, r"e.prototext:\d+: error: .*measures.py has no function cuont")
        for message, model in [
            ("must return a number, but returned '7'", model_with("text")),
            ("importing absent raised ModuleNotFoundError", model_with("seven", module="absent")),
            ("the python_metric needs a function", model_with("")),
        ]:
            with self.subTest(message), self.assertRaisesRegex(weft.Error, message):
                self.train(model)

    def test_a_session_leaves_it_out(self):
        session = weft.Session(model_with("seven"), weft.Dims(4, labels=3), optimizer=sgd(), device="cpu")
        session.step(SAMPLES, labels=CLASSES)
        self.assertEqual(list(session.finish_pass().metrics), ["right"])


if __name__ == "__main__":
    unittest.main()
