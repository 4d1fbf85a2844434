#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "frontend/launcher/dialect.h"
#include "frontend/launcher/system.h"

namespace weft::launcher {
namespace {

// Slurm runs a batch script under this name. Under any other, the job is not ours to requeue.
constexpr const char* kRequeue = R"(  # A job that was cancelled also ends with 75, and must stay cancelled.
  if ((weft_status == 75)) && [[ ${0##*/} == slurm_script ]]; then
    case $(squeue --noheader --jobs="$SLURM_JOB_ID" --format='%T %r') in
      RUNNING* | *TimeLimit) scontrol requeue "$SLURM_JOB_ID" || true ;;
    esac
  fi
)";

// How long srun waits for the other processes after the first one exits.
constexpr int kSecondsToExit = 20;

Flags CountFlags(const Placement& placement) {
  Flags flags = {{absl::StrCat("--nodes=", placement.nodes)},
                 {absl::StrCat("--ntasks=", placement.procs())},
                 {absl::StrCat("--ntasks-per-node=", placement.procs_per_node)}};
  if (placement.cores_per_proc > 0) {
    flags.push_back({absl::StrCat("--cpus-per-task=", placement.hardware_threads_per_proc)});
  }
  if (placement.gpus_per_node > 0) flags.push_back({absl::StrCat("--gpus-per-node=", *placement.gpus_per_node)});
  return flags;
}

// `recipient` is "B:" for the script, and empty for the tasks.
void AddTerms(Flags& flags, const JobOptions& options, const char* recipient) {
  AddIfGiven(flags, "--job-name", options.job_name);
  if (options.time_limit) {
    const int64_t minutes = options.time_limit->count();
    flags.push_back({absl::StrFormat("--time=%d-%02d:%02d:00", minutes / 1440, minutes / 60 % 24, minutes % 60)});
  }
  AddIfGiven(flags, "--partition", options.partition);
  AddIfGiven(flags, "--account", options.account);
  AddIfGiven(flags, "--reservation", options.reservation);
  flags.push_back({absl::StrCat("--signal=", recipient, "USR1@", options.warning_time->count())});
}

// Slurm expands "%" in a log's whole path, even a relative one's, unless the path has a backslash.
std::string AsPattern(const std::string& path) {
  return absl::StrContains(path, '\\') ? absl::StrReplaceAll(path, {{"\\", "\\\\"}})
                                       : absl::StrReplaceAll(path, {{"%", "%%"}});
}

class SlurmDialect : public Dialect {
 public:
  SlurmDialect()
      : Dialect({.name = "Slurm",
                 .launcher = {"srun"},
                 .submitter = {"sbatch", "--parsable", kScriptName},
                 .allocation_variable = "SLURM_JOB_ID",
                 .launcher_allocates = true,
                 .rank_variable = "SLURM_PROCID",
                 .after_stop = kRequeue}) {}

  Words Header(const Request& request, const std::filesystem::path& work_dir) const override {
    Flags flags = CountFlags(request.placement);
    AddTerms(flags, request.options, "B:");
    flags.push_back({"--requeue"});
    AddIfGiven(flags, "--chdir", work_dir);
    AddIfGiven(flags, "--output", AsPattern(work_dir / kOutputLog));
    AddIfGiven(flags, "--error", AsPattern(work_dir / kErrorLog));
    flags.push_back({"--open-mode=append"});
    return Directives("#SBATCH", Overridden(flags, request.options.scheduler_args), [](const std::string& value) {
      return absl::StrCat("\"", absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
    });
  }

  Flags LauncherFlags(const Step& step) const override {
    const Placement& placement = step.placement;
    Flags flags = CountFlags(placement);
    if (!placement.cpu_masks.empty()) {
      flags.push_back({"--cpu-bind=mask_cpu:" + absl::StrJoin(placement.cpu_masks, ",")});
    } else if (placement.cores_per_proc > 0) {
      flags.push_back({"--cpu-bind=cores"});
    }
    if (step.exits_together) {
      // If srun killed the other tasks when one exits with 75, it would report their status instead of 75.
      flags.push_back({"--kill-on-bad-exit=0"});
      flags.push_back({absl::StrCat("--wait=", kSecondsToExit)});
    }
    return flags;
  }

  Flags AllocationFlags(const Request& request) const override {
    Flags flags;
    AddTerms(flags, request.options, "");
    return Overridden(flags, request.options.scheduler_args);
  }

  // "ID" or "ID;CLUSTER", after whatever the site's filters print.
  std::string JobId(const std::string& reply) const override {
    const Words lines = absl::StrSplit(reply, '\n', absl::SkipWhitespace());
    return lines.empty() ? "" : lines.back().substr(0, lines.back().find(';'));
  }
};

}  // namespace

const Dialect& Slurm() {
  static const SlurmDialect kSlurm;
  return kSlurm;
}

}  // namespace weft::launcher
