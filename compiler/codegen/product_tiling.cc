#include "compiler/codegen/product_tiling.h"

#include <algorithm>

namespace weft::compiler {
namespace {

// Rough rates of an A100 or H100, in cycles. They only rank tilings; timing decides against the library.
constexpr double kL2BytesPerMultiprocessor = 40, kL2Bytes = 3000, kL1Bytes = 64, kMultiplyAdds = 512, kLatency = 600;
constexpr int64_t kBlocksAtOnce = 2;

double EstimateCycles(const Nest& nest, const ProductTiling& tiling, const Target& target,
                      const std::optional<Bands>& bands) {
  double l2_bytes = 0, l1_bytes = 0, multiply_adds = 0;
  int64_t waits =
      DivideUp(int64_t{tiling.height()} * tiling.width(), int64_t{4} * kThreadsPerBlock);  // In the epilogue.
  for (const std::vector<int>& products : ProductsByLhs(nest)) {
    const ProductTiling::Batches batches = tiling.BatchesOf(nest, products);
    const auto depth = static_cast<double>(batches.chunks() * ProductTiling::kChunk * tiling.split());
    const auto count = static_cast<double>(products.size()), loaded = tiling.is_resident ? 0 : count;
    const double bytes = depth * ir::SizeOf(nest.products[products[0]].lhs.dtype);
    l2_bytes += bytes * (tiling.height() + loaded * tiling.width());
    l1_bytes += bytes * (tiling.height() * tiling.across + loaded * tiling.width() * tiling.down);
    multiply_adds += depth * count * tiling.height() * tiling.width();
    waits += batches.count;
  }
  const int64_t blocks = tiling.Blocks(nest), each = DivideUp(blocks, target.multiprocessors);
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
  constexpr int64_t kMostSums = 16;  // Times 64 for a warp, which is what `sums_of_warps` holds.
  if (std::ssize(nest.products) * tiling.rows * tiling.columns > kMostSums) return false;
  // Tiles of 8 rows load the right operand twice as often, so they are only for bands, which keep it in registers.
  if (bands ? bands->height % tiling.height() != 0 : tiling.rows == 1) return false;
  if (!budget) return true;
  int64_t registers = 0;
  for (const std::vector<int>& products : ProductsByLhs(nest))
    registers += tiling.BatchesOf(nest, products).chunks() * std::ssize(products) * tiling.columns * 4;
  return registers <= budget->registers && tiling.BlocksOfBand(nest, bands) <= budget->blocks;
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
  const int64_t registers = is_resident ? 64 : 96,
                per_chunk = 4 * (rows + (is_resident ? 0 : columns * std::ssize(products)));
  const int64_t chunks = DivideUp(nest.products[products[0]].depth(), int64_t{kChunk} * split());
  const int64_t fewest = DivideUp(chunks, std::max<int64_t>(1, registers / per_chunk));
  // Prefer a few more batches to padding the last one with chunks of zeros.
  int64_t count = fewest;
  while (count < 2 * fewest && chunks % count != 0) ++count;
  if (chunks % count != 0) count = fewest;
  return {count, DivideUp(chunks, count)};
}

std::optional<ProductTiling> ChooseTiling(const Nest& nest, const Target& target,
                                          std::optional<PersistentBudget> budget, const std::optional<Bands>& bands) {
  std::optional<ProductTiling> best;
  double least = 0;
  for (const auto& [rows, columns] : {std::pair(2, 1), {2, 2}, {4, 1}, {2, 4}, {4, 2}, {4, 4}, {1, 2}, {1, 4}}) {
    for (const auto& [down, across] : {std::pair(1, 1), {1, 2}, {2, 1}, {2, 2}, {1, 4}, {4, 1}, {2, 4}, {4, 2}}) {
      const ProductTiling tiling = {rows, columns, down, across, budget.has_value()};
      if (!Fits(nest, tiling, budget, bands)) continue;
      if (const double cycles = EstimateCycles(nest, tiling, target, bands); !best || cycles < least) {
        best = tiling;
        least = cycles;
      }
    }
  }
  return best;
}

}  // namespace weft::compiler
