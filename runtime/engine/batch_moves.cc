#include "runtime/engine/batch_moves.h"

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

int64_t WidthOf(const std::string& field, const DataDims& dims) {
  return EntryCount(compiler::DimsOfField(StoredDims(dims), field));
}

void CheckCount(const auto& fields, const std::string& field, int64_t samples, const DataDims& dims) {
  WithField(fields, field, [&](auto values) {
    if (samples >= 0 && std::ssize(values) == samples * WidthOf(field, dims)) return;
    throw Error({}, absl::StrCat(samples, " samples need ", samples * WidthOf(field, dims), " values of ", field,
                                 ", but got ", values.size()));
  });
}

template <class Number>
std::vector<Number> Exchange(const std::vector<Number>& sent, const ir::AllToAllAttr& counts,
                             const Communicator& ranks) {
  constexpr ir::DType kType = std::is_same_v<Number, double> ? ir::DType::kF64 : ir::DType::kF32;
  std::vector<Number> arrived(std::reduce(counts.received.begin(), counts.received.end()));
  ranks.Run({ir::Opcode::kAllToAll, counts, kType, std::ssize(sent), std::ssize(arrived)}, sent.data(), arrived.data());
  return arrived;
}

template <class Number>
void Append(OwnedBatch<Number>& batch, const std::string& field, const auto& values) {
  const auto to = [&](auto& list) { list.insert(list.end(), values.begin(), values.end()); };
  field == "lengths" ? to(batch.lengths)
                     : to(field == "samples"  ? batch.samples
                          : field == "labels" ? batch.labels
                                              : batch.responses);
}

}  // namespace

template <class Number>
OwnedBatch<Number> EvenOut(const OwnSamples& own, const DataDims& dims, const Communicator& ranks) {
  ranks.Agree([&] {
    for (const char* field : kFieldNames) CheckCount(own, field, own.count, dims);
  });
  std::vector<double> counts(ranks.size());
  counts[ranks.rank()] = static_cast<double>(own.count);
  ranks.Sum(counts, "the allreduce of the ranks' numbers of samples");
  OwnedBatch<Number> even;
  even.size = static_cast<int64_t>(std::reduce(counts.begin(), counts.end()));
  const ir::AllToAllAttr moves = PlanMoves(counts, even.size, ranks.mesh());
  const int64_t kept = std::min(ranks.mesh().ShareOf(even.size), own.count);
  for (const char* field : kFieldNames) {
    const int64_t width = WidthOf(field, dims);
    std::vector<Number> surplus;
    WithField(own, field, [&](auto given) {
      Append(even, field, given.first(kept * width));
      surplus.assign(given.begin() + kept * width, given.end());
    });
    ir::AllToAllAttr entries = moves;
    for (int rank = 0; rank < ranks.size(); ++rank) entries.sent[rank] *= width, entries.received[rank] *= width;
    Append(even, field, Exchange(surplus, entries, ranks));
  }
  return even;
}

template <class Number>
OwnedBatch<Number> Deal(const Batch& batch, const std::set<std::string>& fields, const DataDims& dims,
                        const BatchShare& share, const Communicator& ranks) {
  const int count = ranks.size();
  const std::vector<int64_t> wanted = share.positions(batch.size);
  OwnedBatch<Number> dealt;
  dealt.size = batch.size;
  for (const std::string& field : fields) {
    CheckCount(batch, field, ranks.mesh().ShareOf(batch.size), dims);
    const int64_t width = WidthOf(field, dims);
    const auto block_of = [&](int rank) { return share.BlocksOf(rank).Of(field).value_or(WholeBlock({width})); };
    ir::AllToAllAttr entries = {ir::Dims(count), ir::Dims(count)};
    std::vector<Number> sent;
    for (int rank = 0; rank < count; ++rank) {
      const Block block = block_of(rank);
      for (const int64_t position : share.PositionsOf(batch.size, rank)) {
        if (position % count != ranks.rank()) continue;
        const size_t end = sent.size();
        sent.resize(end + EntryCount(block));
        WithField(batch, field,
                  [&](auto given) { TakeBlock(block, &given[position / count * width], sent.data() + end); });
        entries.sent[rank] += EntryCount(block);
      }
    }
    const int64_t length = EntryCount(block_of(ranks.rank()));
    for (const int64_t position : wanted) entries.received[position % count] += length;
    const std::vector<Number> arrived = Exchange(sent, entries, ranks);
    ir::Dims next(count);
    std::exclusive_scan(entries.received.begin(), entries.received.end(), next.begin(), int64_t{0});
    for (const int64_t position : wanted) {
      Append(dealt, field, std::span(arrived).subspan(next[position % count], length));
      next[position % count] += length;
    }
  }
  return dealt;
}

template OwnedBatch<float> EvenOut(const OwnSamples&, const DataDims&, const Communicator&);
template OwnedBatch<double> EvenOut(const OwnSamples&, const DataDims&, const Communicator&);
template OwnedBatch<float> Deal(const Batch&, const std::set<std::string>&, const DataDims&, const BatchShare&,
                                const Communicator&);
template OwnedBatch<double> Deal(const Batch&, const std::set<std::string>&, const DataDims&, const BatchShare&,
                                 const Communicator&);

}  // namespace weft::runtime
