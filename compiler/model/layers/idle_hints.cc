#include "compiler/model/layers/idle_hints.h"

#include <absl/strings/str_cat.h>

#include "base/spelling.h"

namespace weft::compiler {
namespace {

// A count of splits that equals the groups says nothing new.
bool HasOtherSplits(const lbann_data::ParallelStrategy& strategy) {
  const auto differ = [](int64_t splits, int64_t groups) { return splits > 1 && splits != groups; };
  return differ(strategy.depth_splits(), strategy.depth_groups()) ||
         differ(strategy.height_splits(), strategy.height_groups()) ||
         differ(strategy.width_splits(), strategy.width_groups()) ||
         differ(strategy.channel_splits(), strategy.channel_groups()) ||
         differ(strategy.filter_splits(), strategy.filter_groups()) ||
         std::max(strategy.replications(), strategy.procs_per_replica()) > 1;
}

class IdleHints {
 public:
  IdleHints(const ModelSummary& summary, const Splitting& splitting, const proto::SourceMap& sources)
      : summary_(summary), splitting_(splitting), sources_(sources), notices_(splitting.notices()) {}

  std::vector<std::string> Find() {
    Report("grid_tag has no effect", "every layer runs on all ranks", [](const LayerInfo& layer) {
      return layer.message->grid_tag().value() > 0 || layer.message->parallel_strategy().grid_tag().value() > 0;
    });
    for (size_t axis = 0; axis < Splitting::kAxisNames.size(); ++axis) ReportBlocks(axis);
    Report("parallel_strategy's splits and replicas have no effect", "its groups decide",
           [](const LayerInfo& layer) { return HasOtherSplits(layer.message->parallel_strategy()); });
    Report("device_allocation has no effect", "every layer runs on the device of the run",
           [](const LayerInfo& layer) { return !layer.message->device_allocation().empty(); });
    Report("model_parallel has no effect", "each rank holds all of the weights", [&](const LayerInfo& layer) {
      const auto is_sharded = [&](size_t weights) { return summary_.weights[weights].layout.IsSharded(); };
      return IsModelParallel(*layer.message) && !layer.weights.empty() &&
             std::ranges::none_of(layer.weights, is_sharded);
    });
    return std::move(notices_);
  }

 private:
  void Report(const std::string& what, const std::string& why, absl::FunctionRef<bool(const LayerInfo&)> applies) {
    const auto first = std::ranges::find_if(summary_.layers, applies);
    if (first == summary_.layers.end()) return;
    const int64_t others = std::ranges::count_if(summary_.layers, applies) - 1;
    notices_.push_back(absl::StrCat(sources_.Of(*first->message).ToString(), ": notice: ", what, " on ",
                                    Quoted(first->name), others > 0 ? " and " + Counted(others, "other layer") : "",
                                    ": ", why));
  }

  std::string WhyFewerGroups() const {
    if (splitting_.mesh().ranks == 1) return "there is only one rank";
    if (!splitting_.obstacle().empty()) return splitting_.obstacle();
    return absl::StrCat("the groups of all axes and layers must divide ", splitting_.mesh().ranks, " ranks");
  }

  void ReportBlocks(size_t axis) {
    const auto asked = [&](const LayerInfo& layer) { return splitting_.Asked(*layer.message).at(axis); };
    const auto granted = [&](const LayerInfo& layer) { return splitting_.Granted(*layer.message).at(axis); };
    const auto gets_fewer = [&](const LayerInfo& layer) { return granted(layer) < asked(layer); };
    const std::string name = Splitting::kAxisNames.at(axis);
    if (const auto first = std::ranges::find_if(summary_.layers, gets_fewer); first != summary_.layers.end()) {
      const std::string count = absl::StrCat(asked(*first), " ", name, " groups");
      return Report(granted(*first) == 1 ? count + " have no effect" : absl::StrCat(count, " act as ", granted(*first)),
                    WhyFewerGroups(), gets_fewer);
    }
    // LBANN's scripts give every layer the same strategy, so it is idle only if no layer has the axis.
    const auto is_cut = [&](const LayerInfo& layer) {
      return asked(layer) > 1 && std::ranges::any_of(layer.outputs, [&](const ir::Dims& dims) {
               return Splitting::AxisOf(axis, ir::Joined({ir::kBatch}, dims)).has_value();
             });
    };
    if (std::ranges::any_of(summary_.layers, is_cut)) return;
    Report(name + " groups have no effect", absl::StrCat("no output has a ", name, " axis to cut"),
           [&](const LayerInfo& layer) { return asked(layer) > 1; });
  }

  const ModelSummary& summary_;
  const Splitting& splitting_;
  const proto::SourceMap& sources_;
  std::vector<std::string> notices_;
};

}  // namespace

std::vector<std::string> NoticesOfIdleHints(const ModelSummary& summary, const Splitting& splitting,
                                            const proto::SourceMap& sources) {
  return IdleHints(summary, splitting, sources).Find();
}

}  // namespace weft::compiler
