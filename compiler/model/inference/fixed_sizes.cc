#include "compiler/model/inference/fixed_sizes.h"

#include <absl/strings/str_cat.h>

#include <cmath>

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

// What a layer's output carries beyond its dims.
struct Lineage {
  bool has_samples = false;
  // An axis may stand for several, of which an inner one has changed. It cannot be cut up again by its size.
  bool is_flattened = false;
  // The size of such an axis if that has stayed the same, as when 32 x 32 has become 16 x 64. Otherwise 0.
  int64_t regridded_axis = 0;
};

class SizeAudit {
 public:
  SizeAudit(const Experiment& experiment, const ModelSummary& then, const ModelSummary& now)
      : experiment_(experiment), then_(then), now_(now), lineages_(now.layers.size()) {}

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
      if (other.regridded_axis == 0) continue;
      if (std::ranges::count(dims, other.regridded_axis) > 0) own.regridded_axis = other.regridded_axis;
      if (info().message->has_reshape()) own.regridded_axis = std::ranges::max(dims);
    }
  }

  void Audit(const lbann_data::Layer& layer) {
    if (layer.has_reshape()) AuditReshape();
    if (layer.has_slice()) AuditSlice(layer.slice());
    if (layer.has_tessellate()) AuditTiles();
    if (layer.has_pooling()) AuditPooling(layer.pooling());
    if (layer.has_operator_layer()) AuditOperator(layer.operator_layer().ops(0));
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
        AuditRun(std::span(from).subspan(from_begin, from_end - from_begin), to_end - to_begin);
        from_begin = from_end, to_begin = to_end;
      } else if (end.then > 1 && std::ranges::count(ends, end.then, &Extent::then) > 0) {
        throw Fail(absl::StrCat("would mix axes that it kept apart, by making ", ir::ToString(info().outputs[0])))
            .Hint(kHintOnReshape);
      }
    }
  }

  void AuditRun(std::span<const Extent> from, size_t new_axes) {
    if (!AnyChanges(from)) return;
    const bool inner_axis_changes = AnyChanges(from.subspan(1));
    if (new_axes > 1 && !HasHint() && (inner_axis_changes || LineageOfInput().is_flattened)) {
      throw Fail(absl::StrCat("cannot tell which axes of its flat input have changed, and would make ",
                              ir::ToString(info().outputs[0])))
          .Hint(kHintOnReshape);
    }
    if (inner_axis_changes) lineages_[layer_].is_flattened = true;
    if (!ProductOf(from).Changes()) lineages_[layer_].regridded_axis = ProductOf(from).now;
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

  void AuditOperator(const lbann_data::Operator& op) const {
    // LBANN's operators take any inputs with as many entries.
    const Extents first = Input();
    for (size_t place = 1; place < info().parents.size(); ++place) {
      if (const Extents other = Input(place);
          other != first && std::ranges::equal(other, first, {}, &Extent::then, &Extent::then))
        throw Fail("has inputs whose dims no longer agree", AnyChanges(first) ? 0 : place);
    }
    const int parent = info().parents[0];
    const lbann_data::Layer& source = *now_.layers[parent].message;
    lbann_data::ScaleOperator scale;
    if ((!source.has_reduction() && !source.has_multidim_reduction()) || !op.parameters().UnpackTo(&scale)) return;
    const Extent all = ProductOf(InputOf(parent)), kept = ProductOf(OutputOf(parent));
    const Extent terms = {all.then / std::max<int64_t>(1, kept.then), all.now / std::max<int64_t>(1, kept.now)};
    if (terms.Changes() && std::abs(scale.constant() * static_cast<double>(terms.then) - 1) < 1e-6) {
      throw FailAtLayer(experiment_, now_, layer_,
                        absl::StrCat("divides a sum by its ", terms.then, " terms, but there are now ", terms.now))
          .Hint("for a mean, use channelwise_mean, or a reduction with the mode mean");
    }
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
  std::vector<Lineage> lineages_;
  int layer_ = 0;  // The one that is being audited.
};

}  // namespace

void RefuseFixedSizes(const Experiment& experiment, const ModelSummary& then, const ModelSummary& now) {
  SizeAudit(experiment, then, now).Run();
}

}  // namespace weft::compiler
