// Products whose warps load their operands straight from global memory, and multiply them in TF32.

#include "compiler/codegen/prelude.h"
#include "compiler/codegen/product_writer.h"

namespace weft::compiler {
namespace {

class DirectWriter final : public ProductWriter {
 public:
  DirectWriter(const Nest& nest, const ProductTiling& tiling, KernelWriter& out)
      : ProductWriter(nest, tiling, out), id_(out.arguments().size()) {
    out.Include(kProductPrelude);
  }

  // Blocks of other nests load what they will not use, which keeps the weights out of any branch.
  void WritePrologue(int64_t first_block) override {
    for (const std::vector<int>& group : groups()) {
      const int64_t chunks = tiling().BatchesOf(nest(), group).chunks();
      for (const int product : group) {
        out().Line("Fragment<", tiling().columns, "> ", Resident(product), "[", chunks, "];");
        out().Line("{");
        WriteTile(absl::StrCat("(", out().block(), " - ", first_block, ") % ", blocks()));
        out().Line("EACH(", chunks, ") ", Resident(product), "[e] = rounded(", LoadRhs(product, chunks, "e"), ");");
        out().Line("}");
      }
    }
  }

 private:
  std::string TileType() const override { return absl::StrCat("Tile<", TileShape(), ">"); }

  void WriteProducts() override {
    for (size_t group = 0; group < groups().size(); ++group) WriteGroup(group);
  }

  std::string Resident(int product) const { return absl::StrCat("weights", id_, "_", product); }

  // `line` is the axis of the matrix that is not the inner one.
  std::string Load(const View& matrix, int line, int lines, int64_t chunks, const std::string& arguments) const {
    const int inner = 3 - line;
    const bool is_ragged = chunks * ProductTiling::kChunk * tiling().split() != matrix.dims[inner];
    const char* vectors =
        matrix.HasVectors(inner, 4) ? "kAlongDepth" : (matrix.HasVectors(line, lines) ? "kAcrossLines" : "kNone");
    return absl::StrCat("load_fragment<", lines, ", ", matrix.dims[line], ", ", matrix.dims[inner],
                        is_ragged ? ", true, " : ", false, ", matrix.strides[line], ", ", matrix.strides[inner], ", ",
                        vectors, ">(", arguments, ")");
  }

  std::string LoadRhs(int product, int64_t chunks, const char* chunk) const {
    return Load(nest().products[product].rhs, 2, tiling().columns, chunks,
                absl::StrCat(Rhs(product), ", tile.own_column(), tile.own_k(", chunk, ")"));
  }

  void WriteGroup(size_t index) {
    const std::vector<int>& group = groups()[index];
    const ProductTiling::Batches batches = tiling().BatchesOf(nest(), group);
    const std::string each = absl::StrCat("EACH(", batches.size, ") ");
    for (const int product : group)
      out().Line("Sums<", tiling().rows, ", ", tiling().columns, "> sums", product, " = {};");
    out().Line(tiling().is_resident() ? "#pragma unroll" : "#pragma unroll 1");  // Registers cannot be indexed.
    out().Line("for (int chunk = 0; chunk < ", batches.chunks(), "; chunk += ", batches.size, ") {");
    out().Line("Fragment<", tiling().rows, "> a[", batches.size, "]; ", each, "a[e] = ",
               Load(nest().products[group[0]].lhs, 1, tiling().rows, batches.chunks(),
                    Lhs(index) + ", tile.own_row(), tile.own_k(chunk + e)"),
               ";");
    for (const int product : group) {
      if (tiling().is_resident()) break;
      out().Line("Fragment<", tiling().columns, "> b", product, "[", batches.size, "]; ", each, "b", product,
                 "[e] = ", LoadRhs(product, batches.chunks(), "chunk + e"), ";");
    }
    out().Line(each, "{");
    out().Line("a[e] = rounded(a[e]);");
    for (const int product : group) {
      out().Line(
          "multiply(sums", product, ", a[e], ",
          tiling().is_resident() ? Resident(product) + "[chunk + e]" : absl::StrCat("rounded(b", product, "[e])"),
          ");");
    }
    out().Line("}");
    out().Line("}");
    for (const int product : group) out().Line("tile.share(", product, ", sums", product, ");");
  }

  size_t id_;  // Among the kernel's nests.
};

}  // namespace

std::unique_ptr<NestWriter> ProductNestWriter(const Nest& nest, KernelWriter& out,
                                              std::optional<PersistentBudget> budget) {
  const std::optional<ProductTiling> tiling = ChooseTiling(nest, out.target(), budget, out.bands());
  return tiling ? std::make_unique<DirectWriter>(nest, *tiling, out) : nullptr;
}

}  // namespace weft::compiler
