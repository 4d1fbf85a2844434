"""The output that docs/architecture.md quotes is what weft prints. Usage: walkthrough_test.py WEFT"""

import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGE = (DOCS / "architecture.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def is_excerpt(excerpt, output):
    """Whether the excerpt is whole lines of one pass's output, where a line of `...` stands for any lines."""
    pattern = "".join(r"(?:.*\n)*?" if line == "..." else re.escape(line) + "\n" for line in excerpt.splitlines())
    parts = re.split(r"^(?=# After: )", output, flags=re.MULTILINE)
    return any(re.search("^" + pattern, part, re.MULTILINE) for part in parts)


class WalkthroughTest(unittest.TestCase):
    program: Path

    def weft(self, *arguments):
        (experiment,) = blocks("prototext")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "tiny.prototext").write_text(experiment, "utf-8")
            run = subprocess.run([self.program, *arguments], cwd=folder, capture_output=True, text=True, timeout=120)
        self.assertEqual(run.returncode, 0, run.stderr)
        return run.stdout

    def test_an_excerpt_may_only_leave_out_marked_lines(self):
        output = "# After: a\none\ntwo\nthree\n\n# After: b\nfour\n"
        self.assertTrue(is_excerpt("# After: a\n...\nthree\n", output))
        for excerpt in ["one\nthree\n", "two\n...\none\n", "tw\n", "wo\n", "# After: a\n...\nfour\n"]:
            self.assertFalse(is_excerpt(excerpt, output), excerpt)

    def test_every_excerpt_is_in_the_output(self):
        self.assertTrue(blocks("console"))
        for block in blocks("console"):
            command, excerpt = block.split("\n", 1)
            with self.subTest(command):
                self.assertTrue(command.startswith("$ weft "))
                output = self.weft(*shlex.split(command)[2:])
                self.assertTrue(is_excerpt(excerpt, output), f"the page has:\n{excerpt}\nbut weft prints:\n{output}")

    def test_the_picture_has_the_labels_that_weft_draws(self):
        labels = re.findall(r'label="(.*?)"', self.weft("draw", "tiny.prototext", "--device=cpu"))
        drawn = [line.strip() for label in labels for line in label.split(r"\n")]
        picture = ElementTree.parse(DOCS / "pictures/walkthrough.svg")
        self.assertCountEqual([text.text.strip() for text in picture.iterfind(".//{*}text")], drawn)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    WalkthroughTest.program = Path(sys.argv.pop(1)).resolve()
    unittest.main()
