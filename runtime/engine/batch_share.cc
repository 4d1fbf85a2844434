#include "runtime/engine/batch_share.h"

namespace weft::runtime {

std::optional<Block> BlockOfSample(const compiler::Mesh& mesh, const ir::Dims& sample, const ir::Layout& layout,
                                   int rank) {
  if (!layout.CutsSamples(ir::Joined({ir::kBatch}, sample))) return std::nullopt;
  Block block = compiler::Tiling(mesh, ir::Joined({1}, sample), layout).BlockOf(rank);
  for (std::vector<int64_t>* list : {&block.whole, &block.start, &block.size}) list->erase(list->begin());
  return block;
}

BatchShare::BatchShare(const compiler::ModelSummary& summary, DataDims data)
    : mesh_(summary.mesh), layouts_(summary.input_layouts), data_(std::move(data)), own_(BlocksOf(mesh_.rank)) {}

compiler::Interval BatchShare::RowsOf(int64_t batch_size, int rank) const {
  return compiler::Tiling(mesh_, {batch_size}, layouts_.at("lengths")).BoxOf(rank)[0];
}

std::vector<int64_t> BatchShare::PositionsOf(int64_t batch_size, int rank) const {
  std::vector<int64_t> positions;
  if (layouts_.empty()) {
    for (int64_t position = mesh_.FirstSampleOf(rank); position < batch_size; position += mesh_.ranks)
      positions.push_back(position);
    return positions;
  }
  positions = mesh_.PositionsOfRows(batch_size);
  const auto [begin, end] = RowsOf(batch_size, rank);
  return {positions.begin() + begin, positions.begin() + end};
}

int64_t BatchShare::count(int64_t batch_size) const {
  return layouts_.empty() ? mesh_.ShareOf(batch_size) : RowsOf(batch_size, mesh_.rank).size();
}

SampleBlocks BatchShare::BlocksOf(int rank) const {
  const auto block_of = [&](const char* field,
                            const std::optional<std::vector<int64_t>>& dims) -> std::optional<Block> {
    if (layouts_.empty() || !dims) return std::nullopt;
    return BlockOfSample(mesh_, {dims->begin(), dims->end()}, layouts_.at(field), rank);
  };
  return {block_of("samples", data_.samples), block_of("responses", data_.responses)};
}

}  // namespace weft::runtime
