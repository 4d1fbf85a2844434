#include "compiler/model/structure/averaging.h"

#include <absl/strings/str_cat.h>

#include <numeric>

#include "base/spelling.h"
#include "compiler/ir/collectives.h"
#include "proto/document.h"
#include "proto/ranges.h"

namespace weft::compiler {
namespace {

using lbann_data::AveragingLevel;

// Far above any use, and safe to multiply by a number of rounds.
constexpr proto::Range kSteps = {0, 1e15, "from 0 to 10^15"}, kPeriod = {1, 1e15, "from 1 to 10^15"};

// Each rank's group; empty if all are in one.
ir::Dims GroupsOf(const AveragingLevel& level, const Mesh& mesh, const proto::SourceMap& sources) {
  const int64_t size = level.group_size();
  const auto misfit = [&](const char* field, const std::string& complaint) {
    return Error(sources.Of(level, field), absl::StrCat(complaint, " ", Counted(mesh.ranks, "rank")));
  };
  if (size > 0 && mesh.ranks % size != 0)
    throw misfit("group_size", absl::StrCat("groups of ", size, " do not divide"));
  ir::Dims groups;
  for (int group = 0; group < level.group_sizes_size(); ++group)
    groups.insert(groups.end(), std::min<int64_t>(level.group_sizes(group), mesh.ranks + 1), group);
  if (!groups.empty() && std::ssize(groups) != mesh.ranks)
    throw misfit("group_sizes", "the group_sizes do not add up to");
  for (int rank = 0; rank < mesh.ranks && size != 0; ++rank)
    groups.push_back(size > 0 ? rank / size : mesh.nodes.empty() ? rank / mesh.ranks_per_node : mesh.nodes[rank]);
  if (!groups.empty() && std::ranges::count(groups, groups[0]) == mesh.ranks) groups.clear();
  return groups;
}

void CheckLevels(const lbann_data::PeriodicAveraging& settings, const proto::SourceMap& sources) {
  proto::InRange(settings, "warmup_steps", kSteps, sources);
  int64_t shorter = 0;
  for (const AveragingLevel& level : settings.level()) {
    proto::InRange(level, "period", kPeriod, sources);
    proto::InRange(level, "group_size", {ir::kRanksOfANode, proto::kLargest, "a number of ranks, or -1 for a node"},
                   sources);
    if (level.period() <= shorter)
      throw Error(sources.Of(level, "period"),
                  absl::StrCat("the levels' periods must rise, but ", level.period(), " follows ", shorter));
    shorter = level.period();
    if (level.group_size() != 0 && !level.group_sizes().empty())
      throw Error(sources.Of(level, "group_sizes"), "the level has both group_size and group_sizes");
    if (std::ranges::any_of(level.group_sizes(), [](int64_t size) { return size < 1; }))
      throw Error(sources.Of(level, "group_sizes"), "each of the group_sizes must be 1 or more");
  }
}

void RefuseShardedWeights(const proto::Document& document) {
  for (const lbann_data::Weights& weights : document.root.model().weights()) {
    if (!weights.sharded()) continue;
    throw Error(document.sources.Of(weights, "sharded"),
                absl::StrCat("weights ", Quoted(weights.name()),
                             " are sharded, but averaging gives every rank a whole replica"));
  }
}

}  // namespace

std::optional<Averaging> Averaging::Read(const proto::Document& document, const std::optional<Mesh>& mesh) {
  const lbann_data::Trainer& trainer = document.root.trainer();
  const proto::SourceMap& sources = document.sources;
  if (trainer.averaging_case() == lbann_data::Trainer::AVERAGING_NOT_SET) return std::nullopt;
  RefuseShardedWeights(document);
  Averaging averaging;
  averaging.mesh_ = mesh.value_or(Mesh());
  if (trainer.has_neighbor_averaging()) {
    const lbann_data::NeighborAveraging& settings = trainer.neighbor_averaging();
    proto::InRange(settings, "num_steps_per_communication", kSteps, sources);
    averaging.topology_ =
        ReadTopology(settings.topology(), settings.mixing(), mesh, sources.Of(settings, "topology"), sources);
    averaging.steps_per_round_ = std::max<int64_t>(1, settings.num_steps_per_communication());
    averaging.adapts_with_combine_ = settings.adapt_with_combine();
  } else {
    const lbann_data::PeriodicAveraging& settings = trainer.periodic_averaging();
    CheckLevels(settings, sources);
    averaging.warm_up_ = settings.warmup_steps();
    for (const AveragingLevel& level : settings.level())
      averaging.levels_.push_back({level.period(), mesh ? GroupsOf(level, *mesh, sources) : ir::Dims()});
    if (averaging.levels_.empty()) averaging.levels_.push_back({1, {}});
    if (!averaging.levels_.back().groups.empty()) {
      throw Error(sources.Of(*settings.level().rbegin()),
                  "the last level must have all ranks, or the groups would never meet")
          .Hint("add a level with a longer period and no group_size");
    }
  }
  return averaging.mesh_.ranks > 1 ? std::optional(averaging) : std::nullopt;
}

int Averaging::PhaseOf(int64_t step) const {
  if (topology_)
    return step % steps_per_round_ != 0
               ? kAlone
               : static_cast<int>((step / steps_per_round_ - 1) % std::ssize(topology_->rounds));
  if (step <= warm_up_) return kWarmUp;
  int level = static_cast<int>(levels_.size()) - 1;
  while (level != kAlone && step % levels_[level].period != 0) --level;
  return level;
}

std::vector<int> Averaging::Phases() const {
  const bool is_ever_alone = (topology_ ? steps_per_round_ : levels_[0].period) > 1;
  std::vector<int> phases((topology_ ? topology_->rounds.size() : levels_.size()) + (is_ever_alone ? 1 : 0));
  std::iota(phases.begin(), phases.end(), is_ever_alone ? kAlone : 0);
  if (warm_up_ > 0) phases.insert(phases.begin(), kWarmUp);
  return phases;
}

int64_t Averaging::cycle() const {
  return topology_ ? steps_per_round_ * std::ssize(topology_->rounds) : levels_.back().period;
}

bool Averaging::MeetsAfter(int64_t step) const {
  // Neighbour averaging never synchronizes all ranks, so this is done now and then to let a request to stop through.
  constexpr int64_t kStepsBetweenMeetings = 16;
  if (topology_) return step % std::max(kStepsBetweenMeetings, steps_per_round_) == 0;
  return step <= warm_up_ || step % levels_.back().period == 0;
}

ir::Value Averaging::Average(ir::Value x, int phase) const {
  if (topology_) return topology_->Average(x, phase);
  const ir::Dims& groups = (phase == kWarmUp ? levels_.back() : levels_[phase]).groups;
  const int64_t size = groups.empty() ? mesh_.ranks : std::ranges::count(groups, groups[mesh_.rank]);
  return ir::AllReduce(x, {.groups = groups}) / static_cast<double>(size);
}

}  // namespace weft::compiler
