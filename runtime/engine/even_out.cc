#include "runtime/engine/even_out.h"

#include <absl/strings/str_cat.h>

#include <numeric>

#include "base/dims.h"
#include "runtime/engine/engine.h"

namespace weft::runtime {
namespace {

constexpr std::array kFieldNames = {"samples", "labels", "responses", "lengths"};

// Counts the samples to send and to receive. Each rank's surplus goes to the first ranks that have too few.
ir::AllToAllAttr PlanMoves(const std::vector<double>& counts, int64_t total, const compiler::Mesh& mesh) {
  std::vector<int64_t> surplus(mesh.ranks);
  for (int rank = 0; rank < mesh.ranks; ++rank)
    surplus[rank] = static_cast<int64_t>(counts[rank]) - mesh.ShareOf(total, rank);
  ir::AllToAllAttr moves = {ir::Dims(mesh.ranks), ir::Dims(mesh.ranks)};
  for (int giver = 0, taker = 0; giver < mesh.ranks; ++giver) {
    while (surplus[giver] > 0) {
      while (surplus[taker] >= 0) ++taker;
      const int64_t moved = std::min(surplus[giver], -surplus[taker]);
      if (giver == mesh.rank) moves.sent[taker] = moved;
      if (taker == mesh.rank) moves.received[giver] = moved;
      surplus[giver] -= moved;
      surplus[taker] += moved;
    }
  }
  return moves;
}

}  // namespace

EvenBatch EvenOut(const OwnSamples& own, const DataDims& dims, const Communicator& ranks) {
  const auto width_of = [stored = StoredDims(dims)](const char* field) {
    return EntryCount(compiler::DimsOfField(stored, field));
  };
  ranks.Agree([&] {
    for (const char* field : kFieldNames) {
      if (own.count >= 0 && std::ssize(FieldOf(own, field)) == own.count * width_of(field)) continue;
      throw Error({}, absl::StrCat(own.count, " samples need ", own.count * width_of(field), " values of ", field,
                                   ", but got ", FieldOf(own, field).size()));
    }
  });
  std::vector<double> counts(ranks.size());
  counts[ranks.rank()] = static_cast<double>(own.count);
  ranks.Sum(counts, "the allreduce of the ranks' numbers of samples");
  EvenBatch even;
  even.size = static_cast<int64_t>(std::reduce(counts.begin(), counts.end()));
  const ir::AllToAllAttr moves = PlanMoves(counts, even.size, ranks.mesh());
  const int64_t share = ranks.mesh().ShareOf(even.size), kept = std::min(share, own.count);
  for (const char* field : kFieldNames) {
    const int64_t width = width_of(field);
    const std::span<const float> given = FieldOf(own, field);
    std::vector<float>& values = FieldOf(even, field);
    values.assign(given.begin(), given.begin() + kept * width);
    values.resize(share * width);
    ir::AllToAllAttr entries = moves;
    for (int rank = 0; rank < ranks.size(); ++rank) entries.sent[rank] *= width, entries.received[rank] *= width;
    ranks.Run({ir::Opcode::kAllToAll, entries, ir::DType::kF32, (own.count - kept) * width, (share - kept) * width},
              given.data() + kept * width, values.data() + kept * width);
  }
  return even;
}

}  // namespace weft::runtime
