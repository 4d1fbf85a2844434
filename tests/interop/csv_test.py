"""CSV files as people save them."""

import unittest
from pathlib import Path

import numpy as np
from harness import WeftTest, reader
from numpy.testing import assert_allclose, assert_array_equal

CSV = 'name: "csv" data_filename: "a.csv" '
BY_NAME = CSV + 'columns { label: "kind" }'
CLEAN = "width,height,kind\n1.5,-2,1\n0.25,3e2,0\n4,5.125,2\n"
FEATURES, CLASSES = [[1.5, -2], [0.25, 300], [4, 5.125]], np.eye(3)[[1, 0, 2]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR, and none at the end": CLEAN.strip().replace("\n", "\r").encode(),
    "quotes and blanks": b'"width", "hei""g,\nht" ,"kind"\n"1.5", -2 ,"1"\n+0.25,"3e2",0.0\n4,5.125,2\n',
    "semicolons and decimal commas": EUROPEAN.encode(),
    "Excel's sep line": b"sep=|\r\n" + CLEAN.replace(",", "|").encode(),
    "quoted decimal commas": b'width,height,kind\n"1,5",-2,1\n"0,25",300,0\n4,"5,125",2\n',
    "blank rows and columns": b"\n,,,\n" + CLEAN.replace("\n", ",,\n\n,,,,\n").encode(),
    "titles": b"Leaves, March\nSite 4,,\n\n" + CLEAN.encode(),
    "a title as wide as the table": b"Leaves, March, 2026\n" + CLEAN.encode(),
    "a separator after each row of data": b"width,height,kind\n1.5,-2,1,\n0.25,3e2,0,\n4,5.125,2,\n",
    "class names with bars": b"width,height,kind\n1.5,-2,b|c\n0.25,300,a|b\n4,5.125,c|d\n",
    "classes that look like one number": b"width,height,kind\n1.5,-2,10\n0.25,300,0xA\n4,5.125,1E1\n",
    "pandas' index": b",width,height,kind\n0,1.5,-2,1\n1,0.25,300,0\n2,4,5.125,2\n",
    "class names": b"width,height,kind\n1.5,-2,elm\n0.25,300,ash\n4,5.125,oak\n",
    "classes from 1": b"width,height,kind\n1.5,-2,2\n0.25,300,1\n4,5.125,10\n",
    "all at once": ("\ufeffBlätter;;\r\n;;\r\n" + EUROPEAN.replace("\n", "\r\n")).encode(),
}
FAULTS = {
    "a,b,kind\n1,2,0\n1,2,0\n\n3,4\n": 'has an empty cell in row 5, column 3 ("kind")',
    "a,b,kind\n1,2,0\n1,low,0\n": 'has "low" in row 3, column 2 ("b"), which is not a number',
    "a,b,kind\ninf,2,0\n": 'has "inf" in row 2, column 1 ("a"), which is not a number',
    "a,b,kind\n1e50,2,0\n": "too large for float32",
    "a,b,kind\n1,2,0\n1,2,0\n1,2,5,0\n": "has 4 cells in row 4, but 3 columns",
    'a,b,kind\n1,"2,0\n3,4,1\n': "has a quote that never closes in row 2, column 2",
    'a,b,kind\n1,"2"3,0\n': "has text after a closing quote in row 2, column 2",
    "a;b;kind\n1,5;2.5;0\n": 'two decimal marks: "2.5" in row 2, column 2 ("b"), and "1,5" in row 2, column 1',
    "a;b;kind\n1,234;2;0\n": 'has "1,234" in row 2, column 1 ("a"), and no number that tells',
    "a;b;kind\n1.234;2;0\n": "whether this is a fraction or thousands",
    "a;b;kind\n1.234,5;2;0\n": 'has "1.234,5" in row 2, column 1 ("a"), which is not a number',
    "a,b,kind\n1,2,0.5\n": 'has the label "0.5" in row 2, column 3 ("kind")',
    "a,kind\n1,worn\n2,Worn\n": '"worn" in row 2, column 2 ("kind"), and the label "Worn" in row 3',
    "a,b,Kind\n1,2,0\n": 'has no column "kind", which is the label\n  hint: did you mean "Kind"',
    "a,kind,kind\n1,2,0\n": 'has two columns "kind": 2 and 3',
    "a,,kind\n1,2,0\n3,4,1\n": "has no header that names all its 3 columns",
    "a,b,kind\n0x10,2,0\n": 'has "0x10" in row 2, column 1 ("a"), which is not a number',
    "a,kind,b\n1,0,2\n1,0,2\n1,250,0,\n": "has 4 cells in row 4, but 3 columns",
    "a,b,kind\n": "has no rows below its header",
    "": "has no rows",
    "PK\x03\x04": "is not text",
}
SERIES = "id,x,y\n" + "".join(f"s{s},{10 * s + t},{-t}\n" for t in range(6) for s in range(4) if t < s + 3)


class CsvTest(WeftTest):
    def test_every_form_gives_what_the_clean_one_does(self):
        for name, content in FORMS.items():
            with self.subTest(name):
                Path("a.csv").write_bytes(content)
                samples, labels = self.read(reader(BY_NAME), ("samples", "labels"))
                assert_array_equal(samples, FEATURES)
                assert_array_equal(labels, CLASSES)

    def test_faults_name_the_row_the_column_and_the_cause(self):
        for content, message in FAULTS.items():
            with self.subTest(content):
                Path("a.csv").write_text(content)
                self.assertIn(message, self.refusal(reader(BY_NAME)))

    def test_a_stated_decimal_mark_settles_a_doubt(self):
        Path("a.csv").write_text("a;b\n1,234;2\n")
        assert_allclose(self.read(reader(CSV + 'columns { decimal_mark: "," }')), [[1.234, 2]])
        self.assertIn('its decimal_mark is "."', self.refusal(reader(CSV + 'columns { decimal_mark: "." }')))

    def test_lbanns_fields(self):
        Path("a.csv").write_text("made today\nx;1;10;20;0.5\ny;0;30;40;1.5\n")
        fields = CSV + 'separator: ";" skip_rows: 1 skip_cols: 1 label_col: 1 response_col: -1'
        samples, labels, responses = self.read(reader(fields), ("samples", "labels", "responses"))
        assert_array_equal(samples, [[10, 20], [30, 40]])
        assert_array_equal(labels, [[0, 1], [1, 0]])
        assert_array_equal(responses, [[0.5], [1.5]])
        Path("a.csv").write_text(CLEAN)
        self.assertIn("set has_header", self.refusal(reader(CSV + "label_col: -1 disable_responses: true")))
        self.assertIn("cannot be both the label and the response", self.refusal(reader(CSV + "has_header: true")))

    def test_columns_by_name_in_any_order_and_encoding(self):
        Path("a.csv").write_bytes("note;Größe;b;r1;r2\nok;1;2;3;4\n".encode("cp1252"))
        Path("b.csv").write_text("r2,b,r1,Größe,more\n8,6,7,5,x\n", encoding="utf-8")
        fields = CSV + 'columns { ignored: "note" responses: ["r2", "r1"] }'
        readers = reader(fields) + reader(fields.replace("a.csv", "b.csv"), "test")
        samples, responses = self.read(readers, ("samples", "responses"))
        assert_array_equal(np.hstack([samples, responses]), [[1, 2, 4, 3]])
        assert_array_equal(self.dumped("samples", "testing"), [[5, 6]])
        assert_array_equal(self.read(reader(CSV + 'columns { features: ["b", "Größe"] }')), [[2, 1]])

    def test_later_files_keep_the_first_ones_classes(self):
        Path("a.csv").write_bytes(FORMS["class names"])
        readers = reader(BY_NAME) + reader(BY_NAME.replace("a.csv", "b.csv"), "test")
        Path("b.csv").write_text("width,height,kind\n1,2,oak\n")
        self.read(readers, ("labels",))
        assert_array_equal(self.dumped("labels", "testing"), [[0, 0, 1]])
        Path("b.csv").write_text("width,height,kind\n1,2,oak\n1,2,Elm\n")
        self.assertIn('has the label "Elm" in row 3, column 3 ("kind"), which the first', self.refusal(readers))

    def test_unicode_forms_of_a_name_are_one_class(self):
        Path("a.csv").write_text("a,kind\n1,us\u00e9\n2,new\n3,use\u0301\u00a0\n", encoding="utf-8")
        assert_array_equal(self.read(reader(BY_NAME), ("labels",)), np.eye(2)[[1, 0, 1]])

    def test_features_of_one_name_go_by_their_places(self):
        Path("a.csv").write_text("x,x\n1,2\n")
        self.read(reader(CSV + "columns {}"), flags=["--save_weights=w"])
        self.weft("predict", "e.prototext", "--weights=w", "-o", "y.npy")
        assert_array_equal(np.load("y.npy"), [[1, 2]])

    def test_empty_cells_can_be_kept(self):
        Path("a.csv").write_text("a,b\n1,\nNA,-inf\n")
        kept = self.read(reader(CSV + "columns {} keep_non_finite: true"))
        assert_array_equal(kept, [[1, np.nan], [np.nan, -np.inf]])

    def test_series_are_padded_and_have_lengths(self):
        Path("a.csv").write_text(SERIES)
        fields = CSV + 'columns { series: "id" responses: "y" }'
        samples, responses, lengths = self.read(reader(fields), ("samples", "responses", "lengths"))
        assert_array_equal(samples[1, :, 0], [10, 11, 12, 13, 0, 0])
        assert_array_equal(lengths[:, 0], [3, 4, 5, 6])
        assert_array_equal(responses[:, 0], [-2, -3, -4, -5])
        each = self.read(reader(fields.replace("}", "responses_at_every_step: true max_steps: 7 }")), ("responses",))
        assert_array_equal(each[0, :, 0], [0, -1, -2, 0, 0, 0, 0])
        message = self.refusal(reader(fields.replace("}", "max_steps: 5 }")))
        self.assertIn('has 6 rows in the series "s3", but a sample has 5 steps', message)

    def test_windows_are_validated_by_series(self):
        Path("a.csv").write_text(SERIES)
        fields = CSV + 'columns { series: "id" features: "x" window: 4 stride: 2 }'
        assert_array_equal(self.read(reader(fields))[:, :, 0], np.array([[10], [20], [30], [32]]) + np.arange(4))
        self.assertIn("1 of the series are shorter than the window", self.last.stderr)
        training = self.read(reader(fields.replace("4 stride: 2", "2") + " shuffle: true validation_fraction: 0.5"))
        validation = self.dumped("samples", "validation")
        series = [set((samples // 10).flat) for samples in (training, validation)]
        self.assertEqual([len(series[0]), len(series[1]), len(series[0] | series[1])], [2, 2, 4])
        self.assertEqual(len(training) + len(validation), 2 + 3 + 4 + 5)

    def test_statistics_come_from_the_training_split_without_its_padding(self):
        Path("a.csv").write_text(SERIES)
        fields = CSV + 'columns { series: "id" responses: "y" } validation_fraction: 0.25'
        self.read(reader(fields + " standardize_features: true standardize_responses: true"), ("samples", "responses"))
        x, y = np.array([10 * s + t for s in range(3) for t in range(s + 3)]), np.array([-2, -3, -4])
        assert_allclose(self.dumped("samples", "validation").flat, (np.arange(30, 36) - x.mean()) / x.std(), rtol=1e-6)
        assert_allclose(self.dumped("responses", "validation"), [[(-5 - y.mean()) / y.std()]], rtol=1e-6)
        self.assertIn(
            "a train reader must have it", self.refusal(reader(fields + " standardize_features: true", "test"))
        )

    def test_experiments_and_site_profiles_saved_on_windows(self):
        Path("a.csv").write_text(CLEAN)
        self.write_dumper(reader(BY_NAME), ("samples",))
        text = "# Größe\r\n" + Path("e.prototext").read_text().replace("\n", "\r\n")
        clean = self.weft("check", "e.prototext").stdout
        profile = "format_version: 1\r\nscheduler: mpiexec\r\nenvironment:\r\n  GREETING: hello\r\n"
        for encoding in ["utf-8-sig", "utf-16"]:
            Path("e.prototext").write_bytes(text.encode(encoding))
            self.assertEqual(self.weft("check", "e.prototext").stdout, clean)
            Path("site.yaml").write_bytes(profile.encode(encoding))
            self.weft("launch", "e.prototext", "--site=./site.yaml", "--setup-only", f"--work-dir={encoding}")
            script = Path(encoding, "batch.sh").read_bytes()
            self.assertIn(b"hello", script)
            self.assertNotIn(b"\r", script)

    def test_padding_stays_zero_when_standardized(self):
        Path("a.csv").write_text(SERIES)
        samples = self.read(reader(CSV + 'columns { series: "id" features: "x" } standardize_features: true'))
        assert_array_equal((samples[:, :, 0] != 0).sum(1), [3, 4, 5, 6])

    def test_one_series_is_validated_on_its_end(self):
        Path("a.csv").write_text("x\n" + "".join(f"{t}\n" for t in range(22)))
        training = self.read(reader(CSV + "columns { window: 3 } shuffle: true validation_fraction: 0.25"))
        self.assertEqual(set(training.flat), set(range(15)))
        self.assertEqual(set(self.dumped("samples", "validation").flat), set(range(15, 22)))

    def test_what_would_be_misread_is_reported(self):
        Path("a.csv").write_text('x\n1\n""\n4\n')
        assert_array_equal(self.read(reader(CSV + "columns {}")), [[1, 0], [2.5, 1], [4, 0]])
        Path("a.csv").write_text("x\n1700000001\n")
        self.read(reader(CSV + "columns {}"))
        self.assertIn('"1700000001" in row 2, column 1 ("x"), which float32 rounds', self.last.stderr)
        Path("a.csv").write_text("a,b,y\n1,2,100\n")
        Path("b.csv").write_text("y,a,b\n100,1,2\n")
        last = CSV + "has_header: true disable_labels: true response_col: -1"
        message = self.refusal(reader(last) + reader(last.replace("a.csv", "b.csv"), "test"))
        self.assertIn('the column "b" is a feature of the training data, but', message)


if __name__ == "__main__":
    unittest.main()
