#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "weft/experiment.h"
#include "weft/train.h"

namespace weft {

namespace launcher {
class Job;
}

/// `kAuto` picks the current allocation's scheduler, else the site's, else the first one installed.
enum class Scheduler { kAuto, kSlurm, kLsf, kFlux, kMpiexec };

enum class LaunchMode {
  kRun,        ///< Runs the script now, in the present allocation if there is one, and waits for it.
  kSubmit,     ///< Queues it as a batch job.
  kSetupOnly,  ///< Only writes the work directory.
};

/// Where a job runs, and what it asks of the scheduler. What is left out comes from the site's profile.
struct JobOptions {
  /// By default a new, timestamped one in `WEFT_EXPERIMENT_DIR`, `LBANN_EXPERIMENT_DIR` or the current directory.
  std::filesystem::path work_dir{};
  bool overwrite = false;  ///< Replaces the script and the files of an earlier job there. Its logs and outputs stay.
  Scheduler scheduler = Scheduler::kAuto;
  std::string site{};  ///< A profile's name or file, or "none". By default `WEFT_SITE`, else by the host's name.
  int nodes = 1;
  std::optional<int> procs_per_node{};  ///< By default one for each GPU, else for each NUMA domain.
  std::optional<int> gpus_per_node{};
  std::optional<int> cores_per_proc{};
  std::optional<std::chrono::minutes> time_limit{};
  /// How long before its time limit the job is told to checkpoint. By default 5 minutes, or a quarter of a short limit.
  std::optional<std::chrono::seconds> warning_time{};
  std::string job_name = "weft";
  std::string partition{}, account{}, reservation{};
  std::vector<std::string> scheduler_args{};  ///< For `sbatch`, `bsub` or `flux batch`; one word each.
  std::vector<std::string> launcher_args{};   ///< For `srun`, `jsrun`, `flux run` or `mpiexec`; one word each.
  std::map<std::string, std::string> environment{};
  std::vector<std::string> launcher{};  ///< A command that takes the place, and the flags, of `srun` or the like.
};

struct CommandOptions {
  std::filesystem::path directory{};  ///< Where the command runs, if not in the work directory; relative to that.
  std::map<std::string, std::string> environment{};  ///< On top of the job's.
};

/// Options that are left unset take the job's values.
struct ParallelCommandOptions {
  std::filesystem::path directory{};
  std::map<std::string, std::string> environment{};
  std::optional<int> nodes{}, procs_per_node{}, gpus_per_node{}, cores_per_proc{};
  std::optional<std::vector<std::string>> launcher_args{};
  /// Whether all processes exit together, as in MPI. Slurm then kills the rest soon after one exits, to avoid hangs.
  bool exits_together = false;
};

struct LaunchResult {
  int status = 0;  ///< Of a script that was run: 75 if it was stopped and can continue, 128 + N if signal N ended it.
  std::filesystem::path work_dir{};
  std::string job_id{};  ///< Of a job that was submitted.
};

/// A job script under construction. Its commands run in order, until one fails. Each word of a command reaches the
/// program as it is, with no expansion by the shell. Nothing is written before `Launch`.
class BatchScript {
 public:
  explicit BatchScript(const JobOptions& options = {}, std::source_location at = std::source_location::current());
  BatchScript(BatchScript&&) noexcept;
  BatchScript& operator=(BatchScript&&) noexcept;
  ~BatchScript();

  /// Runs once, on the node that runs the script.
  void AddCommand(const std::vector<std::string>& words, const CommandOptions& options = {},
                  std::source_location at = std::source_location::current());
  /// Runs in each process of the job.
  void AddParallelCommand(const std::vector<std::string>& words, const ParallelCommandOptions& options = {},
                          std::source_location at = std::source_location::current());
  /// Goes into the script unquoted, for what needs the shell itself: "module load cuda".
  void AddShellCode(const std::string& code);
  /// Adds a file to the work directory, beside the script.
  void AddFile(const std::string& name, std::string content, std::source_location at = std::source_location::current());

  /// Writes the work directory and starts the job. What a script prints is appended to `out.log` and `err.log` there
  /// and, in `kRun`, copied to the streams. Throws `Error`, with the disk as it was, if the job cannot be started.
  LaunchResult Launch(LaunchMode mode = LaunchMode::kRun, const Streams& streams = {}) const;

 private:
  std::unique_ptr<launcher::Job> job_;
};

struct LaunchOptions {
  JobOptions job{};
  LaunchMode mode = LaunchMode::kRun;
  std::string prototext_file_name = "experiment.prototext";
  std::optional<int> procs_per_trainer{};
  /// The training program, which must take LBANN's flags. By default the `weft` beside the running program, else the
  /// one on `PATH`.
  std::filesystem::path executable{};
  std::vector<std::string> arguments{};  ///< For the executable, which runs in the work directory.
  bool check_data = true;  ///< Has the default executable open the data first. Clear it if only the nodes can.
  bool nsys = false;       ///< Profiles each process with Nsight Systems.
  std::string nsys_output = "profile";  ///< How its reports' names begin.
};

/// Trains the experiment as a job. Relative paths that it reads start at the current directory, and those that it
/// writes at the work directory. Needs only `weft::frontend`. Throws as `BatchScript::Launch` does.
LaunchResult Run(const Experiment& experiment, const LaunchOptions& options = {}, const Streams& streams = {},
                 std::source_location at = std::source_location::current());

}  // namespace weft
