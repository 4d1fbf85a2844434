#include "tests/simulated_gpu/convolution.h"

#include "tests/simulated_gpu/hash.h"
#include "tests/simulated_gpu/launch.h"

namespace weft::simulated_gpu {
namespace {

constexpr int64_t kInPadding = -1;

int64_t PlaneSize(const Tensor& tensor) { return ElementCount({tensor.dims.begin() + 2, tensor.dims.end()}); }

// For each tap of the filter and each pixel of y, the pixel of x that they bring together.
Dims SourcePixels(const Convolution& c) {
  const int64_t taps = PlaneSize(c.w), pixels = PlaneSize(c.y);
  Dims sources(taps * pixels);
  for (int64_t i = 0; i < taps * pixels; ++i) {
    int64_t tap = i / pixels, pixel = i % pixels, stride = 1;
    for (size_t axis = c.strides.size(); axis-- > 0 && sources[i] != kInPadding;) {
      const int64_t width = c.w.dims[axis + 2], outputs = c.y.dims[axis + 2], inputs = c.x.dims[axis + 2];
      const int64_t at = pixel % outputs * c.strides[axis] + tap % width * c.dilation[axis] - c.padding_before[axis];
      sources[i] = at < 0 || at >= inputs ? kInPadding : sources[i] + at * stride;
      tap /= width;
      pixel /= outputs;
      stride *= inputs;
    }
  }
  return sources;
}

// For one sample and group, y = w * patches, where a row of the patches is what one tap sees of one channel of x.
template <class T>
std::vector<T> Convolve(const Convolution& c, Arithmetic arithmetic) {
  using enum Convolution::Result;
  const auto operand = [&](const Tensor& tensor, Convolution::Result role) {
    return c.result == role ? std::vector<T>(ElementCount(tensor.dims)) : arithmetic.Read<T>(tensor);
  };
  std::vector<T> x = operand(c.x, kInputGradient), w = operand(c.w, kFilterGradient), y = operand(c.y, kOutput);
  const Dims sources = SourcePixels(c);
  const int64_t channels = c.w.dims[1], outputs = c.w.dims[0] / c.groups(), depth = channels * PlaneSize(c.w),
                pixels = PlaneSize(c.y), plane = PlaneSize(c.x);
  std::vector<T> patches(depth * pixels);
  for (int64_t part = 0; part < c.x.dims[0] * c.groups(); ++part) {
    T *own_w = &w[part % c.groups() * outputs * depth], *own_y = &y[part * outputs * pixels];
    const auto pair_up = [&](auto visit) {
      T* entry = patches.data();
      for (int64_t channel = 0; channel < channels; ++channel) {
        T* own_x = &x[(part * channels + channel) * plane];
        for (const int64_t source : sources) {
          if (source != kInPadding) visit(*entry, own_x[source]);
          ++entry;
        }
      }
    };
    const Matrix<T> of_w = {own_w, outputs, depth}, of_y = {own_y, outputs, pixels},
                    of_patches = {patches.data(), depth, pixels};
    if (c.result == kInputGradient) {
      std::ranges::fill(patches, 0);
      AddProduct(of_w.Transposed(), of_y, patches.data(), arithmetic);
      pair_up([](T entry, T& element) { element += entry; });
    } else {
      pair_up([](T& entry, T element) { entry = element; });
      c.result == kOutput ? AddProduct(of_w, of_patches, own_y, arithmetic)
                          : AddProduct(of_y, of_patches.Transposed(), own_w, arithmetic);
    }
  }
  return std::move(c.result == kOutput ? y : (c.result == kInputGradient ? x : w));
}

template <class T>
void ConvolveAndBlend(const Convolution& c, Arithmetic arithmetic, bool is_wrong) {
  using enum Convolution::Result;
  const Tensor& result = c.result == kOutput ? c.y : (c.result == kInputGradient ? c.x : c.w);
  std::vector<T> values = Convolve<T>(c, arithmetic);
  const std::vector<T> before = c.beta == 0 ? std::vector<T>() : result.Read<T>();
  for (size_t i = 0; i < values.size(); ++i) {
    const double blended = c.alpha * values[i] + (c.beta == 0 ? 0 : c.beta * before[i]);
    values[i] = static_cast<T>(is_wrong ? blended * kWrongFactor : blended);
  }
  result.Write(values);
}

}  // namespace

std::optional<std::string> Convolution::Problem() const {
  const size_t axes = strides.size();
  if (axes != 2 && axes != 3) return "it needs two or three spatial axes";
  for (const Dims* list : {&padding_before, &padding_after, &dilation}) {
    if (list->size() != axes) return "its padding, strides and dilation differ in length";
  }
  for (const Tensor* tensor : {&x, &w, &y}) {
    if (tensor->dims.size() != axes + 2 || std::ranges::min(tensor->dims) < 1) return "a tensor has a bad shape";
    if (tensor->type != x.type || !IsFloat(x.type)) return "its tensors are not of one floating-point type";
  }
  if (x.dims[0] != y.dims[0] || x.dims[1] % w.dims[1] != 0 || y.dims[1] != w.dims[0] || w.dims[0] % groups() != 0)
    return "its samples or channels do not match";
  for (size_t axis = 0; axis < axes; ++axis) {
    if (strides[axis] < 1 || dilation[axis] < 1 || std::min(padding_before[axis], padding_after[axis]) < 0)
      return "a stride, dilation or padding is out of range";
    const int64_t room =
        x.dims[axis + 2] + padding_before[axis] + padding_after[axis] - (w.dims[axis + 2] - 1) * dilation[axis] - 1;
    if (room < 0 || y.dims[axis + 2] != room / strides[axis] + 1) return "its output has the wrong size";
  }
  return std::nullopt;
}

uint64_t Convolution::Identity() const {
  uint64_t hash = Hash(static_cast<uint64_t>(result), static_cast<uint64_t>(x.type));
  for (const Dims* dims : {&x.dims, &x.strides, &w.dims, &y.dims}) hash = HashDims(hash, *dims);
  return hash;
}

std::vector<float> Convolution::Sums(Arithmetic arithmetic) const { return Convolve<float>(*this, arithmetic); }

void Convolution::Run(Arithmetic arithmetic, bool is_wrong) const {
  x.Require("a convolution's x");
  w.Require("a convolution's filter");
  y.Require("a convolution's y");
  (x.type == Type::kF64 ? ConvolveAndBlend<double> : ConvolveAndBlend<float>)(*this, arithmetic, is_wrong);
}

}  // namespace weft::simulated_gpu
