#include "compiler/model/drawing.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <map>
#include <set>

#include "base/spelling.h"
#include "base/unicode.h"

namespace weft::compiler {
namespace {

// Graphviz reads backslashes and HTML entities in a label.
std::string InLabel(const std::string& text) {
  std::string escaped = absl::StrReplaceAll(DecodeText(text), {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}});
  std::ranges::replace_if(escaped, absl::ascii_iscntrl, ' ');
  return escaped;
}

// Modules, here and in LBANN, name their layers <module>_step<j>... or <module>_instance<j>..., and a cell's products
// <module>_fc_instance<j>. Empty for any other name.
std::string ModuleOf(const std::string& layer) {
  for (size_t at = layer.find('_', 1); at != std::string::npos; at = layer.find('_', at + 1)) {
    absl::string_view rest = absl::string_view(layer).substr(at), module = absl::string_view(layer).substr(0, at);
    if (!absl::ConsumePrefix(&rest, "_step") && !absl::ConsumePrefix(&rest, "_instance")) continue;
    if (rest.empty() || !absl::ascii_isdigit(rest[0])) continue;
    if (absl::ConsumeSuffix(&module, "_fc") && !absl::ConsumeSuffix(&module, "_ih"))
      absl::ConsumeSuffix(&module, "_hh");
    return std::string(module);
  }
  return "";
}

std::string DimsOf(const LayerInfo& layer, size_t output = 0) {
  return layer.outputs.empty() ? "" : ir::ToString(layer.outputs[std::min(output, layer.outputs.size() - 1)]);
}

class Drawing {
 public:
  Drawing(const ModelSummary& summary, bool folds) : summary_(summary), box_of_(summary.layers.size()) {
    // Layers are of a kind if they have one module, or else one type and dims, and parents of the same kinds.
    std::map<std::pair<std::string, std::set<int>>, int> kinds;
    std::vector<int> kind_of(summary.layers.size());
    std::map<int, Box> by_kind;
    for (const int index : summary.order) {
      const LayerInfo& layer = summary.layers[index];
      const std::string module = folds ? ModuleOf(layer.name) : "";
      std::set<int> parents;
      for (const int parent : module.empty() ? layer.parents : std::vector<int>()) parents.insert(kind_of[parent]);
      const std::string key = module.empty() ? layer.type + DimsOf(layer) : " " + module;
      kind_of[index] = kinds.try_emplace({key, parents}, kinds.size()).first->second;
      by_kind[kind_of[index]].module = module;
      by_kind[kind_of[index]].layers.push_back(index);
    }
    for (const auto& [kind, box] : by_kind) {
      constexpr size_t kFewestAlike = 4;
      if (folds && box.layers.size() >= (box.module.empty() ? kFewestAlike : 2)) {
        Add(box);
        continue;
      }
      for (const int layer : box.layers) Add({"", {layer}});
    }
  }

  std::string Text() const {
    std::string text =
        "digraph model {\n  node [shape=box, fontname=\"Helvetica\"];\n  edge [fontname=\"Helvetica\", fontsize=10];\n";
    for (size_t i = 0; i < boxes_.size(); ++i)
      absl::StrAppend(&text, "  n", i, " [label=\"", Label(boxes_[i]), "\"",
                      boxes_[i].layers.size() > 1 ? ", shape=box3d" : "", "];\n");
    std::map<std::pair<int, int>, std::set<std::string>> edges;
    for (size_t index = 0; index < summary_.layers.size(); ++index) {
      const LayerInfo& layer = summary_.layers[index];
      for (size_t slot = 0; slot < layer.children.size(); ++slot) {
        const int from = box_of_[index], to = box_of_[layer.children[slot]];
        if (from != to) edges[{from, to}].insert(DimsOf(layer, slot));
      }
    }
    for (const auto& [ends, dims] : edges)
      absl::StrAppend(&text, "  n", ends.first, " -> n", ends.second, " [label=\" ", absl::StrJoin(dims, " "),
                      "\"];\n");
    return text + "}\n";
  }

 private:
  struct Box {
    std::string module;
    std::vector<int> layers;
  };

  void Add(const Box& box) {
    for (const int layer : box.layers) box_of_[layer] = static_cast<int>(boxes_.size());
    boxes_.push_back(box);
  }

  std::string Label(const Box& box) const {
    const LayerInfo& first = summary_.layers[box.layers[0]];
    std::set<size_t> weights;
    for (const int layer : box.layers)
      weights.insert(summary_.layers[layer].weights.begin(), summary_.layers[layer].weights.end());
    int64_t parameters = 0;
    for (const size_t i : weights) parameters += ir::ElementCount(summary_.weights[i].type.dims);
    std::string label = absl::StrCat(InLabel(first.name), "\\n", first.type, " ", DimsOf(first));
    if (box.layers.size() > 1)
      label =
          absl::StrCat(box.layers.size(), " x ", first.type, " ", DimsOf(first), "\\n", InLabel(first.name), ", ...");
    if (!box.module.empty()) label = absl::StrCat(InLabel(box.module), "\\n", Counted(box.layers.size(), "layer"));
    return parameters == 0 ? label : absl::StrCat(label, "\\n", Counted(parameters, "parameter"));
  }

  const ModelSummary& summary_;
  std::vector<Box> boxes_;
  std::vector<int> box_of_;
};

}  // namespace

std::string DrawModel(const ModelSummary& summary, bool folds) { return Drawing(summary, folds).Text(); }

}  // namespace weft::compiler
