"""The other half of Python readers and metrics. weft embeds this file, and runs it in the user's Python.

The first process loads the user's code once, then forks the workers, which share its memory. It talks to weft over
descriptor 3, and worker i over descriptor 4 + i. `channel.h` describes the messages. This file must stay ASCII, and
must run on Python 3.7 with nothing installed.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import importlib.machinery
import itertools
import operator
import os
import pickle
import random
import signal
import socket
import struct
import sys
import traceback
import types
import warnings
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

OPEN_MODULE, OPEN_PICKLE, OPEN_METRIC, FORK, READ, DONE, WARNING, FAILURE = range(8)
HEADER = struct.Struct("=qq")
FIRST_DESCRIPTOR = 3
FIELDS = ("sample", "label", "response")
VOLUME_RANK = 4  # Channels, depth, height and width.
# With these, an `mpi4py` that the user's module imports would try to join weft's job in the place of its rank.
LAUNCHER_VARIABLES = ("PMIX_", "PMI_FD", "PMI_PORT", "OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix")


class Channel:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.socket = socket.socket(fileno=descriptor)

    def send(self, kind: int, payload: bytes | bytearray) -> None:
        self.socket.sendall(HEADER.pack(kind, len(payload)))
        self.socket.sendall(payload)

    def send_texts(self, kind: int, *texts: str) -> None:
        self.send(kind, b"\0".join(text.replace("\0", " ").encode(errors="backslashreplace") for text in texts))

    def receive(self) -> tuple[int, bytes]:
        kind, size = HEADER.unpack(self.read(HEADER.size))
        return kind, self.read(size)

    def read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            part = self.socket.recv(size - len(data))
            if not part:
                raise ConnectionAbortedError
            data += part
        return data


class ReaderError(Exception):
    """Becomes weft's error at the line of `field` in the experiment."""

    def __init__(self, field: str, message: str, trace: str = "", hint: str = "") -> None:
        super().__init__(field, message, trace, hint)


@contextlib.contextmanager
def blame(field: str, action: str) -> Iterator[None]:
    """Turns whatever the user's code raises, `SystemExit` included, into a `ReaderError` with the user's frames."""
    try:
        yield
    except ReaderError:
        raise
    except BaseException as error:
        report = traceback.TracebackException.from_exception(error)
        hidden = (blame.__wrapped__.__code__.co_filename, importlib.__file__)  # type: ignore[attr-defined]
        report.stack[:] = [f for f in report.stack if f.filename not in hidden and not f.filename.startswith("<frozen")]
        summary = f"{type(error).__name__}: {report}".splitlines()[0].rstrip(": ")
        trace = "".join(report.format()).rstrip() if report.stack or isinstance(error, SyntaxError) else ""
        raise ReaderError(field, f"{action} raised {summary}", trace, hint_for(error)) from None


def hint_for(error: BaseException) -> str:
    if isinstance(error, AttributeError) and "'__main__'" in str(error):
        return "a pickle holds only the name of its class: move the class from the main script to a module"
    lacks_lbann = LbannStandIn.is_used and isinstance(error, (ImportError, AttributeError)) and "'lbann" in str(error)
    if lacks_lbann:
        return f"{sys.executable} lacks LBANN's Python package, of which weft supplies only lbann.util.data's classes"
    if isinstance(error, ModuleNotFoundError):
        return f"check module_dir, install the module for {sys.executable}, or name another Python in WEFT_PYTHON"
    return ""


class Fields:
    """A sample's values, or their dims."""

    def __init__(self, sample: Any = None, label: Any = None, response: Any = None) -> None:
        self.sample, self.label, self.response = sample, label, response


class LbannStandIn:
    """The last finder of the import system: it lets data sets load where LBANN's Python package is not installed."""

    is_used = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        if name not in ("lbann", "lbann.util", "lbann.util.data"):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        LbannStandIn.is_used = True
        if module.__name__ != "lbann.util.data":
            importlib.import_module("lbann.util.data")
            return
        dataset = type("Dataset", (), {})
        partitioned = type("DistConvDataset", (dataset,), {"rank": 0, "num_io_partitions": 1})
        vars(module).update(Sample=Fields, SampleDims=Fields, Dataset=dataset, DistConvDataset=partitioned)


def import_numpy() -> Any:
    """Imports it ahead of the user's code, so that a function that imports it late still finds it seeded."""
    try:
        importlib.import_module("numpy.random")
    except ImportError:
        return None
    return sys.modules["numpy"]


def seed_generators(seed: int, numpy: Any) -> None:
    random.seed(seed)
    if numpy is not None:
        # The third word keeps the stream apart from that of `random`, which is the same generator.
        numpy.random.seed([seed & 0xFFFFFFFF, seed >> 32, 1])
    torch = sys.modules.get("torch")
    if torch is not None:
        torch.default_generator.manual_seed(seed)


class Source(NamedTuple):
    """What one reader reads."""

    field: str  # Of the experiment, for errors.
    call: str  # How to name the fetch of a sample, with {} for its index.
    fetch: Callable[[int], Sequence[Any]]  # Gives a value for each of FIELDS.
    size: int
    dims: list[list[int]]  # For each of FIELDS; empty if there is no such field.
    number_type: str = "f"  # Or "d", as the array module and NumPy name float32 and float64.
    in_slabs: Any = None  # The data set, if it is a DistConvDataset of volumes.


def to_count(value: Any) -> int | None:
    """`value` as an `int`, if it is a positive whole number of any type."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if value == int(value) and 0 < int(value) < 2**63:
            return int(value)
    return None


def to_size(value: Any, field: str, call: str) -> int:
    size = to_count(value)
    if size is None:
        raise ReaderError(field, f"{call} must be a positive whole number, but is {value!r:.80}")
    return size


def to_dims(value: Any, field: str, call: str) -> list[int]:
    listed = list(value) if is_iterable(value) else [value]
    dims = [dim for dim in map(to_count, listed) if dim is not None]
    if not dims or len(dims) < len(listed):
        raise ReaderError(field, f"{call} must be positive whole numbers, but is {value!r:.80}")
    return dims


def is_iterable(value: Any) -> bool:
    try:
        iter(value)
    except TypeError:
        return False
    return not isinstance(value, (str, Mapping))


def import_module(name: str) -> types.ModuleType:
    with blame("module", f"importing {name}"):
        return importlib.import_module(name)


def find_function(module: types.ModuleType, field: str, name: str) -> Any:
    function = getattr(module, name, None)
    if callable(function):
        return function
    names = [key for key, value in vars(module).items() if isinstance(value, types.FunctionType)]
    where = getattr(module, "__file__", None) or f"the module {module.__name__}"
    hint = f"its functions are {', '.join(names):.400}" if names else ""
    raise ReaderError(field, f"{where} has no function {name}", hint=hint)


def escape_braces(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def open_module(name: str, sample_function: str, size_function: str, dims_function: str) -> Source:
    module = import_module(name)

    def ask(field: str, function_name: str, convert: Callable[[Any, str, str], Any]) -> Any:
        with blame(field, f"{function_name}()"):
            return convert(find_function(module, field, function_name)(), field, f"{function_name}()")

    get_sample = find_function(module, "sample_function", sample_function)
    size = ask("num_samples_function", size_function, to_size)
    dims = ask("sample_dims_function", dims_function, to_dims)
    call = escape_braces(sample_function) + "({})"
    return Source("sample_function", call, lambda index: (get_sample(index), None, None), size, [dims, [], []])


def open_metric(name: str, function_name: str, path: str, rank: str) -> Source:
    evaluate = find_function(import_module(name), "function", function_name)
    call = f"{function_name}({path!r}, {rank})"

    def fetch(_: int) -> list[Any]:
        value = evaluate(path, int(rank))
        with contextlib.suppress(TypeError, ValueError):
            if not isinstance(value, (str, bytes)):
                return [float(value), None, None]
        raise ReaderError("function", f"{call} must return a number, but returned {value!r:.80}")

    return Source("function", escape_braces(call), fetch, 1, [[1], [], []])


def open_pickle(path: str) -> Source:
    field = "dataset_path"
    with blame(field, f"loading {path}"), Path(path).open("rb") as file:
        dataset = pickle.load(file)
    with blame(field, "len(dataset)"):
        size = to_size(len(dataset), field, "len(dataset)")
    with blame(field, "get_sample_dims()"):
        declared = dataset.get_sample_dims()
        values = [getattr(declared, name, None) for name in FIELDS]
        dims = [[] if v is None else to_dims(v, field, f"get_sample_dims().{n}") for n, v in zip(FIELDS, values)]
    if not dims[0]:
        raise ReaderError(field, f"get_sample_dims() is {declared!r:.80}, which has no sample")

    def fetch(index: int) -> list[Any]:
        sample = dataset[index]
        return [getattr(sample, name, None) for name in FIELDS]

    gives_slabs = hasattr(dataset, "num_io_partitions") and len(dims[0]) == VOLUME_RANK
    return Source(field, "dataset[{}]", fetch, size, dims, in_slabs=dataset if gives_slabs else None)


OPENERS: dict[int, Callable[..., Source]] = {
    OPEN_MODULE: open_module,
    OPEN_PICKLE: open_pickle,
    OPEN_METRIC: open_metric,
}


class NotANumberError(Exception):
    pass


def flatten(value: Any) -> Iterator[float]:
    if is_iterable(value):
        for item in value:
            yield from flatten(item)
    elif isinstance(value, complex) or not hasattr(value, "__float__") or isinstance(value, str):
        raise NotANumberError(f"{value!r:.80}")
    else:
        yield float(value)


def to_floats(value: Any, number_type: str, most: int, numpy: Any) -> memoryview:
    """The bytes of `value`'s numbers, row-major. Of a generator, which may be endless, it takes `most` entries."""
    if numpy is not None and hasattr(value, "__array__"):
        value = numpy.asarray(value)
        if value.dtype.kind in "biuf":
            return memoryview(numpy.ascontiguousarray(value, number_type).reshape(-1).view(numpy.uint8))
    items = list(itertools.islice(value, most)) if is_iterable(value) else [value]
    try:
        return memoryview(array(number_type, items)).cast("B")
    except TypeError:
        return memoryview(array(number_type, itertools.islice(flatten(items), most))).cast("B")


class Slab(NamedTuple):
    """One of so many equal parts of a volume's depth."""

    number: int
    parts: int
    holds_responses: bool  # The rank needs no other slab of them.

    def of(self, floats: memoryview, dims: list[int], number_size: int, field: str, what: str) -> bytes | memoryview:
        """The data set may have given this slab, or else the whole volume."""
        channels, size = dims[0], reduce(operator.mul, dims) * number_size // self.parts
        if len(floats) == size:
            return floats
        if len(floats) != size * self.parts:
            count = len(floats) // number_size
            raise ReaderError(field, f"{what} has {count} values, which is neither {dims} nor 1/{self.parts} of that")
        run = size // channels
        starts = ((channel * self.parts + self.number) * run for channel in range(channels))
        return b"".join(floats[start : start + run] for start in starts)


class Worker:
    def __init__(self, channel: Channel, sources: list[Source], numpy: Any) -> None:
        self.channel, self.sources, self.numpy = channel, sources, numpy

    def serve(self) -> NoReturn:
        while True:
            number, slab, slabs, holds_responses, *pairs = array("Q", self.channel.receive()[1])
            try:
                own = Slab(slab, slabs, bool(holds_responses))
                values, warning = self.read(self.sources[number], pairs[0::2], pairs[1::2], own)
            except ReaderError as error:
                flush_output()
                self.channel.send_texts(FAILURE, *error.args)
                continue
            flush_output()
            if warning:
                self.channel.send_texts(WARNING, warning)
            self.channel.send(DONE, values)

    def read(self, source: Source, indices: list[int], seeds: list[int], slab: Slab) -> tuple[bytearray, str]:
        """Returns the samples' fields one after another, and a warning about the first short one."""
        values, warning = bytearray(), ""
        number_size = array(source.number_type).itemsize
        widths = [reduce(operator.mul, dims) if dims else 0 for dims in source.dims]
        for index, seed in zip(indices, seeds):
            call = source.call.format(index)
            with blame(source.field, call):
                fields = self.fetch(source, index, seed, slab)
                for name, value, dims, width in zip(FIELDS, fields, source.dims, widths):
                    if width == 0:
                        continue
                    what = call if source.field == "sample_function" else f"{call}.{name}"
                    floats = self.convert(source, what, value, width)
                    count = len(floats) // number_size
                    if name == "sample" and slab.parts > 1:
                        values += slab.of(floats, dims, number_size, source.field, what)
                        continue
                    if slab.parts > 1 and len(dims) == VOLUME_RANK and count * slab.parts == width:
                        values += self.join_slabs(source, index, seed, slab, name, floats)
                        continue
                    values += floats
                    if count == width:
                        continue
                    found = f"more than {width} values" if count > width else f"{count} value{'s' * (count != 1)}"
                    mismatch = f"{what} has {found}, but its dims {dims} hold {width}"
                    if count > width:
                        raise ReaderError(source.field, mismatch)
                    if name == "label" and count == 1:
                        raise ReaderError(source.field, mismatch, hint="a label is one-hot, not the number of a class")
                    values += bytes(number_size * (width - count))
                    warning = warning or f"{mismatch}; every short sample is padded with zeros"
        return values, warning

    def fetch(self, source: Source, index: int, seed: int, slab: Slab) -> Any:
        if source.in_slabs is not None:
            source.in_slabs.rank, source.in_slabs.num_io_partitions = slab.number, slab.parts
        seed_generators(seed, self.numpy)
        return source.fetch(index)

    def join_slabs(self, source: Source, index: int, seed: int, slab: Slab, name: str, own: memoryview) -> bytes:
        """The whole of a target that the data set gives in slabs too. Those that the rank does not need are zeros."""
        field, what = FIELDS.index(name), f"{source.call.format(index)}.{name}"

        def piece(number: int) -> bytes | memoryview:
            if number == slab.number:
                return own
            if name == "response" and slab.holds_responses:
                return bytes(len(own))
            value = self.fetch(source, index, seed, slab._replace(number=number))[field]
            floats = self.convert(source, what, value, len(own))
            if len(floats) != len(own):
                raise ReaderError(source.field, f"{what} has slabs of different sizes")
            return floats

        pieces, run = [piece(number) for number in range(slab.parts)], len(own) // source.dims[field][0]
        return b"".join(each[start : start + run] for start in range(0, len(own), run) for each in pieces)

    def convert(self, source: Source, what: str, value: Any, width: int) -> memoryview:
        field = source.field
        if value is None:
            raise ReaderError(field, f"{what} must be numbers, but is None or missing")
        try:
            return to_floats(value, source.number_type, width + 1, self.numpy)
        except NotANumberError as error:
            raise ReaderError(field, f"{what} must be numbers, but holds {error}") from None


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()


def run_worker(worker: Worker, crash_log: int) -> NoReturn:
    """Never returns into the code of the first process, nor runs its exit handlers."""
    try:
        faulthandler.enable(crash_log, all_threads=False)
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)  # Its pool of threads does not survive a fork.
        worker.serve()
    except ConnectionError:
        pass  # weft is done.
    except BaseException:
        os.write(crash_log, traceback.format_exc()[-4096:].encode(errors="backslashreplace"))
    finally:
        os._exit(1)


def describe_end(status: int) -> str:
    if os.WIFEXITED(status):
        return f"exited with status {os.WEXITSTATUS(status)}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(os.WTERMSIG(status), 'a signal')}"


def supervise(control: Channel, channels: list[Channel], sources: list[Source], numpy: Any) -> None:
    """Forks a worker for each channel. When one of them ends, for whatever reason, all do, and weft is told why."""
    warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    flush_output()
    gc.freeze()  # Collecting the user's data would make each worker copy its pages.
    crash_logs = {}
    for channel in channels:
        read_end, write_end = os.pipe()
        pid = os.fork()
        if pid == 0:
            for other in [control, *channels]:
                if other is not channel:
                    other.socket.close()
            run_worker(Worker(channel, sources, numpy), write_end)
        os.close(write_end)
        os.set_blocking(read_end, False)
        crash_logs[pid] = read_end
    gc.unfreeze()
    control.send(DONE, b"")

    pid = status = 0
    while pid not in crash_logs:
        pid, status = os.wait()
    crash_log, trace = crash_logs.pop(pid), ""
    with contextlib.suppress(BlockingIOError):
        trace = os.read(crash_log, 1 << 16).decode(errors="replace").replace("\n\n", "\n").strip()
    for pid in crash_logs:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    end = describe_end(status)
    hint = "the machine may be out of memory" if end.endswith("SIGKILL") else ""
    control.send_texts(FAILURE, "", f"a Python worker {end}", trace, hint)
    for channel in channels:
        channel.socket.shutdown(socket.SHUT_RDWR)


def main() -> None:
    module_dir, seed, worker_count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    control, *channels = (Channel(FIRST_DESCRIPTOR + i) for i in range(1 + worker_count))
    # A module that parses its arguments on import must find none.
    sys.argv[:] = [""]
    # Last, as in LBANN, so that no file there hides an installed package.
    sys.path += [str(Path(module_dir).absolute()), str(Path.cwd())]
    sys.meta_path.append(LbannStandIn())
    for name in [name for name in os.environ if name.startswith(LAUNCHER_VARIABLES)]:
        del os.environ[name]
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    faulthandler.enable()
    # A scheduler warns every process of a job, and weft needs samples until it has its checkpoint.
    for warning in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(warning, lambda *_: None)
    numpy = import_numpy()

    sources: list[Source] = []
    while True:
        kind, payload = control.receive()
        if kind == FORK:
            supervise(control, channels, sources, numpy)
            return
        # Data that a module draws as it loads is then the same on every rank.
        seed_generators(seed, numpy)
        try:
            number_type, *arguments = map(os.fsdecode, payload.split(b"\0"))
            source = OPENERS[kind](*arguments)._replace(number_type=number_type)
        except ReaderError as error:
            control.send_texts(FAILURE, *error.args)
            continue
        flush_output()
        numbers = [len(sources), source.size, int(source.in_slabs is not None)]
        for dims in source.dims:
            numbers += [len(dims), *dims]
        sources.append(source)
        control.send(DONE, array("q", numbers).tobytes())


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError):
        main()
