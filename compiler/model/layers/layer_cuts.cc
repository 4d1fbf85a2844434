#include "compiler/model/layers/layer_cuts.h"

#include "compiler/ir/tiling.h"
#include "compiler/model/structure/variables.h"

namespace weft::compiler {
namespace {

namespace pb = lbann_data;
using namespace ir;

// The length of the pieces, if a slice layer takes equal ones of a channel's features; otherwise 0.
int64_t LengthOfPieces(const pb::Layer& layer) {
  const auto& points = layer.slice().slice_points();
  if (layer.slice().axis() != 1 || points.size() < 3 || points[0] != 0) return 0;
  for (int i = 2; i < points.size(); ++i) {
    if (points[i] - points[i - 1] != points[1]) return 0;
  }
  return static_cast<int64_t>(points[1]);
}

// The hint's cuts of a tensor, as cuts of the same entries under other dims.
Placements CutsOfField(const Layout& hint, const Dims& from, const Dims& to, int mesh_axes) {
  Placements cuts = hint.For(mesh_axes);
  for (Placement& cut : cuts) {
    if (cut.IsSharded()) cut = AfterReshape(cut, from, to).value_or(Placement());
  }
  return Tiling::Exists(to, cuts) ? cuts : Placements(mesh_axes);
}

}  // namespace

MatrixCut LayerCuts::MatrixCutOf(int layer) const {
  const LayerNode& node = graph_.nodes()[layer];
  if (!node.message->has_channelwise_fully_connected()) return {};
  return {.is_by_inputs = std::ranges::any_of(node.parents, [&](int parent) -> bool { return gives_columns_[parent]; }),
          .piece = node.children.size() == 1 ? LengthOfPieces(*graph_.nodes()[node.children[0]].message) : 0};
}

void LayerCuts::Add(int layer, const LayerSite& site, const Outputs& outputs, bool has_weights) {
  const LayerNode& node = graph_.nodes()[layer];
  const pb::Layer& message = site.message;
  gives_columns_[layer] =
      has_weights
          ? message.has_channelwise_fully_connected() && IsModelParallel(message) && !site.matrix_cut.is_by_inputs
          : std::ranges::any_of(node.parents, [&](int parent) -> bool { return gives_columns_[parent]; });
  if (message.has_input()) fields_[layer] = StoredField(message.input().data_field());
  if (message.has_reshape() || message.has_identity() || message.has_split()) fields_[layer] = fields_[node.parents[0]];

  const auto note = [&](Value value, const std::string& field, bool is_output) {
    const Layout hint = value ? splitting_.HintFor(message, value.dims()) : Layout();
    if (!hint.IsAssigned()) return;
    hints_.try_emplace({layer, value.dims()}, hint);
    // A layer that computes nothing, such as an identity, hands its wish to the one that does.
    if (is_output) hints_.try_emplace({value.definition().origin, value.dims()}, hint);
    if (!field.empty()) uses_.try_emplace(field, value.dims(), hint);
  };
  for (size_t i = 0; i < site.inputs.size(); ++i) note(site.inputs[i].value, fields_[node.parents[i]], false);
  for (const Value output : outputs.values) note(output, fields_[layer], true);
}

// Ranks that hold blocks of one sample read the same samples, so they hold all of a field that is not cut.
std::map<std::string, Layout> LayerCuts::CutInputs(const DataDims& data, std::vector<Variable>& reads) const {
  const int mesh_axes = splitting_.mesh().AxisCount();
  std::map<std::string, Placements> cuts;
  for (const char* field : {"samples", "responses"}) {
    const auto use = uses_.find(field);
    if (use == uses_.end()) continue;
    const Placements own =
        CutsOfField(use->second.hint, use->second.dims, Batched(ToDims(*DimsOfField(data, field))), mesh_axes);
    if (Layout(own).IsSharded()) cuts[field] = own;
  }
  std::map<std::string, Layout> layouts;
  if (cuts.empty()) return layouts;
  const Placements first = cuts.contains("samples") ? cuts["samples"] : cuts["responses"];
  for (const char* field : {"samples", "labels", "responses", "lengths"}) {
    Placements placements = cuts.contains(field) ? cuts[field] : Placements(mesh_axes);
    for (int axis = 0; axis < mesh_axes; ++axis) {
      if (!first[axis].IsSharded()) placements[axis] = Placement::Cut(0);
    }
    layouts[field] = Layout(placements);
    const auto read = std::ranges::find(reads, variable::Input(field), &Variable::name);
    if (read != reads.end()) read->layout = layouts[field];
  }
  return layouts;
}

}  // namespace weft::compiler
