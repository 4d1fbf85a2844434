"""merge_features and merge_samples, against NumPy."""

import resource
import unittest
from pathlib import Path

import numpy as np
from harness import WeftTest, reader
from numpy.testing import assert_array_equal

ROWS = np.arange(6 * 5).reshape(6, 5) / 4
LABELS = np.array([1, 1, 0, 2, 0, 2])
SAVERS = {
    "csv": lambda file, rows: np.savetxt(file, rows, delimiter=","),
    "numpy": np.save,
    "numpy_npz": lambda file, rows: np.savez(file, data=rows),
}


def save(form, **tables):
    for name, rows in tables.items():
        with Path(name).open("wb") as file:
            SAVERS[form](file, rows)


def merged(name, form, fields=""):
    return reader(f'name: "merge_{name}" format: "{form}" data_file_pattern: "x*" {fields}')


class MergeFeaturesTest(WeftTest):
    def test_every_column_of_every_file_beside_responses_or_labels(self):
        for form, ranks in [("csv", 2), ("numpy", 1)]:
            with self.subTest(form):
                save(form, x2=ROWS[:, 2:], x1=ROWS[:, :2], y=LABELS)
                for field, other, want in [
                    ("labels", "responses", np.eye(3)[LABELS]),
                    ("responses", "labels", LABELS[:, None]),
                ]:
                    fields = merged("features", form, f'label_filename: "y" disable_{other}: true')
                    samples, targets = self.read(fields, ("samples", field), ranks=ranks if field == "labels" else 1)
                    assert_array_equal(samples, ROWS)
                    assert_array_equal(targets, want)

    def test_only_the_files_of_int16_are_scaled(self):
        save("numpy_npz", x1=LABELS.astype("i2"), x2=ROWS.reshape(6, 1, 5))
        samples = self.read(merged("features", "numpy_npz", "scaling_factor_int16: 0.5"))
        assert_array_equal(samples, np.column_stack([LABELS / 2, ROWS]))

    def test_refusals(self):
        save("numpy", x1=ROWS, y=LABELS[:5])
        cases = [
            (merged("features", "numpy", 'label_filename: "y" disable_labels: true'), '"y" has 5 rows for 6 samples'),
            (merged("features", "numpy", 'label_filename: "y"'), "cannot be both the label and the response"),
            (merged("features", "numpy", 'label_filename: "x1"'), "the pattern also matches the label_filename"),
            (merged("features", "numpy").replace("x*", "[xy]*"), '"y" has 5 rows, but "x1" has 6'),
            (merged("features", "numpy", "has_header: true"), "the numpy reader does not support has_header"),
            (
                merged("samples", "pilot2_molecular_reader"),
                'cannot merge files of the format "pilot2_molecular_reader"',
            ),
            (
                merged("samples", "numpy", "disable_labels: true disable_responses: true").replace("x*", "[xy]*"),
                '"y" has samples of dims [1], but "x1" has [5]',
            ),
        ]
        for fields, cause in cases:
            with self.subTest(cause):
                self.assertIn(cause, self.refusal(fields))

    def test_a_restart_notices_one_changed_number(self):
        save("csv", x1=np.ones((20, 1)), x2=np.ones((20, 1)))
        self.write_dumper(merged("features", "csv"), ["samples"])
        saving = ["--set", "trainer.callback=[{ checkpoint { checkpoint_dir: 'saved' checkpoint_epochs: 1 } }]"]
        self.weft("train", "e.prototext", *saving)
        save("csv", x2=np.vstack([np.ones((19, 1)), [2]]))
        refused = self.weft("train", "e.prototext", "--num_epochs=2", *saving, status=1)
        self.assertIn('has other content in "x*"', refused.stderr)


class MergeSamplesTest(WeftTest):
    def test_classes_are_counted_over_all_files(self):
        for form, fields in [("csv", "label_col: -1"), ("numpy", "integer_labels: true")]:
            with self.subTest(form):
                table = np.column_stack([ROWS, LABELS])
                save(form, x1=table[:2], x2=table[2:3], x3=table[3:])
                samples, labels = self.read(
                    merged("samples", form, fields + " disable_responses: true"), ("samples", "labels")
                )
                assert_array_equal(samples, ROWS)
                assert_array_equal(labels, np.eye(3)[LABELS])

    def test_columns_and_classes_are_matched_by_name(self):
        Path("x1").write_text("a,b,kind\n1,2,dog\n")
        Path("x2").write_text("kind;b;a\ncat;4;3\ndog;6;5\n")
        samples, labels = self.read(merged("samples", "csv", 'columns { label: "kind" }'), ("samples", "labels"))
        assert_array_equal(samples, [[1, 2], [3, 4], [5, 6]])
        assert_array_equal(labels, np.eye(2)[[1, 0, 1]])

    def test_more_files_than_can_be_open_or_are_held(self):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
        for form in ["numpy", "numpy_npz"]:
            with self.subTest(form):
                save(form, **{f"x{n:03}": np.full((1000, 300), n % 256, "u1") for n in range(250)})
                fields = merged("samples", form, "disable_labels: true disable_responses: true shuffle: true")
                samples = self.read(fields.replace("fraction_of_data_to_use: 1", "absolute_sample_count: 1000"))
                assert_array_equal(samples, samples[:, :1].repeat(300, 1))
                self.assertGreater(len(set(samples[:, 0])), 230)


if __name__ == "__main__":
    unittest.main()
