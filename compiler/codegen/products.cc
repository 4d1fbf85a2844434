// Nests with products. The warps of a block multiply on tensor cores, straight from global memory, and add up their
// sums through shared memory. Then the block's threads run the other nodes on its tile.

#include "compiler/codegen/node_writer.h"
#include "compiler/codegen/prelude.h"
#include "compiler/codegen/product_tiling.h"

namespace weft::compiler {
namespace {

using Kind = Node::Kind;

class ProductWriter final : public NestWriter {
 public:
  ProductWriter(const Nest& nest, const ProductTiling& tiling, KernelWriter& out)
      : nest_(nest),
        tiling_(tiling),
        out_(out),
        groups_(ProductsByLhs(nest)),
        id_(out.arguments().size()),
        vectors_(Vectors::Along(
            nest, nest.columns.empty() ? -1 : static_cast<int>(nest.rows.size() + nest.columns.size()) - 1,
            std::min(4, points() / kThreadsPerBlock))),
        nodes_(nest, vectors_, out) {
    out.Include(kProductPrelude);
    for (const std::vector<int>& group : groups_) lhs_.push_back(out.Argument(nest.products[group[0]].lhs, false));
    for (const Product& product : nest.products) rhs_.push_back(out.Argument(product.rhs, false));
  }

  int64_t blocks() const override { return tiling_.Blocks(nest_); }

  // Blocks of other nests load what they will not use, which keeps the weights out of any branch.
  void WritePrologue(int64_t first_block) override {
    for (const std::vector<int>& group : groups_) {
      const int64_t chunks = tiling_.BatchesOf(nest_, group).chunks();
      for (const int product : group) {
        out_.Line("Fragment<", tiling_.columns, "> ", Resident(product), "[", chunks, "];");
        out_.Line("{");
        WriteTile(absl::StrCat("(blockIdx.x - ", first_block, ") % ", blocks()));
        out_.Line("EACH(", chunks, ") ", Resident(product), "[e] = rounded(", LoadRhs(product, chunks, "e"), ");");
        out_.Line("}");
      }
    }
  }

  void Write(int64_t first_block) override {
    out_.Line("using Index = ", nodes_.index_type(), ";");
    WriteTile(absl::StrCat("blockIdx.x - ", first_block));
    // If the epilogue needs only one round of threads, its loads can overlap the products.
    const int turns = points() / vectors_.width / kThreadsPerBlock;
    if (turns <= 1) WriteReads("threadIdx.x");
    for (size_t group = 0; group < groups_.size(); ++group) WriteProducts(group);
    out_.Line("__syncthreads();");
    if (turns > 1) {
      out_.Line("for (int turn = 0; turn < ", turns, "; ++turn) {");
      WriteReads("turn * kThreads + threadIdx.x");
    }
    for (int index = 0; index < std::ssize(nest_.nodes); ++index) {
      const Node& node = nest_.nodes[index];
      if (node.kind == Kind::kProduct) {
        out_.Line("const auto total", index, " = tile.total<", vectors_.width, ">(", node.product, ", r, c);");
        nodes_.Define(index,
                      absl::StrCat(MemoryType(node.dtype), "(total", index, vectors_.width > 1 ? "[e])" : "[0])"));
      } else if (node.kind != Kind::kRead) {
        nodes_.Write(index, "writes");
      }
    }
    if (turns > 1) out_.Line("}");
  }

 private:
  int points() const { return tiling_.height() * tiling_.width(); }
  std::string Resident(int product) const { return absl::StrCat("weights", id_, "_", product); }

  void WriteTile(const std::string& block) {
    out_.Line("const Tile<", tiling_.rows, ", ", tiling_.columns, ", ", tiling_.down, ", ", tiling_.across, ", ",
              DivideUp(nest_.ColumnCount(), tiling_.width()), "> tile(", block, ");");
  }

  // Spare threads do the first point of the nest without writing.
  void WriteReads(const char* vector) {
    out_.Line("const int point = (", vector, ") * ", vectors_.width, ", r = point / ", tiling_.width(), " % ",
              tiling_.height(), ", c = point % ", tiling_.width(), ";");
    out_.Line("const bool writes = point < ", points(), " && tile.row + r < ", nest_.RowCount(),
              " && tile.column + c < ", nest_.ColumnCount(), ";");
    out_.Line("const Index row = writes ? tile.row + r : 0, column = writes ? tile.column + c : 0;");
    nodes_.WriteRowCoordinates("row");
    nodes_.WriteColumnCoordinates("column");
    for (int index = 0; index < std::ssize(nest_.nodes); ++index) {
      if (nest_.nodes[index].kind == Kind::kRead) nodes_.Write(index, "");
    }
  }

  // `line` is the axis of the matrix that is not the inner one.
  std::string Load(const View& matrix, int line, int lines, int64_t chunks, const std::string& arguments) const {
    const int inner = 3 - line;
    const bool is_ragged = chunks * ProductTiling::kChunk * tiling_.split() != matrix.dims[inner];
    const char* vectors =
        matrix.HasVectors(inner, 4) ? "kAlongDepth" : (matrix.HasVectors(line, lines) ? "kAcrossLines" : "kNone");
    return absl::StrCat("load_fragment<", lines, ", ", matrix.dims[line], ", ", matrix.dims[inner],
                        is_ragged ? ", true, " : ", false, ", matrix.strides[line], ", ", matrix.strides[inner], ", ",
                        vectors, ">(", arguments, ")");
  }

  std::string LoadRhs(int product, int64_t chunks, const char* chunk) const {
    return Load(nest_.products[product].rhs, 2, tiling_.columns, chunks,
                absl::StrCat(rhs_[product], ", tile.own_column(), tile.own_k(", chunk, ")"));
  }

  void WriteProducts(size_t index) {
    const std::vector<int>& group = groups_[index];
    const ProductTiling::Batches batches = tiling_.BatchesOf(nest_, group);
    const std::string each = absl::StrCat("EACH(", batches.size, ") ");
    for (const int product : group)
      out_.Line("Sums<", tiling_.rows, ", ", tiling_.columns, "> sums", product, " = {};");
    out_.Line(tiling_.is_resident ? "#pragma unroll" : "#pragma unroll 1");  // Registers cannot be indexed.
    out_.Line("for (int chunk = 0; chunk < ", batches.chunks(), "; chunk += ", batches.size, ") {");
    out_.Line("Fragment<", tiling_.rows, "> a[", batches.size, "]; ", each, "a[e] = ",
              Load(nest_.products[group[0]].lhs, 1, tiling_.rows, batches.chunks(),
                   lhs_[index] + ", tile.own_row(), tile.own_k(chunk + e)"),
              ";");
    for (const int product : group) {
      if (tiling_.is_resident) break;
      out_.Line("Fragment<", tiling_.columns, "> b", product, "[", batches.size, "]; ", each, "b", product,
                "[e] = ", LoadRhs(product, batches.chunks(), "chunk + e"), ";");
    }
    out_.Line(each, "{");
    out_.Line("a[e] = rounded(a[e]);");
    for (const int product : group) {
      out_.Line("multiply(sums", product, ", a[e], ",
                tiling_.is_resident ? Resident(product) + "[chunk + e]" : absl::StrCat("rounded(b", product, "[e])"),
                ");");
    }
    out_.Line("}");
    out_.Line("}");
    for (const int product : group) out_.Line("tile.share(", product, ", sums", product, ");");
  }

  const Nest& nest_;
  ProductTiling tiling_;
  KernelWriter& out_;
  std::vector<std::vector<int>> groups_;
  size_t id_;  // Among the kernel's nests.
  Vectors vectors_;
  NodeWriter nodes_;
  std::vector<std::string> lhs_, rhs_;  // By group, and by product.
};

}  // namespace

std::unique_ptr<NestWriter> ProductNestWriter(const Nest& nest, KernelWriter& out,
                                              std::optional<PersistentBudget> budget) {
  const std::optional<ProductTiling> tiling = ChooseTiling(nest, out.target(), budget);
  return tiling ? std::make_unique<ProductWriter>(nest, *tiling, out) : nullptr;
}

}  // namespace weft::compiler
