#include <absl/strings/str_cat.h>
#include <nccl.h>

#include <array>
#include <cstring>
#include <map>

#include "runtime/backends/cuda/device/libraries.h"
#include "runtime/comm/waiting.h"

namespace weft::runtime {
namespace {

using ir::Opcode;

void CheckNccl(ncclResult_t status) {
  if (status == ncclSuccess) return;
  throw Error({}, absl::StrCat("NCCL failed: ", ncclGetErrorString(status))).Hint("NCCL_DEBUG=WARN makes it say more");
}

ncclDataType_t NcclType(ir::DType dtype) {
  constexpr std::array<ncclDataType_t, ir::kDTypeCount> kTypes = {ncclUint8,    ncclInt32, ncclInt64,
                                                                  ncclBfloat16, ncclFloat, ncclDouble};
  return kTypes[static_cast<int>(dtype)];
}

ncclRedOp_t NcclOperation(ir::Reduction kind) {
  constexpr std::array kOperations = {ncclSum, ncclMax, ncclMin, ncclProd};
  return kOperations[static_cast<int>(kind)];
}

// Groups NCCL calls so that they progress together, and none deadlocks waiting for a later one.
void InOneGroup(absl::FunctionRef<void()> enqueue) {
  CheckNccl(ncclGroupStart());
  try {
    enqueue();
  } catch (...) {
    ncclGroupEnd();
    throw;
  }
  CheckNccl(ncclGroupEnd());
}

// Abort while an exception unwinds: ncclCommDestroy would wait for ranks that may never arrive.
void Close(ncclComm_t comm) { (std::uncaught_exceptions() > 0 ? ncclCommAbort : ncclCommDestroy)(comm); }

using Comm = Owned<ncclComm_t, Close>;

Comm Open(const Communicator& ranks) {
  ncclUniqueId id{};
  ranks.Agree([&] {
    if (ranks.rank() == 0) CheckNccl(ncclGetUniqueId(&id));
  });
  std::memcpy(&id, ranks.AllGather(std::string(id.internal, sizeof id))[0].data(), sizeof id);
  const Waiting waiting("the start of NCCL");
  return Create<Comm>(CheckNccl, ncclCommInitRank, ranks.size(), id, ranks.rank());
}

class Nccl final : public CollectiveLibrary {
 public:
  Nccl(cudaStream_t stream, const Communicator& communicator)
      : stream_(stream), communicator_(communicator), all_(Open(communicator)) {}

  void Connect(const compiler::Plan& plan) override {
    compiler::ForEachLeaf(plan.steps, [&](const compiler::Step& step) {
      if (!step.IsCollective()) return;
      const ir::Dims groups = Collective::GroupsOf(std::get<compiler::Call>(step.work).attributes);
      if (!groups.empty() && !groups_.contains(groups)) groups_[groups] = Open(communicator_.Among(groups));
    });
  }

  void Enqueue(const Collective& collective, const std::byte* from, std::byte* to) const override {
    const ncclDataType_t type = NcclType(collective.dtype);
    const int64_t count = collective.result_count;
    switch (collective.opcode) {
      case Opcode::kAllReduce: {
        const ncclRedOp_t operation = NcclOperation(collective.attr<ir::AllReduceAttr>().kind);
        return CheckNccl(ncclAllReduce(from, to, count, type, operation, CommOf(collective), stream_));
      }
      case Opcode::kBroadcastFrom:
        return CheckNccl(
            ncclBroadcast(from, to, count, type, collective.attr<ir::RootAttr>().root, all_.get(), stream_));
      case Opcode::kReduceTo:
        return CheckNccl(
            ncclReduce(from, to, count, type, ncclSum, collective.attr<ir::RootAttr>().root, all_.get(), stream_));
      case Opcode::kAllToAll:
      case Opcode::kExchange:
        return Exchange(collective, from, to);
      default:
        return Regroup(collective, from, to);
    }
  }

 private:
  ncclComm_t CommOf(const Collective& collective) const {
    const ir::Dims groups = collective.Groups();
    return (groups.empty() ? all_ : groups_.at(groups)).get();
  }

  // NCCL's own allgather and reduce-scatter need blocks of one size. Otherwise each block has a call of its own.
  void Regroup(const Collective& collective, const std::byte* from, std::byte* to) const {
    const bool gathers = collective.opcode == Opcode::kAllGather;
    const ncclDataType_t type = NcclType(collective.dtype);
    ncclComm_t comm = CommOf(collective);
    const ir::Dims& sizes = collective.attr<ir::BlocksAttr>().sizes;
    const std::vector<int64_t> bounds = collective.BlockBounds();
    if (std::ranges::count(sizes, sizes[0]) == std::ssize(sizes)) {
      return CheckNccl(gathers ? ncclAllGather(from, to, bounds[1], type, comm, stream_)
                               : ncclReduceScatter(from, to, bounds[1], type, ncclSum, comm, stream_));
    }
    InOneGroup([&] {
      for (int root = 0; root < std::ssize(sizes); ++root) {
        const int64_t count = bounds[root + 1] - bounds[root], offset = bounds[root] * ir::SizeOf(collective.dtype);
        if (count == 0) continue;
        CheckNccl(gathers ? ncclBroadcast(from, to + offset, count, type, root, comm, stream_)
                          : ncclReduce(from + offset, to, count, type, ncclSum, root, comm, stream_));
      }
    });
  }

  void Exchange(const Collective& collective, const std::byte* from, std::byte* to) const {
    const ncclDataType_t type = NcclType(collective.dtype);
    const int64_t width = ir::SizeOf(collective.dtype);
    InOneGroup([&] {
      for (const auto& [peer, first, count] : collective.Sends())
        CheckNccl(ncclSend(from + first * width, count, type, peer, all_.get(), stream_));
      for (const auto& [peer, first, count] : collective.Receives())
        CheckNccl(ncclRecv(to + first * width, count, type, peer, all_.get(), stream_));
    });
  }

  cudaStream_t stream_;
  const Communicator& communicator_;
  Comm all_;
  std::map<ir::Dims, Comm> groups_;
};

}  // namespace

std::unique_ptr<CollectiveLibrary> OpenNccl(cudaStream_t stream, const Communicator& communicator) {
  return std::make_unique<Nccl>(stream, communicator);
}

}  // namespace weft::runtime
