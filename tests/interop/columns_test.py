"""Tables with text, booleans, dates and gaps, against Python's own calendar and NumPy."""

import json
import unittest
from datetime import datetime
from pathlib import Path

import numpy as np
from harness import WeftTest, reader
from numpy.testing import assert_allclose, assert_array_equal

CSV = 'name: "csv" data_filename: "a.csv" '
MIXED = """,size,colour,member,y
0,1.0,red,True,1
1,,blue,False,2
2,7.0,red,True,3
3,2.0,,True,4
4,100.0,green,,5
"""
# The last row is for validation: its size is no part of the median, and its colour and its gap are new.
BY_SHARE = CSV + 'columns { responses: "y" } validation_fraction: 0.2'
TRAINING = [[1, 0, 0, 0, 1, 0, 1, 0], [2, 1, 1, 0, 0, 0, 0, 0], [7, 0, 0, 0, 1, 0, 1, 0], [2, 0, 0, 0, 0, 1, 1, 0]]
MOMENTS = [datetime(2024, 2, 29, 23, 30), datetime(1999, 12, 3, 0, 5), datetime(2031, 7, 14, 12, 0)]
DATE_FORMATS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%m/%d/%y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%A, %B %d, %Y",
]
TIME_FORMATS = [" %H:%M", " %H:%M:%S.000", "T%H:%M:%SZ", " %H:%M:%S+02:00", " %I:%M %p"]
YEAR, WEEK, DAY = 365.2425, 7, 1
FAULTS = {
    "a\n1\n2\n3\nfour\n": 'has "four" in row 5, column 1 ("a"), which is not a number',
    "a\n$5\n$7\n$5\n": 'has "$5" in row 2, column 1 ("a"), which is not a number',
    "a\n12 %\n12 %\n": 'has "12 %" in row 2, column 1 ("a"), which is not a number',
    "a,b\n1,Ann\n1,Bob\n1,Cy\n": 'has another text in each row of the column "b", such as "Ann" in row 2',
    "a\n" + "".join(f"n{i % 40}\n" for i in range(60)): 'has 40 different texts in the 60 rows of the column "a"',
    "a\n2024-01-05\n2024-01-06\n2024-02-30\n": 'has "2024-02-30" in row 4, column 1 ("a"), which is not a date',
    "a\n01/02/2024\n03/04/2024\n": 'has "01/02/2024" in row 2, column 1 ("a"), and no date that tells',
    "a\n13/02/2024\n02/13/2024\n": "has dates in two orders",
    "a\nyes\nno\nyes\n2\n": 'has "2" in row 5, column 1 ("a"), which is not true or false',
    "a\n" + "".join(f"{i % 20}.5 mm\n" for i in range(60)): 'has numbers with a unit, such as "0.5 mm" in row 2',
    "a\nred\nred\nblue\nTotal\n": 'ends with "Total" in row 5',
    "PAR1\0\0PAR1": "is Parquet",
    "a\nNA\nNA\n": "has only empty cells",
}


def cycles(days, *periods):
    return [wave(2 * np.pi * days / period) for period in periods for wave in (np.sin, np.cos)]


def days_since_2000(moment):
    return (moment - datetime(2000, 1, 1)).total_seconds() / 86400


class ColumnsTest(WeftTest):
    def features(self, content, columns=""):
        Path("a.csv").write_text(content, encoding="utf-8")
        return self.read(reader(CSV + f"columns {{ {columns} }}"))

    def test_gaps_and_categories_follow_the_training_share(self):
        Path("a.csv").write_text(MIXED)
        for ranks in (1, 2):
            assert_array_equal(self.read(reader(BY_SHARE), ranks=ranks), TRAINING)
            assert_array_equal(self.dumped("samples", "validation"), [[100, 0, 0, 0, 0, 0, 1, 0]])
        report = self.weft("check", "e.prototext").stdout
        self.assertRegex(report, r'"size" +0-1 +a number, or 2 for a gap; then 1 for a gap')
        self.assertRegex(report, r'"colour" +2-5 +one-hot for "blue", "green", "red"; then 1 for a gap')

    def test_only_quantities_are_standardized(self):
        Path("a.csv").write_text(MIXED)
        want = np.array(TRAINING, float)
        want[:, 0] = (want[:, 0] - want[:, 0].mean()) / want[:, 0].std()
        assert_allclose(self.read(reader(BY_SHARE + " standardize_features: true")), want, rtol=1e-6)

    def test_a_prediction_reads_its_table_as_training_did(self):
        Path("a.csv").write_text(MIXED)
        self.read(reader(BY_SHARE), flags=["--save_weights=w"])
        Path("b.csv").write_text("member;colour;size\nFALSE;pink;3,5\n1;blue;n/a\nyes;green;4\n")
        done = self.weft("predict", "e.prototext", "--weights=w", "--input=b.csv", "-o", "y.npy")
        want = [[3.5, 0, 0, 0, 0, 0, 0, 0], [2, 1, 1, 0, 0, 0, 1, 0], [4, 0, 0, 0, 0, 0, 1, 0]]
        assert_array_equal(np.load("y.npy"), want)
        self.assertIn('has "pink" in row 2, column 2 ("colour"), which training has not seen', done.stderr)
        self.assertIn("no weights that say how", self.weft("predict", "e.prototext", status=1).stderr)

    def test_a_column_that_was_complete_in_training_takes_its_median_later(self):
        Path("a.csv").write_text("a,b\n1,0\n2,0\n9,0\n")
        Path("b.csv").write_text("a,b\n,5\n")
        fields = CSV + "columns {}"
        self.read(reader(fields) + reader(fields.replace("a.csv", "b.csv"), "test"))
        assert_array_equal(self.dumped("samples", "testing"), [[2, 5]])

    def test_a_restart_on_more_rows_keeps_the_meaning_of_each_feature(self):
        Path("a.csv").write_text("a,b\n1,x\n,x\n3,z\n3,z\n")
        self.write_dumper(reader(CSV + "columns {}"), ["samples"])
        saving = "--set=trainer.callback=[{ checkpoint { checkpoint_dir: 'saved' checkpoint_epochs: 1 } }]"
        self.weft("train", "e.prototext", saving)
        Path("a.csv").write_text("a,b\n1,x\n,x\n3,z\n3,z\n9,b\n9,b\n9,b\n")
        self.weft("train", "e.prototext", saving.replace("1 }", "1 allow_changes: true }"), "--num_epochs=2")
        assert_array_equal(self.dumped("samples", epoch=1)[[1, 4]], [[3, 1, 1, 0], [9, 0, 0, 0]])

    def test_the_usual_spellings_of_a_gap(self):
        gaps = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", "?", "-", '""']
        assert_array_equal(self.features("a\n4\n" + "\n".join(gaps)), [[4, 0]] + [[4, 1]] * len(gaps))

    def test_dates_and_times_in_every_format(self):
        days = [days_since_2000(moment) for moment in MOMENTS]
        for date in DATE_FORMATS:
            got = self.features("a\n" + "\n".join(moment.strftime(f'"{date}"') for moment in MOMENTS))
            assert_allclose(got, [[day // 1 / YEAR, *cycles(day // 1, YEAR, WEEK)] for day in days], atol=1e-5)
        for time in TIME_FORMATS:
            got = self.features("a\n" + "\n".join(moment.strftime("%Y-%m-%d" + time) for moment in MOMENTS))
            assert_allclose(got, [[day / YEAR, *cycles(day, YEAR, WEEK, DAY)] for day in days], atol=1e-5)
        assert_allclose(self.features("a\n6:00\n?\n18:00:00\n"), [[1, 0, 0], [0, 0, 1], [-1, 0, 0]], atol=1e-6)
        stated = self.features("a\n01/02/2000\n", "day_first: true")
        assert_allclose(stated[0, 0] * YEAR, 31, rtol=1e-6)

    def test_codes_as_classes_and_as_indices(self):
        table = "zip,city\n007,Oslo\n7.0,Bern\n7,\n"
        got = self.features(table, 'categorical: "zip" indexed: "city"')
        assert_array_equal(got, [[1, 0, 2], [0, 1, 1], [0, 1, 0]])
        self.assertIn('did you mean "zip"', self.refusal(reader(CSV + 'columns { categorical: "Zip" }')))

    def test_a_listed_column_has_only_empty_gaps(self):
        Path("a.csv").write_text("ion,y\nNa,1\nK,2\n,3\n")
        samples = self.read(reader(CSV + 'columns { responses: "y" categorical: "ion" }'))
        assert_array_equal(samples, [[0, 1, 0], [1, 0, 0], [0, 0, 1]])

    def test_categories_that_look_alike_are_reported(self):
        assert_array_equal(self.features("a\nred\nRed.\nred\n"), [[0, 1], [1, 0], [0, 1]])
        self.assertIn('both "Red." and "red" in the column "a", which count as two', self.last.stderr)

    def test_series_have_them_in_each_step(self):
        got = self.features("id,on\na,yes\nb,no\na,no\n", 'series: "id"')
        assert_array_equal(got[:, :, 0], [[1, 0], [0, 0]])

    def test_errors_are_also_given_in_the_responses_own_units(self):
        responses = np.array([[100, 0.5], [300, 0.1], [700, 0.9], [500, 0.3]])
        Path("a.csv").write_text("x,a,b\n" + "".join(f"1,{a},{b}\n" for a, b in responses))
        kinds = {"squared": np.square, "absolute": np.abs}
        model = """num_epochs: 1 objective_function { layer_term { layer: "squared" } }
            layer { name: "t" input { data_field: "responses" } } layer { name: "mean" constant { num_neurons: 2 } }"""
        for kind in kinds:
            model += f"""layer {{ name: "{kind}" parents: ["mean", "t"] mean_{kind}_error {{}} }}
                metric {{ layer_metric {{ name: "{kind}" layer: "{kind}" }} }}"""
        self.write_experiment(model, reader(CSV + 'columns { responses: ["a", "b"] } standardize_responses: true'))
        for ranks in [1, 3]:
            self.weft("train", "e.prototext", "--results=r.json", "--no_save", ranks=ranks)
            listed = json.loads(Path("r.json").read_text())["training"][0]["metrics"]
            metrics = {metric["name"]: metric["value"] for metric in listed}
            for kind, measure in kinds.items():
                assert_allclose(metrics[f"{kind} in own units"], measure(responses - responses.mean(0)).mean(), 1e-5)

    def test_what_makes_no_feature_is_refused(self):
        for content, message in FAULTS.items():
            with self.subTest(content):
                Path("a.csv").write_text(content)
                self.assertIn(message, self.refusal(reader(CSV + "columns {}")))


if __name__ == "__main__":
    unittest.main()
