#include "compiler/plan/fuse.h"

#include <algorithm>
#include <numeric>

#include "compiler/simplify/gpu_strategy.h"

namespace weft::compiler {
namespace {

// Bounds the registers of a kernel, and keeps its arguments within CUDA's 4 KiB.
constexpr size_t kMostTasks = 128;

// A group is known by the task at whose place in the list it will run. It may move to its first consumer or to its
// last producer, since nothing in between depends on it; so no merge can form a cycle.
class Fuser {
 public:
  // `levels` has one per task, or none.
  explicit Fuser(const std::vector<Task>& tasks, std::vector<int> levels = {})
      : tasks_(tasks), levels_(std::move(levels)), consumers_(tasks.size()), per_row_(tasks.size()) {
    groups_.reserve(tasks.size());
    for (int task = 0; task < std::ssize(tasks); ++task) {
      const Call& call = tasks[task].call;
      const std::optional<int> row_axes = tasks[task].row_axes;
      Group& group = groups_.emplace_back(Group{.tasks = {task}, .row_axes = row_axes, .products = row_axes ? 1 : 0});
      if (row_axes) group.matrices = call.operands[0].dims[0];
      if (tasks[task].IsFusible()) group.dims = (row_axes ? call.results : call.operands)[0].dims;
      if (call.opcode == ir::Opcode::kReduce) group.reduced = call.attributes.As<ir::ReduceAttr>().axes;
      group_of_.push_back(task);
      is_nest_.push_back(tasks[task].IsFusible());
      for (const Dependence& dependence : tasks[task].dependences) consumers_[dependence.task].push_back(task);
    }
  }

  Fusion Run() {
    for (int task = static_cast<int>(tasks_.size()) - 1; task >= 0; --task) {
      if (tasks_[task].is_recomputation) SinkIntoConsumer(task, /*into_reductions=*/true);
    }
    // Reductions take in their producers only from the second sweep on. By then a softmax has had the chance to take
    // its own gradient, which the bias's reduction along the other axis would otherwise claim.
    Sweep(/*into_reductions=*/false);
    SweepUntilSettled();
    // Batches of products come last, and take only the nests that are left. Leaving them to the library then costs no
    // launch that it would not have cost anyway.
    fuses_batches_ = std::ranges::any_of(groups_, [](const Group& group) { return group.matrices > 1; });
    if (fuses_batches_) SweepUntilSettled();
    if (!levels_.empty()) JoinSiblings();
    Fusion fusion = {{}, group_of_, per_row_, std::vector<bool>(tasks_.size())};
    for (size_t task = 0; task < tasks_.size(); ++task) {
      if (tasks_[task].escapes) fusion.is_stored[task] = true;
      for (const Dependence& dependence : tasks_[task].dependences) {
        if (!dependence.is_overwrite && group_of_[dependence.task] != group_of_[task])
          fusion.is_stored[dependence.task] = true;
      }
    }
    for (Group& group : groups_) {
      if (group.tasks.empty()) continue;
      for (const int task : group.tasks) fusion.group_of[task] = static_cast<int>(fusion.groups.size());
      fusion.groups.push_back(std::move(group));
    }
    return fusion;
  }

 private:
  bool IsNest(int group) const { return is_nest_[group]; }
  bool AreLevel(int a, int b) const { return levels_.empty() || levels_[a] == levels_[b]; }

  // Sinking comes first: what only the backward pass needs is then computed there, not stored until then.
  bool Sweep(bool into_reductions) {
    bool merged = false;
    for (int group = static_cast<int>(groups_.size()) - 1; group >= 0; --group)
      merged |= SinkIntoConsumer(group, into_reductions);
    for (int group = 0; group < std::ssize(groups_); ++group) merged |= HoistIntoProducer(group);
    return merged;
  }

  void SweepUntilSettled() {
    while (Sweep(/*into_reductions=*/true)) {
    }
  }

  // The first and the last group that must wait for this one; past the end and -1 if none must.
  std::pair<int, int> Consumers(int group) const {
    int first = static_cast<int>(groups_.size()), last = -1;
    for (const int task : groups_[group].tasks) {
      for (const int consumer : consumers_[task]) {
        if (group_of_[consumer] == group) continue;
        first = std::min(first, group_of_[consumer]);
        last = std::max(last, group_of_[consumer]);
      }
    }
    return {first, last};
  }

  bool SinkIntoConsumer(int group, bool into_reductions) {
    if (!IsNest(group) || groups_[group].reduced || tasks_[group].stays_early) return false;
    const auto [first, last] = Consumers(group);
    return last >= 0 && (into_reductions || !groups_[first].reduced) && (first == last || AreLevel(group, first)) &&
           Merge(group, first, /*at=*/first);
  }

  // Nests of one shape that need nothing of each other share their threads.
  void JoinSiblings() {
    for (int group = 0; group < std::ssize(groups_); ++group) {
      if (!IsNest(group) || groups_[group].reduced) continue;
      const int end = std::min(Consumers(group).first, static_cast<int>(groups_.size()));
      for (int later = group + 1; later < end && AreLevel(group, later); ++later) {
        if (!groups_[later].reduced && Merge(group, later, /*at=*/later)) break;
      }
    }
  }

  bool HoistIntoProducer(int group) {
    if (!IsNest(group)) return false;
    int last = -1;
    for (const int task : groups_[group].tasks) {
      for (const Dependence& dependence : tasks_[task].dependences) {
        if (group_of_[dependence.task] != group) last = std::max(last, group_of_[dependence.task]);
      }
    }
    return last >= 0 && AreLevel(last, group) && Merge(last, group, /*at=*/last);
  }

  // Whether a dependence within `nest` stays within one point of its loop.
  bool IsLocal(const Group& nest, int task, bool task_per_row, const Dependence& dependence) const {
    const Call &earlier = tasks_[dependence.task].call, &later = tasks_[task].call;
    const bool earlier_per_row = per_row_[dependence.task];
    if (tasks_[dependence.is_overwrite ? dependence.task : task].row_axes) return false;  // A product reads whole rows.
    if (dependence.is_overwrite) {
      return earlier_per_row == task_per_row && earlier.operands[dependence.operand] == later.results[0];
    }
    const View &written = earlier.results[0], &read = later.operands[dependence.operand];
    const bool written_per_row = earlier_per_row || earlier.opcode == ir::Opcode::kReduce;
    if (written_per_row == task_per_row) return written == read;
    return written_per_row ? OverAllAxes(written, nest) == read : written == OverAllAxes(read, nest);
  }

  bool Merge(int producer, int consumer, int at) {
    const Group &first = groups_[producer], &second = groups_[consumer];
    if (!IsNest(producer) || !IsNest(consumer) || first.tasks.size() + second.tasks.size() > kMostTasks) return false;
    const bool on_rows =
        first.reduced && !second.reduced &&
        second.dims == ir::Pick(first.dims, ir::OtherAxes(*first.reduced, static_cast<int>(first.dims.size())));
    if (!on_rows &&
        (first.dims != second.dims || (first.reduced && second.reduced && first.reduced != second.reduced))) {
      return false;
    }
    Group nest = {{},
                  first.dims,
                  first.reduced ? first.reduced : second.reduced,
                  first.row_axes ? first.row_axes : second.row_axes,
                  first.products + second.products,
                  first.row_axes ? first.matrices : second.matrices};
    if ((nest.matrices > 1 && !fuses_batches_) || (second.row_axes && second.matrices != nest.matrices)) return false;
    if (nest.row_axes && (nest.reduced || nest.products > kMostProductsInANest ||
                          second.row_axes.value_or(*nest.row_axes) != nest.row_axes))
      return false;
    for (const int task : second.tasks) {
      for (const Dependence& dependence : tasks_[task].dependences) {
        if (group_of_[dependence.task] == producer && !IsLocal(nest, task, on_rows || per_row_[task], dependence))
          return false;
      }
    }

    for (const int task : second.tasks) per_row_[task] = on_rows || per_row_[task];
    nest.tasks.resize(first.tasks.size() + second.tasks.size());
    std::ranges::merge(first.tasks, second.tasks, nest.tasks.begin());
    for (const int task : nest.tasks) group_of_[task] = at;
    const int vacated = at == producer ? consumer : producer;
    groups_[vacated] = {};
    is_nest_[vacated] = false;
    groups_[at] = std::move(nest);
    return true;
  }

  const std::vector<Task>& tasks_;
  std::vector<int> levels_;
  std::vector<absl::InlinedVector<int, 4>> consumers_;
  std::vector<Group> groups_;
  std::vector<int> group_of_;
  std::vector<bool> per_row_, is_nest_;
  bool fuses_batches_ = false;
};

}  // namespace

Fusion Fuse(const std::vector<Task>& tasks) { return Fuser(tasks).Run(); }

Fusion FuseByLevel(std::vector<Task>& tasks) {
  if (std::ranges::none_of(tasks, [](const Task& task) { return task.row_axes.has_value(); })) return Fuse(tasks);
  std::vector<int> levels(tasks.size()), order(tasks.size());
  int level_of_collectives = 0;  // They keep their order, which all ranks must agree on.
  for (size_t task = 0; task < tasks.size(); ++task) {
    for (const Dependence& dependence : tasks[task].dependences)
      levels[task] = std::max(levels[task], levels[dependence.task] + (tasks[task].row_axes ? 1 : 0));
    if (ir::IsCollective(tasks[task].call.opcode))
      level_of_collectives = levels[task] = std::max(levels[task], level_of_collectives);
  }
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int task) { return std::pair(levels[task], task); });
  std::ranges::sort(levels);
  tasks = Reordered(std::move(tasks), order);
  return Fuser(tasks, std::move(levels)).Run();
}

}  // namespace weft::compiler
