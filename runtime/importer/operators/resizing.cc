// Resize. Each output is a weighted sum of a few inputs, one axis at a time, unless a layer does the same.

#include <algorithm>
#include <cmath>
#include <span>

#include "base/dims.h"
#include "proto/schema/layers.pb.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

struct AxisChange {
  int64_t from, to;
  double scale = 1;

  bool IsWhole() const { return std::abs(scale * static_cast<double>(from) - static_cast<double>(to)) < 1e-4; }
};

class Resizer {
 public:
  explicit Resizer(Call& call)
      : call_(call),
        is_old_(call.opset() < 11),
        mode_(call.Choice("mode", {"nearest", "linear", "cubic"})),
        grid_(is_old_ ? "asymmetric"
                      : call.Choice("coordinate_transformation_mode",
                                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                     "asymmetric"})),
        rounding_(is_old_ ? "floor"
                          : call.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        cubic_(call.Float("cubic_coeff_a", -0.75)),
        smooths_(call.Flag("antialias")),
        excludes_outside_(call.Flag("exclude_outside")) {
    call.Ignore({"extrapolation_value"});  // For a mode that is refused.
    for (const int64_t dim : call[0].dims) changes_.push_back({dim, dim});
    ReadChanges();
  }

  Value Run() const {
    if (const std::optional<Value> y = ByLayer()) return *y;
    Value y = call_[0];
    for (int axis = 0; axis < y.rank(); ++axis) {
      if (changes_[axis].scale != 1)
        y = mode_ == "nearest" ? Take(y, ListOf(y.network(), Nearest(changes_[axis])), axis) : Blend(y, axis);
    }
    return y;
  }

 private:
  void ReadChanges() {
    const Dims axes = AxesOf(call_[0], call_.Ints("axes", AxesFrom(0, call_[0].rank())));
    const std::string policy = call_.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    const bool has_sizes = call_.Has(3) && call_[3].size() > 0;
    Numbers given =
        call_.HasAttribute("scales") ? call_.Floats("scales") : *NumbersOf(call_[has_sizes ? 3 : (is_old_ ? 1 : 2)]);
    if (given.size() != axes.size() || given.empty() || call_[0].size() == 0)
      throw Refusal("needs a scale or size for each axis");
    for (size_t i = 0; has_sizes && i < axes.size(); ++i) given[i] /= static_cast<double>(changes_[axes[i]].from);
    if (has_sizes && policy != "stretch")
      std::ranges::fill(given, policy == "not_larger" ? std::ranges::min(given) : std::ranges::max(given));
    for (size_t i = 0; i < axes.size(); ++i) {
      AxisChange& change = changes_[axes[i]];
      const double size = given[i] * static_cast<double>(change.from);
      if (!(size >= 0.5) || size > kMostIntegerLabels)
        throw Refusal("cannot resize ", change.from, " entries to ", size);
      change = {change.from, static_cast<int64_t>(has_sizes ? std::round(size) : static_cast<float>(size)), given[i]};
      // Implementations disagree on this.
      if (grid_ == "align_corners" && !change.IsWhole())
        throw Refusal("aligns the corners of a grid of ", size, " entries");
    }
  }

  double Source(const AxisChange& change, int64_t index) const {
    const auto place = static_cast<double>(index), from = static_cast<double>(change.from),
               to = static_cast<double>(change.to);
    if (grid_ == "asymmetric") return place / change.scale;
    if (change.to == 1 && (grid_ == "align_corners" || grid_ == "pytorch_half_pixel")) return 0;
    if (grid_ == "align_corners") return place * (from - 1) / (to - 1);
    const double offset = grid_ == "half_pixel_symmetric" ? (from - to / change.scale) / 2 : 0;
    return offset + (place + 0.5) / change.scale - 0.5;
  }

  Dims Nearest(const AxisChange& change) const {
    call_.network().Spend(change.to);
    Dims indices;
    for (int64_t index = 0; index < change.to; ++index) {
      // Rounding errors must not decide a tie.
      const double source = std::round(Source(change, index) * 0x1p20) / 0x1p20;
      const double half = rounding_.starts_with("round") ? 0.5 : 0;
      const bool goes_up = rounding_ == "ceil" || rounding_ == "round_prefer_floor";
      indices.push_back(std::clamp<int64_t>(
          std::llround(goes_up ? std::ceil(source - half) : std::floor(source + half)), 0, change.from - 1));
    }
    return indices;
  }

  double Kernel(double distance) const {
    if (mode_ == "linear") return std::max(1 - distance, 0.0);
    if (distance <= 1) return ((cubic_ + 2) * distance - (cubic_ + 3)) * distance * distance + 1;
    return distance < 2 ? cubic_ * (((distance - 5) * distance + 8) * distance - 4) : 0;
  }

  Value Blend(const Value& x, int axis) const {
    const AxisChange& change = changes_[axis];
    const double squeeze = smooths_ ? std::min(change.scale, 1.0) : 1;
    const auto reach = static_cast<int64_t>(std::ceil((mode_ == "linear" ? 1 : 2) / squeeze));
    x.network().Spend(4 * reach * change.to);
    Numbers indices, factors;
    for (int64_t index = 0; index < change.to; ++index) {
      const double source = Source(change, index), last = static_cast<double>(change.from - 1);
      for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
        const double place = std::floor(source) + static_cast<double>(tap);
        indices.push_back(std::clamp(place, 0.0, last));
        factors.push_back(excludes_outside_ && indices.back() != place ? 0
                                                                       : Kernel(std::abs(place - source) * squeeze));
      }
    }
    const Dims taps = {change.to, 2 * reach};
    const Value shares = Constant(x.network(), Joined(taps, Dims(x.rank() - axis - 1, 1)), factors);
    const Value picked = Take(x, Constant(x.network(), taps, indices, Type::kInt64), axis);
    return Squeeze(Sum(picked * (shares / Sum(shares, {1})), {axis + 1}), axis + 1);
  }

  std::optional<Value> ByLayer() const {
    const int rank = static_cast<int>(changes_.size()) - 2;
    if (rank < 1 || rank > 3 || changes_[0].scale != 1 || changes_[1].scale != 1) return std::nullopt;
    lbann_data::Layer::Upsample upsample;
    upsample.set_upsample_mode("nearest");
    upsample.set_num_dims(rank);
    upsample.set_has_vectors(true);
    lbann_data::Layer::Interpolate interpolate;
    interpolate.set_align_corners(grid_ == "align_corners");
    for (const AxisChange& change : std::span(changes_).subspan(2)) {
      const int64_t factor = change.to / change.from;
      const auto repeats = [&] {
        return factor > 0 && change.to % change.from == 0 &&
               std::ranges::all_of(Nearest(change),
                                   [&, next = int64_t{0}](int64_t index) mutable { return index == next++ / factor; });
      };
      const bool is_linear =
          mode_ == "linear" && !smooths_ && grid_ != "asymmetric" && change.to > 1 && change.IsWhole();
      if (mode_ == "nearest" ? !repeats() : !is_linear) return std::nullopt;
      upsample.add_scale_factors(factor);
      interpolate.add_size(change.to);
    }
    const proto::Message& layer = mode_ == "nearest" ? static_cast<const proto::Message&>(upsample) : interpolate;
    return ForEachItem(call_[0], [&](const Node* item) { return call_.network().Layer(layer, {item}); });
  }

  Call& call_;
  bool is_old_;
  std::string mode_, grid_, rounding_;
  double cubic_;
  bool smooths_, excludes_outside_;
  std::vector<AxisChange> changes_;
};

}  // namespace

Operators ResizingOperators() {
  const Operator resize = [](Call& call) -> Results { return Resizer(call).Run(); };
  return {{"Resize", resize}, {"Upsample", resize}};
}

}  // namespace weft::importer
