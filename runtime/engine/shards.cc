#include "runtime/engine/shards.h"

#include "base/block.h"
#include "base/check.h"
#include "compiler/ir/tiling.h"

namespace weft::runtime {

Block OwnBlock(const Variable& variable, const compiler::Mesh& mesh) {
  return compiler::Tiling(mesh, variable.type.dims, variable.layout).BlockOf(mesh.rank);
}

std::vector<double> TakeOwn(const Block& own, std::span<const double> whole) {
  Check(std::ssize(whole) == EntryCount(WholeBlock(own.whole)), "a variable is written with the wrong size");
  std::vector<double> part(EntryCount(own));
  TakeBlock(own, whole.data(), part.data());
  return part;
}

Variable PartOf(const Variable& variable, const compiler::Mesh& mesh) {
  if (!variable.layout.IsSharded()) return variable;
  const ir::Dims dims = compiler::Tiling(mesh, variable.type.dims, variable.layout).LocalDims();
  return {variable.name, {variable.type.dtype, dims}, ir::Distribution::kVarying};
}

// Broadcasts one rank's part at a time, to limit the extra memory to one part.
std::vector<double> GatherParts(const Variable& variable, std::span<const double> part, const compiler::Mesh& mesh,
                                const Communicator& ranks) {
  const compiler::Tiling tiling(mesh, variable.type.dims, variable.layout);
  std::vector<double> whole(ir::ElementCount(variable.type.dims)), entries;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (!tiling.IsFirstCopy(rank)) continue;
    const Block block = tiling.BlockOf(rank);
    entries.resize(EntryCount(block));
    if (rank == ranks.rank()) std::ranges::copy(part, entries.begin());
    ranks.Broadcast(std::as_writable_bytes(std::span(entries)), rank, "the broadcast that gathers sharded weights");
    PutBlock(block, entries.data(), whole.data());
  }
  return whole;
}

}  // namespace weft::runtime
