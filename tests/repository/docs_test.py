"""The C++ in the docs is quoted from files that the build compiles, and their links and paths lead somewhere."""

import re
import textwrap
import unittest
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^ *```(?:cpp|c\+\+|cc|cxx)\n(.*?)^ *```", re.MULTILINE | re.DOTALL | re.IGNORECASE)
LIBRARY = ["include", "base", "proto", "compiler", "graph", "modules", "frontend", "runtime"]
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
SOURCE_GUIDES = ("architecture.md", "extending.md")
SOURCE_ENDINGS = ("/", ".cc", ".h", ".def", ".proto", ".cmake", ".py", ".md", ".txt")


def is_excerpt(block, source):
    """Whether the block is consecutive whole lines of the source, shifted sideways as one."""
    block, lines = textwrap.dedent(block), source.splitlines(keepends=True)
    first, count = block.splitlines()[0].strip(), block.count("\n")
    return any(
        textwrap.dedent("".join(lines[start : start + count])) == block
        for start, line in enumerate(lines)
        if line.strip() == first
    )


def compiled_examples():
    rules = (ROOT / "examples/CMakeLists.txt").read_text()
    names = re.findall(r"^(?:weft_example\(|add_executable\(\w+ )([\w/]+)", rules, re.MULTILINE)
    return [ROOT / f"examples/{name}.cc" for name in names]


def relative_links(text):
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", text))
    return [link for link in re.findall(r"\]\(([^)\s]+)[^)]*\)", prose) if not re.match(r"[a-z]+:", link)]


def anchors(text):
    """Those that GitHub makes of the headings."""
    found, seen = set(), Counter()
    for heading in re.findall(r"^#+ +(.*)", FENCED.sub("", text), re.MULTILINE):
        words = re.sub(r"\]\(.*?\)", "", heading).strip().lower()
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return found


def source_paths(text):
    """The paths in backticks, but for those that the build makes."""
    words = re.findall(r"`([\w./-]+)`", FENCED.sub("", text))
    folders = tuple(f"{folder}/" for folder in [*LIBRARY, "cmake", "docs", "examples", "scripts", "tests"])
    paths = [word for word in words if word.endswith(SOURCE_ENDINGS) or word.startswith(folders)]
    return [path for path in paths if not path.startswith("build/")]


class DocsTest(unittest.TestCase):
    def test_an_excerpt_may_only_be_shifted(self):
        source = "{\n  if (a)\n    b();\n\n  c();\n}\n"
        self.assertTrue(is_excerpt("if (a)\n  b();\n\nc();\n", source))
        for block in ["if (a)\nb();\n", "if (a)\n  b(1);\n", "if (a)\nc();\n", "b()\n"]:
            self.assertFalse(is_excerpt(block, source), block)

    def test_every_example_is_compiled(self):
        self.assertCountEqual(compiled_examples(), (ROOT / "examples").rglob("*.cc"))

    def test_every_block_is_an_excerpt(self):
        examples = [path.read_text("utf-8") for path in compiled_examples()]
        files = [path for folder in LIBRARY for kind in ["*.cc", "*.h"] for path in (ROOT / folder).rglob(kind)]
        library = [path.read_text("utf-8") for path in files]
        count = 0
        for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
            text = page.read_text("utf-8")
            sources = examples + library if page.name in SOURCE_GUIDES else examples
            for block in BLOCK.finditer(text):
                count += 1
                line = text.count("\n", 0, block.start()) + 1
                with self.subTest(f"{page.relative_to(ROOT)}:{line}"):
                    found = any(is_excerpt(block[1], source) for source in sources)
                    self.assertTrue(found, f"no compiled example has these lines:\n{block[1]}")
        self.assertGreater(count, 0)

    def test_links_anchors_and_paths_are_found_outside_code(self):
        text = "# `a_b`, C-d\n## E\n## E\n```\n# f [g](h) `i.h`\n```\n[`j.h`](k.md#l) `[](m)` [n](https://o) `1/P`\n"
        self.assertEqual(anchors(text), {"a_b-c-d", "e", "e-1"})
        self.assertEqual(relative_links(text), ["k.md#l"])
        self.assertEqual(source_paths(text), ["j.h"])

    def test_every_link_resolves(self):
        pages = [ROOT / name for name in ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"]]
        for page in pages + sorted((ROOT / "docs").rglob("*.md")):
            for link in relative_links(page.read_text("utf-8")):
                with self.subTest(f"{page.relative_to(ROOT)}: {link}"):
                    path, _, anchor = link.partition("#")
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists(), "there is no such file")
                    if anchor:
                        self.assertIn(anchor, anchors(target.read_text("utf-8")))

    def test_every_path_in_the_architecture_exists(self):
        paths = source_paths("".join((ROOT / "docs" / page).read_text("utf-8") for page in SOURCE_GUIDES))
        self.assertTrue(paths)
        self.assertEqual([path for path in paths if not (ROOT / path).exists()], [])


if __name__ == "__main__":
    unittest.main()
