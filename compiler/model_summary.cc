#include "compiler/model_summary.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <numeric>

#include "proto/spelling.h"

namespace weft::compiler {

std::vector<size_t> SelectWeights(const std::vector<WeightsInfo>& weights, const std::vector<std::string>& names,
                                  const SourcePosition& position) {
  std::vector<size_t> selected(names.empty() ? weights.size() : 0);
  std::iota(selected.begin(), selected.end(), 0);
  absl::flat_hash_map<std::string, size_t> index_by_name;
  std::vector<std::string> known;
  for (const WeightsInfo& info : weights) {
    index_by_name[info.name] = known.size();
    known.push_back(info.name);
  }
  for (const std::string& name : names) {
    if (!index_by_name.contains(name)) {
      throw Error(position, "no layer uses weights named " + proto::Quoted(name)).Hint(proto::SuggestName(name, known));
    }
    selected.push_back(index_by_name[name]);
  }
  std::ranges::sort(selected);
  selected.erase(std::ranges::unique(selected).begin(), selected.end());
  return selected;
}

std::vector<std::string> SplitNames(const std::string& list) {
  return absl::StrSplit(list, absl::ByAnyChar(" \t\n"), absl::SkipEmpty());
}

}  // namespace weft::compiler
