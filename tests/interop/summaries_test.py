"""What a run shows of itself, as TensorBoard and Graphviz read it."""

import io
import json
import os
import pty
import re
import shutil
import subprocess
import unittest
from pathlib import Path

import numpy as np
from harness import BIN, WeftTest, reader
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

IMAGES = np.random.default_rng(0).integers(0, 2, (16, 1, 4, 6))
LABELS = np.arange(16) % 2
CLASSIFIER = """num_epochs: 2 objective_function { layer_term { layer: "loss" } }
    metric { layer_metric { layer: "hit" name: "accuracy" } } summarizer { dir: "logs" } callback { print {} }
    layer { name: "x" input { data_field: "samples" } } layer { name: "t" input { data_field: "labels" } }
    layer { name: "z" parents: "x" fully_connected { num_neurons: 2 } } layer { name: "y" parents: "z" softmax {} }
    layer { name: "loss" parents: ["y", "t"] cross_entropy {} }
    layer { name: "hit" parents: ["y", "t"] categorical_accuracy {} }"""


def graphviz_labels(source):
    drawn = json.loads(
        subprocess.run(["dot", "-Tjson"], input=source, capture_output=True, text=True, check=True).stdout
    )
    return [[step["text"] for step in node["_ldraw_"] if step["op"] == "T"] for node in drawn["objects"]]


class SummaryTest(WeftTest):
    def write(self, callbacks=""):
        np.savez("a.npz", data=IMAGES, labels=LABELS)
        fields = 'name: "numpy_npz" data_filename: "a.npz" disable_responses: true validation_fraction: 0.25'
        self.write_experiment(CLASSIFIER + callbacks, reader(fields), batch=3)

    def events(self, callbacks, ranks=1):
        self.write(callbacks)
        self.log = self.weft("train", "e.prototext", "--save_weights=w.safetensors", ranks=ranks).stdout
        return EventAccumulator("logs", {"images": 0, "histograms": 0}).Reload()

    def test_scalars_histograms_and_lines(self):
        events = self.events("callback { summary { mat_interval: 7 } }", ranks=2)
        printed = [float(value) for value in re.findall(r"training epoch \d objective function : (\S+)", self.log)]
        self.assertEqual([event.step for event in events.Scalars("validation/accuracy")], [4, 8])
        assert_allclose([event.value for event in events.Scalars("training/objective")], printed, rtol=1e-5)
        assert_allclose(
            np.reshape([event.value for event in events.Scalars("step/loss")], (2, 4)).mean(1), printed, rtol=1e-5
        )
        assert_allclose(events.Scalars("step/learning_rate")[0].value, 0.1)
        weights = load_file("w.safetensors")["z_linearity_weights"].astype(float)
        histogram = events.Histograms("weights/z_linearity_weights")[-1].histogram_value
        assert_allclose([histogram.min, histogram.max, histogram.sum], [weights.min(), weights.max(), weights.sum()])
        assert_array_equal(histogram.bucket, np.histogram(weights, 32)[0])
        lines = [json.loads(line) for line in Path("logs/metrics.jsonl").read_text().splitlines()]
        self.assertEqual(
            [(line["mode"], line["epochs"], line["steps"]) for line in lines[1:3]],
            [("validation", 1, 4), ("training", 2, 8)],
        )
        assert_allclose(lines[2]["objective"], printed[1], rtol=1e-5)

    def test_each_step_appears_once_after_a_restart(self):
        summary = "callback { summary {} }"
        self.events(summary + 'callback { checkpoint { checkpoint_dir: "saved" checkpoint_steps: 5 } }')
        # As if the run had been killed some steps after that checkpoint.
        for path in Path("saved/trainer0").glob("sgd.shared.*"):
            if not path.name.endswith("step.5"):
                shutil.rmtree(path)
        (earlier,) = Path("logs").glob("events.*")
        earlier.rename("logs/events.out.tfevents.0")
        events = self.events(summary + 'callback { checkpoint { checkpoint_dir: "saved" checkpoint_steps: 5 } }')
        self.assertNotIn("training epoch 0", self.log)
        self.assertEqual([event.step for event in events.Scalars("step/loss")], list(range(1, 9)))
        lines = [json.loads(line) for line in Path("logs/metrics.jsonl").read_text().splitlines()]
        self.assertEqual([line["steps"] for line in lines], [4, 4, 8, 8])
        self.assertEqual(len(Path("logs/metrics.superseded.jsonl").read_text().splitlines()), 2)

    def test_tracked_images(self):
        strategy = 'selection_strategy { track_sample_ids { input_layer_name: "x" num_tracked_images: 2 } }'
        events = self.events(
            f'callback {{ summarize_images {{ {strategy} image_source_layer_name: "x" epoch_interval: 2 }} }}', 2
        )
        self.assertEqual(sorted(events.Tags()["images"]), ["x/sample 12", "x/sample 13"])
        (event,) = events.Images("x/sample 13")
        assert_array_equal(Image.open(io.BytesIO(event.encoded_image_string)), 255 * IMAGES[13, 0])

    def test_images_in_lbanns_layout_are_shown_upright(self):
        pixels = 255 * np.random.default_rng(1).integers(0, 2, (4, 6, 3), dtype="u1")
        for folder in "ab":
            Path("d", folder).mkdir(parents=True)
            Image.fromarray(pixels).save(f"d/{folder}/0.png")
        shown = """callback { summarize_images {
            selection_strategy { track_sample_ids {} } image_source_layer_name: "x" } }"""
        fields = 'name: "imagenet" data_filedir: "d" validation_fraction: 0.5 transforms { to_lbann_layout {} }'
        self.write_experiment(CLASSIFIER + shown, reader(fields))
        self.weft("train", "e.prototext")
        event = EventAccumulator("logs").Reload().Images("x/sample 1")[0]
        assert_array_equal(Image.open(io.BytesIO(event.encoded_image_string)), pixels)

    def test_images_of_the_mistakes(self):
        strategy = 'selection_strategy { categorical_accuracy { accuracy_layer_name: "hit" } }'
        events = self.events(
            f'callback {{ summarize_images {{ {strategy} image_source_layer_name: "x" epoch_interval: 2 }} }}'
        )
        guesses = (IMAGES.reshape(16, -1) @ load_file("w.safetensors")["z_linearity_weights"].T).argmax(1)
        wrong = [255 * IMAGES[i, 0] for i in range(12, 16) if guesses[i] != LABELS[i]]
        shown = [Image.open(io.BytesIO(events.Images(tag)[0].encoded_image_string)) for tag in events.Tags()["images"]]
        self.assertTrue(0 < len(wrong) < 4)
        assert_array_equal(shown, wrong)

    def test_the_progress_bar_is_only_on_a_terminal(self):
        self.write()
        self.assertNotIn("samples/s", "".join([(done := self.weft("train", "e.prototext")).stdout, done.stderr]))
        screen, terminal = pty.openpty()
        log = subprocess.run(
            [BIN / "weft", "train", "e.prototext"], stdout=subprocess.PIPE, stderr=terminal, check=True
        )
        self.assertNotIn(b"\r", log.stdout)
        self.assertRegex(os.read(screen, 4096).decode(), r"epoch 1/2 .* 1/4, loss [\d.]+, \d+ samples/s, \d+s left")

    def test_a_long_lstm_is_a_few_boxes(self):
        self.run_program("bench_workloads", ".")
        os.chdir("lstm")
        labels = graphviz_labels(self.weft("draw", "experiment.prototext").stdout)
        self.assertLess(len(labels), 16)
        self.assertIn(f"{4 * 256 * (128 + 256 + 1)} parameters", [label[-1] for label in labels])
        self.assertGreater(self.weft("draw", "experiment.prototext", "--unfold").stdout.count("[label"), 128 * 10)

    def test_names_stay_text(self):
        self.write(r"""layer { name: "a\"];<b>&lt;\\N" parents: "x" relu {} } callback { dump_model_graph {} }""")
        self.weft("train", "e.prototext")
        self.assertIn(['a"];<b>&lt;\\N', "Relu [1,4,6]"], graphviz_labels(Path("model.dot").read_text()))


if __name__ == "__main__":
    unittest.main()
