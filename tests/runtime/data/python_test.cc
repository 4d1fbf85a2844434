// The python and python_dataset readers, with a real Python.

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <set>
#include <thread>

#include "base/files.h"
#include "runtime/data/data.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

using runtime::Data;
using runtime::Split;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Optional;
using ::testing::StartsWith;
using Rows = std::vector<std::vector<float>>;

int System(const std::string& command) {
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

// The first python3 on PATH may lack the NumPy that the distribution's has.
const std::optional<std::string>& PythonWithNumpy() {
  static const auto kPython = []() -> std::optional<std::string> {
    for (const char* python : {"/usr/bin/python3", "python3"}) {
      if (System(absl::StrCat(python, " -c 'import numpy' 2>/dev/null")) == 0) return python;
    }
    return std::nullopt;
  }();
  return kPython;
}

size_t Occurrences(const std::string& text, const std::string& part) {
  return std::vector<std::string>(absl::StrSplit(text, part)).size() - 1;
}

// Each sample's fields, one after another.
Rows ReadPass(const Split& split, int64_t pass = 0, int64_t batch_size = 2) {
  const DataDims& dims = split.dataset->dims();
  const auto width = [](const std::optional<std::vector<int64_t>>& field) {
    size_t count = field ? 1 : 0;
    for (const int64_t dim : field.value_or(std::vector<int64_t>())) count *= dim;
    return count;
  };
  const size_t samples = width(dims.samples), labels = dims.integer_labels ? 1 : width(dims.labels);
  Rows rows(split.indices.size(), std::vector<float>(samples + labels + width(dims.responses), -1));
  const auto stream = split.dataset->Stream(split.Order(pass), split.Draw(pass), batch_size);
  for (const std::span<float> row : rows) {
    EXPECT_TRUE(stream->Next({row.first(samples), row.subspan(samples, labels), row.subspan(samples + labels)}, {}));
  }
  return rows;
}

class PythonReader : public ::testing::Test {
 protected:
  PythonReader() {
    setenv("WEFT_PYTHON", PythonWithNumpy().value_or("python3").c_str(), 1);
    setenv("PYTHONDONTWRITEBYTECODE", "1", 1);  // Tests rewrite a module within a second.
    unsetenv("PYTHONPATH");
  }

  // Four samples of dims [2, 2], unless `code` defines `size` or `dims` again. It starts on line 4.
  void WriteModule(const std::string& code) const {
    folder_.Write("m.py",
                  "import os, random, signal, sys, time\ndef size(): return 4\ndef dims(): return 2, 2\n" + code);
  }

  // The module and the three functions are on its lines 2 to 5.
  std::string Reader(const std::string& role = "train", const std::string& more = "") const {
    return absl::StrCat("reader { name: 'python' role: '", role, "' fraction_of_data_to_use: 1 ", more,
                        "\npython { module_dir: '", folder_ / "", "' module: 'm'\nsample_function: 'get'\n",
                        "num_samples_function: 'size'\nsample_dims_function: 'dims' } }\n");
  }

  static Data Open(const std::string& readers, int workers = 2, uint64_t seed = 42) {
    return runtime::OpenData(Experiment::FromText("data_reader { " + readers + "}", "e"), seed, {workers});
  }

  Rows Read(const std::string& code) const {
    WriteModule(code);
    return ReadPass(*Open(Reader()).training);
  }

  // Pickles `m.Data()` as LBANN's front-end does, and returns its reader.
  std::string PickledReader(const std::string& code) const {
    WriteModule(code);
    folder_.Write("d.pkl", "cm\nData\n)R.");
    return absl::StrCat("reader { name: 'python_dataset' role: 'train' fraction_of_data_to_use: 1\n",
                        "python_dataset { module_dir: '", folder_ / "", "' dataset_path: '", folder_ / "d.pkl",
                        "' prefetch_factor: 3 } }");
  }

  // The files named "pid*" that the module wrote hold processes, which must all end.
  void ExpectProcessesEnd(size_t at_least) const {
    size_t count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(folder_ / "")) {
      const std::string name = entry.path().filename();
      if (!name.starts_with("pid")) continue;
      ++count;
      const auto is_running = [&] {
        std::string state;
        return std::getline(std::ifstream("/proc/" + name.substr(3) + "/stat"), state) &&
               !absl::StrContains(state, ") Z ");
      };
      for (int tries = 0; tries < 3000 && is_running(); ++tries) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
      EXPECT_FALSE(is_running()) << name;
    }
    EXPECT_GE(count, at_least);
  }

  const ScratchFolder& folder() const { return folder_; }

 private:
  ScratchFolder folder_;
};

const std::string kNoteProcess = "def note(pid): open(os.path.dirname(__file__) + f'/pid{pid}', 'w').close()\n";

TEST_F(PythonReader, TakesAnyIterableOfNumbersWithoutNumpy) {
  folder().Write("numpy.py", "raise ImportError");
  setenv("PYTHONPATH", (folder() / "").c_str(), 1);
  const Rows rows = Read(R"(import array, fractions
def size(): return 8.0
def get(i):
    return [[1, 2.0, 3, 4], (x for x in (True, 2, 3, 4)), range(1, 5), bytes([1, 2, 3, 4]), [(1, 2), iter([3, 4])],
            array.array('h', [1, 2, 3, 4]), map(fractions.Fraction, '1234'), array.array('d', [1, 2, 3, 4])][i])");
  EXPECT_EQ(rows, Rows(8, {1, 2, 3, 4}));
}

TEST_F(PythonReader, TakesNumpyArraysOfAnyTypeAndOrder) {
  if (!PythonWithNumpy()) GTEST_SKIP() << "no Python has NumPy";
  const Rows rows = Read(R"(import numpy as np
def size(): return np.int32(7)
def dims(): return np.array([2, 2])
a = np.array([[1, 2], [3, 4]])
def get(i): return [a.astype('f4'), a.astype('>f8'), np.asfortranarray(a), np.arange(4, 0, -1, dtype='u1')[::-1],
                    list(a), a.astype(object), a.flat][i])");
  EXPECT_EQ(rows, Rows(7, {1, 2, 3, 4}));
}

TEST_F(PythonReader, GivesItsDimsAndKeepsTheOrderWithTransformsAndSplits) {
  WriteModule("def size(): return 40\ndef get(i): return [i, 0, 0, -i]");
  const Data data =
      Open(Reader("train", "shuffle: true validation_fraction: 0.25 transforms { scale { scale: 2 } }"), 3);
  EXPECT_THAT(data.training->dataset->dims().samples, Optional(ElementsAre(2, 2)));
  EXPECT_FALSE(data.training->dataset->dims().labels);
  // A pass that is abandoned, or only paused, leaves the others alone.
  std::vector<float> first(4);
  const auto paused = data.training->dataset->Stream(data.training->indices, 0, 4);
  paused->Next({first}, {});
  for (const Split& split : {*data.training, *data.validation}) {
    Rows want;
    for (const int64_t i : split.Order(1))
      want.push_back({2 * static_cast<float>(i), 0, 0, -2 * static_cast<float>(i)});
    EXPECT_EQ(ReadPass(split, 1, 7), want);
  }
  EXPECT_THAT(data.warning->text(), IsEmpty());
}

TEST_F(PythonReader, CarriesSamplesLargerThanASocketsBuffer) {
  const Rows rows = Read("def dims(): return 300000\ndef get(i): return [i] * 300000");
  for (int i = 0; i < 4; ++i) EXPECT_EQ(std::ranges::count(rows[i], i), 300000);
}

TEST_F(PythonReader, PadsShortSamplesAndNamesTheFirst) {
  WriteModule("def get(i): return [7] * (4 - i) if i < 3 else []");
  const Data data = Open(Reader());
  EXPECT_EQ(ReadPass(*data.training), (Rows{{7, 7, 7, 7}, {7, 7, 7, 0}, {7, 7, 0, 0}, {0, 0, 0, 0}}));
  EXPECT_THAT(data.warning->text(), StartsWith("e:3: warning: get(1) has 3 values, but its dims [2, 2] hold 4;"));
}

TEST_F(PythonReader, DrawsDependOnTheSeedPassAndIndexAlone) {
  if (!PythonWithNumpy()) GTEST_SKIP() << "no Python has NumPy";
  WriteModule(R"(at_import = random.random() + hash('a') % 1000
def get(i):
    import numpy as np
    return random.random(), np.random.rand(), np.random.randn(), at_import)");
  const Data data = Open(Reader(), 1);
  const Rows first = ReadPass(*data.training);
  EXPECT_EQ(ReadPass(*Open(Reader(), 3).training, 0, 3), first);
  std::vector<float> alone(4);
  data.training->dataset->Read(2, data.training->Draw(0), {alone});
  EXPECT_EQ(alone, first[2]);

  std::set<float> draws;
  for (const Rows& rows : {first, ReadPass(*data.training, 1), ReadPass(*Open(Reader(), 1, 43).training)}) {
    for (const std::vector<float>& row : rows) draws.insert(row.begin(), row.begin() + 3);
  }
  EXPECT_EQ(draws.size(), 3 * 4 * 3);
}

TEST_F(PythonReader, ImportsAModuleOnceForAllReaders) {
  WriteModule("open(__file__ + '.log', 'a').write('x')\ndef get(i): return [i] * 4");
  const Data data = Open(Reader() + Reader("test"));
  EXPECT_EQ(ReadPass(*data.training), ReadPass(*data.test));
  EXPECT_EQ(ReadFile(folder() / "m.py.log"), "x");
}

// Sample 0 cannot finish until another worker has gone beyond the first mini-batch.
TEST_F(PythonReader, WorkersRunSideBySideAndAhead) {
  const Rows rows = Read(R"(def get(i):
    open(f'{__file__}.{i}', 'w').close()
    for _ in range(3000):
        if i > 0 or os.path.exists(__file__ + '.3'): return [i] * 4
        time.sleep(0.01))");
  EXPECT_THAT(rows[0], Each(0));
}

TEST_F(PythonReader, MistakesInTheModuleAreErrorsAtTheirLine) {
  const std::string get = "def get(i): return [0] * 4\n";
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases = {
      {"import nowhere", {"e:2: error: importing m raised ModuleNotFoundError", "m.py\", line 4", "WEFT_PYTHON"}},
      {"def get(:", {"e:2: error: importing m raised SyntaxError", "m.py\", line 4"}},
      {"import lbann.contrib", {"e:2: ", "lacks LBANN's Python package"}},
      {"os._exit(3)", {"e:2: ", "exited with status 3"}},
      {"def gett(i): pass", {"e:3: ", "m.py has no function get\n", "size, dims, gett"}},
      {get + "def size(): return 0", {"e:4: error: size() must be a positive whole number, but is 0"}},
      {get + "def size(): return 2.5", {"e:4: ", "but is 2.5"}},
      {get + "def size(): return 2**40", {"e:3: ", "1099511627776 samples"}},
      {get + "def dims(): return [2, -1]", {"e:5: error: dims() must be positive whole numbers, but is [2, -1]"}},
      {get + "def dims(): return '4'", {"e:5: ", "but is '4'"}},
      {get + "def dims(): return [2**40] * 2", {"e:3: ", "too large"}},
      {"def get(i): return [1 / (2 - i)] * 4",
       {"e:3: error: get(2) raised ZeroDivisionError: division by zero\n  note: Traceback", "line 4, in get\n"}},
      {"def get(i): sys.exit()", {"e:3: error: get(0) raised SystemExit\n"}},
      {"def get(i): yield 1; raise KeyError('late')", {"e:3: error: get(0) raised KeyError: 'late'"}},
      {"def get(i): pass", {"e:3: error: get(0) must be numbers, but is None"}},
      {"def get(i): return [1, '2']", {"e:3: error: get(0) must be numbers, but holds '2'"}},
      {"def get(i): return {0: 1}", {"e:3: ", "but holds {0: 1}"}},
      {"def get(i): return iter(int, 1)", {"e:3: error: get(0) has more than 4 values, but its dims [2, 2] hold 4"}},
      {"def get(i): os._exit(0)", {"e:3: error: a Python worker exited with status 0"}},
      {"def get(i): os.kill(os.getpid(), signal.SIGKILL)", {"e:3: ", "killed by SIGKILL", "out of memory"}},
      // The worker that has the sample which is wanted next never answers.
      {"def get(i): os.kill(os.getpid(), signal.SIGSEGV) if i else time.sleep(9999)",
       {"e:3: error: a Python worker was killed by SIGSEGV", "line 4 in get"}},
  };
  for (const auto& test : cases) {
    const std::string error = ErrorOf([&] { Read(test.first); });
    EXPECT_THAT(error, StartsWith(test.second[0])) << test.first;
    for (const std::string& part : test.second) EXPECT_THAT(error, HasSubstr(part)) << test.first;
    if (absl::StrContains(error, "Traceback")) {
      EXPECT_THAT(error, Not(HasSubstr("<weft>")));
    }
  }
}

TEST_F(PythonReader, MistakesInTheExperimentAreErrors) {
  EXPECT_EQ(ErrorOf([&] { Open(absl::StrReplaceAll(Reader(), {{"sample_function: 'get'", ""}})); }),
            "e:1: error: the python reader needs python { sample_function }");
  EXPECT_THAT(ErrorOf([&] { Open(Reader()); }), AllOf(HasSubstr("No module named 'm'"), HasSubstr("module_dir")));
  setenv("WEFT_PYTHON", (folder() / "python").c_str(), 1);
  EXPECT_THAT(ErrorOf([&] { Open(Reader()); }), AllOf(StartsWith("e:1: error: the python reader cannot start"),
                                                      HasSubstr("No such file"), HasSubstr("WEFT_PYTHON")));
}

const std::string kDataset = R"(from lbann.util.data import Dataset, Sample, SampleDims
class Data(Dataset):
    def __len__(self): return 2
    def get_sample_dims(self): return SampleDims(sample=[1, 2], label=3, response=[1, 1])
    def __getitem__(self, i): return Sample([[i, 5]], label=[k == i for k in range(3)], response=i + 0.5)
)";

TEST_F(PythonReader, ADatasetGivesSamplesLabelsAndResponses) {
  const Data data = Open(PickledReader(kDataset));
  const DataDims& dims = data.training->dataset->dims();
  EXPECT_THAT(dims.samples, Optional(ElementsAre(1, 2)));
  EXPECT_THAT(dims.labels, Optional(ElementsAre(3)));
  EXPECT_THAT(dims.responses, Optional(ElementsAre(1)));
  EXPECT_EQ(ReadPass(*data.training), (Rows{{0, 5, 1, 0, 0, 0.5}, {1, 5, 0, 1, 0, 1.5}}));
}

TEST_F(PythonReader, ADatasetMayGiveClassNumbers) {
  const auto open = [&](const std::string& code, const std::string& fields) {
    return Open(absl::StrReplaceAll(PickledReader(code), {{"role:", "integer_labels: true " + fields + " role:"}}));
  };
  const std::string numbers =
      absl::StrReplaceAll(kDataset, {{"label=3", "label=1"}, {"[k == i for k in range(3)]", "i + 7"}});
  const Data data = open(numbers, "num_labels: 9");
  EXPECT_THAT(data.training->dataset->dims().labels, Optional(ElementsAre(9)));
  EXPECT_EQ(ReadPass(*data.training), (Rows{{0, 5, 7, 0.5}, {1, 5, 8, 1.5}}));
  EXPECT_THAT(ErrorOf([&] { open(numbers, ""); }), HasSubstr("needs num_labels for its integer_labels"));
  EXPECT_THAT(ErrorOf([&] { open(kDataset, "num_labels: 3"); }),
              HasSubstr("one number for each label, but the data set has 3"));
}

TEST_F(PythonReader, AnInstalledLbannPackageIsUsed) {
  std::filesystem::create_directories(folder() / "lbann/util");
  folder().Write("lbann/util/data.py", "value = 9");
  EXPECT_THAT(Read("from lbann.util.data import value\ndef get(i): return [value] * 4"), Each(Each(9)));
}

TEST_F(PythonReader, MistakesInADatasetAreErrors) {
  const auto error_with = [&](const std::string& from, const std::string& to) {
    return ErrorOf([&] { ReadPass(*Open(PickledReader(absl::StrReplaceAll(kDataset, {{from, to}}))).training); });
  };
  EXPECT_THAT(error_with("[k == i for k in range(3)]", "i"),
              AllOf(StartsWith("e:2: error: dataset[0].label has 1 value, but"), HasSubstr("one-hot")));
  EXPECT_THAT(error_with(", response=i + 0.5", ""), HasSubstr("dataset[0].response must be numbers"));
  EXPECT_THAT(error_with("get_sample_dims", "other"), HasSubstr("no attribute 'get_sample_dims'"));
  EXPECT_THAT(error_with("label=3", "label=0"), HasSubstr("get_sample_dims().label must be positive"));
  EXPECT_THAT(error_with("sample=[1, 2], ", ""),
              AllOf(StartsWith("e:2: error: get_sample_dims() is "), HasSubstr("which has no sample")));

  const std::string reader = PickledReader(kDataset);
  folder().Write("d.pkl", "c__main__\nData\n)R.");
  EXPECT_THAT(ErrorOf([&] { Open(reader); }), HasSubstr("move the class from the main script"));
  folder().Write("d.pkl", "");
  EXPECT_THAT(ErrorOf([&] { Open(reader); }), AllOf(StartsWith("e:2: error: loading "), HasSubstr("EOFError")));
  std::filesystem::remove(folder() / "d.pkl");
  EXPECT_THAT(ErrorOf([&] { Open(reader); }), HasSubstr("No such file"));
}

TEST_F(PythonReader, EndsItsProcessesRunsExitHandlersAndLeavesSignalsAlone) {
  Read(kNoteProcess + R"(import atexit, subprocess
atexit.register(note, os.getpid())
def get(i):
    note(os.getpid())
    note(subprocess.Popen(['sleep', '9999']).pid)
    return [0] * 4)");
  ExpectProcessesEnd(6);
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
  for (const int signal : {SIGCHLD, SIGPIPE, SIGIO, SIGINT, SIGTERM}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    EXPECT_TRUE(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) << signal;
  }
}

// Whole jobs of the `weft` command.
class PythonJob : public PythonReader {
 protected:
  struct Outcome {
    int status;
    std::string out, err;
  };

  // The objective is the mean over the samples of the sum of their entries.
  Outcome Run(int ranks, const std::string& module, const std::string& flags = "") const {
    WriteModule("def size(): return 13\n" + module);
    folder().Write("e", absl::StrCat("data_reader { ", Reader("train", "shuffle: true"), Reader("test"), R"(}
        trainer { mini_batch_size: 4 }
        model { num_epochs: 2 callback { print {} } objective_function { layer_term { layer: "x" } }
                layer { name: "x" input { data_field: "samples" } } })"));
    const std::string launcher = ranks == 1 ? "" : absl::StrCat("'" WEFT_MPIEXEC "' -n ", ranks);
    const int status = System(absl::StrCat("cd '", folder() / "", "' && ", launcher,
                                           " '" WEFT_PROGRAM "' train e --device=cpu ", flags, " >out 2>err"));
    return {status, ReadFile(folder() / "out"), ReadFile(folder() / "err")};
  }
};

TEST_F(PythonJob, TheLogIsTheSameOnAnyRanksWhateverTheModulePrints) {
  const std::string module = R"(print('loading')
def get(i):
    print('chatter')
    os.write(1, b'raw\n')
    return [i, random.randrange(1000) - 500] + [0] * (i != 11) * 2)";
  const Outcome alone = Run(1, module), three = Run(3, module);
  EXPECT_EQ(alone.status, 0) << alone.err;
  EXPECT_EQ(Occurrences(alone.out, "objective function"), 3);
  EXPECT_EQ(three.out, alone.out);
  EXPECT_THAT(alone.out, AllOf(Not(HasSubstr("chatter")), Not(HasSubstr("raw"))));
  for (const Outcome& outcome : {alone, three}) {
    EXPECT_EQ(Occurrences(outcome.err, "chatter"), 3 * 13);
    EXPECT_EQ(Occurrences(outcome.err, "padded with zeros"), 1);
  }
  EXPECT_THAT(Run(2, "def get(i): return [i, 1, 0, 0]").out, HasSubstr("test objective function : 7\n"));
}

TEST_F(PythonJob, AFunctionThatAlwaysRaisesIsReportedOnceBeforeTheFirstStep) {
  const Outcome outcome = Run(3, "def get(i): raise ValueError('no good')");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, IsEmpty());
  EXPECT_EQ(Occurrences(outcome.err, "Traceback"), 1);
}

TEST_F(PythonJob, AnExceptionOnOneRankEndsThemAll) {
  const Outcome outcome = Run(3, kNoteProcess + "def get(i): note(os.getpid()); return [1 / (i - 9)] * 4",
                              "--set 'data_reader.reader[0].shuffle=false'");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("get(9) raised ZeroDivisionError"), HasSubstr("line 6, in get"), HasSubstr("on rank 1")));
  ExpectProcessesEnd(3);
}

TEST_F(PythonJob, NoProcessOutlivesAWeftThatIsKilled) {
  const std::string kill_and_hang = "note(os.getpid()); os.kill(weft, signal.SIGKILL); time.sleep(9999)";
  const std::string start = kNoteProcess + "weft = os.getppid()\n";
  EXPECT_NE(Run(1, start + kill_and_hang).status, 0);
  ExpectProcessesEnd(1);
  EXPECT_NE(Run(1, start + "def get(i): note(os.getppid()); " + kill_and_hang).status, 0);
  ExpectProcessesEnd(3);
}

}  // namespace
}  // namespace weft::testing
