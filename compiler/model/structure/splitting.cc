#include "compiler/model/structure/splitting.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <ranges>

#include "base/spelling.h"
#include "proto/document.h"
#include "proto/ranges.h"

namespace weft::compiler {
namespace {

namespace pb = lbann_data;

constexpr Splitting::Blocks kUncut = {1, 1, 1, 1};

int CountOf(int64_t groups) { return static_cast<int>(std::clamp<int64_t>(groups, 1, 1 << 30)); }

int LargestDivisor(int of, int most) {
  int divisor = std::min(of, most);
  while (of % divisor != 0) --divisor;
  return divisor;
}

bool IsCollective(const pb::Layer& layer) {
  return layer.has_all_reduce() || layer.has_broadcast() || layer.has_neighbor_average() || layer.has_all_gather() ||
         layer.has_reduce_scatter();
}

std::string ObstacleIn(const pb::LbannPB& root) {
  if (root.trainer().averaging_case() != pb::Trainer::AVERAGING_NOT_SET) return "each rank trains a replica of its own";
  return std::ranges::any_of(root.model().layer(), IsCollective) ? "collective layers take each rank's own samples"
                                                                 : "";
}

int64_t TimeGroupOf(const pb::Layer& layer) {
  return (layer.has_gru() ? layer.gru().parallel_in_time() : layer.lstm().parallel_in_time()).group_size();
}

bool IsShardedInGroups(const pb::Weights& weights) {
  return weights.sharded() && weights.sharding_strategy() != pb::FULL;
}

}  // namespace

bool IsModelParallel(const pb::Layer& layer) { return absl::EqualsIgnoreCase(layer.data_layout(), "model_parallel"); }

Splitting::Splitting(const proto::Document& document, const Mesh& ranks)
    : mesh_(ranks), obstacle_(ObstacleIn(document.root)), names_{{ranks.ranks, "data"}}, model_{1, ranks.ranks} {
  const pb::RankMesh& settings = document.root.trainer().mesh();
  for (const char* field : {"depth", "height", "width", "model", "grid_height"})
    proto::InRange(settings, field, proto::kNotNegative, document.sources);
  of_trainer_ = {1, CountOf(settings.depth()), CountOf(settings.height()), CountOf(settings.width())};
  mesh_.axes.clear();
  if (!obstacle_.empty()) return;

  const auto& layers = document.root.model().layer();
  for (const pb::Layer& layer : layers) {
    const int64_t size = TimeGroupOf(layer);
    if (size > 1 && size <= mesh_.ranks && mesh_.ranks % size == 0) Admit({{static_cast<int>(size), "time"}});
  }
  for (const pb::Layer& layer : layers) Grant(Asked(layer));
  const auto applies = [&](const char* field, int64_t asked, bool has_subject, const char* why_not) {
    if (asked > 0 && !has_subject)
      notices_.push_back(absl::StrCat(document.sources.Of(settings, field).ToString(), ": notice: the mesh's ", field,
                                      " has no effect: ", why_not));
    return asked > 0 && has_subject;
  };
  if (applies("model", settings.model(), std::ranges::any_of(layers, IsModelParallel), "no layer is model_parallel"))
    model_ = {ranks_per_sample_, GrantToTrainer(document, "model", settings.model(), ranks_per_sample_)};
  if (applies("grid_height", settings.grid_height(),
              std::ranges::any_of(document.root.model().weights(), IsShardedInGroups),
              "no weights are sharded by GRID_ROWS or GRID_COLS"))
    grid_height_ = GrantToTrainer(document, "grid_height", settings.grid_height(), 1);
  int inner = 1;
  for (const auto& [size, name] : names_)
    mesh_.axes.insert(mesh_.axes.begin(), {name, size / std::exchange(inner, size)});
}

// Adds these sizes of groups if each divides the next larger one.
bool Splitting::Admit(const std::vector<std::pair<int, const char*>>& groups) {
  for (const auto& [size, name] : groups) {
    const auto nests = [size](int other) { return size % other == 0 || other % size == 0; };
    if (!std::ranges::all_of(names_ | std::views::keys, nests)) return false;
  }
  for (const auto& [size, name] : groups) {
    if (size > 1 && (!names_.contains(size) || names_[size] == std::string_view("data"))) names_[size] = name;
  }
  return true;
}

void Splitting::Grant(const Blocks& asked) {
  if (granted_.contains(asked)) return;
  Blocks blocks = kUncut;
  int left = mesh_.ranks;
  for (const size_t axis : {1, 2, 3, 0}) left /= blocks.at(axis) = LargestDivisor(left, asked.at(axis));
  std::vector<std::pair<int, const char*>> groups;
  int size = 1;
  for (size_t axis = blocks.size(); axis-- > 0;) {
    if (blocks.at(axis) > 1) groups.emplace_back(size *= blocks.at(axis), kAxisNames.at(axis));
  }
  const bool fits = Admit(groups);
  granted_[asked] = fits ? blocks : kUncut;
  if (fits) ranks_per_sample_ = std::max(ranks_per_sample_, size);
}

// Returns the size of a group of `asked` groups of `inner` ranks, or of as many as there can be.
int Splitting::GrantToTrainer(const proto::Document& document, const char* field, int64_t asked, int inner) {
  int count = LargestDivisor(mesh_.ranks / inner, CountOf(asked));
  if (!Admit({{inner * count, field}})) count = mesh_.ranks / inner;
  if (count != asked && mesh_.ranks > 1) {
    notices_.push_back(absl::StrCat(document.sources.Of(document.root.trainer().mesh(), field).ToString(), ": notice: ",
                                    field, " is ", count, " instead of ", asked, ", so that its groups fit ",
                                    Counted(mesh_.ranks, "rank"), ", and nest with those of samples and time steps"));
  }
  return inner * count;
}

Splitting::Blocks Splitting::Asked(const pb::Layer& layer) const {
  const pb::ParallelStrategy& strategy = layer.parallel_strategy();
  const Blocks own = {CountOf(std::max(strategy.channel_groups(), strategy.filter_groups())),
                      CountOf(strategy.depth_groups()), CountOf(strategy.height_groups()),
                      CountOf(strategy.width_groups())};
  return own == kUncut ? of_trainer_ : own;
}

Splitting::Blocks Splitting::Granted(const pb::Layer& layer) const {
  const auto found = granted_.find(Asked(layer));
  return found == granted_.end() ? kUncut : found->second;
}

std::optional<int> Splitting::AxisOf(size_t index, const ir::Dims& dims) {
  const auto rank = static_cast<int>(dims.size()), axis = index == 0 ? 1 : rank - 4 + static_cast<int>(index);
  return rank > 2 && (index == 0 || axis >= 2) && dims[axis] > 1 ? std::optional(axis) : std::nullopt;
}

void Splitting::Cut(Span span, const ir::Placement& cut, ir::Placements& placements) const {
  for (int axis = 0; axis < mesh_.AxisCount(); ++axis) {
    const bool is_within = mesh_.StrideOf(axis) >= span.first && mesh_.IsWithin(axis, span.last);
    if (is_within && !placements[axis].IsSharded()) placements[axis] = cut;
  }
}

ir::Layout Splitting::HintFor(const pb::Layer& layer, const ir::Dims& dims) const {
  if (mesh_.ranks == 1) return {};
  const Blocks blocks = Granted(layer);
  ir::Placements placements(mesh_.AxisCount());
  Span span;
  for (size_t index = blocks.size(); index-- > 0;) {
    span = {span.last, span.last * blocks.at(index)};
    if (const std::optional<int> axis = AxisOf(index, dims)) Cut(span, ir::Placement::Cut(*axis), placements);
  }
  // Its heads, or its rows.
  if (layer.has_matmul() && IsModelParallel(layer) && obstacle_.empty() && AxisOf(0, dims))
    Cut(model_, ir::Placement::Cut(1), placements);
  const ir::Layout hint(placements);
  return hint.IsSharded() ? hint : ir::Layout();
}

ir::Layout Splitting::ByModel(const ir::Placement& cut) const {
  ir::Placements placements(mesh_.AxisCount());
  Cut(model_, cut, placements);
  return ir::Layout(placements);
}

// The longest axis that is still whole gives the most even blocks. As in LBANN, a column of the grid of ranks holds
// neighbours, and GRID_ROWS cuts along that.
ir::Layout Splitting::Stored(const ir::Layout& in_use, const ir::Dims& dims, const pb::Weights* declared) const {
  ir::Axes whole = ir::AxisRange(0, static_cast<int>(dims.size()));
  ir::EraseIf(whole, [&](int axis) { return in_use.Cuts(axis); });
  if (declared == nullptr || !declared->sharded() || whole.empty()) return in_use;
  Span span = {1, mesh_.ranks};
  if (grid_height_ > 0 && IsShardedInGroups(*declared))
    (declared->sharding_strategy() == pb::GRID_ROWS ? span.last : span.first) = grid_height_;
  ir::Placements placements = in_use.For(mesh_.AxisCount());
  Cut(span, ir::Placement::Cut(std::ranges::max(whole, {}, [&](int axis) { return dims[axis]; })), placements);
  return ir::Layout(placements);
}

}  // namespace weft::compiler
