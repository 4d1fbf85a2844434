// Products in bf16, whose operands a block copies to shared memory, where all its warps read them.

#include <algorithm>

#include "compiler/codegen/prelude.h"
#include "compiler/codegen/product_writer.h"

namespace weft::compiler {
namespace {

class StagedWriter final : public ProductWriter {
 public:
  StagedWriter(const Nest& nest, const ProductTiling& tiling, KernelWriter& out) : ProductWriter(nest, tiling, out) {
    out.Include(kStagingPrelude);
  }

 private:
  std::string TileType() const override {
    return absl::StrCat("StagedTile<", TileShape(), ", ", tiling().StagingBytes(nest()), ">");
  }

  // The sums take the stages' memory, so they stay in registers until the last product is done.
  void WriteProducts() override {
    for (size_t group = 0; group < groups().size(); ++group) WriteGroup(group);
    for (size_t product = 0; product < nest().products.size(); ++product)
      out().Line("tile.share(", product, ", sums", product, ");");
  }

  // `line` is the axis of the matrix that is not the inner one.
  static std::string PanelType(const View& matrix, int line, int lines, int64_t depth) {
    constexpr int kEntriesOfCopy = 8;
    const int inner = 3 - line;
    const bool has_vectors = matrix.HasVectors(matrix.strides[inner] == 1 ? inner : line, kEntriesOfCopy);
    return absl::StrCat("Panel<", lines, ", ", depth, ", ", matrix.dims[line], ", ", matrix.dims[inner], ", ",
                        matrix.strides[line], ", ", matrix.strides[inner], has_vectors ? ", true>" : ", false>");
  }

  void WriteGroup(size_t index) {
    const std::vector<int>& group = groups()[index];
    const ProductTiling::Stages stages = tiling().StagesOf(nest(), group);
    const std::string lhs = absl::StrCat("Lhs", index);
    out().Line("using ", lhs, " = ", PanelType(nest().products[group[0]].lhs, 1, tiling().height(), stages.depth), ";");
    for (const int product : group) {
      out().Line("using Rhs", product, " = ",
                 PanelType(nest().products[product].rhs, 2, tiling().width(), stages.depth), ";");
      out().Line("SquareSums<", tiling().rows / 2, ", ", tiling().columns / 2, "> sums", product, " = {};");
    }
    out().Line("pipeline<", stages.slices, ", ", stages.count, ", ", stages.offsets.back(),
               ">(tile.memory<bf16>(), [&](bf16* stage, int slice) {");
    out().Line(lhs, "::fetch(stage, ", Lhs(index), ", tile.row, slice * ", stages.depth, ");");
    for (size_t i = 0; i < group.size(); ++i) {
      out().Line("Rhs", group[i], "::fetch(stage + ", stages.offsets[i + 1], ", ", Rhs(group[i]),
                 ", tile.column, slice * ", stages.depth, ");");
    }
    out().Line("}, [&](const bf16* stage) {");
    out().Line("EACH(", stages.depth / ProductTiling::kChunk / tiling().split(), ") {");
    out().Line("const auto a = ", lhs, "::read<", tiling().rows / 2, ">(stage, tile.own_row, tile.own_k(e));");
    for (size_t i = 0; i < group.size(); ++i) {
      out().Line("multiply(sums", group[i], ", a, Rhs", group[i], "::read<", tiling().columns / 2, ">(stage + ",
                 stages.offsets[i + 1], ", tile.own_column, tile.own_k(e)));");
    }
    out().Line("}");
    out().Line("});");
  }
};

}  // namespace

std::unique_ptr<NestWriter> StagedNestWriter(const Nest& nest, KernelWriter& out) {
  const auto is_bf16 = [](const Product& product) {
    return product.lhs.dtype == ir::DType::kBF16 && product.rhs.dtype == ir::DType::kBF16;
  };
  if (!std::ranges::all_of(nest.products, is_bf16)) return nullptr;
  const std::optional<ProductTiling> tiling = ChooseStagedTiling(nest, out.target());
  return tiling ? std::make_unique<StagedWriter>(nest, *tiling, out) : nullptr;
}

}  // namespace weft::compiler
