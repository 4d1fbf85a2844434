"""A job script under construction. weft's launcher writes and runs it."""

import itertools
import os
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

from lbann import _native
from lbann._native import Job, JobOptions, LaunchMode
from lbann._origin import script_line
from lbann._printing import write_log, write_warnings
from lbann.util import make_iterable

Command: TypeAlias = str | os.PathLike[str] | Iterable[Any]


def split_words(command: Command | None) -> list[str]:
    """Splits each piece as a shell would, unless it is a path, but expands nothing."""
    words: list[str] = []
    for piece in make_iterable(command or ()):
        is_path = isinstance(piece, os.PathLike) or (" " in str(piece) and os.path.lexists(piece))
        words += [os.fspath(piece)] if is_path else shlex.split(str(piece))
    return words


class BatchScript:
    """Commands that run in order, until one fails. `make_batch_script` returns one."""

    def __init__(self, options: JobOptions, script_file: str | os.PathLike[str] | None = None) -> None:
        self._options = options
        self._steps: list[Callable[[Job], None]] = []
        self.nodes, self.procs_per_node = options.nodes, Job(options, script_line()).procs_per_node
        self.work_dir = str(_native.make_work_directory(options, script_line()))
        self.script_file = os.fspath(script_file or Path(self.work_dir, "batch.sh"))
        self.out_log_file, self.err_log_file = (str(Path(self.work_dir, name)) for name in ("out.log", "err.log"))

    def add_command(self, command: Command) -> None:
        """Adds a line of shell code, which runs once. The pieces of a list are joined with spaces."""
        code = " ".join(map(str, make_iterable(command)))
        self._steps.append(lambda job: job.add_shell_code(code))

    add_body_line = add_command

    def add_parallel_command(
        self,
        command: Command,
        work_dir: str | os.PathLike[str] | None = None,
        nodes: int | None = None,
        procs_per_node: int | None = None,
        launcher_args: Command | None = None,
    ) -> None:
        """Adds a program and its arguments, which every process of the job runs."""
        flags = None if launcher_args is None else split_words(launcher_args)
        self._add_words(split_words(command), Path(work_dir or ""), nodes, procs_per_node, flags)

    def _add_words(
        self,
        words: list[str],
        directory: Path = Path(),
        nodes: int | None = None,
        procs_per_node: int | None = None,
        launcher_args: list[str] | None = None,
    ) -> None:
        at = script_line()
        self._steps.append(
            lambda job: job.add_parallel_command(words, directory, nodes, procs_per_node, launcher_args, at)
        )

    def write(self, overwrite: bool = False) -> None:
        """Writes batch.sh into the work directory."""
        self._launch(LaunchMode.SETUP_ONLY, overwrite)

    def run(self, overwrite: bool = False) -> int:
        """Writes the script, runs it, and returns its status. Its output also goes to out.log and err.log."""
        return self._launch(LaunchMode.RUN, overwrite)

    def submit(self, overwrite: bool = False) -> int:
        """Writes the script, and queues it. Without a scheduler, it is run at once."""
        return self._launch(LaunchMode.SUBMIT, overwrite)

    def _launch(self, mode: LaunchMode, overwrite: bool, files: dict[str, bytes] | None = None) -> int:
        self._options.work_dir, self._options.overwrite = Path(self.work_dir), overwrite
        job = Job(self._options, script_line())
        for name, content in (files or {}).items():
            job.add_file(name, content, script_line())
        for step in self._steps:
            step(job)
        if mode == LaunchMode.SUBMIT and not job.has_queue:
            mode = LaunchMode.RUN
        job.check(mode)
        self._link_script_file(overwrite)
        if mode != LaunchMode.SETUP_ONLY:
            self._set_logs_aside()
        status, job_id, interruption = job.launch(mode, write_log, write_warnings)
        if interruption:
            raise interruption
        if mode == LaunchMode.SUBMIT:
            print(f"Submitted job {job_id}")
        return int(status)

    def _link_script_file(self, overwrite: bool) -> None:
        script, wanted = Path(self.work_dir, "batch.sh"), Path(self.script_file)
        if wanted.resolve() != script.resolve():
            if overwrite:
                wanted.unlink(missing_ok=True)
            wanted.symlink_to(script)

    def _set_logs_aside(self) -> None:
        """Scripts parse the logs as those of one run, while weft only ever appends to them."""
        logs = [
            log for log in map(Path, (self.out_log_file, self.err_log_file)) if log.is_file() and log.stat().st_size
        ]
        number = next(n for n in itertools.count(1) if not any(Path(f"{log}.{n}").exists() for log in logs))
        for log in logs:
            log.rename(f"{log}.{number}")
