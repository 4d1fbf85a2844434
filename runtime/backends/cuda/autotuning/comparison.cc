#include "runtime/backends/cuda/autotuning/comparison.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>

#include "compiler/ir/elements.h"

namespace weft::runtime {
namespace {

// Reads bools as bytes, because the poison pattern is not a valid bool.
template <class T>
using Readable = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class T>
std::span<const Readable<T>> EntriesOf(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const Readable<T>*>(bytes.data()), bytes.size() / sizeof(T)};
}

// Allows a few dozen ulps of the magnitude of an entry's terms. The cap keeps an overflow from excusing any error.
double RoundingNoise(double magnitude, double tolerance) {
  constexpr double kLargest = 4096, kCoarsestF32 = 1e-5;
  return std::isfinite(magnitude) ? std::min(std::abs(magnitude), kLargest) * std::min(tolerance / 10, kCoarsestF32)
                                  : 0;
}

}  // namespace

double ToleranceOf(const compiler::Step& step, Precision precision) {
  constexpr double kF64 = 1e-9, kF32 = 1e-4, kTf32 = 4e-3, kBf16 = 2e-2, kGrowthInLoops = 4;
  double tolerance = kF64;
  const auto computes = [&](ir::DType dtype, bool is_product) {
    if (dtype == ir::DType::kBF16) tolerance = kBf16;
    if (dtype == ir::DType::kF32)
      tolerance = std::max(tolerance, is_product && precision != Precision::kFp32 ? kTf32 : kF32);
  };
  ForEachPart(step, [&](const compiler::Step& part) {
    if (const auto* call = std::get_if<compiler::Call>(&part.work))
      return computes(call->results[0].dtype, ir::IsProduct(call->opcode));
    for (const compiler::Nest& nest : std::get<compiler::Kernel>(part.work).nests) {
      for (const compiler::Node& node : nest.nodes) {
        if (node.kind != compiler::Node::Kind::kRead) computes(node.dtype, node.kind == compiler::Node::Kind::kProduct);
      }
    }
  });
  return std::holds_alternative<compiler::Loop>(step.work) ? kGrowthInLoops * tolerance : tolerance;
}

double TypicalSize(std::span<const std::byte> entries, ir::DType dtype) {
  return ir::WithElementType(dtype, [&]<class T>(T) {
    double sum = 0, count = 0;
    for (const auto entry : EntriesOf<T>(entries)) {
      if (const auto value = static_cast<double>(entry); std::isfinite(value)) sum += std::abs(value), ++count;
    }
    return sum / std::max(count, 1.0);
  });
}

bool Evidence::Add(const Images& got, const Images& want, const Images& magnitudes) {
  bool is_cleared = true;
  for (size_t i = 0; i < regions_.size(); ++i) {
    if (!regions_[i].is_written) continue;
    is_cleared &=
        ir::WithElementType(regions_[i].dtype, [&]<class T>(T) { return AddRegion<T>(i, got, want, magnitudes); });
  }
  return is_cleared;
}

template <class T>
bool Evidence::AddRegion(size_t region, const Images& got, const Images& want, const Images& magnitudes) {
  constexpr int64_t kEntriesPerOutlier = 256;
  const auto got_entries = EntriesOf<T>(got[region]), want_entries = EntriesOf<T>(want[region]);
  const double tolerance = std::is_integral_v<T> ? 0 : tolerance_;
  const double typical = TypicalSize(want[region], regions_[region].dtype);
  std::vector<bool>& is_always_off = is_always_off_[region];
  is_always_off.resize(want_entries.size(), true);
  int64_t outliers = 0;
  bool has_suspect = false;
  for (size_t i = 0; i < want_entries.size(); ++i) {
    const auto is = static_cast<double>(got_entries[i]), ought = static_cast<double>(want_entries[i]);
    double allowed = tolerance * (std::abs(ought) + typical);
    if (!magnitudes.empty())
      allowed += RoundingNoise(static_cast<double>(EntriesOf<T>(magnitudes[region])[i]), tolerance);
    if (is == ought || (std::isfinite(ought) ? std::abs(is - ought) <= allowed : std::isnan(is) && std::isnan(ought))) {
      is_always_off[i] = false;
      continue;
    }
    if (outliers++ == 0) example_ = absl::StrCat(is, " where ", ought, " is right");
    has_suspect |= is_always_off[i];
  }
  return !has_suspect && outliers <= regions_[region].size() / kEntriesPerOutlier;
}

}  // namespace weft::runtime
