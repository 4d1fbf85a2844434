#include "compiler/plan/absorption.h"

#include <algorithm>

namespace weft::compiler {

std::optional<NestOverMatrix> NestOverMatrix::Of(const Nest& nest, const View& matrix) {
  if (!nest.products.empty() || !matrix.IsContiguous() || std::ranges::min(matrix.dims) < 2) return std::nullopt;
  const auto entry = std::ranges::find_if(nest.nodes, [&](const Node& node) {
    const View& view = node.view;
    return node.kind == Node::Kind::kRead && view.buffer == matrix.buffer && view.offset == matrix.offset &&
           view.size() == matrix.size() && view.IsDense(view.MemoryOrder());
  });
  if (entry == nest.nodes.end()) return std::nullopt;
  return NestOverMatrix(nest, matrix, static_cast<int>(entry - nest.nodes.begin()));
}

NestOverMatrix::Shape NestOverMatrix::ShapeOf(const View& view) const {
  if (!view.InMemory() || !IsF32OrBf16(view.dtype) || view.Alignment() < 16) return Shape::kOther;
  const std::optional<View> matrix = view.Transpose(node(entry_).view.MemoryOrder()).Reshape(matrix_.dims);
  if (!matrix) return Shape::kOther;
  if (matrix->IsContiguous()) return Shape::kWhole;
  if (matrix->strides == ir::Dims{0, 1}) return Shape::kRow;
  return matrix->strides == ir::Dims{0, 0} ? Shape::kScalar : Shape::kOther;
}

int NestOverMatrix::Argument(int index, int argument) const {
  const auto changes_width = [&](const Node& cast) {
    return cast.kind == Node::Kind::kApply && cast.op == ir::ScalarOp::kCast && IsF32OrBf16(cast.dtype) &&
           IsF32OrBf16(node(cast.arguments[0]).dtype);
  };
  int value = node(index).arguments[argument];
  while (changes_width(node(value))) value = node(value).arguments[0];
  return value;
}

std::vector<int> NestOverMatrix::WholeWrites() const {
  std::vector<int> writes;
  for (int i = 0; i < std::ssize(nest_.nodes); ++i) {
    if (node(i).kind == Node::Kind::kWrite && !node(i).IsGuarded() && ShapeOf(node(i).view) == Shape::kWhole)
      writes.push_back(i);
  }
  return writes;
}

std::vector<int> NestOverMatrix::SumsOfRows() const {
  std::vector<int> sums;
  for (int i = 0; i < std::ssize(nest_.nodes); ++i) {
    if (node(i).kind != Node::Kind::kReduce) continue;
    if (node(i).reduction != ir::Reduction::kSum || node(i).dtype != ir::DType::kF32 || !AxisOfWidth()) return {};
    sums.push_back(i);
  }
  return sums;
}

std::optional<int> NestOverMatrix::AxisOfWidth() const {
  for (int axis = 0; axis < std::ssize(nest_.rows); ++axis) {
    if (node(entry_).view.strides[axis] == 1 && nest_.rows[axis] == width()) return axis;
  }
  return std::nullopt;
}

void Absorption::AddWrite(const NestOverMatrix& nest, int write, const View& like) {
  call.results.push_back(ShapedLike(nest.node(write).view, like));
  writes.push_back(write);
}

void Absorption::AddTotal(int node, const ir::Type& type, std::vector<Buffer>& buffers) {
  call.results.push_back(NewBuffer(buffers, type));
  totals.push_back({node, *call.results.back().Reshape({ir::ElementCount(type.dims)})});
}

View ShapedLike(View view, const View& like) {
  view.dims = like.dims;
  view.strides = like.strides;
  return view;
}

}  // namespace weft::compiler
