#include <absl/strings/str_cat.h>

#include "frontend/launcher/dialect.h"

namespace weft::launcher {
namespace {

// Uses the flags of Open MPI's mpiexec.
class MpiexecDialect : public Dialect {
 public:
  MpiexecDialect() : Dialect({.name = "mpiexec", .launcher = {"mpiexec"}, .rank_variable = "OMPI_COMM_WORLD_RANK"}) {}

  Words Header(const Request&, const std::filesystem::path&) const override { return {}; }

  Flags LauncherFlags(const Step& step) const override {
    const int cores = step.placement.cores_per_proc;
    const std::string mapping = absl::StrCat("ppr:", step.placement.procs_per_node, ":node");
    // Always set the binding: by default Open MPI pins each process to one core if there are at most two.
    Flags flags = {{"-n", absl::StrCat(step.placement.procs())},
                   {"--map-by", cores > 0 ? absl::StrCat(mapping, ":PE=", cores) : mapping},
                   {"--bind-to", cores > 0 ? "core" : "none"}};
    // Processes on other nodes do not inherit the environment, so export each variable.
    for (const std::string& variable : step.variables) flags.push_back({"-x", variable});
    return flags;
  }

  // Without a scheduler to assign GPUs, CUDA_VISIBLE_DEVICES limits them.
  std::map<std::string, std::string> DefaultVariables(const Placement& placement) const override {
    if (!placement.gpus_per_node) return {};
    std::string list;
    for (int gpu = 0; gpu < *placement.gpus_per_node; ++gpu) absl::StrAppend(&list, gpu > 0 ? "," : "", gpu);
    return {{"CUDA_VISIBLE_DEVICES", list}};
  }
};

}  // namespace

const Dialect& Mpiexec() {
  static const MpiexecDialect kMpiexec;
  return kMpiexec;
}

}  // namespace weft::launcher
