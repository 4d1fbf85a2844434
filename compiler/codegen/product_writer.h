#pragma once

#include "compiler/codegen/node_writer.h"
#include "compiler/codegen/product_tiling.h"

namespace weft::compiler {

// Writes a nest with products. The warps of a block multiply on tensor cores, and add up their sums through shared
// memory. Then the block's threads run the other nodes on its tile. A subclass says how the warps get their operands.
class ProductWriter : public NestWriter {
 public:
  int64_t blocks() const override { return tiling_.BlocksOfBand(nest_, out_.bands()); }
  void Write(int64_t first_block) override;

 protected:
  ProductWriter(const Nest& nest, const ProductTiling& tiling, KernelWriter& out);

  // Defines `tile`, and what the operands' addresses need, for one of the nest's blocks.
  void WriteTile(const std::string& block);
  // The template arguments that all types of tile start with.
  std::string TileShape() const;

  const Nest& nest() const { return nest_; }
  const ProductTiling& tiling() const { return tiling_; }
  KernelWriter& out() const { return out_; }
  // Of the products that share their left operand.
  const std::vector<std::vector<int>>& groups() const { return groups_; }
  // The addresses of the tile's matrices.
  const std::string& Lhs(size_t group) const { return lhs_[group]; }
  const std::string& Rhs(int product) const { return rhs_[product]; }

 private:
  // A type of the prelude, with `row`, `column` and `total`.
  virtual std::string TileType() const = 0;
  // Leaves the sums of all warps in shared memory.
  virtual void WriteProducts() = 0;

  int points() const { return tiling_.height() * tiling_.width(); }
  bool IsBatched() const { return nest_.products[0].matrices() > 1; }
  std::string AddressOf(const View& matrices);
  void WriteReads(const char* vector);

  const Nest& nest_;
  ProductTiling tiling_;
  KernelWriter& out_;
  std::vector<std::vector<int>> groups_;
  std::vector<std::string> lhs_, rhs_;
  Vectors vectors_;
  NodeWriter nodes_;
};

}  // namespace weft::compiler
