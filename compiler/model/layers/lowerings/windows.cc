// Convolution and pooling, and the layers that reverse them.

#include <limits>

#include "compiler/model/layers/probes.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

int SpatialRank(int64_t num_dims, const LayerScope& scope) {
  if (num_dims < 1 || num_dims > 3) {
    throw scope.FailAt("num_dims", absl::StrCat("needs a num_dims of 1, 2 or 3, but it is ", num_dims));
  }
  if (const Value x = scope.Input(); x.rank() != num_dims + 2 || SampleSize(x) == 0) {
    throw scope.FailOnInputs(absl::StrCat("with num_dims ", num_dims, " needs an input of ", num_dims + 1,
                                          " dims, channels first, but got ", SampleShape(x)),
                             {0});
  }
  return static_cast<int>(num_dims);
}

// A list with a value per spatial axis, each at least `least`. One value serves all axes, and none means `least`.
Extents PerAxis(const std::string& field, const Dims& list, int64_t least, const LayerScope& scope) {
  constexpr int64_t kLargest = int64_t{1} << 24;
  const auto rank = static_cast<size_t>(scope.Input().rank() - 2);
  if (list.size() > 1 && list.size() != rank) {
    throw scope.FailAt(field, absl::StrCat("needs 1 or ", rank, " values of ", field, ", but has ", list.size()));
  }
  for (const int64_t value : list) {
    if (value >= least && value <= kLargest) continue;
    throw scope.FailAt(field,
                       absl::StrCat("needs a ", field, " from ", least, " to ", kLargest, ", but it is ", value));
  }
  return list.size() == rank ? list : Extents(rank, list.empty() ? least : list[0]);
}

void CheckWindowFits(const Extents& size, const Extents& padding, const Extents& dilation, const LayerScope& scope) {
  const Value x = scope.Input();
  for (size_t i = 0; i < size.size(); ++i) {
    if (WindowCount(x.dims()[i + 2], size[i], 1, padding[i], dilation[i]) > 0) continue;
    throw scope.FailOnInputs(
        absl::StrCat("has a window that spans ", dilation[i] * (size[i] - 1) + 1, " along axis ", i + 1,
                     ", more than its input ", SampleShape(x), " with padding ", padding[i]),
        {0});
  }
}

// What convolution and deconvolution have in common.
struct Filter {
  ConvolutionAttr attr;
  Extents size;
  int64_t in_channels, out_channels;

  Filter(const auto& params, const LayerScope& scope) {
    // LBANN reads num_dims only to fill in the lists that have one value, or none.
    const int listed =
        std::min({params.kernel_size_size(), params.stride_size(), params.padding_size(), params.dilation_size()});
    SpatialRank(listed > 1 && listed == scope.Input().rank() - 2 ? listed : params.num_dims(), scope);
    if (params.kernel_size().empty()) throw scope.Fail("needs a kernel_size");
    size = PerAxis("kernel_size", ToDims(params.kernel_size()), 1, scope);
    attr = {PerAxis("stride", ToDims(params.stride()), 1, scope),
            PerAxis("padding", ToDims(params.padding()), 0, scope),
            PerAxis("dilation", ToDims(params.dilation()), 1, scope),
            params.has_groups() ? scope.Positive("groups", params.groups().value()) : 1};
    in_channels = scope.Input().dims()[1];
    out_channels = scope.Positive("out_channels", params.out_channels());
    if (in_channels % attr.groups != 0 || out_channels % attr.groups != 0) {
      throw scope.FailAt("groups", absl::StrCat("has ", attr.groups, " groups, which do not divide its ", in_channels,
                                                " input and ", out_channels, " output channels"));
    }
  }

  Value Kernel(int64_t leading, int64_t grouped, LayerScope& scope) const {
    const Dims dims = Joined({leading, grouped / attr.groups}, size);
    const auto count = static_cast<double>(ElementCount(dims));
    const Fans fans = {count / static_cast<double>(out_channels), count / static_cast<double>(in_channels)};
    return scope.Weights({.suffix = "kernel", .dims = dims, .fans = fans});
  }
};

bool HasChannelBias(const auto& params) { return !params.has_has_bias() || params.has_bias().value(); }

Value AddChannelBias(Value y, const auto& params, LayerScope& scope) {
  return scope.AddBias(y, HasChannelBias(params), "bias", {1});
}

WEFT_LAYER(Convolution)(const auto& params, LayerScope& scope) {
  const Filter filter(params, scope);
  CheckWindowFits(filter.size, filter.attr.padding, filter.attr.dilation, scope);
  const Value kernel = filter.Kernel(filter.out_channels, filter.in_channels, scope);
  const Value y = AddChannelBias(Convolution(scope.Input(), kernel, filter.attr), params, scope);
  const LinearUse use = {.kind = LinearUse::Kind::kConvolution,
                         .has_bias = HasChannelBias(params),
                         .convolution = filter.attr,
                         .window = filter.size};
  return Probed(scope, use, scope.Input(), y);
}

WEFT_LAYER(Deconvolution)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  const Filter filter(params, scope);
  const auto& [strides, padding, dilation, groups] = filter.attr;
  const Extents extra = PerAxis("output_padding", ToDims(params.output_padding()), 0, scope);
  Dims dims = {kBatch, filter.out_channels};
  for (size_t i = 0; i < extra.size(); ++i) {
    if (extra[i] >= strides[i]) {
      throw scope.FailAt("output_padding", absl::StrCat("needs an output_padding below its stride ", strides[i],
                                                        ", but it is ", extra[i]));
    }
    dims.push_back((x.dims()[i + 2] - 1) * strides[i] + dilation[i] * (filter.size[i] - 1) + 1 - 2 * padding[i] +
                   extra[i]);
    if (dims.back() < 1)
      throw scope.FailAt("padding", absl::StrCat("has a padding of ", padding[i], ", which leaves no output"));
  }
  const Value kernel = filter.Kernel(filter.in_channels, filter.out_channels, scope);
  return AddChannelBias(ConvolutionToInput(x, kernel, filter.attr, dims), params, scope);
}

WEFT_LAYER(Pooling)(const auto& params, LayerScope& scope) {
  const std::string& mode = params.pool_mode();
  const std::vector<std::string> modes = {"max", "average", "average_no_pad"};
  if (std::ranges::count(modes, mode) == 0) throw scope.FailOnChoice("pool_mode", mode, modes);
  const int rank = SpatialRank(params.num_dims(), scope);
  const auto per_axis = [&](const std::string& field, const auto& list, int64_t scalar, int64_t least) {
    if (!params.has_vectors()) return PerAxis(field + "_i", {scalar}, least, scope);
    return PerAxis(field, list.empty() ? Dims{0} : ToDims(list), least, scope);
  };
  const WindowAttr window = {mode == "max" ? Reduction::kMax : Reduction::kSum,
                             per_axis("pool_dims", params.pool_dims(), params.pool_dims_i(), 1),
                             per_axis("pool_strides", params.pool_strides(), params.pool_strides_i(), 1),
                             per_axis("pool_pads", params.pool_pads(), params.pool_pads_i(), 0)};
  CheckWindowFits(window.size, window.padding, Extents(rank, 1), scope);
  for (int i = 0; i < rank; ++i) {
    if (window.padding[i] < window.size[i] || mode == "average") continue;
    throw scope.Fail(
        absl::StrCat("pads by ", window.padding[i], ", so a window of ", window.size[i], " would hold only padding"));
  }

  const Value x = scope.Input();
  const Axes spatial = AxisRange(2, x.rank());
  // The halo of a window over everything would be the whole sample.
  if (mode != "max" && scope.model().ranks_per_sample > 1 && std::ranges::max(window.padding) == 0 &&
      std::ranges::equal(window.size, Pick(x.dims(), spatial)))
    return Reshape(Sum(x, spatial), Joined(Pick(x.dims(), {0, 1}), Dims(rank, 1))) /
           static_cast<double>(ElementCount(window.size));
  const Value y = WindowReduce(x, window);
  if (mode == "max") return y;
  if (mode == "average") return y / static_cast<double>(ElementCount(window.size));
  const Value counts =
      WindowReduce(scope.builder().Constant({x.dtype(), Joined({1, 1}, Pick(x.dims(), spatial))}, 1), window);
  return y / Broadcast(Reshape(counts, Pick(y.dims(), spatial)), y.dims(), spatial);
}

// LBANN gives a place the largest offer of the windows that cover it, where one that chose another place offers 0.
Value LargestOffers(Value x, const WindowAttr& window, absl::FunctionRef<Value(Value)> scatter, Value covers) {
  // Windows are divided into sets (colours) within which none overlap.
  Value colour = Like(x, 0);
  int64_t colours = 1;
  for (int i = 0; i < std::ssize(window.size); ++i) {
    const int64_t period = std::min((window.size[i] - 1) / window.strides[i] + 1, x.dims()[i + 2]);
    const Value place = Apply(ScalarOp::kRemainder, {Iota(x.builder(), x.type(), i + 2), static_cast<double>(period)});
    colour = colour * static_cast<double>(period) + place;
    colours *= period;
  }
  const Value is_unanimous = Equal(scatter(Like(x, 1)), Max(covers, 1));
  Value largest = Select(is_unanimous, Like(covers, -std::numeric_limits<double>::infinity()), 0);
  for (int64_t each = 0; each < colours; ++each) {
    const Value is_own = Equal(colour, static_cast<double>(each));
    largest = Select(scatter(Cast(is_own, x.dtype())) > 0, Max(largest, scatter(Where(is_own, x))), largest);
  }
  return largest;
}

WEFT_LAYER(Unpooling)(const auto&, LayerScope& scope) {
  const Value x = scope.Input(), pooled = scope.hint();
  if (scope.is_alone() && scope.hint_dims()) return Value();
  if (!pooled || !pooled.definition().Is(Opcode::kWindowReduce) || pooled.definition().result_count != 2) {
    throw scope.Fail("needs the max pooling layer that it reverses as its hint_layer");
  }
  if (x.dims() != pooled.dims()) {
    throw scope.FailOnInputs(absl::StrCat("needs an input like its pooling layer's output ", SampleShape(pooled),
                                          ", but got ", SampleShape(x)),
                             {0});
  }
  const Value positions(scope.builder(), pooled.definition().result(1));
  const auto& window = pooled.definition().attr<WindowAttr>();
  const auto scatter = [&](Value values) {
    return scope.builder().Emit(Opcode::kWindowScatter, {values, positions}, window, pooled.operand(0).type())[0];
  };
  const Value sums = scatter(x);
  if (std::ranges::equal(window.size, window.strides, std::less_equal<>())) return sums;
  WindowAttr counting = window;
  counting.kind = Reduction::kSum;
  const Value covers = scope.builder().Emit(Opcode::kWindowScatter, {Like(x, 1)}, counting, sums.type())[0];
  // As in LBANN, every entry still gets the gradient of its place.
  return StopGradient(LargestOffers(x, window, scatter, covers)) + (sums - StopGradient(sums));
}

WEFT_LAYER(Upsample)(const auto& params, LayerScope& scope) {
  if (params.upsample_mode() != "nearest")
    throw scope.FailOnChoice("upsample_mode", params.upsample_mode(), {"nearest"});
  const Value x = scope.Input();
  SpatialRank(params.num_dims(), scope);
  if (params.has_vectors() && params.scale_factors().empty()) throw scope.Fail("needs scale_factors");
  const Extents factors = params.has_vectors() ? PerAxis("scale_factors", ToDims(params.scale_factors()), 1, scope)
                                               : PerAxis("scale_factors_i", {params.scale_factors_i()}, 1, scope);
  Dims repeated = Pick(x.dims(), {0, 1}), dims = repeated;
  Axes repeats;
  for (size_t i = 0; i < factors.size(); ++i) {
    repeated.insert(repeated.end(), {x.dims()[i + 2], factors[i]});
    repeats.push_back(static_cast<int>(repeated.size()) - 1);
    dims.push_back(x.dims()[i + 2] * factors[i]);
  }
  return Reshape(Spread(x, repeated, repeats), dims);
}

}  // namespace
}  // namespace weft::compiler
