#include "compiler/plan/fuse.h"

#include <algorithm>

namespace weft::compiler {
namespace {

// Bounds the registers of a kernel, and keeps its arguments within CUDA's 4 KiB.
constexpr size_t kMostTasks = 128;

// A group is known by the task at whose place in the list it will run. It may move to its first consumer or to its
// last producer, since nothing in between depends on it; so no merge can form a cycle.
class Fuser {
 public:
  explicit Fuser(const std::vector<Task>& tasks) : tasks_(tasks), consumers_(tasks.size()), per_row_(tasks.size()) {
    for (int task = 0; task < std::ssize(tasks); ++task) {
      const Call& call = tasks[task].call;
      Group& group = groups_.emplace_back(Group{{task}});
      if (IsFusible(tasks[task])) group.dims = call.operands[0].dims;
      if (call.opcode == ir::Opcode::kReduce) group.reduced = std::get<ir::ReduceAttr>(call.attributes).axes;
      group_of_.push_back(task);
      for (const Dependence& dependence : tasks[task].dependences) consumers_[dependence.task].push_back(task);
    }
  }

  Fusion Run() {
    // Reductions take in their producers only from the second sweep on. By then a softmax has had the chance to take
    // its own gradient, which the bias's reduction along the other axis would otherwise claim.
    Sweep(/*into_reductions=*/false);
    while (Sweep(/*into_reductions=*/true)) {
    }
    Fusion fusion = {{}, group_of_, per_row_};
    for (Group& group : groups_) {
      if (group.tasks.empty()) continue;
      for (const int task : group.tasks) fusion.group_of[task] = static_cast<int>(fusion.groups.size());
      fusion.groups.push_back(std::move(group));
    }
    return fusion;
  }

 private:
  bool IsNest(int group) const { return !groups_[group].tasks.empty() && IsFusible(tasks_[group]); }

  // Sinking comes first: what only the backward pass needs is then computed there, not stored until then.
  bool Sweep(bool into_reductions) {
    bool merged = false;
    for (int group = static_cast<int>(groups_.size()) - 1; group >= 0; --group)
      merged |= SinkIntoConsumer(group, into_reductions);
    for (int group = 0; group < std::ssize(groups_); ++group) merged |= HoistIntoProducer(group);
    return merged;
  }

  bool SinkIntoConsumer(int group, bool into_reductions) {
    if (!IsNest(group) || groups_[group].reduced) return false;
    int first = static_cast<int>(groups_.size());
    for (const int task : groups_[group].tasks) {
      for (const int consumer : consumers_[task]) {
        if (group_of_[consumer] != group) first = std::min(first, group_of_[consumer]);
      }
    }
    return first < std::ssize(groups_) && (into_reductions || !groups_[first].reduced) &&
           Merge(group, first, /*at=*/first);
  }

  bool HoistIntoProducer(int group) {
    if (!IsNest(group)) return false;
    int last = -1;
    for (const int task : groups_[group].tasks) {
      for (const Dependence& dependence : tasks_[task].dependences) {
        if (group_of_[dependence.task] != group) last = std::max(last, group_of_[dependence.task]);
      }
    }
    return last >= 0 && Merge(last, group, /*at=*/last);
  }

  // Whether a dependence within `nest` stays within one point of its loop.
  bool IsLocal(const Group& nest, int task, bool task_per_row, const Dependence& dependence) const {
    const auto widen = [&](const View& view, bool per_row) { return per_row ? OverAllAxes(view, nest) : view; };
    const Call &earlier = tasks_[dependence.task].call, &later = tasks_[task].call;
    const bool earlier_per_row = per_row_[dependence.task];
    if (dependence.is_overwrite) {
      return earlier_per_row == task_per_row && earlier.operands[dependence.operand] == later.results[0];
    }
    return widen(earlier.results[0], earlier_per_row || earlier.opcode == ir::Opcode::kReduce) ==
           widen(later.operands[dependence.operand], task_per_row);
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
    Group nest = {{}, first.dims, first.reduced ? first.reduced : second.reduced};
    for (const int task : second.tasks) {
      for (const Dependence& dependence : tasks_[task].dependences) {
        if (group_of_[dependence.task] == producer && !IsLocal(nest, task, on_rows || per_row_[task], dependence))
          return false;
      }
    }

    for (const int task : second.tasks) per_row_[task] = on_rows || per_row_[task];
    std::ranges::merge(first.tasks, second.tasks, std::back_inserter(nest.tasks));
    for (const int task : nest.tasks) group_of_[task] = at;
    groups_[producer] = groups_[consumer] = {};
    groups_[at] = std::move(nest);
    return true;
  }

  const std::vector<Task>& tasks_;
  std::vector<std::vector<int>> consumers_;
  std::vector<Group> groups_;
  std::vector<int> group_of_;
  std::vector<bool> per_row_;
};

}  // namespace

Fusion Fuse(const std::vector<Task>& tasks) { return Fuser(tasks).Run(); }

}  // namespace weft::compiler
