// The collectives of a step, over MPI.

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "base/check.h"
#include "runtime/comm/mpi_state.h"
#include "runtime/comm/waiting.h"

namespace weft::runtime {
namespace {

using ir::DType;
using ir::Opcode;

MPI_Datatype MpiType(DType dtype) {
  const std::array<MPI_Datatype, ir::kDTypeCount> types = {MPI_UINT8_T,  MPI_INT32_T, MPI_INT64_T,
                                                           MPI_UINT16_T, MPI_FLOAT,   MPI_DOUBLE};
  return types[static_cast<int>(dtype)];
}

MPI_Op MpiOperation(ir::Reduction kind) {
  const std::array<MPI_Op, 4> operations = {MPI_SUM, MPI_MAX, MPI_MIN, MPI_PROD};
  return operations[static_cast<int>(kind)];
}

// Posts the requests of one collective.
struct Transfer {
  const Collective& collective;
  const std::byte* from;
  std::byte* to;
  MPI_Comm comm;
  int rank;
  std::vector<MPI_Request>& requests;
  MPI_Datatype type = MpiType(collective.dtype);
  int64_t width = ir::SizeOf(collective.dtype);

  void AllReduce() const {
    InPieces(collective.result_count, [&](size_t start, int count) {
      CheckMpi(MPI_Iallreduce(from == to ? MPI_IN_PLACE : from + start * width, to + start * width, count, type,
                              MpiOperation(collective.attr<ir::AllReduceAttr>().kind), comm, &requests.emplace_back()));
    });
  }

  // Fills the elements from `first` to before `end` of the result with the root's operand.
  void Broadcast(int root, int64_t first, int64_t end) const {
    if (rank == root) std::copy_n(from, (end - first) * width, to + first * width);
    InPieces(end - first, [&](size_t start, int count) {
      CheckMpi(MPI_Ibcast(to + (first + start) * width, count, type, root, comm, &requests.emplace_back()));
    });
  }

  // Sums those elements of the operands into the root's result.
  void Reduce(int root, int64_t first, int64_t end) const {
    InPieces(end - first, [&](size_t start, int count) {
      CheckMpi(MPI_Ireduce(from + (first + start) * width, rank == root ? to + start * width : nullptr, count, type,
                           MPI_SUM, root, comm, &requests.emplace_back()));
    });
  }

  void Regroup(std::vector<int>& counts, std::vector<int>& starts) const {
    const bool gathers = collective.opcode == Opcode::kAllGather;
    const std::vector<int64_t> bounds = collective.BlockBounds();
    if (bounds.back() > kMostElements) {
      for (int root = 0; root + 1 < std::ssize(bounds); ++root)
        gathers ? Broadcast(root, bounds[root], bounds[root + 1]) : Reduce(root, bounds[root], bounds[root + 1]);
      return;
    }
    for (size_t i = 0; i + 1 < bounds.size(); ++i) {
      starts.push_back(static_cast<int>(bounds[i]));
      counts.push_back(static_cast<int>(bounds[i + 1] - bounds[i]));
    }
    MPI_Request* request = &requests.emplace_back();
    CheckMpi(gathers ? MPI_Iallgatherv(from, counts[rank], type, to, counts.data(), starts.data(), type, comm, request)
                     : MPI_Ireduce_scatter(from, to, counts.data(), type, MPI_SUM, comm, request));
  }

  // Messages between two ranks keep their order, so one tag serves all exchanges.
  void Exchange() const {
    constexpr int kTag = 0;
    for (const Collective::Message& message : collective.Receives()) {
      InPieces(message.count, [&](size_t start, int count) {
        CheckMpi(MPI_Irecv(to + (message.first + start) * width, count, type, message.peer, kTag, comm,
                           &requests.emplace_back()));
      });
    }
    for (const Collective::Message& message : collective.Sends()) {
      InPieces(message.count, [&](size_t start, int count) {
        CheckMpi(MPI_Isend(from + (message.first + start) * width, count, type, message.peer, kTag, comm,
                           &requests.emplace_back()));
      });
    }
  }
};

std::vector<Collective::Message> OnePerRank(const ir::Dims& counts) {
  std::vector<Collective::Message> messages;
  int64_t first = 0;
  for (int peer = 0; peer < std::ssize(counts); first += counts[peer++]) {
    if (counts[peer] > 0) messages.push_back({peer, first, counts[peer]});
  }
  return messages;
}

std::vector<Collective::Message> OfOneSize(const ir::Dims& peers, int64_t count, int64_t spacing) {
  std::vector<Collective::Message> messages;
  for (int64_t i = 0; count > 0 && i < std::ssize(peers); ++i)
    messages.push_back({static_cast<int>(peers[i]), i * spacing, count});
  return messages;
}

}  // namespace

ir::Dims Collective::GroupsOf(const ir::Attributes& attributes) {
  if (const auto* all_reduce = attributes.Find<ir::AllReduceAttr>()) return all_reduce->groups;
  const auto* blocks = attributes.Find<ir::BlocksAttr>();
  return blocks != nullptr ? blocks->groups : ir::Dims();
}

std::vector<int64_t> Collective::BlockBounds() const {
  const ir::Dims& sizes = attr<ir::BlocksAttr>().sizes;
  const int64_t rows = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
  const int64_t row = std::max(operand_count, result_count) / std::max<int64_t>(1, rows);
  std::vector<int64_t> bounds = {0};
  for (const int64_t size : sizes) bounds.push_back(bounds.back() + size * row);
  return bounds;
}

std::vector<Collective::Message> Collective::Sends() const {
  if (opcode == Opcode::kAllToAll) return OnePerRank(attr<ir::AllToAllAttr>().sent);
  return OfOneSize(attr<ir::ExchangeAttr>().destinations, operand_count, 0);
}

std::vector<Collective::Message> Collective::Receives() const {
  if (opcode == Opcode::kAllToAll) return OnePerRank(attr<ir::AllToAllAttr>().received);
  return OfOneSize(attr<ir::ExchangeAttr>().sources, operand_count, operand_count);
}

const char* Collective::Description() const {
  switch (opcode) {
    case Opcode::kAllReduce:
      return "an allreduce inside the step";
    case Opcode::kAllGather:
      return "an allgather inside the step";
    case Opcode::kReduceScatter:
      return "a reduce-scatter inside the step";
    case Opcode::kBroadcastFrom:
      return "a broadcast inside the step";
    case Opcode::kReduceTo:
      return "a reduction to one rank inside the step";
    case Opcode::kAllToAll:
      return "an all-to-all inside the step";
    default:
      return "an exchange with its neighbours inside the step";
  }
}

const Communicator& Communicator::Among(const ir::Dims& groups) const {
  if (groups.empty() || !mpi_) return *this;
  std::shared_ptr<Communicator>& group = mpi_->groups[groups];
  if (!group) group = Split(static_cast<int>(groups.at(rank())));
  return *group;
}

int Communicator::Start(const Collective& collective, const void* from, void* to) const {
  const Communicator& ranks = Among(collective.Groups());
  const int ticket = mpi_ ? ++mpi_->next_ticket : 0;
  Mpi::Pending* pending = mpi_ ? &mpi_->pending[ticket] : nullptr;
  if (pending == nullptr || !ranks.mpi_) {
    if (from != to && collective.result_count > 0)
      std::memcpy(to, from, collective.result_count * ir::SizeOf(collective.dtype));
    return ticket;
  }
  const Transfer transfer = {collective,
                             static_cast<const std::byte*>(from),
                             static_cast<std::byte*>(to),
                             ranks.mpi_->comm,
                             ranks.rank(),
                             pending->requests};
  switch (collective.opcode) {
    case Opcode::kAllReduce:
      transfer.AllReduce();
      break;
    case Opcode::kAllGather:
    case Opcode::kReduceScatter:
      transfer.Regroup(pending->counts, pending->starts);
      break;
    case Opcode::kBroadcastFrom:
      transfer.Broadcast(collective.attr<ir::RootAttr>().root, 0, collective.result_count);
      break;
    case Opcode::kReduceTo:
      transfer.Reduce(collective.attr<ir::RootAttr>().root, 0, collective.result_count);
      break;
    default:
      Check(collective.opcode != Opcode::kMix, "a mix was not specialized to its rank");
      transfer.Exchange();
  }
  return ticket;
}

void Communicator::Sum(std::span<double> values, const char* what) const {
  const ir::Attributes sum = ir::AllReduceAttr{};
  Wait(Start({Opcode::kAllReduce, sum, DType::kF64, std::ssize(values), std::ssize(values)}, values.data(),
             values.data()),
       what);
}

void Communicator::Poll() const {
  if (!mpi_) return;
  for (auto& [ticket, pending] : mpi_->pending) {
    int is_done = 0;
    CheckMpi(
        MPI_Testall(static_cast<int>(pending.requests.size()), pending.requests.data(), &is_done, MPI_STATUSES_IGNORE));
  }
}

void Communicator::Wait(int ticket, const char* what) const {
  if (!mpi_) return;
  const Waiting waiting(what);
  std::vector<MPI_Request>& requests = mpi_->pending.at(ticket).requests;
  CheckMpi(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE));
  mpi_->pending.erase(ticket);
  if (mpi_->pending.empty()) mpi_->next_ticket = 0;
}

}  // namespace weft::runtime
