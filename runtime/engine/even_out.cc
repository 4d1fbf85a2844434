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

template <class Number>
EvenBatch<Number> EvenOut(const OwnSamples& own, const DataDims& dims, const Communicator& ranks) {
  const auto width_of = [stored = StoredDims(dims)](const char* field) {
    return EntryCount(compiler::DimsOfField(stored, field));
  };
  ranks.Agree([&] {
    for (const char* field : kFieldNames) {
      WithField(own, field, [&](auto values) {
        if (own.count >= 0 && std::ssize(values) == own.count * width_of(field)) return;
        throw Error({}, absl::StrCat(own.count, " samples need ", own.count * width_of(field), " values of ", field,
                                     ", but got ", values.size()));
      });
    }
  });
  std::vector<double> counts(ranks.size());
  counts[ranks.rank()] = static_cast<double>(own.count);
  ranks.Sum(counts, "the allreduce of the ranks' numbers of samples");
  EvenBatch<Number> even;
  even.size = static_cast<int64_t>(std::reduce(counts.begin(), counts.end()));
  const ir::AllToAllAttr moves = PlanMoves(counts, even.size, ranks.mesh());
  const int64_t share = ranks.mesh().ShareOf(even.size), kept = std::min(share, own.count);
  for (const char* field : kFieldNames) {
    const int64_t width = width_of(field);
    std::vector<Number>& values = FieldOf(even, field);
    std::vector<Number> surplus;
    WithField(own, field, [&](auto given) {
      values.assign(given.begin(), given.begin() + kept * width);
      surplus.assign(given.begin() + kept * width, given.end());
    });
    values.resize(share * width);
    ir::AllToAllAttr entries = moves;
    for (int rank = 0; rank < ranks.size(); ++rank) entries.sent[rank] *= width, entries.received[rank] *= width;
    constexpr ir::DType kType = std::is_same_v<Number, double> ? ir::DType::kF64 : ir::DType::kF32;
    ranks.Run({ir::Opcode::kAllToAll, entries, kType, std::ssize(surplus), (share - kept) * width}, surplus.data(),
              values.data() + kept * width);
  }
  return even;
}

template EvenBatch<float> EvenOut(const OwnSamples&, const DataDims&, const Communicator&);
template EvenBatch<double> EvenOut(const OwnSamples&, const DataDims&, const Communicator&);

}  // namespace weft::runtime
