// Attention, a tile of queries at a time. The scores never leave the cache, and the backward pass computes them again.
// The statistics of `kAttention` are therefore neither written nor read.

#include <omp.h>

#include <limits>

#include "runtime/backends/cpu/kernels/contraction.h"
#include "runtime/backends/cpu/kernels/transpose.h"
#include "runtime/backends/cpu/kernels/vector_math.h"
#include "runtime/backends/cpu/operations.h"

namespace weft::runtime {
namespace {

using compiler::Call;
using compiler::View;

constexpr int64_t kQueriesOfTile = 48;

// One head's matrix of a tensor [B, heads, rows, columns], or a matrix in the thread's own memory.
struct HeadMatrix {
  float* data;
  int64_t rows, columns, row_stride, column_stride;

  float& operator()(int64_t row, int64_t column) const { return data[row * row_stride + column * column_stride]; }
  HeadMatrix Transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  HeadMatrix Rows(Interval part) const {
    return {&(*this)(part.first, 0), part.count, columns, row_stride, column_stride};
  }
  HeadMatrix FirstColumns(int64_t count) const { return {data, rows, count, row_stride, column_stride}; }
  Matrices AsMatrices() const { return {{}, {{rows}, {row_stride}}, {{columns}, {column_stride}}}; }
};

void Multiply(const HeadMatrix& lhs, const HeadMatrix& rhs, const HeadMatrix& result, bool accumulates = false) {
  MultiplyPart({lhs.AsMatrices(), rhs.AsMatrices(), result.AsMatrices()},
               {{0, result.rows}, {0, result.columns}, {0, lhs.columns}, accumulates}, lhs.data, rhs.data, result.data);
}

void CopyMatrix(const HeadMatrix& from, const HeadMatrix& to, bool accumulates = false) {
  if (from.column_stride == 1 && to.row_stride == 1 && !accumulates)
    return Transpose(from.data, from.row_stride, from.rows, from.columns, to.data, to.column_stride);
  for (int64_t row = 0; row < from.rows; ++row) {
    if (from.column_stride == 1 && to.column_stride == 1 && !accumulates) {
      std::copy_n(&from(row, 0), from.columns, &to(row, 0));
      continue;
    }
    for (int64_t column = 0; column < from.columns; ++column)
      to(row, column) = from(row, column) + (accumulates ? to(row, column) : 0);
  }
}

// One thread's work on one head of one sample.
class HeadAttention {
 public:
  HeadAttention(const Call& call, const Addresses& addresses, int64_t iteration, int64_t head)
      : call_(call),
        attr_(call.attributes.As<ir::AttentionAttr>()),
        addresses_(addresses),
        iteration_(iteration),
        head_(head),
        q_(Of(call.operands[0])),
        k_(Of(call.operands[1])),
        v_(Of(call.operands[2])) {
    thread_local CpuScratch memory;
    const int64_t keys =
        RoundedUp(k_.rows, kWidestVector) + kWidestVector;  // Not a power of two, for the cache's sake.
    auto* next = memory.Holding<float>(2 * keys * (kQueriesOfTile + k_.columns + v_.columns));
    const auto take = [&](int64_t rows) {
      return HeadMatrix{std::exchange(next, next + rows * keys), rows, k_.rows, keys, 1};
    };
    shares_ = take(kQueriesOfTile), share_gradients_ = take(kQueriesOfTile);
    k_transposed_ = take(k_.columns), v_transposed_ = take(v_.columns);
    dk_ = {take(k_.columns).data, k_.rows, k_.columns, k_.columns, 1};
    dv_ = {take(v_.columns).data, v_.rows, v_.columns, v_.columns, 1};
    CopyMatrix(k_, k_transposed_.Transposed());
    if (!IsGradient()) return;
    CopyMatrix(v_, v_transposed_.Transposed());
    std::fill(dk_.data, next, 0);
  }

  bool IsGradient() const { return call_.opcode == ir::Opcode::kAttentionGradient; }

  // Takes every `parts`-th tile, which evens out the work under a causal mask.
  void Run(int64_t part, int64_t parts) const {
    for (int64_t first = part * kQueriesOfTile; first < q_.rows; first += parts * kQueriesOfTile) {
      const Interval queries = {first, std::min(kQueriesOfTile, q_.rows - first)};
      const HeadMatrix shares = Shares(queries);
      if (IsGradient()) {
        Backward(queries, shares);
      } else {
        Multiply(shares, v_.Rows({0, shares.columns}), Of(call_.results[0]).Rows(queries));
      }
    }
  }

  void StoreGradients(bool accumulates) const {
    CopyMatrix(dk_, Of(call_.results[1]), accumulates);
    CopyMatrix(dv_, Of(call_.results[2]), accumulates);
  }

 private:
  HeadMatrix Of(const View& view) const {
    const int64_t heads = call_.operands[0].dims[1];
    auto* data = reinterpret_cast<float*>(addresses_(view, iteration_));
    return {data + head_ / heads * view.strides[0] + head_ % heads * view.strides[1], view.dims[2], view.dims[3],
            view.strides[2], view.strides[3]};
  }

  // The softmax of the queries' scores, over the keys that any of them may see.
  HeadMatrix Shares(Interval queries) const {
    const HeadMatrix shares = shares_.Rows({0, queries.count}).FirstColumns(attr_.is_causal ? queries.end() : k_.rows);
    Multiply(q_.Rows(queries), k_transposed_.FirstColumns(shares.columns), shares);
    const auto scale = static_cast<float>(attr_.scale);
    const int64_t padded = RoundedUp(shares.columns, kWidestVector);
    for (int64_t i = 0; i < queries.count; ++i) {
      float* row = &shares(i, 0);
      const int64_t seen = attr_.is_causal ? queries.first + i + 1 : shares.columns;
      if (attr_.has_bias) {
        const float* bias = &Of(call_.operands[3])(queries.first + i, 0);
        for (int64_t key = 0; key < seen; ++key) row[key] = scale * row[key] + bias[key];
      }
      std::fill(row + seen, row + padded, -std::numeric_limits<float>::infinity());
      SoftmaxInPlace(row, padded, attr_.has_bias ? 1 : scale);
    }
    return shares;
  }

  void Backward(Interval queries, const HeadMatrix& shares) const {
    const Interval keys = {0, shares.columns};
    const HeadMatrix dy = Of(call_.operands.back()).Rows(queries);
    const HeadMatrix gradients = share_gradients_.Rows({0, queries.count}).FirstColumns(keys.count);
    Multiply(dy, v_transposed_.FirstColumns(keys.count), gradients);
    const int64_t padded = RoundedUp(keys.count, kWidestVector);
    for (int64_t i = 0; i < queries.count; ++i) {
      std::fill(&gradients(i, keys.count), &gradients(i, padded), 0);
      SoftmaxGradientInPlace(&shares(i, 0), &gradients(i, 0), padded, static_cast<float>(attr_.scale));
    }
    Multiply(gradients, k_.Rows(keys), Of(call_.results[0]).Rows(queries));
    Multiply(gradients.Transposed(), q_.Rows(queries), dk_.Rows(keys), /*accumulates=*/true);
    Multiply(shares.Transposed(), dy, dv_.Rows(keys), /*accumulates=*/true);
  }

  const Call& call_;
  const ir::AttentionAttr& attr_;
  const Addresses& addresses_;
  int64_t iteration_, head_;
  HeadMatrix q_, k_, v_;
  HeadMatrix shares_{}, share_gradients_{}, k_transposed_{}, v_transposed_{}, dk_{}, dv_{};
};

}  // namespace

CpuOperation PrepareAttention(const Call& call, const Addresses& addresses) {
  const ir::Dims& dims = call.operands[0].dims;
  const int64_t heads = dims[0] * dims[1], work = call.operands[0].size() * call.operands[1].dims[2];
  const int64_t parts = std::min(DivideUp(omp_get_max_threads(), heads), DivideUp(dims[2], kQueriesOfTile));
  return [=, &call, &addresses](int64_t iteration) {
#pragma omp parallel for ordered schedule(static, 1) if (work >= kLeastParallelWork)
    for (int64_t index = 0; index < heads * parts; ++index) {
      const HeadAttention attention(call, addresses, iteration, index / parts);
      attention.Run(index % parts, parts);
      if (!attention.IsGradient()) continue;
      if (parts == 1) {
        attention.StoreGradients(/*accumulates=*/false);
      } else {
#pragma omp ordered
        attention.StoreGradients(/*accumulates=*/index % parts > 0);
      }
    }
  };
}

}  // namespace weft::runtime
