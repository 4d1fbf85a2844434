#include <absl/cleanup/cleanup.h>
#include <unistd.h>

#include "compiler/model/compile.h"
#include "proto/experiment_parts.h"
#include "proto/float64.h"
#include "proto/io/load.h"
#include "proto/io/override.h"
#include "runtime/backends/cuda/device/nvrtc.h"
#include "runtime/backends/devices.h"
#include "runtime/cli/arguments.h"
#include "runtime/cli/predict_all.h"
#include "runtime/cli/process.h"
#include "runtime/cli/signals.h"
#include "runtime/cli/spinning.h"
#include "runtime/cli/stand_in_reader.h"
#include "runtime/cli/watchdog.h"
#include "runtime/comm/cores.h"
#include "runtime/training/destinations.h"
#include "runtime/training/loop/train.h"

namespace weft::runtime {
namespace {

using Command = Arguments::Command;

// In each file's name, the number after "trainer" becomes the index.
std::vector<std::filesystem::path> FilesOfTrainer(std::vector<std::filesystem::path> files, int index) {
  constexpr std::string_view kWord = "trainer";
  bool has_own = false;
  for (std::filesystem::path& file : files) {
    std::string name = file.filename();
    if (name.find(kWord) == std::string::npos) continue;
    const size_t number = name.rfind(kWord) + kWord.size();
    file.replace_filename(
        name.replace(number, name.find_first_not_of("0123456789", number) - number, std::to_string(index)));
    has_own = true;
  }
  if (!has_own)
    throw Error({files[0]}, "--generate_multi_proto needs a file for each trainer")
        .Hint("name them like run.trainer0, run.trainer1");
  return files;
}

Experiment Load(const Arguments& arguments, int rank = 0) {
  const std::optional<int> index = arguments.lbann_flags.OwnFileIndex(rank);
  const std::shared_ptr<proto::Document> document =
      proto::ReadFiles(index ? FilesOfTrainer(arguments.files, *index) : arguments.files);
  arguments.lbann_flags.ApplyTo(*document);
  for (const std::string& assignment : arguments.overrides)
    proto::ApplyOverride(assignment, document->root, document->sources);
  if (arguments.asks_for_fp32 && proto::IsFloat64(*document))
    document->notices.emplace_back(
        "notice: --precision=fp32 has no effect on a float64 model; --set model.datatype=FLOAT does");
  const bool only_shows = arguments.command == Command::kCheck || arguments.command == Command::kDraw ||
                          arguments.command == Command::kExport;
  if (only_shows || !arguments.model.input.empty()) AddStandInReader(*document, arguments.model.input);
  return MakeExperiment(document);
}

// `compute_capability` is that of a GPU elsewhere. Otherwise the plan is for the one here, if there is any.
PlanOptions PlanOptionsOf(const Experiment& experiment, const Arguments& arguments,
                          std::optional<int> compute_capability) {
  const Device device = DeviceFor(experiment, arguments.run.device);
  compiler::Target target;
  if (device == Device::kCuda || device == Device::kAuto) {
    if (const std::optional<compiler::Target> local = compute_capability ? std::nullopt : LocalGpu()) target = *local;
    if (device == Device::kCuda || compute_capability) target.backend = compiler::Backend::kCuda;
    target.compute_capability = compute_capability.value_or(target.compute_capability);
  }
  // The reference backend plans no memory, which is what `check` reports.
  if (device == Device::kReference && arguments.command == Command::kPlan)
    target.backend = compiler::Backend::kReference;
  target.precision = compiler::PrecisionFor(experiment, arguments.run.precision);
  target.has_fused_attention = !arguments.run.plain_kernels;
  target.threads =
      arguments.run.threads.value_or(std::max(1, DefaultThreadCount(Communicator(std::nullopt)) / arguments.ranks));
  return {target, TrainerSize(DocumentOf(experiment), 0, arguments.ranks),
          device == Device::kReference ? std::nullopt : arguments.run.memory_limit};
}

// `check` needs no GPU, yet it should not pass in silence what `train` would refuse.
void WarnOfUnusableGpu(const Experiment& experiment, const Arguments& arguments, const compiler::Target& target) {
  const Device device = DeviceFor(experiment, arguments.run.device);
  if (device != Device::kAuto && device != Device::kCuda) return;
  std::optional<std::string> why = target.IsCuda() ? WhyNoKernelsFor(target.compute_capability) : std::nullopt;
  if (!why && !arguments.compute_capability && HasNvidiaGpu()) why = WhyNoCuda();
  if (why)
    std::cerr << "warning: training " << (arguments.compute_capability ? "there" : "here") << " would stop: " << *why
              << "\n";
}

int Launch(const Arguments& arguments, const Process& process) {
  if (process.size() > 1) throw Error({}, "weft launch starts the ranks itself").Hint("run it without a launcher");
  if (arguments.lbann_flags.OwnFileIndex(0))
    throw Error({}, "weft launch takes one experiment for all trainers, so --generate_multi_proto cannot work");
  const auto load = [&](const std::vector<std::string>& overrides) {
    Arguments varied = arguments;
    varied.overrides.insert(varied.overrides.end(), overrides.begin(), overrides.end());
    return Load(varied);
  };
  const auto check = [&](const Experiment& experiment, int ranks, std::optional<int> compute_capability) {
    PlanOptions options = PlanOptionsOf(experiment, arguments, compute_capability);
    options.ranks = TrainerSize(DocumentOf(experiment), 0, ranks);
    // The job prints the same warnings, and nobody asked for the tables.
    const absl::Cleanup restore = [out = std::cout.rdbuf(nullptr), err = std::cerr.rdbuf(nullptr)] {
      std::cout.rdbuf(out);
      std::cerr.rdbuf(err);
    };
    CheckCommand(experiment, options);
  };
  return LaunchCommand(arguments.launch, load, check);
}

// `job` belongs to the caller, so that an error is reported before the job's end can wait for other ranks.
int Run(Arguments arguments, const Process& process, std::optional<Job>& job) {
  const auto start = std::chrono::steady_clock::now();
  const bool runs_steps = arguments.command == Command::kTrain || arguments.command == Command::kBench;
  // A shell under `srun --pty` has the job's task count too, and the other commands need no ranks.
  if (runs_steps || arguments.command == Command::kSelftest) process.CheckLaunch();
  if (arguments.command != Command::kTrain) ReleaseStopSignals();
  if (arguments.command == Command::kLaunch) return Launch(arguments, process);
  // While the first rank predicts, the others have nothing to do but wait.
  const bool is_watched = runs_steps || arguments.command == Command::kSelftest ||
                          (arguments.command == Command::kPredict && process.IsFirstRank());
  const Watchdog watchdog(process, is_watched ? arguments.watchdog_seconds : 0);
  if (arguments.command == Command::kSelftest) {
    arguments.run.comm = process.comm();
    SelftestCommand(arguments.run, arguments.only, arguments.format == PlanFormat::kJson);
    return 0;
  }
  std::optional<Experiment> experiment;
  const Communicator ranks(process.comm());
  bool predicts_together = false;
  ranks.Agree([&] {
    if (!runs_steps && !process.IsFirstRank()) return;
    if (arguments.command == Command::kUpgrade) return UpgradeCommand(arguments.files, arguments.upgrade);
    if (arguments.command == Command::kImport)
      return ImportCommand(arguments.files[0], arguments.import, arguments.model.output);
    experiment = Load(arguments, process.rank());
    if (runs_steps) return;
    for (const std::string& notice : DocumentOf(*experiment).notices) std::cerr << notice << "\n";
    const ModelOptions& model = arguments.model;
    CheckFiles({{model.output, {"-o"}}}, DocumentOf(*experiment), {model.input, model.weights});
    if (arguments.command == Command::kPredict) {
      predicts_together = SplitsPredictions(*experiment, ranks.mesh());
      return predicts_together ? void() : PredictCommand(*experiment, arguments.model, arguments.run);
    }
    if (arguments.command == Command::kExport) return ExportCommand(*experiment, arguments.model, arguments.run);
    if (arguments.command == Command::kDraw) return DrawCommand(*experiment, arguments.model);
    const PlanOptions options = PlanOptionsOf(*experiment, arguments, arguments.compute_capability);
    if (arguments.command == Command::kPlan) return PlanCommand(*experiment, options, arguments.format);
    CheckCommand(*experiment, options);
    WarnOfUnusableGpu(*experiment, arguments, options.target);
  });
  arguments.run.comm = process.comm();
  if (arguments.command == Command::kPredict &&
      ranks.Any(predicts_together, "the allreduce that starts a prediction")) {
    ranks.Agree([&] { experiment = experiment ? *experiment : Load(arguments); });
    PredictCommand(*experiment, arguments.model, arguments.run);
  }
  if (!runs_steps) return 0;

  job.emplace(*experiment, arguments.run, Streams{.progress = isatty(STDERR_FILENO) != 0 ? &std::cerr : nullptr});
  if (arguments.lbann_flags.exits_after_setup()) {
    SetUpTraining(*job);
  } else if (arguments.command == Command::kBench) {
    BenchCommand(*job, start, arguments.format == PlanFormat::kJson, arguments.profiles);
  } else {
    return TrainCommand(*job, arguments.train);
  }
  return 0;
}

int Main(int argc, char* const* argv) {
  RestartWithShortSpinning(argv);
  CatchStopSignals();  // Starting MPI can take long enough to meet one.
  const Process process;
  std::optional<Job> job;
  try {
    const std::variant<Arguments, int> arguments = ParseArguments(argc, argv, process.IsFirstRank());
    if (const int* status = std::get_if<int>(&arguments)) return *status;
    const int status = Run(std::get<Arguments>(arguments), process, job);
    if (!std::cout.flush() && status != kStoppedStatus) throw Error({}, "cannot write to standard output");
    return status;
  } catch (const std::exception& exception) {
    process.Report(exception);
    return 1;
  }
}

}  // namespace
}  // namespace weft::runtime

int main(int argc, char** argv) { return weft::runtime::Main(argc, argv); }  // NOLINT(bugprone-exception-escape)
