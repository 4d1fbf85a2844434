#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <memory>

#include "compiler/ir/mesh.h"
#include "runtime/comm/collective.h"
#include "runtime/comm/errors.h"
#include "weft/session.h"

namespace weft::runtime {

// The ranks of one trainer, or of all. With one rank it makes no MPI call. Every method that communicates is
// collective, and its `what` is the literal by which the watchdog names it.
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

  // This rank's index among all ranks on its node, including those outside this communicator.
  int place_on_node() const { return place_on_node_; }

  // The ranks that give the same `group`, in their present order.
  std::shared_ptr<Communicator> Split(int group) const;
  // This rank's group, as in `ir::AllReduceAttr`. It is split off when it is first asked for, and then kept.
  const Communicator& Among(const ir::Dims& groups) const;

  // Returns every rank's text, indexed by rank.
  std::vector<std::string> AllGather(const std::string& text, const char* what = "an allgather") const;
  // The size must be the same on all ranks.
  void Broadcast(std::span<std::byte> bytes, int root, const char* what) const;
  // Sends `bytes` to each of `receivers`, and returns what `sender` sends, if there is one. Only those take part.
  std::string Pass(const std::string& bytes, const std::vector<int>& receivers, std::optional<int> sender,
                   const char* what) const;

  // Returns a ticket for `Wait`. Only an allreduce may work in place.
  int Start(const Collective& collective, const void* from, void* to) const;
  // Lets the collectives that were started advance: MPI moves data only while it is being called.
  void Poll() const;
  // A ticket is valid until it has been waited for.
  void Wait(int ticket, const char* what) const;
  void Run(const Collective& collective, const void* from, void* to) const {
    Wait(Start(collective, from, to), collective.Description());
  }
  void Sum(std::span<double> values, const char* what = "an allreduce") const;

  bool Any(bool own, const char* what) const {
    std::array votes = {own ? 1.0 : 0.0};
    Sum(votes, what);
    return votes[0] > 0;
  }

  // Runs `work`, which must not communicate. If it throws on any rank, all throw the first such rank's error.
  void Agree(absl::FunctionRef<void()> work, const char* what = "the allgather of errors") const;
  // Likewise, but only the first rank runs it.
  void OnFirstRank(absl::FunctionRef<void()> work, const char* what) const;
  // As `OnFirstRank`, and gives all ranks the text that `work` returns.
  std::string FromFirstRank(absl::FunctionRef<std::string()> work, const char* what) const {
    std::string text;
    OnFirstRank([&] { text = work(); }, what);
    return AllGather(text, what)[0];
  }

 private:
  struct Mpi;

  std::unique_ptr<Mpi> mpi_;
  compiler::Mesh mesh_;
  std::vector<int> node_ranks_ = {0};
  int place_on_node_ = 0;
};

}  // namespace weft::runtime
