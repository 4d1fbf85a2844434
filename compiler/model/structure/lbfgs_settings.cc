#include "compiler/model/structure/lbfgs_settings.h"

#include <absl/strings/str_cat.h>

#include "base/host_memory.h"
#include "proto/document.h"
#include "proto/ranges.h"
#include "proto/reflection.h"

namespace weft::compiler {

std::optional<LbfgsSettings> LbfgsSettings::Read(const proto::Document& document) {
  const lbann_data::Trainer& trainer = document.root.trainer();
  if (!trainer.has_lbfgs()) return std::nullopt;
  const lbann_data::LBFGS& lbfgs = trainer.lbfgs();
  const proto::SourceMap& sources = document.sources;
  const SourcePosition position = sources.Of(lbfgs);
  if (trainer.averaging_case() != lbann_data::Trainer::AVERAGING_NOT_SET) {
    throw Error(position, trainer.has_neighbor_averaging() ? "lbfgs cannot be combined with neighbor_averaging"
                                                           : "lbfgs cannot be combined with periodic_averaging")
        .Hint("run it as a second experiment, which starts from the first one's weights");
  }
  const auto count = [&](const char* field, int64_t if_unset) {
    const auto value = static_cast<int64_t>(proto::InRange(lbfgs, field, {0, 1e15, "from 0 to 10^15"}, sources));
    return value == 0 ? if_unset : value;
  };
  if (lbfgs.max_iterations() == 0 && lbfgs.max_evaluations() == 0)
    throw Error(position, "lbfgs needs max_iterations or max_evaluations");
  return LbfgsSettings{.max_iterations = count("max_iterations", INT64_MAX),
                       .max_evaluations = count("max_evaluations", INT64_MAX),
                       .history_size = count("history_size", 100),
                       .iterations_per_epoch = count("iterations_per_epoch", 100),
                       .redraw_interval = count("redraw_interval", INT64_MAX),
                       .gradient_tolerance = proto::InRange(lbfgs, "gradient_tolerance", proto::kNotNegative, sources),
                       .change_tolerance = proto::InRange(lbfgs, "change_tolerance", proto::kNotNegative, sources),
                       .position = position};
}

void LbfgsSettings::CheckWeights(const std::vector<WeightsInfo>& weights) const {
  int64_t size = 0;
  for (const WeightsInfo& each : weights) size += each.FollowsGradients() ? ir::ElementCount(each.type.dims) : 0;
  if (size == 0) {
    throw Error(position, "lbfgs has no weights to train")
        .Hint("it leaves out those that are frozen or have no_optimizer; to run it alone, give no optimizer at all");
  }
  const int64_t steps = std::min({history_size, max_iterations, max_evaluations});
  if (const auto shortfall = MemoryShortfall(size, 2 * steps * int64_t{sizeof(double)}))
    throw Error(position, absl::StrCat("a history of ", steps, " steps ", *shortfall)).Hint("lower history_size");
}

const lbann_data::Optimizer& DefaultOptimizer(const proto::Document& document) {
  const lbann_data::Optimizer& given = document.root.optimizer();
  if (!document.root.trainer().has_lbfgs() || proto::ChosenField(given) != nullptr) return given;
  static const lbann_data::Optimizer kStandIn = [] {
    lbann_data::Optimizer optimizer;
    optimizer.mutable_sgd();
    return optimizer;
  }();
  return kStandIn;
}

}  // namespace weft::compiler
