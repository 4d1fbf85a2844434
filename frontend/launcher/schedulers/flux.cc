#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "frontend/launcher/dialect.h"
#include "frontend/launcher/system.h"

namespace weft::launcher {
namespace {

void AddTerms(Flags& flags, const JobOptions& options) {
  AddIfGiven(flags, "--job-name", options.job_name);
  if (options.time_limit) flags.push_back({absl::StrCat("--time-limit=", options.time_limit->count(), "m")});
  AddIfGiven(flags, "--queue", options.partition);
  AddIfGiven(flags, "--bank", options.account);
  flags.push_back({absl::StrCat("--signal=USR1@", options.warning_time->count(), "s")});
}

// Escapes with backslashes, because Flux reads three quotes in a row as the start of a multi-line string.
std::string Escaped(const std::string& value) {
  std::string text = value.empty() ? "\"\"" : "";
  for (const char c : value) {
    if (absl::ascii_isascii(c) && !IsPlain({&c, 1})) text += '\\';
    text += c;
  }
  return text;
}

class FluxDialect : public Dialect {
 public:
  FluxDialect()
      : Dialect({.name = "Flux",
                 .launcher = {"flux", "run"},
                 .submitter = {"flux", "batch", kScriptName},
                 .allocation_variable = "FLUX_URI",
                 .launcher_allocates = true,
                 .rank_variable = "FLUX_TASK_RANK"}) {}

  Words Header(const Request& request, const std::filesystem::path& work_dir) const override {
    if (!request.options.reservation.empty()) {
      throw Error(request.at, "Flux has no reservations").Hint("name the queue that stands for it as the partition");
    }
    Flags flags = {{absl::StrCat("--nodes=", request.placement.nodes)}, {"--exclusive"}};
    AddTerms(flags, request.options);
    AddIfGiven(flags, "--cwd", work_dir);
    AddIfGiven(flags, "--output", kOutputLog);
    AddIfGiven(flags, "--error", kErrorLog);
    flags.push_back({"--setopt=output.mode=append"});
    return Directives("# flux:", Overridden(flags, request.options.scheduler_args), Escaped);
  }

  Flags LauncherFlags(const Step& step) const override {
    const Placement& placement = step.placement;
    Flags flags = {{absl::StrCat("--nodes=", placement.nodes)},
                   {absl::StrCat("--tasks-per-node=", placement.procs_per_node)},
                   {"--exclusive"}};
    if (placement.gpus_per_node > 0) flags.push_back({absl::StrCat("--gpus-per-node=", *placement.gpus_per_node)});
    if (!placement.cpu_masks.empty()) {
      flags.push_back({"--setopt=cpu-affinity=map:" + absl::StrJoin(placement.cpu_masks, ";")});
    } else if (placement.cores_per_proc > 0) {
      flags.push_back({"--setopt=cpu-affinity=per-task"});
    }
    // By default Flux kills a job soon after its first task exits.
    if (!step.exits_together) flags.push_back({"--setopt=exit-timeout=none"});
    return flags;
  }

  Flags AllocationFlags(const Request& request) const override {
    Flags flags;
    AddTerms(flags, request.options);
    return Overridden(flags, request.options.scheduler_args);
  }

  std::string JobId(const std::string& reply) const override { return std::string(absl::StripAsciiWhitespace(reply)); }
};

}  // namespace

const Dialect& Flux() {
  static const FluxDialect kFlux;
  return kFlux;
}

}  // namespace weft::launcher
