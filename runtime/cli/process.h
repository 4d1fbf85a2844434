#pragma once

#include <exception>
#include <optional>
#include <stdexcept>

#include "weft/session.h"

namespace weft::runtime {

// MPI's lifetime in the `weft` command. Outside a launcher it skips MPI_Init, which is most of a small run's time.
class Process {
 public:
  Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  const std::optional<MpiComm>& comm() const { return comm_; }
  int rank() const { return rank_; }
  int size() const { return size_; }
  bool IsFirstRank() const { return rank_ == 0; }

  // Throws if MPI allows no threads, or if the launcher started more tasks than MPI sees: each would train alone.
  void CheckLaunch() const;

  // Prints an error once. If other ranks may not know of it, it ends them all and does not return.
  void Report(const std::exception& exception) const;
  // Ends all ranks with this status. May be called from any thread.
  [[noreturn]] void Abort(int status = 1) const;

 private:
  std::optional<MpiComm> comm_;
  int rank_ = 0, size_ = 1;
  bool allows_threads_ = true;
};

// A mistake on the command line, which ends the program with status 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace weft::runtime
