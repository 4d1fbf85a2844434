"""Measures what a `Session` step costs from Python beyond its cost from C++, and fails if that exceeds 20 microseconds.

Both run the same small perceptron on one CPU thread, in alternating rounds. The figure is the difference between the
median rounds, which are short so that few of them are interrupted by other processes.

Usage: PYTHONPATH=build/python build/interop/bin/python bench/session_step.py [build/bin/bench_session_step]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import lbann
import weft

BATCH_SIZE, FEATURES, STEPS, ROUNDS = 32, 16, 50, 1001
MOST_MICROSECONDS = 20


def perceptron() -> weft.Experiment:
    hidden = lbann.Relu(lbann.FullyConnected(lbann.Input(data_field="samples"), num_neurons=32))
    loss = lbann.MeanSquaredError(lbann.FullyConnected(hidden, num_neurons=1), lbann.Input(data_field="responses"))
    model = lbann.Model(1, layers=loss, objective_function=loss)
    return lbann.proto.experiment(model=model, optimizer=lbann.SGD(learn_rate=1e-4))


def time_python(session: weft.Session) -> float:
    samples, responses = np.full((BATCH_SIZE, FEATURES), 0.5, np.float32), np.ones((BATCH_SIZE, 1), np.float32)
    start = time.perf_counter()
    for _ in range(STEPS):
        session.step(samples, responses=responses)
    return time.perf_counter() - start


def main() -> None:
    program = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1] / "build/bin/bench_session_step"
    experiment = perceptron()
    session = weft.Session(experiment, weft.Dims(FEATURES, responses=1), device="cpu", threads=1)
    cpp_rounds, python_rounds = [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "perceptron.prototext")
        experiment.save(path)
        command = [str(word) for word in (program, path, BATCH_SIZE, FEATURES, STEPS)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cpp:
            assert cpp.stdin and cpp.stdout
            for _ in range(ROUNDS):
                print(file=cpp.stdin, flush=True)
                cpp_rounds.append(float(cpp.stdout.readline()))
                python_rounds.append(time_python(session))

    from_cpp, from_python = (statistics.median(rounds) / STEPS * 1e6 for rounds in (cpp_rounds, python_rounds))
    print(f"C++ {from_cpp:.1f} us, Python {from_python:.1f} us: {from_python - from_cpp:.1f} us more")
    if from_python - from_cpp > MOST_MICROSECONDS:
        sys.exit(f"a step from Python should cost at most {MOST_MICROSECONDS} us more")


if __name__ == "__main__":
    main()
