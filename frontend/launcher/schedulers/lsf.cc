#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/spelling.h"
#include "frontend/launcher/dialect.h"
#include "frontend/launcher/system.h"

namespace weft::launcher {
namespace {

// bsub documents no way to escape these, and LSF hands some values to a shell.
constexpr const char* kUnquotable = "\"\\$`";

bool HasAnyOf(const std::string& text, const std::string& characters) {
  return text.find_first_of(characters) != std::string::npos;
}

class LsfDialect : public Dialect {
 public:
  LsfDialect()
      : Dialect({.name = "LSF",
                 .launcher = {"jsrun"},
                 .submitter = {"bsub"},
                 .allocation_variable = "LSB_JOBID",
                 .rank_variable = "JSM_NAMESPACE_RANK"}) {}

  Words Header(const Request& request, const std::filesystem::path& work_dir) const override {
    const JobOptions& options = request.options;
    if (HasAnyOf(options.job_name, "[]")) {
      throw Error(request.at, "LSF would take the job name " + Quoted(options.job_name) + " for an array")
          .Hint("leave out the brackets");
    }
    Flags flags = {{"-nnodes", absl::StrCat(request.placement.nodes)}};
    const auto add = [&](const char* name, const std::string& value) {
      if (!value.empty()) flags.push_back({name, value});
    };
    add("-J", options.job_name);
    if (options.time_limit) {
      add("-W", absl::StrFormat("%d:%02d", options.time_limit->count() / 60, options.time_limit->count() % 60));
    }
    add("-q", options.partition);
    add("-P", options.account);
    add("-U", options.reservation);
    // LSF takes whole minutes, and the warning must come after the job has started.
    const auto warning = std::chrono::ceil<std::chrono::minutes>(*options.warning_time);
    if (!options.time_limit || warning < *options.time_limit) {
      add("-wa", "USR1");
      add("-wt", absl::StrCat(warning.count()));
    }
    // If the path cannot be quoted, omit -cwd: bsub is run in the work directory, so the job starts there anyway.
    if (!HasAnyOf(work_dir, absl::StrCat(kUnquotable, "%"))) add("-cwd", work_dir);
    add("-o", kOutputLog);
    add("-e", kErrorLog);
    return Directives("#BSUB", Overridden(flags, options.scheduler_args), [&](const std::string& value) {
      if (!HasAnyOf(value, kUnquotable)) return absl::StrCat("\"", value, "\"");
      throw Error(request.at, absl::StrCat("a #BSUB line cannot hold ", Quoted(value)))
          .Hint(absl::StrCat("leave out the characters ", kUnquotable));
    });
  }

  // A node is one resource set, so that its processes see all of its GPUs.
  Flags LauncherFlags(const Step& step) const override {
    const Placement& placement = step.placement;
    return {{"--nrs", absl::StrCat(placement.nodes)},
            {"--rs_per_host", "1"},
            {"--tasks_per_rs", absl::StrCat(placement.procs_per_node)},
            {"--launch_distribution", "packed"},
            {"--cpu_per_rs", "ALL_CPUS"},
            {"--gpu_per_rs", placement.gpus_per_node ? absl::StrCat(*placement.gpus_per_node) : "ALL_GPUS"},
            {"--bind", placement.cores_per_proc > 0 ? absl::StrCat("packed:", placement.cores_per_proc) : "rs"}};
  }

  // "Job <ID> is submitted to ..."
  std::string JobId(const std::string& reply) const override {
    const std::string opening = "Job <";
    const size_t found = reply.find(opening);
    if (found == std::string::npos) return "";
    const size_t start = found + opening.size();
    return reply.substr(start, reply.find('>', start) - start);
  }
};

}  // namespace

const Dialect& Lsf() {
  static const LsfDialect kLsf;
  return kLsf;
}

}  // namespace weft::launcher
