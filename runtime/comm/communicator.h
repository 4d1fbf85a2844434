#pragma once

#include <absl/functional/function_ref.h>

#include <memory>

#include "compiler/ir/type.h"
#include "compiler/request.h"
#include "weft/error.h"
#include "weft/session.h"

namespace weft::runtime {

// An error that every rank throws at the same point, so that none is left waiting.
class SharedError : public Error {
 public:
  explicit SharedError(const Error& error) : Error(error) {}
};

// The ranks of one trainer. With one rank it makes no MPI call. Every method that communicates is collective.
class Communicator {
 public:
  // Works on a duplicate, so that the caller's own messages are safe.
  explicit Communicator(const std::optional<MpiComm>& comm);
  ~Communicator();

  int rank() const { return mesh_.rank; }
  int size() const { return mesh_.ranks; }
  const compiler::Mesh& mesh() const { return mesh_; }
  // The ranks that share this one's memory, ascending.
  const std::vector<int>& node_ranks() const { return node_ranks_; }

  // By rank.
  std::vector<std::string> AllGather(const std::string& text) const;

  // Starts a sum over the ranks, in place if `from` is `to`. Returns a ticket for `Wait`.
  int StartSum(const void* from, void* to, int64_t count, ir::DType dtype) const;
  // Lets the sums that were started advance: MPI moves data only while it is being called.
  void Poll() const;
  // A ticket is valid until it has been waited for.
  void Wait(int ticket) const;
  void Sum(std::span<double> values) const {
    Wait(StartSum(values.data(), values.data(), std::ssize(values), ir::DType::kF64));
  }

  // Runs `work`, which must not communicate. If it throws on any rank, all throw the first such rank's error.
  void Agree(absl::FunctionRef<void()> work) const;

 private:
  struct Mpi;

  std::unique_ptr<Mpi> mpi_;
  compiler::Mesh mesh_;
  std::vector<int> node_ranks_ = {0};
};

// Anything that was thrown, as a message for the user.
Error AsError(const std::exception& exception);

}  // namespace weft::runtime
