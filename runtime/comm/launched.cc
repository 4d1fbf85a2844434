#include "runtime/comm/launched.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>

#include "runtime/comm/errors.h"

namespace weft::runtime {
namespace {

struct TaskCount {
  const char* variable;
  int count;
};

// Reads the variables of Open MPI, PMI (MPICH), srun, jsrun and Flux, innermost launcher first.
std::optional<TaskCount> TasksLaunched() {
  for (const char* variable :
       {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "JSM_NAMESPACE_SIZE", "FLUX_JOB_SIZE"}) {
    const char* value = std::getenv(variable);
    if (int count = 0; value != nullptr && absl::SimpleAtoi(value, &count)) return TaskCount{variable, count};
  }
  return std::nullopt;
}

// These launchers name a rank but no count.
bool HasRankOnly() {
  return std::ranges::any_of(std::array{"PMIX_RANK", "PMI_RANK", "PALS_RANKID"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

bool IsLaunchedWithOthers() {
  const std::optional<TaskCount> tasks = TasksLaunched();
  return tasks ? tasks->count > 1 : HasRankOnly();
}

void CheckTaskCount(int ranks) {
  const std::optional<TaskCount> tasks = TasksLaunched();
  if (!tasks || tasks->count == ranks) return;
  throw SharedError(Error({}, absl::StrCat("the launcher started ", tasks->count, " tasks (", tasks->variable,
                                           "), but MPI sees ", ranks))
                        .Hint("use the mpiexec of the MPI that weft was built with, or give srun the right --mpi"));
}

}  // namespace weft::runtime
