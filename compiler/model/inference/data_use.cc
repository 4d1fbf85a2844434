#include "compiler/model/inference/data_use.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/model/layers/lower_model.h"
#include "proto/document.h"

namespace weft::compiler {
namespace {

using lbann_data::Layer;

// The place among its parents of the one that holds indices, where -1 is the last.
std::optional<int> IndexParent(const Layer& layer) {
  if (layer.has_embedding() || layer.has_dist_embedding() || layer.has_one_hot()) return 0;
  const bool has_lengths = layer.gru().has_lengths() || layer.lstm().has_lengths();
  if (layer.has_gather() || layer.has_scatter() || layer.cross_entropy().use_labels() || has_lengths) return -1;
  return std::nullopt;
}

// Whether each entry of its output comes from the same entry of its inputs.
bool IsEntrywise(const Layer& layer) {
  return layer.has_identity() || layer.has_split() || layer.has_stop_gradient() || layer.has_operator_layer() ||
         layer.has_sum() || layer.has_weighted_sum() || layer.has_hadamard() || layer.has_relu() ||
         layer.has_leaky_relu() || layer.has_elu() || layer.has_dropout();
}

// Follows indices back to the data, through the layers that move entries or compute each by itself.
class IndexTracer {
 public:
  explicit IndexTracer(const ModelSummary& summary) : summary_(summary), marks_(summary.layers.size()) {
    for (const int layer : std::views::reverse(summary.order)) {
      const LayerInfo& info = summary.layers[layer];
      if (info.outputs.empty()) continue;
      MarkIntegerParts(layer);
      if (const std::optional<int> place = IndexParent(*info.message)) {
        const int parent = *place < 0 ? info.parents.back() : info.parents[*place];
        for (int64_t entry = 0; entry < ir::ElementCount(InputDims(summary, layer, parent)); ++entry)
          Mark(layer, parent, entry);
      }
      for (const int64_t entry : marks_[layer]) PassUp(layer, entry);
    }
  }

  std::vector<int64_t> IndicesIn(const std::string& field) const {
    std::set<int64_t> entries;
    for (size_t layer = 0; layer < marks_.size(); ++layer) {
      if (StoredField(summary_.layers[layer].message->input().data_field()) == field)
        entries.insert(marks_[layer].begin(), marks_[layer].end());
    }
    return {entries.begin(), entries.end()};
  }

 private:
  static int64_t EntriesAfter(const ir::Dims& dims, int64_t axis) {
    return ir::ElementCount({dims.begin() + axis + 1, dims.end()});
  }

  void MarkIntegerParts(int layer) {
    const LayerInfo& info = summary_.layers[layer];
    int64_t begin = 0;
    for (const lbann_data::InputPart& part : info.message->input().part()) {
      const int64_t end = std::min(begin + ir::ElementCount({part.dims().begin(), part.dims().end()}),
                                   ir::ElementCount(info.outputs[0]));
      for (int64_t entry = begin; part.is_integer() && entry < end; ++entry) marks_[layer].insert(entry);
      begin = end;
    }
  }

  // An entry of what `parent` gives to `layer`. A slice is marked by the entries of its input.
  void Mark(int layer, int parent, int64_t entry) {
    const LayerInfo& source = summary_.layers[parent];
    if (source.message->has_slice()) {
      const auto& slice = source.message->slice();
      const auto piece = static_cast<int>(std::ranges::find(source.children, layer) - source.children.begin());
      const ir::Dims& whole = InputDims(summary_, parent, source.parents[0]);
      const int64_t inner = EntriesAfter(whole, slice.axis()), run = source.outputs[piece][slice.axis()] * inner;
      entry = (entry / run * whole[slice.axis()] + source.slice_points[piece]) * inner + entry % run;
    }
    marks_[parent].insert(entry);
  }

  void PassUp(int layer, int64_t entry) {
    const LayerInfo& info = summary_.layers[layer];
    const Layer& message = *info.message;
    if (message.has_concatenation()) return PassUpConcatenation(layer, entry);
    if (message.has_permute()) {
      const ir::Dims& input = InputDims(summary_, layer, info.parents[0]);
      int64_t source = 0;
      for (const auto axis : std::views::reverse(message.permute().axes()))
        source += std::exchange(entry, entry / input[axis]) % input[axis] * EntriesAfter(input, axis);
      return Mark(layer, info.parents[0], source);
    }
    if (!IsEntrywise(message) && !message.has_reshape() && !message.has_slice()) return;
    for (const int parent : info.parents) Mark(layer, parent, entry);
  }

  void PassUpConcatenation(int layer, int64_t entry) {
    const LayerInfo& info = summary_.layers[layer];
    const int64_t axis = info.message->concatenation().axis(), inner = EntriesAfter(info.outputs[0], axis);
    const int64_t row = entry / (info.outputs[0][axis] * inner);
    int64_t within = entry % (info.outputs[0][axis] * inner);
    for (const int parent : info.parents) {
      const int64_t run = InputDims(summary_, layer, parent)[axis] * inner;
      if (within < run) return Mark(layer, parent, row * run + within);
      within -= run;
    }
  }

  const ModelSummary& summary_;
  std::vector<std::set<int64_t>> marks_;
};

// The axis of its input, and of its output, that the layer takes for channels or features.
std::optional<int> FeatureAxisOf(const Layer& layer, int rank) {
  if (layer.has_convolution() || layer.has_deconvolution() || layer.has_pooling() || layer.has_upsample() ||
      layer.has_batch_normalization() || layer.has_instance_norm() || layer.has_channelwise_scale_bias() ||
      layer.has_spectral_convolution() || layer.has_interpolate() || layer.has_group_norm())
    return 0;
  const bool works_on_vectors = layer.has_gru() || layer.has_lstm() || layer.has_channelwise_fully_connected() ||
                                (layer.has_layer_norm() && layer.layer_norm().start_dim() != 0) ||
                                (layer.has_rms_norm() && layer.rms_norm().num_dims() <= 1);
  return works_on_vectors && rank == 2 ? std::optional(1) : std::nullopt;
}

// Collects the feature axes of the nearest layers, downstream or upstream, that imply one.
class AxisPoll {
 public:
  AxisPoll(const ModelSummary& summary, int rank) : summary_(summary), rank_(rank) {}

  void Ask(const std::vector<int>& layers, bool is_downstream) {
    // Each entry maps the axes that its layer sees to the axes of the data field.
    std::vector<std::pair<int, ir::Axes>> pending;
    pending.reserve(layers.size());
    for (const int layer : layers) pending.emplace_back(layer, ir::AxisRange(0, rank_));
    std::set<int> asked;
    while (!pending.empty()) {
      auto [layer, axes] = std::move(pending.back());
      pending.pop_back();
      const LayerInfo& info = summary_.layers[layer];
      const Layer& message = *info.message;
      if (!asked.insert(layer).second || info.outputs.empty()) continue;
      if (const std::optional<int> axis = FeatureAxisOf(message, rank_)) votes_.insert(axes[*axis]);
      const bool keeps_axes =
          IsEntrywise(message) || message.has_slice() || message.has_concatenation() || message.has_pad();
      if ((!keeps_axes && !message.has_permute()) || std::ssize(info.outputs[0]) != rank_) continue;
      if (message.has_permute()) {
        const ir::Axes order(message.permute().axes().begin(), message.permute().axes().end());
        const ir::Axes before = std::exchange(axes, {});
        for (const int axis : is_downstream ? order : ir::InversePermutation(order)) axes.push_back(before[axis]);
      }
      for (const int next : is_downstream ? info.children : info.parents) pending.emplace_back(next, axes);
    }
  }

  std::optional<FloatStep::Along> Outcome() const {
    if (votes_ == std::set{0}) return FloatStep::Along::kFirstAxis;
    return votes_ == std::set{rank_ - 1} ? std::optional(FloatStep::Along::kLastAxis) : std::nullopt;
  }

 private:
  const ModelSummary& summary_;
  int rank_;
  std::set<int> votes_;
};

std::optional<FloatStep::Along> FindFeatureAxis(const ModelSummary& summary, const std::string& field, size_t rank) {
  AxisPoll poll(summary, static_cast<int>(rank));
  for (int input = 0; input < std::ssize(summary.layers); ++input) {
    if (StoredField(summary.layers[input].message->input().data_field()) != field) continue;
    poll.Ask(summary.layers[input].children, /*is_downstream=*/true);
    if (field == "samples") continue;
    // What is compared with the responses has their layout.
    for (const int child : summary.layers[input].children) {
      std::vector<int> siblings = summary.layers[child].parents;
      std::erase(siblings, input);
      poll.Ask(siblings, /*is_downstream=*/false);
    }
  }
  return poll.Outcome();
}

}  // namespace

bool TakesIndices(const Experiment& experiment) {
  return std::ranges::any_of(DocumentOf(experiment).root.model().layer(), [](const Layer& layer) {
    return IndexParent(layer) || std::ranges::any_of(layer.input().part(), &lbann_data::InputPart::is_integer);
  });
}

DataUse FindDataUse(const Experiment& experiment, const DataDims& data) {
  if (DocumentOf(experiment).root.model().layer().empty()) return {};
  const ModelSummary summary = LowerModel(experiment, {.data = data,
                                                       .mode = Mode::kTest,
                                                       .purpose = Purpose::kPredict,
                                                       .follows_callbacks = false,
                                                       .knows_mesh = false})
                                   .summary;
  const IndexTracer tracer(summary);
  const auto use_of = [&](const std::string& field) -> FieldUse {
    const std::optional<std::vector<int64_t>> dims = DimsOfField(data, field);
    if (!dims) return {};
    return {tracer.IndicesIn(field), FindFeatureAxis(summary, field, dims->size())};
  };
  return {use_of("samples"), use_of("responses")};
}

}  // namespace weft::compiler
