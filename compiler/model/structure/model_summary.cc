#include "compiler/model/structure/model_summary.h"

#include <map>

#include "base/spelling.h"

namespace weft::compiler {

const ir::Dims& InputDims(const ModelSummary& summary, int layer, int parent) {
  const LayerInfo& source = summary.layers[parent];
  const auto slot =
      source.has_output_per_child ? std::ranges::find(source.children, layer) - source.children.begin() : 0;
  return source.outputs[slot];
}

std::vector<size_t> SelectWeights(const std::vector<WeightsInfo>& weights, const std::vector<std::string>& names,
                                  const SourcePosition& position) {
  std::map<std::string, size_t> index_by_name;
  for (size_t i = 0; i < weights.size(); ++i) index_by_name[weights[i].name] = i;
  std::vector<std::string> known;
  known.reserve(weights.size());
  for (const auto& [name, index] : index_by_name) known.push_back(name);
  std::vector<size_t> selected;
  std::vector<bool> is_selected(weights.size());
  for (const std::string& name : names.empty() ? known : names) {
    if (!index_by_name.contains(name)) {
      throw Error(position, "no layer uses weights named " + Quoted(name)).Hint(SuggestName(name, known));
    }
    const size_t index = index_by_name[name];
    if (!is_selected[index]) selected.push_back(index);
    is_selected[index] = true;
  }
  return selected;
}

bool Selects(const std::string& list, const std::string& name) {
  const std::vector<std::string> names = proto::SplitList(list);
  return names.empty() || std::ranges::count(names, name) > 0;
}

}  // namespace weft::compiler
