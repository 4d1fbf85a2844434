"""Runs each test in an empty folder, with no scheduler and no site profile."""

import os
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock


def here():
    """The caller's file and line, as errors cite them."""
    frame = sys._getframe(1)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class ScratchTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(folder.name)
        variables = mock.patch.dict(os.environ, WEFT_SCHEDULER="mpiexec", WEFT_SITE="none")
        variables.start()
        self.addCleanup(variables.stop)
