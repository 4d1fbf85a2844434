// Convolutions and pooling.

#include <algorithm>
#include <cmath>

#include "base/dims.h"
#include "base/division.h"
#include "proto/schema/layers.pb.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

void Assign(google::protobuf::RepeatedField<int64_t>* field, const Dims& list) {
  field->Assign(list.begin(), list.end());
}

// Lists have an entry for each spatial axis.
struct Window {
  int rank;
  Dims size, strides, dilations, before, after;
  std::string auto_pad;

  Window(Call& call, const Dims& kernel)
      : rank(call[0].rank() - 2),
        size(call.Ints("kernel_shape", kernel)),
        auto_pad(call.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    if (rank < 1 || std::ssize(size) != rank || Count(size) == 0 || (!kernel.empty() && size != kernel))
      throw Refusal("cannot slide a window of ", DescribeDims(size), " over ", DescribeDims(call[0].dims));
    strides = call.IntsPerAxis("strides", rank, 1, 1);
    dilations = call.IntsPerAxis("dilations", rank, 1, 1);
    const Dims pads = call.IntsPerAxis("pads", 2 * rank, 0, 0);
    before = Range(pads, 0, rank);
    after = Range(pads, rank, 2 * rank);
  }

  int64_t Span(int axis) const { return dilations[axis] * (size[axis] - 1) + 1; }
  bool KeepsSize() const { return auto_pad.starts_with("SAME"); }

  void SharePadding(int axis, int64_t total) {
    const int64_t less = total >= 0 ? total / 2 : -((1 - total) / 2);
    before[axis] = auto_pad == "SAME_UPPER" ? less : total - less;
    after[axis] = total - before[axis];
  }

  void PadToKeep(const Dims& dims) {
    for (int axis = 0; axis < rank && KeepsSize(); ++axis) {
      const int64_t length = dims[axis + 2];
      SharePadding(axis,
                   std::max<int64_t>((DivideUp(length, strides[axis]) - 1) * strides[axis] + Span(axis) - length, 0));
    }
  }

  // Layers pad both ends alike. This pads by the rest, or by all if `is_all`.
  Value PadUnevenly(const Value& x, double value, bool is_all = false) {
    Dims front = {0, 0}, back = {0, 0};
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t even = is_all ? 0 : std::min(before[axis], after[axis]);
      front.push_back(std::exchange(before[axis], even) - even);
      back.push_back(std::exchange(after[axis], even) - even);
    }
    return Pad(x, front, back, "constant", value);
  }

  void Describe(auto& layer, int64_t channels, int64_t groups) const {
    layer.set_num_dims(rank);
    layer.set_out_channels(channels);
    Assign(layer.mutable_kernel_size(), size);
    Assign(layer.mutable_stride(), strides);
    Assign(layer.mutable_padding(), before);
    if (Count(dilations) > 1) Assign(layer.mutable_dilation(), dilations);
    if (groups != 1) layer.mutable_groups()->set_value(groups);
  }
};

Value Filtered(Call& call, const Value& x, auto layer) {
  Nodes weights = {AsWeights(call[1], "weight")};
  if (call.Has(2) && call[2].dims != Dims{layer.out_channels()}) throw Refusal("needs a bias for each output channel");
  // An exporter gives constant zeros to a layer that has no bias.
  const Node* bias = call.Has(2) ? call[2].node : nullptr;
  if (bias != nullptr && !bias->varies && (bias->role != Role::kFixed || bias->Splat() != 0))
    weights.push_back(AsWeights(call[2], "bias"));
  layer.mutable_has_bias()->set_value(weights.size() > 1);
  const Value y = ForEachItem(x, [&](const Node* item) { return call.network().Layer(layer, {item}, weights); });
  return call.Has(2) && weights.size() == 1 ? y + Reshape(call[2], Joined(call[2].dims, Dims(y.rank() - 2, 1))) : y;
}

Dims KernelSize(const Call& call) {
  if (call[1].rank() < 3) throw Refusal("cannot have the kernel ", DescribeDims(call[1].dims));
  return Range(call[1].dims, 2, call[1].rank());
}

Results Convolve(Call& call) {
  Window window(call, KernelSize(call));
  const int64_t groups = call.Int("group", 1);
  if (Count({call[1].dims[1], groups}) != call[0].dims[1]) throw Refusal("has a kernel for another number of channels");
  window.PadToKeep(call[0].dims);
  const Value x = window.PadUnevenly(call[0], 0);
  lbann_data::Layer::Convolution layer;
  window.Describe(layer, call[1].dims[0], groups);
  return Filtered(call, x, layer);
}

Results Deconvolve(Call& call) {
  Window window(call, KernelSize(call));
  const Value& x = call[0];
  const int64_t groups = call.Int("group", 1);
  if (call[1].dims[0] != x.dims[1]) throw Refusal("has a kernel for another number of channels");
  const Dims extra = call.IntsPerAxis("output_padding", window.rank, 0, 0),
             wanted = call.IntsPerAxis("output_shape", window.rank, 0, 0);
  lbann_data::Layer::Deconvolution layer;
  Dims front = {0, 0}, back = {0, 0};
  for (int axis = 0; axis < window.rank; ++axis) {
    const int64_t stride = window.strides[axis],
                  full = (x.dims[axis + 2] - 1) * stride + window.Span(axis) + extra[axis];
    if (wanted[axis] > full) {
      window.after[axis] = full - wanted[axis];
    } else if (wanted[axis] > 0 || window.KeepsSize()) {
      window.SharePadding(axis, full - (wanted[axis] > 0 ? wanted[axis] : x.dims[axis + 2] * stride));
    }
    // The layer cuts both ends alike, and gives back less than a stride at the far one. The rest is cut afterwards.
    const int64_t end = window.after[axis] - extra[axis];
    const int64_t even = std::min(window.before[axis], end + stride - 1), given_back = std::max<int64_t>(even - end, 0);
    if (even < 0) throw Refusal("has outputs that no input reaches");
    layer.add_output_padding(given_back);
    front.push_back(even - std::exchange(window.before[axis], even));
    back.push_back(even - given_back - end);
  }
  window.Describe(layer, Count({call[1].dims[1], groups}), groups);
  return Pad(Filtered(call, x, layer), front, back);
}

// Replaces each spatial axis of a padded `x` by two: the windows, and their entries.
Value Windows(Value x, const Window& window) {
  for (int axis = window.rank - 1; axis >= 0; --axis) {
    if (x.dims[axis + 2] < window.Span(axis)) throw Refusal("has a window larger than its input");
    const int64_t count = (x.dims[axis + 2] - window.Span(axis)) / window.strides[axis] + 1;
    const Value places = Iota(x.network(), count, 0, 2) * static_cast<double>(window.strides[axis]) +
                         Iota(x.network(), window.size[axis]) * static_cast<double>(window.dilations[axis]);
    x = Take(x, places, axis + 2);
  }
  return x;
}

Dims AxesOfEntries(const Window& window) {
  Dims axes;
  for (int axis = 0; axis < window.rank; ++axis) axes.push_back(3 + 2 * axis);
  return axes;
}

Value ReduceWindows(const std::string& mode, const Value& windows, const Window& window) {
  Value y = mode == "average" ? Mean(windows, AxesOfEntries(window)) : Reduce(mode, windows, AxesOfEntries(window));
  for (int axis = 0; axis < window.rank; ++axis) y = Squeeze(y, axis + 3);
  return y;
}

Value PositionsOfMaxima(const Value& x, const Window& window) {
  const Dims dims = x.batch ? Joined({1, 1}, Range(x.dims, 2, x.rank())) : x.dims;
  CheckPositions(Count(dims));
  const auto beyond = static_cast<double>(Count(dims));
  const auto windows = [&](const Value& all, double fill) {
    return Windows(Window(window).PadUnevenly(all, fill, true), window);
  };
  const Value entries = windows(x, -HUGE_VAL), places = windows(Reshape(Iota(x.network(), Count(dims)), dims), beyond);
  const Value is_largest = Equal(entries, Reduce("max", entries, AxesOfEntries(window)));
  Value positions = ReduceWindows("min", Where(is_largest, places, Scalar(places, beyond)), window);
  if (x.batch) positions.modulus = Count(dims);
  return positions;
}

Value Pooled(const std::string& mode, const Value& input, Window window) {
  const bool has_layer = window.rank <= 3 && Count(window.dilations) == 1;
  const bool pads_fit = std::ranges::equal(window.before, window.size, std::less<>());
  const Value x = window.PadUnevenly(input, mode == "max" ? -HUGE_VAL : 0, !has_layer || !pads_fit);
  if (!has_layer) return ReduceWindows(mode, Windows(x, window), window);
  lbann_data::Layer::Pooling layer;
  layer.set_pool_mode(mode);
  layer.set_num_dims(window.rank);
  layer.set_has_vectors(true);
  Assign(layer.mutable_pool_dims(), window.size);
  Assign(layer.mutable_pool_pads(), window.before);
  Assign(layer.mutable_pool_strides(), window.strides);
  return ForEachItem(x, [&](const Node* item) { return x.network().Layer(layer, {item}); });
}

// The window with more padding at the far end, if ceil_mode asks for one more place that starts before the padding.
Window Ceiled(Call& call, Window window) {
  if (!call.Flag("ceil_mode") || window.auto_pad != "NOTSET") return window;
  for (int axis = 0; axis < window.rank; ++axis) {
    const int64_t reach = call[0].dims[axis + 2] + window.before[axis], stride = window.strides[axis];
    int64_t last = DivideUp(std::max<int64_t>(reach + window.after[axis] - window.Span(axis), 0), stride) * stride;
    if (last >= reach) last -= stride;
    window.after[axis] = std::max<int64_t>(last + window.Span(axis) - reach, 0);
  }
  return window;
}

Window PoolingWindow(Call& call) {
  Window window(call, {});
  window.PadToKeep(call[0].dims);
  return window;
}

Results MaxPool(Call& call) {
  const Window window = Ceiled(call, PoolingWindow(call));
  const Value y = Pooled("max", call[0], window);
  if (call.Flag("storage_order") || !call.Wants(1)) return y;
  return Values{y, PositionsOfMaxima(call[0], window)};
}

Results AveragePool(Call& call) {
  const Window given = PoolingWindow(call), window = Ceiled(call, given);
  Value counted = Constant(call.network(), Joined({1, 1}, Range(call[0].dims, 2, call[0].rank())), {1});
  Window rest = window;
  if (call.Flag("count_include_pad")) {
    // PyTorch does not count what ceil_mode adds, and has no dilation. With one, implementations disagree.
    if (Count(window.dilations) > 1 && !std::ranges::equal(window.after, given.after, std::less_equal<>()))
      throw Refusal("counts the padding of a dilated window that ceil_mode extends");
    Dims after = {0, 0};
    for (int axis = 0; axis < window.rank; ++axis) {
      after.push_back(std::min(given.after[axis], window.after[axis]));
      rest.before[axis] = 0;
      rest.after[axis] -= after.back();
    }
    counted = Pad(counted, Joined({0, 0}, window.before), after, "constant", 1);
  }
  return Pooled("average", call[0], window) / Pooled("average", counted, rest);
}

Results LpPool(Call& call) {
  const Window window = Ceiled(call, PoolingWindow(call));
  const auto order = static_cast<double>(call.Int("p", 2));
  const Value powers = Pow(Apply<lbann_data::AbsOperator>(call[0]), Scalar(call[0], order));
  return Pow(Pooled("average", powers, window) * static_cast<double>(Count(window.size)), Scalar(powers, 1 / order));
}

}  // namespace

Value ForEachItem(const Value& x, absl::FunctionRef<const Node*(const Node*)> layer) {
  if (x.rank() < 2 || x.size() == 0) throw Refusal("cannot work on ", DescribeDims(x.dims));
  const Value all = x.batch && x.batch->axis != 0 ? WithBatch(x, std::nullopt) : x;
  Values results;
  for (const Value& item : Unstack(all.Sample(), 0)) {
    const Node* result = layer(NodeAs(item, item.dims));
    results.push_back({result, result->dims, x.type});
  }
  return AmongSamples(Stack(results, 0), all.batch);
}

Operators WindowOperators() {
  return {{"Conv", Convolve},
          {"ConvTranspose", Deconvolve},
          {"MaxPool", MaxPool},
          {"AveragePool", AveragePool},
          {"LpPool", LpPool}};
}

}  // namespace weft::importer
