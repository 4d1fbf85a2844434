#pragma once

#include "compiler/codegen/kernel_writer.h"

namespace weft::compiler {

// The products of a nest that share their left operand, which is then loaded once.
std::vector<std::vector<int>> ProductsByLhs(const Nest& nest);

// How blocks and warps share the products of a nest. `Tile` in the prelude is its counterpart in a kernel.
struct ProductTiling {
  static constexpr int kWarps = kThreadsPerBlock / 32;
  static constexpr int kChunk = 16;  // The inner positions that a warp takes at a time.

  int rows, columns;  // Loaded by one lane. A warp's part has eight times as many.
  int down, across;   // Warps side by side. The others split the inner dimension.
  bool is_resident;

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
};

// The one with the least estimated time; none if none fits the budget.
std::optional<ProductTiling> ChooseTiling(const Nest& nest, const Target& target,
                                          std::optional<PersistentBudget> budget, const std::optional<Bands>& bands);

}  // namespace weft::compiler
