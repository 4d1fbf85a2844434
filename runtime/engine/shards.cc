#include "runtime/engine/shards.h"

#include <algorithm>

#include "base/check.h"

namespace weft::runtime {

std::vector<double> Stretches::Take(std::span<const double> whole) const {
  Check(std::ssize(whole) == runs * period, "a variable is written with the wrong size");
  std::vector<double> part(size());
  for (int64_t run = 0; run < runs; ++run)
    std::copy_n(whole.begin() + run * period + first, length, part.begin() + run * length);
  return part;
}

Stretches StretchesOf(const Variable& variable, const compiler::Mesh& mesh) {
  const ir::Dims& dims = variable.type.dims;
  const int64_t count = ir::ElementCount(dims);
  if (!variable.layout.IsSharded()) return {1, count, count, 0};
  const int64_t extent = dims[variable.layout.axis];
  const int64_t runs = ir::ElementCount(ir::Pick(dims, ir::AxisRange(0, variable.layout.axis)));
  const int64_t inner = count / runs / extent;
  return {runs, mesh.ShareOf(extent) * inner, extent * inner, mesh.BlockStart(extent) * inner};
}

Variable PartOf(const Variable& variable, const compiler::Mesh& mesh) {
  if (!variable.layout.IsSharded()) return variable;
  Variable part = {variable.name, variable.type, {ir::Distribution::kVarying}};
  int64_t& extent = part.type.dims[variable.layout.axis];
  extent = mesh.ShareOf(extent);
  return part;
}

// Broadcasts one rank's part at a time, to limit the extra memory to one part.
std::vector<double> GatherParts(const Variable& variable, std::span<const double> part, const Communicator& ranks) {
  std::vector<double> whole(ir::ElementCount(variable.type.dims)), block;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    const auto [runs, length, period, first] = StretchesOf(variable, {ranks.size(), rank});
    block.resize(runs * length);
    if (rank == ranks.rank()) std::ranges::copy(part, block.begin());
    ranks.Broadcast(std::as_writable_bytes(std::span(block)), rank, "the broadcast that gathers sharded weights");
    for (int64_t run = 0; run < runs; ++run)
      std::copy_n(block.begin() + run * length, length, whole.begin() + run * period + first);
  }
  return whole;
}

}  // namespace weft::runtime
