#include "compiler/codegen/product_tiling.h"

#include <algorithm>

namespace weft::compiler {
namespace {

using Feed = ProductTiling::Feed;

// Rough rates of an A100 or H100, in cycles. They only rank tilings; timing decides against the library.
constexpr double kL2BytesPerMultiprocessor = 40, kL2Bytes = 3000, kL1Bytes = 64, kMultiplyAdds = 512, kLatency = 600;
constexpr int64_t kBlocksAtOnce = 2;
constexpr int64_t kSharedBytes = 48 << 10;  // The most that a kernel can declare.
constexpr int64_t kPadding = 8;             // The entries after each run of a panel, and after each row of sums.

// The inner positions that a block goes through, padding included, and how often it waits for memory on the way.
std::pair<int64_t, int64_t> DepthAndWaits(const Nest& nest, const ProductTiling& tiling,
                                          const std::vector<int>& products) {
  if (tiling.feed == Feed::kStaged) {
    const ProductTiling::Stages stages = tiling.StagesOf(nest, products);
    return {stages.slices * stages.depth, DivideUp(stages.slices, stages.count - 1)};
  }
  const ProductTiling::Batches batches = tiling.BatchesOf(nest, products);
  return {batches.chunks() * ProductTiling::kChunk * tiling.split(), batches.count};
}

double EstimateCycles(const Nest& nest, const ProductTiling& tiling, const Target& target,
                      const std::optional<Bands>& bands) {
  double l2_bytes = 0, l1_bytes = 0, multiply_adds = 0;
  int64_t waits =
      DivideUp(int64_t{tiling.height()} * tiling.width(), int64_t{4} * kThreadsPerBlock);  // In the epilogue.
  for (const std::vector<int>& products : ProductsByLhs(nest)) {
    const auto [positions, own_waits] = DepthAndWaits(nest, tiling, products);
    const auto depth = static_cast<double>(positions);
    const auto count = static_cast<double>(products.size()), loaded = tiling.is_resident() ? 0 : count;
    const double bytes = depth * ir::SizeOf(nest.products[products[0]].lhs.dtype);
    l2_bytes += bytes * (tiling.height() + loaded * tiling.width());
    l1_bytes += bytes * (tiling.height() * tiling.across + loaded * tiling.width() * tiling.down);
    multiply_adds += depth * count * tiling.height() * tiling.width();
    waits += own_waits;
  }
  const int64_t blocks = tiling.Blocks(nest), each = DivideUp(blocks, target.multiprocessors);
  // Shared memory and the bf16 instruction are twice as fast.
  if (tiling.feed == Feed::kStaged) l1_bytes /= 2, multiply_adds /= 2;
  const double of_block =
      std::max(l2_bytes / kL2BytesPerMultiprocessor, l1_bytes / kL1Bytes) + multiply_adds / kMultiplyAdds;
  // Bands drift apart, so their loads do not all reach the L2 cache at once. A block that has a band to itself saves
  // the barrier's two trips there.
  if (bands) return of_block + static_cast<double>(waits + (tiling.BlocksOfBand(nest, bands) > 1 ? 2 : 0)) * kLatency;
  return std::max(static_cast<double>(each) * of_block, static_cast<double>(blocks) * l2_bytes / kL2Bytes) +
         static_cast<double>(DivideUp(each, kBlocksAtOnce) * waits) * kLatency;
}

bool Fits(const Nest& nest, const ProductTiling& tiling, std::optional<PersistentBudget> budget,
          const std::optional<Bands>& bands) {
  // Tiles of 8 rows load the right operand twice as often, so they are only for bands, which keep it in registers.
  if (bands ? bands->height % tiling.height() != 0 : tiling.rows == 1) return false;
  if (!budget) return true;
  int64_t registers = 0;
  for (const std::vector<int>& products : ProductsByLhs(nest))
    registers += tiling.BatchesOf(nest, products).chunks() * std::ssize(products) * tiling.columns * 4;
  return registers <= budget->registers && tiling.BlocksOfBand(nest, bands) <= budget->blocks;
}

// `cycles` gives none for a tiling that does not fit.
std::optional<ProductTiling> Cheapest(const Nest& nest, Feed feed,
                                      absl::FunctionRef<std::optional<double>(const ProductTiling&)> cycles) {
  constexpr int64_t kMostSums = 16;  // Times 64 for a warp, which is what `sums_of_warps` holds.
  std::optional<ProductTiling> best;
  double least = 0;
  for (const auto& [rows, columns] : {std::pair(2, 1), {2, 2}, {4, 1}, {2, 4}, {4, 2}, {4, 4}, {1, 2}, {1, 4}}) {
    if (std::ssize(nest.products) * rows * columns > kMostSums) continue;
    for (const auto& [down, across] : {std::pair(1, 1), {1, 2}, {2, 1}, {2, 2}, {1, 4}, {4, 1}, {2, 4}, {4, 2}}) {
      const ProductTiling tiling = {rows, columns, down, across, feed};
      if (const std::optional<double> own = cycles(tiling); own && (!best || *own < least)) {
        best = tiling;
        least = *own;
      }
    }
  }
  return best;
}

}  // namespace

std::vector<std::vector<int>> ProductsByLhs(const Nest& nest) {
  std::vector<std::vector<int>> groups;
  for (int product = 0; product < std::ssize(nest.products); ++product) {
    const auto same = std::ranges::find(groups, nest.products[product].lhs,
                                        [&](const auto& group) { return nest.products[group[0]].lhs; });
    (same == groups.end() ? groups.emplace_back() : *same).push_back(product);
  }
  return groups;
}

ProductTiling::Batches ProductTiling::BatchesOf(const Nest& nest, const std::vector<int>& products) const {
  const int64_t registers = is_resident() ? 64 : 96,
                per_chunk = 4 * (rows + (is_resident() ? 0 : columns * std::ssize(products)));
  const int64_t chunks = DivideUp(nest.products[products[0]].depth(), int64_t{kChunk} * split());
  const int64_t fewest = DivideUp(chunks, std::max<int64_t>(1, registers / per_chunk));
  // Prefer a few more batches to padding the last one with chunks of zeros.
  int64_t count = fewest;
  while (count < 2 * fewest && chunks % count != 0) ++count;
  if (chunks % count != 0) count = fewest;
  return {count, DivideUp(chunks, count)};
}

ProductTiling::Stages ProductTiling::StagesOf(const Nest& nest, const std::vector<int>& products) const {
  constexpr int64_t kMostStages = 8, kFewLines = 96;
  const Product& first = nest.products[products[0]];
  // Each slice costs a barrier. A small tile has little work between two, and room for three stages of longer ones.
  const int64_t shortest = height() + std::ssize(products) * width() <= kFewLines && first.depth() > 64 ? 64 : 32;
  const int64_t depth = std::max(shortest, int64_t{kChunk} * split()), slices = DivideUp(first.depth(), depth);
  std::vector<int64_t> offsets = {0};
  const auto add_panel = [&](int64_t lines, int64_t depth_stride) {
    offsets.push_back(offsets.back() + lines * depth + (depth_stride == 1 ? lines : depth) * kPadding);
  };
  add_panel(height(), first.lhs.strides[2]);
  for (const int product : products) add_panel(width(), nest.products[product].rhs.strides[1]);
  // If there is room for all slices, they are all fetched at once, and the last stage stays unused.
  const int64_t room =
      std::clamp<int64_t>(kSharedBytes / ir::SizeOf(ir::DType::kBF16) / offsets.back(), 2, kMostStages);
  return {depth, slices, slices <= room ? slices + 1 : room, std::move(offsets)};
}

int64_t ProductTiling::StagingBytes(const Nest& nest) const {
  int64_t bytes = std::ssize(nest.products) * split() * height() * (width() + kPadding) * ir::SizeOf(ir::DType::kF32);
  for (const std::vector<int>& products : ProductsByLhs(nest))
    bytes = std::max(bytes, StagesOf(nest, products).bytes());
  return bytes;
}

std::optional<ProductTiling> ChooseTiling(const Nest& nest, const Target& target,
                                          std::optional<PersistentBudget> budget, const std::optional<Bands>& bands) {
  return Cheapest(nest, budget ? Feed::kResident : Feed::kDirect, [&](const ProductTiling& tiling) {
    return Fits(nest, tiling, budget, bands) ? std::optional(EstimateCycles(nest, tiling, target, bands))
                                             : std::nullopt;
  });
}

std::optional<ProductTiling> ChooseStagedTiling(const Nest& nest, const Target& target) {
  return Cheapest(nest, Feed::kStaged, [&](const ProductTiling& tiling) {
    const bool fits = tiling.rows > 1 && tiling.columns > 1 && tiling.StagingBytes(nest) <= kSharedBytes;
    return fits ? std::optional(EstimateCycles(nest, tiling, target, {})) : std::nullopt;
  });
}

}  // namespace weft::compiler
