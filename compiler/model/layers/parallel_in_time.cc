#include "compiler/model/layers/parallel_in_time.h"

#include "base/spelling.h"
#include "proto/schema/layers.pb.h"

namespace weft::compiler {
namespace {

// The solver's settings for one direction, forward or backward, with TorchBraid's defaults.
struct Settings {
  int64_t max_levels = 1, max_iters = 10, fine_nrelax = 0;
  std::vector<int64_t> cfactor = {2}, nrelax = {0};
  bool skip_downcycle = false;
  double abs_tol = 1e-12;
  std::optional<Stride::Rule> coarse_cell = Stride::Rule::kFrozen;
};

Error FailAt(const proto::Message& message, const std::string& field, const std::string& complaint,
             const LayerScope& scope, int index = 0) {
  return Error(scope.model().sources.Of(message, field, index), scope.Fail(complaint).message());
}

std::optional<Stride::Rule> ReadCoarseCell(const auto& message, const LayerScope& scope) {
  const std::vector<std::string> names = {"same", "blend", "implicit", "frozen", "none"};  // As in `Stride::Rule`.
  const std::string& name = message.coarse_cell();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw FailAt(message, "coarse_cell", "has an unknown coarse_cell " + Quoted(name), scope)
        .Hint(SuggestName(name, names));
  }
  return name == "none" ? std::nullopt : std::optional(static_cast<Stride::Rule>(found - names.begin()));
}

// Overrides `settings` with what the message states.
Settings Read(const auto& message, Settings settings, const LayerScope& scope) {
  // A GPU's graph holds every launch of every cycle, and each sweep is compiled by itself.
  constexpr int64_t kMostCycles = 10'000, kMostSweeps = 100, kMost = 1'000'000'000;
  const auto checked = [&](const char* field, int64_t value, int64_t least, int64_t most, int index = 0) {
    if (value >= least && value <= most) return value;
    throw FailAt(message, field, absl::StrCat("needs ", field, " from ", least, " to ", most, ", but it is ", value),
                 scope, index);
  };
  const auto read_list = [&](const char* field, const auto& values, int64_t least, int64_t most, auto& list) {
    if (!values.empty()) list.clear();
    for (int i = 0; i < values.size(); ++i) list.push_back(checked(field, values[i], least, most, i));
  };
  if (message.has_max_levels()) settings.max_levels = checked("max_levels", message.max_levels(), 1, kMost);
  if (message.has_max_iters()) settings.max_iters = checked("max_iters", message.max_iters(), 1, kMostCycles);
  if (message.has_fine_nrelax()) settings.fine_nrelax = checked("fine_nrelax", message.fine_nrelax(), 0, kMostSweeps);
  read_list("cfactor", message.cfactor(), 2, kMost, settings.cfactor);
  read_list("nrelax", message.nrelax(), 0, kMostSweeps, settings.nrelax);
  if (message.has_skip_downcycle()) settings.skip_downcycle = message.skip_downcycle();
  if (message.has_abs_tol())
    settings.abs_tol = proto::InRange(message, "abs_tol", proto::kNotNegative, scope.model().sources);
  if (!message.coarse_cell().empty()) settings.coarse_cell = ReadCoarseCell(message, scope);
  return settings;
}

ir::Multigrid MultigridOf(const Settings& settings, int64_t length, StepMaker make_step) {
  const auto of_level = [](const std::vector<int64_t>& list, size_t level) {
    return list[std::min(level, list.size() - 1)];
  };
  ir::Multigrid multigrid = {.cycles = settings.max_iters,
                             .tolerance = settings.abs_tol,
                             .skips_first_descent = settings.skip_downcycle,
                             .corrects = settings.coarse_cell.has_value(),
                             .averages_inputs = settings.coarse_cell == Stride::Rule::kFrozen};
  Stride stride = {.rule = settings.coarse_cell.value_or(Stride::Rule::kSame)};
  for (int64_t level = 0; level + 1 < settings.max_levels; ++level) {
    const int64_t factor = of_level(settings.cfactor, level);
    if (length / stride.steps / factor < 2) break;
    stride.steps *= factor;
    multigrid.levels.push_back(
        {factor, level == 0 ? settings.fine_nrelax : of_level(settings.nrelax, level - 1), make_step(stride)});
  }
  return multigrid;
}

int ReadGroupSize(const lbann_data::ParallelInTime& settings, const LayerScope& scope) {
  const int64_t size = settings.group_size();
  if (size < 0) throw FailAt(settings, "group_size", absl::StrCat("has the negative group_size ", size), scope);
  const std::optional<Mesh>& mesh = scope.model().mesh;
  if (!mesh) return ir::kAllRanks;
  if (size > 0 && mesh->ranks % size != 0) {
    throw FailAt(settings, "group_size",
                 absl::StrCat("splits time over groups of ", size, " ranks, but the trainer has ", mesh->ranks), scope)
        .Hint("choose a group_size that divides the number of ranks, or leave it out to take them all");
  }
  if (size != 1 && std::ranges::any_of(scope.model().weights.all(), &WeightsInfo::IsReplica)) {
    throw FailAt(settings, "group_size", "splits time over ranks whose weights differ, since the trainer averages them",
                 scope)
        .Hint("set group_size: 1");
  }
  return static_cast<int>(size);
}

}  // namespace

ir::ParallelScanAttr ReadParallelInTime(const lbann_data::ParallelInTime& settings, int64_t length, StepMaker make_step,
                                        const LayerScope& scope) {
  const Settings forward = Read(settings, {}, scope);
  return {.rank_group = ReadGroupSize(settings, scope),
          .step = make_step({}),
          .forward = MultigridOf(forward, length, make_step),
          .adjoint = MultigridOf(Read(settings.adjoint(), forward, scope), length, make_step)};
}

}  // namespace weft::compiler
