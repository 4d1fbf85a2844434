#include "runtime/backends/reference/fourier.h"

#include <complex>
#include <numbers>

#include "compiler/ir/fourier.h"

namespace weft::runtime {
namespace {

using ComplexNumbers = std::vector<std::complex<double>>;

// Takes [outer, from, inner] to [outer, to, inner]. Either `from` or `to` is the period, and the other may be shorter.
ComplexNumbers SumWaves(const ComplexNumbers& x, int64_t from, int64_t to, int64_t inner, bool is_inverse) {
  const int64_t period = std::max(from, to);
  ComplexNumbers roots(period), y(x.size() / from * to);
  const double angle = (is_inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(period);
  for (int64_t i = 0; i < period; ++i) roots[i] = std::polar(1.0, angle * static_cast<double>(i));
  for (int64_t flat = 0; flat < std::ssize(y); ++flat) {
    const int64_t k = flat / inner % to, first = flat / inner / to * from * inner + flat % inner;
    for (int64_t j = 0; j < from; ++j) {
      const double copies = from < to ? ir::MultiplicityOf(j, period) : 1;
      y[flat] += copies * x[first + j * inner] * roots[j * k % period];
    }
  }
  return y;
}

}  // namespace

std::vector<double> FourierSums(const std::vector<double>& x, const ir::FftAttr& attr, ir::Dims lengths) {
  const bool takes_real = attr.is_real && !attr.is_inverse, gives_real = attr.is_real && attr.is_inverse;
  ComplexNumbers z(takes_real ? x.size() : x.size() / 2);
  for (size_t i = 0; i < z.size(); ++i) z[i] = takes_real ? x[i] : std::complex(x[2 * i], x[2 * i + 1]);

  const int64_t last = lengths.back(), kept = attr.is_real ? ir::HalfLength(last) : last;
  lengths.pop_back();
  if (!attr.is_inverse) z = SumWaves(z, last, kept, 1, attr.is_inverse);
  for (int64_t inner = kept; !lengths.empty(); inner *= lengths.back(), lengths.pop_back())
    z = SumWaves(z, lengths.back(), lengths.back(), inner, attr.is_inverse);
  if (attr.is_inverse) z = SumWaves(z, kept, last, 1, attr.is_inverse);

  std::vector<double> y;
  y.reserve(2 * z.size());
  for (const std::complex<double> number : z) {
    y.push_back(number.real());
    if (!gives_real) y.push_back(number.imag());
  }
  return y;
}

}  // namespace weft::runtime
