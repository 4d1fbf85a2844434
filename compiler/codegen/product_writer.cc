#include "compiler/codegen/product_writer.h"

namespace weft::compiler {

ProductWriter::ProductWriter(const Nest& nest, const ProductTiling& tiling, KernelWriter& out)
    : nest_(nest),
      tiling_(tiling),
      out_(out),
      groups_(ProductsByLhs(nest)),
      vectors_(Vectors::Along(nest,
                              nest.columns.empty() ? -1 : static_cast<int>(nest.rows.size() + nest.columns.size()) - 1,
                              std::min(4, points() / kThreadsPerBlock))),
      nodes_(nest, vectors_, out) {
  for (const std::vector<int>& group : groups_) lhs_.push_back(AddressOf(nest.products[group[0]].lhs));
  for (const Product& product : nest.products) rhs_.push_back(AddressOf(product.rhs));
}

std::string ProductWriter::AddressOf(const View& matrices) {
  const std::string first = out_.Argument(matrices, false);
  return IsBatched() ? absl::StrCat(first, " + matrix * ", matrices.strides[0], "LL") : first;
}

void ProductWriter::Write(int64_t first_block) {
  out_.Line("using Index = ", nodes_.index_type(), ";");
  WriteTile(absl::StrCat(out_.block(), " - ", first_block));
  // If the epilogue needs only one round of threads, its loads can overlap the products.
  const int turns = points() / vectors_.width / kThreadsPerBlock;
  if (turns <= 1) WriteReads("threadIdx.x");
  WriteProducts();
  out_.Line("__syncthreads();");
  if (turns > 1) {
    out_.Line("for (int turn = 0; turn < ", turns, "; ++turn) {");
    WriteReads("turn * kThreads + threadIdx.x");
  }
  for (int index = 0; index < std::ssize(nest_.nodes); ++index) {
    const Node& node = nest_.nodes[index];
    if (node.kind == Node::Kind::kProduct) {
      out_.Line("const auto total", index, " = tile.total<", vectors_.width, ">(", node.product, ", r, c);");
      nodes_.Define(index, absl::StrCat(MemoryType(node.dtype), "(total", index, vectors_.width > 1 ? "[e])" : "[0])"));
    } else if (node.kind != Node::Kind::kRead) {
      nodes_.Write(index, "writes");
    }
  }
  if (turns > 1) out_.Line("}");
}

std::string ProductWriter::TileShape() const {
  return absl::StrCat(tiling_.rows, ", ", tiling_.columns, ", ", tiling_.down, ", ", tiling_.across, ", ",
                      tiling_.TilesAcross(nest_));
}

void ProductWriter::WriteTile(const std::string& block) {
  std::string tile = out_.bands() ? absl::StrCat("band * ", blocks(), " + ", block) : block;
  if (IsBatched()) {
    out_.Line("const int matrix = (", block, ") / ", tiling_.TilesOfMatrix(nest_), ";");
    tile = absl::StrCat("(", block, ") % ", tiling_.TilesOfMatrix(nest_));
  }
  out_.Line("const ", TileType(), " tile(", tile, ");");
}

// Spare threads do the first point of the nest without writing.
void ProductWriter::WriteReads(const char* vector) {
  const int64_t rows = nest_.products[0].rows();
  out_.Line("const int point = (", vector, ") * ", vectors_.width, ", r = point / ", tiling_.width(), " % ",
            tiling_.height(), ", c = point % ", tiling_.width(), ";");
  out_.Line("const bool writes = point < ", points(), " && tile.row + r < ", rows, " && tile.column + c < ",
            nest_.ColumnCount(), ";");
  out_.Line("const Index row = writes ? ", IsBatched() ? absl::StrCat("matrix * ", rows, " + ") : "",
            "tile.row + r : 0, column = writes ? tile.column + c : 0;");
  nodes_.WriteRowCoordinates("row");
  nodes_.WriteColumnCoordinates("column");
  for (int index = 0; index < std::ssize(nest_.nodes); ++index) {
    if (nest_.nodes[index].kind == Node::Kind::kRead) nodes_.Write(index, "");
  }
}

}  // namespace weft::compiler
