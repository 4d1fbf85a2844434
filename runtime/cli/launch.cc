#include "runtime/cli/launch.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>

#include "runtime/comm/communicator.h"

namespace weft::runtime {
namespace {

struct TaskCount {
  const char* variable;
  int count;
};

// By the innermost launcher: Open MPI, MPICH and others that speak PMI, srun, jsrun, Flux.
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

Launch::Launch() {
  if (const std::optional<TaskCount> tasks = TasksLaunched(); tasks ? tasks->count <= 1 : !HasRankOnly()) return;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  comm_ = MpiComm(MPI_COMM_WORLD);
}

Launch::~Launch() {
  std::cout.flush();
  if (comm_) MPI_Finalize();
}

void Launch::CheckTaskCount() const {
  const std::optional<TaskCount> tasks = TasksLaunched();
  if (!tasks || tasks->count == size_) return;
  throw SharedError(Error({}, absl::StrCat("the launcher started ", tasks->count, " tasks (", tasks->variable,
                                           "), but MPI sees ", size_))
                        .Hint("use the mpiexec of the MPI that weft was built with, or give srun the right --mpi"));
}

void Launch::Report(const std::exception& exception) const {
  std::cout.flush();
  if (size_ == 1 || dynamic_cast<const SharedError*>(&exception) != nullptr) {
    if (IsFirstRank()) std::cerr << absl::StrCat(AsError(exception).what(), "\n");
    return;
  }
  std::cerr << absl::StrCat(AsError(exception).Note({}, absl::StrCat("this happened on rank ", rank_)).what(), "\n");
  MPI_Abort(MPI_COMM_WORLD, 1);
}

}  // namespace weft::runtime
