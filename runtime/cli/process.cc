#include "runtime/cli/process.h"

#include <absl/strings/str_cat.h>
#include <mpi.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <thread>

#include "runtime/backends/devices.h"
#include "runtime/comm/errors.h"
#include "runtime/comm/launched.h"

namespace weft::runtime {
namespace {

// Other ranks wait this long so that the first rank's error is printed first. Unlike sleep(), sleep_for is not cut
// short by the SIGTERM of its abort.
constexpr std::chrono::seconds kTimeForFirstRank(5);

}  // namespace

Process::Process() {
  if (!IsLaunchedWithOthers()) return;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  allows_threads_ = provided >= MPI_THREAD_FUNNELED;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  comm_ = MpiComm(MPI_COMM_WORLD);
}

Process::~Process() {
  std::cout.flush();
  if (comm_) MPI_Finalize();
}

void Process::CheckLaunch() const {
  if (!allows_threads_) {
    throw Error({}, "this MPI library allows no threads, which weft computes and reads data with")
        .Hint("use one that provides MPI_THREAD_FUNNELED");
  }
  CheckTaskCount(size_);
}

void Process::Report(const std::exception& exception) const {
  std::cout.flush();
  if (size_ == 1 || dynamic_cast<const SharedError*>(&exception) != nullptr) {
    if (IsFirstRank()) std::cerr << absl::StrCat(AsError(exception).what(), "\n");
    if (!IsGpuAbandoned()) return;
    // Abort, because a normal shutdown could wait forever for the hung GPU.
    if (!IsFirstRank()) std::this_thread::sleep_for(kTimeForFirstRank);
    Abort();
  }
  if (const auto* shared = dynamic_cast<const TrainerError*>(&exception)) {
    if (!shared->is_first_rank()) std::this_thread::sleep_for(kTimeForFirstRank);
    std::cerr << absl::StrCat(shared->what(), "\n");
    Abort();
  }
  std::cerr << absl::StrCat(AsError(exception).Note({}, absl::StrCat("this happened on rank ", rank_)).what(), "\n");
  Abort();
}

void Process::Abort(int status) const {
  // MPI does not promise that this returns or works outside the main thread. A launcher also ends a job that loses a
  // rank.
  constexpr unsigned kSecondsToAbort = 5;
  alarm(kSecondsToAbort);
  if (comm_) MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

}  // namespace weft::runtime
