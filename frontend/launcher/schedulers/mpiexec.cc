#include <absl/strings/str_cat.h>

#include "frontend/launcher/dialect.h"

namespace weft::launcher {
namespace {

// Open MPI's.
class MpiexecDialect : public Dialect {
 public:
  MpiexecDialect() : Dialect({.name = "mpiexec", .launcher = {"mpiexec"}, .rank_variable = "OMPI_COMM_WORLD_RANK"}) {}

  Words Header(const Request&, const std::filesystem::path&) const override { return {}; }

  Flags LauncherFlags(const Step& step) const override {
    const int cores = step.placement.cores_per_proc;
    const std::string mapping = absl::StrCat("ppr:", step.placement.procs_per_node, ":node");
    // Left to itself, it gives each of one or two processes a single core.
    Flags flags = {{"-n", absl::StrCat(step.placement.procs())},
                   {"--map-by", cores > 0 ? absl::StrCat(mapping, ":PE=", cores) : mapping},
                   {"--bind-to", cores > 0 ? "core" : "none"}};
    // Other nodes inherit nothing.
    for (const std::string& variable : step.variables) flags.push_back({"-x", variable});
    return flags;
  }

  // No scheduler hands out the GPUs.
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
