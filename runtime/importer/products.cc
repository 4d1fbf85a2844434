#include "runtime/importer/products.h"

#include "base/dims.h"
#include "proto/schema/layers.pb.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/attention.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

using Layers = lbann_data::Layer;

struct StoredMatrix {
  const Node* node;
  bool is_transposed;
};

// Nothing unless the last two axes of `x` are a stored matrix, and all that it has.
std::optional<StoredMatrix> MatrixIn(const Value& x) {
  const Dims dims = Range(x.dims, x.rank() - 2, x.rank()), swapped = {dims[1], dims[0]};
  if (x.batch || Count(dims) != x.size()) return std::nullopt;
  const Node* node = Unshaped(x.node);
  if (node->IsStored() && node->dims == dims) return {{node, false}};
  // Transposing a single row or column leaves no layer.
  const bool is_permuted = node->As<Layers::TensorPermute>() != nullptr && node->dims == dims;
  if (is_permuted) node = Unshaped(node->parents[0]);
  if (!is_permuted && dims[0] != 1 && dims[1] != 1) return std::nullopt;
  return node->IsStored() && node->dims == swapped ? std::optional(StoredMatrix{node, true}) : std::nullopt;
}

Value FullyConnected(const Value& x, const StoredMatrix& matrix) {
  Value y = Whole(x, x.rank() - 1);
  const int64_t inputs = x.dims.back(), outputs = matrix.node->dims[matrix.is_transposed ? 0 : 1];
  const int64_t rows = Count(y.SampleDims()) / inputs;
  y.dims.back() = outputs;
  if (rows == 1) {
    Layers::FullyConnected dense;
    dense.set_num_neurons(outputs);
    dense.set_transpose(matrix.is_transposed);
    return y.With(x.network().Layer(dense, {y.node}, {matrix.node}));
  }
  Layers::ChannelwiseFullyConnected dense;
  dense.add_output_channel_dims(outputs);
  dense.mutable_bias()->set_value(false);
  if (matrix.is_transposed) dense.mutable_transpose()->set_value(true);
  return y.With(x.network().Layer(dense, {NodeAs(y, {rows, inputs})}, {matrix.node}));
}

// Both have the same rank, of at least 2.
Value ProductOfMatrices(Value a, Value b) {
  const int rows = a.rank() - 2, columns = a.rank() - 1;
  a = Whole(a, columns);
  b = Whole(b, rows);
  const Dims stack = Broadcast(Range(a.dims, 0, rows), Range(b.dims, 0, rows));
  const std::optional<Batch> batch = CommonBatch({a, b});
  const auto spread = [&](const Value& x, int summed) {
    return Tile(x, Joined(stack, Range(x.dims, rows, x.rank())), batch && batch->axis != summed ? batch : std::nullopt);
  };
  a = spread(a, columns);
  b = spread(b, rows);
  const auto matrices = [&](const Value& x) {
    const Dims own = x.SampleDims(), matrix = Range(own, rows, x.rank());
    const int64_t count = Count(Range(own, 0, rows));
    return NodeAs(x, count == 1 ? matrix : Joined({count}, matrix));
  };
  return {a.network().Layer(Layers::MatMul(), {matrices(a), matrices(b)}),
          Joined(stack, {a.dims[rows], b.dims[columns]}), a.type, batch};
}

}  // namespace

Value Transposed(const Value& x) { return MoveAxis(x, x.Axis(-2), x.rank() - 1); }

Value MatMul(const Value& a, const Value& b) {
  if (a.rank() == 0 || b.rank() == 0 || a.dims.back() != b.dims[std::max(b.rank() - 2, 0)])
    throw Refusal("cannot multiply ", DescribeDims(a.dims), " by ", DescribeDims(b.dims));
  if (b.rank() == 1) {
    const Value y = MatMul(a, Unsqueeze(b, 1));
    return Squeeze(y, y.rank() - 1);
  }
  if (a.rank() == 1) return Squeeze(MatMul(Unsqueeze(a, 0), b), b.rank() - 2);
  if (a.size() == 0 || b.size() == 0) throw Refusal("works on a tensor without entries");
  const int rank = std::max(a.rank(), b.rank());
  if (const std::optional<RowsKept> kept = AsRowsKept(a)) return MatMul(kept->shares, b) * kept->is_live;
  if (!a.IsConstant() || !b.IsConstant()) {
    if (const std::optional<StoredMatrix> matrix = MatrixIn(b)) return FullyConnected(WithRank(a, rank), *matrix);
    if (std::optional<StoredMatrix> matrix = MatrixIn(a)) {
      matrix->is_transposed = !matrix->is_transposed;
      return Transposed(FullyConnected(Transposed(WithRank(b, rank)), *matrix));
    }
  }
  return ProductOfMatrices(WithRank(a, rank), WithRank(b, rank));
}

}  // namespace weft::importer
