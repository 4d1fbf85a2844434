#pragma once

#include "compiler/codegen/kernel_writer.h"

namespace weft::compiler {

// The products of a nest that share their left operand, which is then loaded once.
std::vector<std::vector<int>> ProductsByLhs(const Nest& nest);

// How blocks and warps share the products of a nest. `Tile` and `StagedTile` are its counterparts in a kernel.
struct ProductTiling {
  static constexpr int kWarps = kThreadsPerBlock / 32;
  static constexpr int kChunk = 16;  // The inner positions that a warp takes at a time.

  // Where the warps get the operands.
  enum class Feed : uint8_t {
    kDirect,    // From global memory.
    kResident,  // The left ones from there; the right ones stay in registers.
    kStaged,    // From shared memory, which the whole block fills.
  };

  int rows, columns;  // Loaded by one lane. A warp's part has eight times as many.
  int down, across;   // Warps side by side. The others split the inner dimension.
  Feed feed;

  bool is_resident() const { return feed == Feed::kResident; }
  int height() const { return 8 * rows * down; }
  int width() const { return 8 * columns * across; }
  int split() const { return kWarps / (down * across); }
  int64_t TilesAcross(const Nest& nest) const { return DivideUp(nest.ColumnCount(), width()); }
  int64_t TilesOfMatrix(const Nest& nest) const {
    return DivideUp(nest.products[0].rows(), height()) * TilesAcross(nest);
  }
  int64_t Blocks(const Nest& nest) const { return nest.products[0].matrices() * TilesOfMatrix(nest); }
  // Without bands, all of them.
  int64_t BlocksOfBand(const Nest& nest, const std::optional<Bands>& bands) const {
    return bands ? bands->height / height() * TilesAcross(nest) : Blocks(nest);
  }

  // A warp loads a batch of chunks before it multiplies any, so that it waits for memory only once for each batch.
  struct Batches {
    int64_t count, size;
    int64_t chunks() const { return count * size; }
  };
  Batches BatchesOf(const Nest& nest, const std::vector<int>& products) const;

  // A stage holds one slice of the inner dimension: a panel of the left operand, then one of each right operand.
  struct Stages {
    int64_t depth, slices;         // The inner positions of a slice, and how many of them there are.
    int64_t count;                 // All but one are being filled at any time.
    std::vector<int64_t> offsets;  // Of each panel and of the stage's end, in entries.
    int64_t bytes() const { return std::min(count, slices) * offsets.back() * ir::SizeOf(ir::DType::kBF16); }
  };
  Stages StagesOf(const Nest& nest, const std::vector<int>& products) const;
  // The shared memory of a staged tile.
  int64_t StagingBytes(const Nest& nest) const;
};

// The one with the least estimated time; none if none fits the budget.
std::optional<ProductTiling> ChooseTiling(const Nest& nest, const Target& target,
                                          std::optional<PersistentBudget> budget, const std::optional<Bands>& bands);

// The same among the staged ones; none if the nest has too many products for any.
std::optional<ProductTiling> ChooseStagedTiling(const Nest& nest, const Target& target);

}  // namespace weft::compiler
