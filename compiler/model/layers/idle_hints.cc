#include "compiler/model/layers/idle_hints.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "base/spelling.h"

namespace weft::compiler {
namespace {

bool CutsTensors(const lbann_data::ParallelStrategy& strategy) {
  return std::max({strategy.depth_groups(), strategy.height_groups(), strategy.width_groups(),
                   strategy.channel_groups(), strategy.filter_groups(), strategy.depth_splits(),
                   strategy.height_splits(), strategy.width_splits(), strategy.channel_splits(),
                   strategy.filter_splits(), strategy.replications(), strategy.procs_per_replica()}) > 1;
}

}  // namespace

std::vector<std::string> NoticesOfIdleHints(const ModelSummary& summary, const proto::SourceMap& sources) {
  std::vector<std::string> notices;
  const auto report = [&](const char* field, const char* instead, auto has_it) {
    const auto first = std::ranges::find_if(summary.layers, has_it);
    if (first == summary.layers.end()) return;
    const int64_t others = std::ranges::count_if(summary.layers, has_it) - 1;
    notices.push_back(absl::StrCat(sources.Of(*first->message).ToString(), ": notice: ", field, " has no effect on ",
                                   Quoted(first->name), others > 0 ? " and " + Counted(others, "other layer") : "",
                                   ": ", instead));
  };
  report("grid_tag", "every layer runs on all ranks", [](const LayerInfo& layer) {
    return layer.message->grid_tag().value() > 0 || layer.message->parallel_strategy().grid_tag().value() > 0;
  });
  report("parallel_strategy", "each rank holds whole samples",
         [](const LayerInfo& layer) { return CutsTensors(layer.message->parallel_strategy()); });
  report("device_allocation", "every layer runs on the device of the run",
         [](const LayerInfo& layer) { return !layer.message->device_allocation().empty(); });
  report("model_parallel", "each rank holds all of the weights", [&](const LayerInfo& layer) {
    const auto is_sharded = [&](size_t weights) { return summary.weights[weights].layout.IsSharded(); };
    return absl::EqualsIgnoreCase(layer.message->data_layout(), "model_parallel") && !layer.weights.empty() &&
           std::ranges::none_of(layer.weights, is_sharded);
  });
  return notices;
}

}  // namespace weft::compiler
