// Fourier transforms and their windows. Complex numbers lie along a last axis of size 2.

#include <numbers>

#include "base/dims.h"
#include "proto/schema/layers.pb.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

// Cuts an axis, or pads it with zeros.
Value WithLength(const Value& x, int axis, int64_t length) {
  Dims after(x.rank());
  after[axis] = length - x.dims[axis];
  return Pad(x, Dims(x.rank()), after);
}

// Along the axis before the last.
Value Spectrum(Value x, int64_t length, bool is_inverse, bool is_onesided) {
  const int axis = x.Axis(-2);
  if (length < 1 || x.dims.back() > 2 || x.size() == 0) throw Refusal("cannot transform ", DescribeDims(x.dims));
  x = Whole(Whole(x, axis), axis + 1);
  const int64_t rows = Count(Range(x.SampleDims(), 0, axis));
  const auto apply = [&](const proto::Message& layer, const Value& input, const Dims& from, const Dims& to) {
    return Value{x.network().Layer(layer, {NodeAs(input, Joined({rows}, from))}), Joined(Range(x.dims, 0, axis), to),
                 x.type, x.batch};
  };
  if (is_onesided && is_inverse) {
    lbann_data::Layer::InverseRealFFT layer;
    layer.set_size(length);
    return apply(layer, WithLength(x, axis + 1, 2), {x.dims[axis], 2}, {length, 1});
  }
  x = WithLength(x, axis, length);
  if (is_onesided && x.dims.back() == 1) return apply(lbann_data::Layer::RealFFT(), x, {length}, {length / 2 + 1, 2});
  lbann_data::Layer::FFT layer;
  layer.set_inverse(is_inverse);
  return Slice(apply(layer, WithLength(x, axis + 1, 2), {length, 2}, {length, 2}), axis, 0,
               is_onesided ? length / 2 + 1 : length);
}

Results Dft(Call& call) {
  const Value& x = call[0];
  const int axis = x.Axis(call.Has(2) ? IntegerOf(call[2]) : call.Int("axis", call.opset() < 20 ? 1 : -2)),
            place = x.Axis(-2);
  if (axis > place) throw Refusal("transforms along the axis of the real and imaginary parts");
  const bool is_inverse = call.Flag("inverse"), is_onesided = call.Flag("onesided");
  const int64_t length =
      call.Has(1) ? IntegerOf(call[1]) : (is_inverse && is_onesided ? 2 * (x.dims[axis] - 1) : x.dims[axis]);
  return MoveAxis(Spectrum(MoveAxis(x, axis, place), length, is_inverse, is_onesided), place, axis);
}

Results ShortTimeDft(Call& call) {
  const Value x = call[0].rank() == 2 ? Unsqueeze(call[0], 2) : call[0];
  const int64_t step = IntegerOf(call[1]), length = call.Has(3) ? IntegerOf(call[3]) : call[2].size();
  if (x.rank() != 3 || step < 1 || length < 1 || length > x.dims[1])
    throw Refusal("cannot cut ", DescribeDims(x.dims), " into such frames");
  Network& network = call.network();
  const Value frames = Take(
      x, Iota(network, (x.dims[1] - length) / step + 1, 0, 2) * static_cast<double>(step) + Iota(network, length), 1);
  return Spectrum(call.Has(2) ? frames * Reshape(call[2], {length, 1}) : frames, length, false,
                  call.Flag("onesided", true));
}

// constant - first * cos(t) + second * cos(2 t)
Results CosineWindow(Call& call, double constant, double first, double second) {
  const int64_t size = IntegerOf(call[0]);
  if (size < 1) throw Refusal("has the size ", size);
  const Value angles = Iota(call.network(), size) *
                       (2 * std::numbers::pi / static_cast<double>(call.Flag("periodic", true) ? size : size - 1));
  const auto cosine = [](const Value& x) { return Apply<lbann_data::CosOperator>(x); };
  return CastTo((constant - cosine(angles) * first + cosine(angles * 2) * second).As(Type::kDouble),
                TypeNumbered(call.Int("output_datatype", 1)));
}

}  // namespace

Operators SignalOperators() {
  return {{"DFT", Dft},
          {"STFT", ShortTimeDft},
          {"HannWindow", [](Call& call) { return CosineWindow(call, 0.5, 0.5, 0); }},
          {"HammingWindow", [](Call& call) { return CosineWindow(call, 25.0 / 46, 21.0 / 46, 0); }},
          {"BlackmanWindow", [](Call& call) { return CosineWindow(call, 0.42, 0.5, 0.08); }}};
}

}  // namespace weft::importer
