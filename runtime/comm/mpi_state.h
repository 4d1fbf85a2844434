#pragma once

#include <mpi.h>

#include <map>

#include "runtime/comm/communicator.h"

// What the parts of `Communicator` share.
namespace weft::runtime {

inline constexpr int64_t kMostElements = int64_t{1} << 28;  // MPI's counts are `int`s.

void CheckMpi(int status);

// Calls `use` with the start and the length of pieces that MPI can count.
void InPieces(size_t count, absl::FunctionRef<void(size_t, int)> use);

struct Communicator::Mpi {
  struct Pending {
    std::vector<MPI_Request> requests;
    std::vector<int> counts, starts;  // Must outlive the non-blocking call.
  };

  MPI_Comm comm = MPI_COMM_NULL;
  std::map<int, Pending> pending;
  int next_ticket = 0;
  std::map<ir::Dims, std::shared_ptr<Communicator>> groups;
};

}  // namespace weft::runtime
