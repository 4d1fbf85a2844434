#include "tests/compiler/host_libraries.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/elements.h"
#include "proto/check.h"
#include "runtime/backends/reference/interpreter.h"

namespace weft::testing {
namespace {

using compiler::Call;
using compiler::View;
using Array = std::vector<double>;

// Calls `visit(row-major position, element)` for each element of a view.
template <class Visit>
void ForEachElement(const View& view, std::byte* memory, Visit visit) {
  ir::WithElementType(view.dtype, [&]<class T>(T) {
    for (int64_t flat = 0, size = view.size(); flat < size; ++flat) {
      int64_t offset = 0, rest = flat;
      for (int axis = view.rank() - 1; axis >= 0; rest /= view.dims[axis--])
        offset += rest % view.dims[axis] * view.strides[axis];
      visit(flat, reinterpret_cast<T*>(memory)[offset]);
    }
  });
}

// sums[m, n] += a[m, k] * b[k, n], where each operand is row-major or else transposed.
void AddProduct(double* sums, const double* a, bool a_transposed, const double* b, bool b_transposed, int64_t m,
                int64_t n, int64_t k) {
  for (int64_t entry = 0; entry < m * n; ++entry) {
    const int64_t row = entry / n, column = entry % n;
    for (int64_t i = 0; i < k; ++i)
      sums[entry] += a[a_transposed ? i * m + row : row * k + i] * b[b_transposed ? column * k + i : i * n + column];
  }
}

void Multiply(const Call& call, const std::vector<Array>& x, Array& result) {
  const int64_t m = call.results[0].dims[1], n = call.results[0].dims[2], k = call.operands[0].dims[2];
  if (x.size() > 2) result = x[2];
  for (int64_t i = 0; i < call.results[0].dims[0]; ++i)
    AddProduct(&result[i * m * n], &x[0][i * m * k], false, &x[1][i * k * n], false, m, n, k);
}

// Like cuDNN, the gradient takes the shares from the statistics, and their weighted sums from y.
void Attend(const Call& call, const std::vector<Array>& x, std::vector<Array>& results) {
  const auto& attr = std::get<ir::AttentionAttr>(call.attributes);
  Check(attr.keep == 1, "cuDNN's dropout has no stand-in");
  const ir::Dims& dims = call.operands[0].dims;
  const int64_t queries = dims[2], size = dims[3], keys = call.operands[2].dims[2], width = call.operands[2].dims[3];
  const bool is_gradient = call.opcode == ir::Opcode::kAttentionGradient;
  for (int64_t head = 0; head < dims[0] * dims[1]; ++head) {
    const int64_t q = head * queries * size, k = head * keys * size, v = head * keys * width,
                  y = head * queries * width;
    Array shares(queries * keys), signals(queries * keys);
    AddProduct(shares.data(), &x[0][q], false, &x[1][k], true, queries, keys, size);
    for (int64_t query = 0; query < queries; ++query) {
      const std::span row = std::span(shares).subspan(query * keys, keys);
      double total = 0;
      for (int64_t key = 0; key < keys; ++key) {
        row[key] = attr.is_causal && key > query ? -HUGE_VAL : attr.scale * row[key];
        if (attr.has_bias) {
          const ir::Dims& own = call.operands[3].dims;
          row[key] += x[3][((head / dims[1] % own[0] * own[1] + head % own[1]) * queries + query) * keys + key];
        }
        total += std::exp(row[key]);
      }
      const double statistic = is_gradient ? x[x.size() - 2][head * queries + query]
                                           : (results[1][head * queries + query] = std::log(total));
      for (double& share : row) share = std::exp(share - statistic);
    }
    if (!is_gradient) {
      AddProduct(&results[0][y], shares.data(), false, &x[2][v], false, queries, width, keys);
      continue;
    }
    const double *dy = &x.back()[y], *output = &x[x.size() - 3][y];
    AddProduct(&results[2][v], shares.data(), true, dy, false, keys, width, queries);
    AddProduct(signals.data(), dy, false, &x[2][v], true, queries, keys, width);
    for (int64_t entry = 0; entry < queries * keys; ++entry) {
      const int64_t row = entry / keys * width;
      signals[entry] = attr.scale * shares[entry] *
                       (signals[entry] - std::inner_product(dy + row, dy + row + width, output + row, 0.0));
    }
    AddProduct(&results[0][q], signals.data(), false, &x[1][k], false, queries, size, keys);
    AddProduct(&results[1][k], signals.data(), true, &x[0][q], false, keys, size, queries);
  }
}

}  // namespace

void RunLibraryCallOnHost(const Call& call, const runtime::Addresses& addresses, int64_t iteration) {
  std::vector<Array> x, results;
  for (const View& view : call.operands) {
    Array& values = x.emplace_back(view.size());
    ForEachElement(view, addresses(view, iteration),
                   [&](int64_t flat, auto element) { values[flat] = static_cast<double>(element); });
  }
  for (const View& view : call.results) results.emplace_back(view.size());
  if (call.opcode == ir::Opcode::kDot) {
    Multiply(call, x, results[0]);
  } else if (ir::IsAttention(call.opcode)) {
    Attend(call, x, results);
  } else {
    for (const View& view : ir::Joined(call.operands, call.results))
      Check(view.IsDense(compiler::AxisOrder(view.rank(), call.channels_last)), "cuDNN is told of another layout");
    runtime::Convolve(call.opcode, std::get<ir::ConvolutionAttr>(call.attributes), {x[0].data(), call.operands[0].dims},
                      {x[1].data(), call.operands[1].dims}, results[0].data(), call.results[0].dims);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    ForEachElement(call.results[i], addresses(call.results[i], iteration),
                   [&]<class T>(int64_t flat, T& element) { element = static_cast<T>(results[i][flat]); });
  }
}

}  // namespace weft::testing
