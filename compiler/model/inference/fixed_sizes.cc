#include "compiler/model/inference/fixed_sizes.h"

#include <absl/strings/str_cat.h>

#include <cmath>
#include <utility>

#include "compiler/ir/fourier.h"
#include "compiler/model/inference/inference.h"
#include "proto/document.h"

namespace weft::compiler {
namespace {

// The size of an axis, or of several together, in training and now.
struct Extent {
  int64_t then = 1, now = 1;

  bool Changes() const { return then != now; }
  bool operator==(const Extent&) const = default;
};
using Extents = std::vector<Extent>;

Extents Zipped(const ir::Dims& then, const ir::Dims& now) {
  Extents extents;
  for (size_t axis = 0; axis < std::min(then.size(), now.size()); ++axis) extents.push_back({then[axis], now[axis]});
  return extents;
}

Extent ProductOf(std::span<const Extent> extents) {
  Extent product;
  for (const auto& [then, now] : extents) product = {product.then * then, product.now * now};
  return product;
}

bool AnyChanges(std::span<const Extent> extents) { return std::ranges::any_of(extents, &Extent::Changes); }

bool IsSum(const lbann_data::Layer& layer) {
  const std::string& mode = layer.has_reduction() ? layer.reduction().mode() : layer.multidim_reduction().mode();
  return layer.has_l1_norm() || layer.has_l2_norm2() ||
         ((layer.has_reduction() || layer.has_multidim_reduction()) && (mode.empty() || mode == "sum"));
}

// What a layer's output carries beyond its dims.
struct Lineage {
  bool has_samples = false;
  // An axis may stand for several, of which an inner one has changed. It cannot be cut up again by its size.
  bool is_flattened = false;
  // The size of such an axis if that has stayed the same, as when 32 x 32 has become 16 x 64. Otherwise 0.
  int64_t regridded_axis = 0;
  ir::Dims grid;  // The axes that such an axis now stands for, from the first that has changed to the last.
  Extent terms;   // How many entries each of its own is the sum of.
};

class SizeAudit {
 public:
  SizeAudit(const Experiment& experiment, const ModelSummary& then, const ModelSummary& now, Use use)
      : experiment_(experiment), then_(then), now_(now), use_(use), lineages_(now.layers.size()) {}

  void Run() {
    for (const int layer : now_.order) {
      const LayerInfo& info = now_.layers[layer];
      if (info.is_dispensable || info.outputs.empty() || then_.layers[layer].outputs.empty()) continue;
      layer_ = layer;
      Inherit();
      if (!info.parents.empty()) Audit(*info.message);
    }
  }

 private:
  const LayerInfo& info() const { return now_.layers[layer_]; }
  Extents OutputOf(int layer) const { return Zipped(then_.layers[layer].outputs[0], now_.layers[layer].outputs[0]); }
  Extents InputOf(int layer, size_t place = 0) const {
    const int parent = now_.layers[layer].parents[place];
    return Zipped(InputDims(then_, layer, parent), InputDims(now_, layer, parent));
  }
  Extents Input(size_t place = 0) const { return InputOf(layer_, place); }
  const Lineage& LineageOfInput(size_t place = 0) const { return lineages_[info().parents[place]]; }
  bool HasHint() const { return !info().message->hint_layer().empty(); }

  void Inherit() {
    Lineage& own = lineages_[layer_];
    const ir::Dims& dims = info().outputs[0];
    own.has_samples = info().message->has_input();
    own.is_flattened = own.has_samples && dims.size() == 1 && AnyChanges(OutputOf(layer_));
    for (const int parent : info().parents) {
      const Lineage& other = lineages_[parent];
      own.has_samples = own.has_samples || other.has_samples;
      // An embedding takes its input for a sequence.
      own.is_flattened = own.is_flattened || (other.is_flattened && !info().message->has_embedding());
      if (info().message->has_identity() || info().message->has_reshape()) own.terms = other.terms;
      if (other.regridded_axis == 0) continue;
      own.grid = other.grid;
      if (std::ranges::count(dims, other.regridded_axis) > 0) own.regridded_axis = other.regridded_axis;
      if (info().message->has_reshape()) own.regridded_axis = std::ranges::max(dims);
    }
  }

  void Audit(const lbann_data::Layer& layer) {
    if (layer.has_reshape()) AuditReshape();
    if (layer.has_slice()) AuditSlice(layer.slice());
    if (layer.has_tessellate()) AuditTiles();
    if (layer.has_pooling()) AuditPooling(layer.pooling());
    if (layer.has_operator_layer()) AuditOperator();
    if (layer.has_spectral_convolution() && use_ == Use::kPrediction) AuditModes(layer.spectral_convolution());
    if (IsSum(layer)) AuditSum();
    for (size_t place = 0; place < info().parents.size(); ++place)
      AuditMean(LineageOfInput(place).terms, FactorOf(layer_, place));
    if (layer.has_fully_connected() || layer.has_entrywise_scale_bias() || layer.has_entrywise_batch_normalization())
      AuditWeightsPerEntry(/*first_axis=*/0);
    if (layer.has_channelwise_fully_connected()) AuditWeightsPerEntry(/*first_axis=*/1);
    if (layer.has_crop() && !HasHint() && AnyChanges(Input()))
      throw Fail("cuts out a part of fixed dims").Hint("take them from a hint_layer");
    if (layer.has_gather() && !LineageOfInput(1).has_samples &&
        Input()[Input().size() == 1 ? 0 : layer.gather().axis().value()].Changes())
      throw Fail("picks fixed positions");
    if (layer.inverse_real_fft().size() != 0 && Input()[Input().size() - 2].Changes())
      throw Fail("has a fixed size").Hint("leave it unset");
    if (layer.jacobian().entries_size() + layer.divergence().entries_size() + layer.laplacian().entries_size() > 0 &&
        AnyChanges(Input(1)))
      throw Fail("lists fixed entries", 1);
  }

  // Cuts both lists of axes into the shortest runs that hold the same entries, and looks at each pair of runs.
  void AuditReshape() {
    Extents from = Input(), to = OutputOf(layer_);
    std::erase(from, Extent());
    std::erase(to, Extent());
    Extents ends = {Extent()};
    for (size_t count = 1; count <= to.size(); ++count) ends.push_back(ProductOf(std::span(to).first(count)));
    size_t from_begin = 0, to_begin = 0;
    for (size_t from_end = 1; from_end <= from.size(); ++from_end) {
      const Extent end = ProductOf(std::span(from).first(from_end));
      const size_t to_end = std::ranges::find(ends, end) - ends.begin();
      if (to_end < ends.size()) {
        AuditRun(std::span(from).subspan(from_begin, from_end - from_begin),
                 std::span(to).subspan(to_begin, to_end - to_begin));
        from_begin = from_end, to_begin = to_end;
      } else if (end.then > 1 && std::ranges::count(ends, end.then, &Extent::then) > 0) {
        throw Fail(absl::StrCat("would mix axes that it kept apart, by making ", ir::ToString(info().outputs[0])))
            .Hint(kHintOnReshape);
      }
    }
  }

  void AuditRun(std::span<const Extent> from, std::span<const Extent> to) {
    const Lineage& input = LineageOfInput();
    const bool inner_axis_changes = AnyChanges(from.subspan(1));
    const auto holds_grid = [&](const Extent& axis) { return axis.now % ir::ElementCount(input.grid) == 0; };
    const bool tears_grid = std::ranges::count(from, input.regridded_axis, &Extent::now) > 0 &&
                            std::ranges::none_of(to, holds_grid) &&
                            std::ranges::search(to, input.grid, {}, &Extent::now).empty();
    if (to.size() > 1 && !HasHint() && (inner_axis_changes || tears_grid || (AnyChanges(from) && input.is_flattened))) {
      throw Fail(absl::StrCat("cannot tell which axes of its flat input have changed, and would make ",
                              ir::ToString(info().outputs[0])))
          .Hint(kHintOnReshape);
    }
    Lineage& own = lineages_[layer_];
    if (inner_axis_changes) own.is_flattened = true;
    if (!AnyChanges(from) || ProductOf(from).Changes()) return;
    own.regridded_axis = ProductOf(from).now;
    own.grid.clear();
    for (auto axis = std::ranges::find_if(from, &Extent::Changes); AnyChanges({axis, from.end()}); ++axis)
      own.grid.push_back(axis->now);
  }

  void AuditSlice(const lbann_data::Layer::Slice& slice) const {
    const Extent axis = Input()[slice.axis()];
    const std::vector<int64_t>& points = info().slice_points;
    const bool takes_first = points == std::vector<int64_t>{0, 1} && axis.then > 2;
    if (!axis.Changes() || takes_first || points.back() == axis.now) return;
    throw Fail(absl::StrCat("has slice_points up to ", points.back(), ", which do not follow axis ", slice.axis()))
        .Hint(absl::StrCat("for a recurrence, use an lstm or gru layer; otherwise write slice_points that end at ",
                           axis.now));
  }

  void AuditTiles() const {
    const Extents from = Input(), to = OutputOf(layer_);
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (from[axis] == Extent()) continue;
      if (from[axis].then == to[axis].then ? from[axis].now == to[axis].now : HasHint() || !from[axis].Changes())
        continue;
      throw Fail(absl::StrCat("would repeat or cut off its input along axis ", axis, ", to fill ",
                              ir::ToString(info().outputs[0])));
    }
  }

  void AuditPooling(const lbann_data::Layer::Pooling& pooling) const {
    const Extents from = Input(), to = OutputOf(layer_);
    for (size_t axis = 1; axis < from.size(); ++axis) {
      const int listed = std::min(static_cast<int>(axis), pooling.pool_dims_size());
      const int64_t window =
          pooling.has_vectors() && listed > 0 ? pooling.pool_dims(listed - 1) : pooling.pool_dims_i();
      if (from[axis].Changes() && to[axis] == Extent() && window == from[axis].then)
        throw Fail("has a window that covered its whole input, and no longer does").Hint("use channelwise_mean");
    }
  }

  void AuditOperator() const {
    // LBANN's operators take any inputs with as many entries.
    const Extents first = Input();
    for (size_t place = 1; place < info().parents.size(); ++place) {
      if (const Extents other = Input(place);
          other != first && std::ranges::equal(other, first, {}, &Extent::then, &Extent::then))
        throw Fail("has inputs whose dims no longer agree", AnyChanges(first) ? 0 : place);
    }
  }

  // A mode that the old grid could not hold still has its random initial weights.
  void AuditModes(const lbann_data::Layer::SpectralConvolution& convolution) const {
    const Extents from = Input();
    for (int axis = 1; axis < std::ssize(from); ++axis) {
      const auto modes = static_cast<int64_t>(convolution.modes(std::min(axis, convolution.modes_size()) - 1));
      const auto frequencies = [&](int64_t points) {
        return axis + 1 == std::ssize(from) ? std::min(modes, ir::HalfLength(points)) : std::min(2 * modes, points);
      };
      if (frequencies(from[axis].now) <= frequencies(from[axis].then)) continue;
      throw Fail("would use modes that its grid was too coarse to train")
          .Hint("fine-tune on the finer grid first, or train with fewer modes than half the grid's points");
    }
  }

  void AuditSum() {
    const Extent all = ProductOf(Input()), kept = ProductOf(OutputOf(layer_));
    const Extent terms = {all.then / std::max<int64_t>(1, kept.then), all.now / std::max<int64_t>(1, kept.now)};
    lineages_[layer_].terms = terms;
    const int parent = info().parents[0];
    for (size_t place = 0; place < now_.layers[parent].parents.size(); ++place)
      AuditMean(terms, FactorOf(parent, place));
  }

  void AuditMean(Extent terms, std::optional<double> factor) const {
    if (!terms.Changes() || !factor || std::abs(*factor * static_cast<double>(terms.then) - 1) > 1e-6) return;
    throw FailAtLayer(experiment_, now_, layer_,
                      absl::StrCat("divides a sum by its ", terms.then, " terms, but there are now ", terms.now))
        .Hint("for a mean, use channelwise_mean, or a reduction with the mode mean");
  }

  // The constant by which a layer multiplies one of its parents.
  std::optional<double> FactorOf(int layer, size_t place) const {
    const lbann_data::Layer& message = *now_.layers[layer].message;
    const std::vector<int>& parents = now_.layers[layer].parents;
    if (const auto& factors = message.weighted_sum().scaling_factors(); std::cmp_less(place, factors.size()))
      return factors[static_cast<int>(place)];
    const auto& ops = message.operator_layer().ops();
    const google::protobuf::Any& op = ops.empty() ? google::protobuf::Any::default_instance() : ops[0].parameters();
    if (lbann_data::ScaleOperator scale; op.UnpackTo(&scale)) return scale.constant();
    if (parents.size() != 2 || !now_.layers[parents[1 - place]].message->has_constant()) return std::nullopt;
    const double other = now_.layers[parents[1 - place]].message->constant().value();
    if (message.has_hadamard() || op.Is<lbann_data::MultiplyOperator>()) return other;
    const bool divides = op.Is<lbann_data::DivideOperator>() || op.Is<lbann_data::SafeDivideOperator>();
    return divides && place == 0 ? std::optional(1 / other) : std::nullopt;
  }

  // Weights of another shape are reported when they are loaded.
  void AuditWeightsPerEntry(size_t first_axis) const {
    const Extents all = Input();
    const std::span<const Extent> axes = std::span(all).subspan(first_axis);
    if (ProductOf(axes).Changes()) return;
    if (AnyChanges(axes) || std::ranges::count(axes, LineageOfInput().regridded_axis, &Extent::now) > 0)
      throw Fail("has weights for each entry of its input, whose entries now stand for other places");
  }

  Error Fail(const std::string& complaint, size_t place = 0) const {
    const int parent = info().parents[place];
    return FailAtLayer(experiment_, now_, layer_,
                       absl::StrCat(complaint, ": it was trained on ", ir::ToString(InputDims(then_, layer_, parent)),
                                    ", and now gets ", ir::ToString(InputDims(now_, layer_, parent))));
  }

  static constexpr const char* kHintOnReshape = "write all its dims for the new size, or take them from a hint_layer";

  const Experiment& experiment_;
  const ModelSummary &then_, &now_;
  Use use_;
  std::vector<Lineage> lineages_;
  int layer_ = 0;  // The one that is being audited.
};

}  // namespace

void RefuseFixedSizes(const Experiment& experiment, const ModelSummary& then, const ModelSummary& now, Use use) {
  SizeAudit(experiment, then, now, use).Run();
}

}  // namespace weft::compiler
