#include "runtime/cli/launch_command.h"

#include <absl/strings/str_cat.h>

#include <cstdlib>
#include <iostream>
#include <map>

#include "base/spelling.h"
#include "frontend/launcher/experiment_paths.h"
#include "frontend/launcher/job.h"
#include "frontend/launcher/work_directory.h"
#include "proto/document.h"
#include "runtime/backends/cuda/device/nvrtc.h"
#include "runtime/cli/signals.h"

namespace weft::runtime {
namespace {

namespace fs = std::filesystem;

class Launcher {
 public:
  Launcher(LaunchOptions options, ExperimentLoader load, ExperimentChecker check)
      : options_(std::move(options)), load_(std::move(load)), check_(std::move(check)) {
    // Check in this process rather than in a child, so that errors cite the lines of the user's files.
    checks_ = std::exchange(options_.check_data, false) && options_.executable.empty();
    std::error_code unknown;
    const fs::path self = fs::read_symlink("/proc/self/exe", unknown);
    if (options_.executable.empty() && self.filename() != "weft") options_.executable = self;
  }

  int LaunchOne() const {
    const Experiment experiment = load_({});
    const launcher::Job job = Prepare(experiment, options_);
    Begin(job, experiment);
    return Start(job, {});
  }

  int LaunchSweep(const std::vector<SweepAxis>& axes) const {
    const Sweep sweep = PlanSweep(axes);
    const launcher::Job whole(options_.job, {});
    const fs::path proposed = launcher::ProposeWorkDirectory(options_.job, whole.placement());
    launcher::RefuseOverwriting(options_.job, {kSweepFile}, {});
    const std::vector<Experiment> experiments = LoadRuns(sweep);
    const auto options_of = [&](const fs::path& root, size_t run) {
      LaunchOptions options = options_;
      options.job.work_dir = root / sweep.runs[run].directory;
      // Without --work-dir the sweep gets a new directory, even if `proposed` exists.
      options.job.overwrite |= options_.job.work_dir.empty();
      options.arguments.push_back(absl::StrCat("--results=", kResultsFile));
      return options;
    };
    for (size_t run = 0; run < experiments.size(); ++run) {
      AddResultsFile(Prepare(experiments[run], options_of(proposed, run))).Check(options_.mode);
    }

    Begin(whole, experiments[0]);
    launcher::WorkDirectory root(options_.job, whole.placement(), {});
    root.Write(kSweepFile, ToJson(sweep));
    int status = 0;
    for (size_t run = 0; run < experiments.size(); ++run) {
      if (HasStopSignal()) return kStoppedStatus;
      const launcher::Job job =
          AddResultsFile(launcher::TrainingJob(experiments[run], options_of(root.path(), run), {}));
      if (options_.mode == LaunchMode::kRun) root.Keep();
      // Standard output is for the table.
      const int own = Start(job, {.log = nullptr});
      root.Keep();
      if (own != 0) std::cerr << sweep.runs[run].directory << " ended with status " << own << "\n";
      if (status == 0) status = own;
    }
    if (options_.mode == LaunchMode::kRun) {
      std::cout << TabulateSweep(root.path());
    } else {
      std::cerr << "For the results: weft launch --tabulate " << launcher::ShellWord(root.path().string()) << "\n";
    }
    return status;
  }

 private:
  launcher::Job Prepare(const Experiment& experiment, const LaunchOptions& options) const {
    launcher::Job job = launcher::TrainingJob(experiment, options, {});
    if (const auto why = job.WhyNoGpus(WhyNoKernelsFor);
        why && checks_ && std::ranges::count(options.arguments, "--device=cuda") > 0)
      throw Error({}, *why).Hint("use --device=cpu");
    const std::string gpus = job.placement().gpus_per_node != 0 ? job.site().gpu_architecture : "";
    if (checks_) check_(experiment, job.placement().procs(), launcher::ComputeCapabilityOf(gpus));
    return job;
  }

  // Starts the results file empty, so that a table never shows stale results from an overwritten run.
  static launcher::Job AddResultsFile(launcher::Job job) {
    job.AddFile(kResultsFile, "", {});
    return job;
  }

  std::vector<Experiment> LoadRuns(const Sweep& sweep) const {
    std::vector<Experiment> experiments;
    std::map<fs::path, size_t> writers;
    for (size_t run = 0; run < sweep.runs.size(); ++run) {
      for (const auto& output : launcher::OutputsElsewhere(experiments.emplace_back(load_(sweep.OverridesOf(run))))) {
        if (writers.emplace(output.path, run).first->second == run) continue;
        throw Error(output.position, "the runs of the sweep would all write to " + Quoted(output.path))
            .Hint("use a relative path, which starts at each run's own directory");
      }
    }
    return experiments;
  }

  static void Begin(const launcher::Job& job, const Experiment& experiment) {
    for (const std::string& notice : DocumentOf(experiment).notices) std::cerr << notice << "\n";
    for (const std::string& notice : job.Notices(WhyNoKernelsFor)) std::cerr << notice << "\n";
    // The saved experiment already reflects these variables. Unset them, or they would override it in the job.
    for (const char* variable : {"LBANN_RANDOM_SEED", "LBANN_PROCS_PER_TRAINER"}) unsetenv(variable);
    CatchStopSignals();
  }

  int Start(const launcher::Job& job, const Streams& streams) const {
    const LaunchResult result = job.Launch(options_.mode, streams, HasStopSignal);
    if (options_.mode == LaunchMode::kSubmit) std::cout << "Submitted job " << result.job_id << "\n";
    if (result.status == kStoppedStatus) {
      std::cerr << "To continue, run " << launcher::ShellWord((result.work_dir / launcher::kScriptName).string())
                << "\n";
    }
    return result.status;
  }

  LaunchOptions options_;
  ExperimentLoader load_;
  ExperimentChecker check_;
  bool checks_;
};

}  // namespace

int LaunchCommand(LaunchArguments arguments, const ExperimentLoader& load, const ExperimentChecker& check) {
  if (!arguments.tabulate.empty()) {
    std::cout << TabulateSweep(arguments.tabulate);
    return 0;
  }
  const Launcher launcher(std::move(arguments.options), load, check);
  return arguments.sweep.empty() ? launcher.LaunchOne() : launcher.LaunchSweep(arguments.sweep);
}

}  // namespace weft::runtime
