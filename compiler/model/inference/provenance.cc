#include "compiler/model/inference/provenance.h"

#include <numeric>
#include <ranges>

#include "compiler/model/structure/request.h"
#include "proto/document.h"

namespace weft::compiler {
namespace {

bool KeepsEntries(const lbann_data::Layer& layer) {
  return layer.has_reshape() || layer.has_identity() || layer.has_split() || layer.has_stop_gradient();
}

// Such a layer may be added to a trained model, which then still expects its own features in its own order.
bool OnlyRescales(const lbann_data::Layer& layer) {
  return layer.has_entrywise_scale_bias() || layer.has_channelwise_scale_bias() || layer.has_batch_normalization() ||
         layer.has_entrywise_batch_normalization() || layer.has_layer_norm();
}

bool Differentiates(const lbann_data::Layer& layer) {
  return layer.has_gradient() || layer.has_directional_derivative() || layer.has_jacobian() || layer.has_divergence() ||
         layer.has_laplacian();
}

// Those of `whole`, the entries of a slice layer's input, that it gives to this child.
std::vector<int64_t> PieceFor(int child, const LayerInfo& slice, const std::vector<int64_t>& whole) {
  const auto piece = static_cast<int>(std::ranges::find(slice.children, child) - slice.children.begin());
  const ir::Dims& dims = slice.outputs[piece];
  const int64_t axis = slice.message->slice().axis(), begin = slice.slice_points[piece];
  const int64_t outer = ir::ElementCount({dims.begin(), dims.begin() + axis}),
                inner = ir::ElementCount({dims.begin() + axis + 1, dims.end()});
  std::vector<int64_t> entries;
  for (int64_t row = 0; row < outer; ++row) {
    const auto first = whole.begin() + row * (std::ssize(whole) / outer) + begin * inner;
    entries.insert(entries.end(), first, first + dims[axis] * inner);
  }
  return entries;
}

}  // namespace

Provenance::Provenance(const ModelSummary& summary) : summary_(summary), of_layer_(summary.layers.size()) {
  for (const int layer : summary.order) {
    const LayerInfo& info = summary.layers[layer];
    const std::string field = StoredField(info.message->input().data_field());
    Sources& own = of_layer_[layer] = {field == "samples", !info.weights.empty(), field == "labels",
                                       field == "responses", Differentiates(*info.message)};
    for (const int parent : info.parents) {
      const Sources& other = of_layer_[parent];
      own = {own.samples || other.samples, own.weights || other.weights, own.labels || other.labels,
             own.responses || other.responses, own.derivatives || other.derivatives};
    }
  }
}

Counterpart Provenance::CounterpartOf(int layer) const {
  for (std::vector pending = {layer}; !pending.empty();) {
    const int next = pending.back();
    pending.pop_back();
    if (Counterpart counterpart = SiblingOf(next); counterpart.field != Counterpart::Field::kNone) return counterpart;
    for (const int child : std::views::reverse(summary_.layers[next].children)) {
      if (KeepsEntries(*summary_.layers[child].message)) pending.push_back(child);
    }
  }
  return {};
}

std::vector<std::string> Provenance::DefaultOutputs() const {
  std::vector<std::string> compared, differentiated, last;
  for (int layer = 0; layer < std::ssize(of_layer_); ++layer) {
    if (SiblingOf(layer).field != Counterpart::Field::kNone) compared.push_back(summary_.layers[layer].name);
    if (const LayerInfo& info = summary_.layers[layer];
        IsPrediction(layer) && info.children.empty() && !info.message->has_dummy())
      last.push_back(info.name);
    if (summary_.labels_are_factors && IsSolution(layer)) differentiated.push_back(summary_.layers[layer].name);
  }
  return !compared.empty() ? compared : !differentiated.empty() ? differentiated : last;
}

bool Provenance::IsSolution(int layer) const {
  return IsPrediction(layer) && of_layer_[layer].weights && !of_layer_[layer].derivatives &&
         std::ranges::any_of(summary_.layers[layer].children, [&](int child) {
           return Differentiates(*summary_.layers[child].message) && summary_.layers[child].parents[0] == layer;
         });
}

std::vector<int> Provenance::FirstLayers() const {
  std::vector<int> inputs;
  for (const int layer : summary_.order) {
    if (summary_.layers[layer].message->input().data_field() == "samples") inputs.push_back(layer);
  }
  return NearestWithWeights(std::move(inputs), &LayerInfo::children);
}

std::vector<int> Provenance::Heads(Counterpart::Field field) const {
  std::vector<int> outputs;
  for (const int layer : summary_.order) {
    if (SiblingOf(layer).field == field) outputs.push_back(layer);
  }
  std::vector<int> heads = NearestWithWeights(std::move(outputs), &LayerInfo::parents);
  // A layer that itself reads the targets, as arc_face does, comes after the output, and counts too.
  std::vector<int> takers;
  for (const int layer : summary_.order) {
    const LayerInfo& info = summary_.layers[layer];
    if (field == Counterpart::Field::kLabels && info.message->has_arc_face()) takers.push_back(layer);
  }
  return takers.empty() ? heads : takers;
}

std::vector<int> Provenance::NearestWithWeights(std::vector<int> pending, std::vector<int> LayerInfo::* next) const {
  std::vector<int> nearest;
  std::vector<bool> is_seen(summary_.layers.size());
  while (!pending.empty()) {
    const int layer = pending.back();
    pending.pop_back();
    if (is_seen[layer]) continue;
    is_seen[layer] = true;
    const LayerInfo& info = summary_.layers[layer];
    if (!info.weights.empty()) nearest.push_back(layer);
    if (info.weights.empty() || OnlyRescales(*info.message))
      pending.insert(pending.end(), (info.*next).begin(), (info.*next).end());
  }
  return nearest;
}

// A branch without weights is a fixed baseline, not the model's prediction.
Counterpart Provenance::SiblingOf(int layer) const {
  Counterpart counterpart;
  if (!IsPrediction(layer) || !of_layer_[layer].weights) return counterpart;
  const std::vector<ir::Dims>& outputs = summary_.layers[layer].outputs;
  for (const int child : summary_.layers[layer].children) {
    for (const int sibling : summary_.layers[child].parents) {
      if (of_layer_[sibling].samples || !of_layer_[sibling].HasTargets() || !counterpart.entries.empty()) continue;
      const bool has_classes = of_layer_[sibling].labels && !summary_.labels_are_factors;
      if (!has_classes && !of_layer_[sibling].responses) continue;
      counterpart = {has_classes ? Counterpart::Field::kLabels : Counterpart::Field::kResponses,
                     EntriesGiven(sibling, child)};
      if (outputs.empty() || std::ssize(counterpart.entries) != ir::ElementCount(outputs[0]))
        counterpart.entries.clear();
    }
  }
  return counterpart;
}

// Follows an input layer through reshapes and slices.
std::vector<int64_t> Provenance::EntriesGiven(int layer, int child) const {
  const std::vector<LayerInfo>& layers = summary_.layers;
  if (layers[layer].outputs.empty()) return {};
  std::vector<std::pair<int /*slice*/, int /*child*/>> cuts;
  for (; !layers[layer].message->has_input(); child = std::exchange(layer, layers[layer].parents[0])) {
    if (layers[layer].message->has_slice()) {
      cuts.emplace_back(layer, child);
    } else if (!KeepsEntries(*layers[layer].message)) {
      return {};
    }
  }
  std::vector<int64_t> entries(ir::ElementCount(layers[layer].outputs[0]));
  std::iota(entries.begin(), entries.end(), 0);
  for (const auto& [slice, reader] : std::views::reverse(cuts)) entries = PieceFor(reader, layers[slice], entries);
  return entries;
}

}  // namespace weft::compiler
