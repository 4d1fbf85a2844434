#include "compiler/plan/schedule.h"

#include <algorithm>

#include "compiler/plan/fuse.h"

namespace weft::compiler {
namespace {

bool Communicates(const Step& step) {
  const auto* loop = std::get_if<Loop>(&step.work);
  return step.IsCollective() || (loop != nullptr && std::ranges::any_of(loop->body, &Step::IsCollective));
}

// Outside loops a large nest keeps a launch of its own, so that it waits for nothing but its own operands.
bool CanShareLaunch(const Kernel& kernel, const Nest& nest, bool in_loop) {
  constexpr size_t kMostNodes = 512;
  constexpr int64_t kLarge = int64_t{1} << 19;
  const auto is_small = [&](const Nest& other) { return in_loop || other.RowCount() * other.ColumnCount() < kLarge; };
  size_t nodes = nest.nodes.size();
  for (const Nest& other : kernel.nests) nodes += other.nodes.size();
  return nodes <= kMostNodes && is_small(nest) && is_small(kernel.nests[0]);
}

std::vector<Step> ScheduleList(const std::vector<Task>& tasks, bool in_loop) {
  const Fusion fusion = Fuse(tasks);
  std::vector<bool> is_read_outside(tasks.size());
  for (size_t task = 0; task < tasks.size(); ++task) {
    for (const Dependence& dependence : tasks[task].dependences) {
      if (!dependence.is_overwrite && fusion.group_of[dependence.task] != fusion.group_of[task])
        is_read_outside[dependence.task] = true;
    }
  }

  std::vector<Step> steps;
  std::vector<int> step_of_group;
  int last_collective = -1;
  for (const Group& group : fusion.groups) {
    Step step;
    for (const int task : group.tasks) {
      if (tasks[task].origin != ir::kNoOrigin) step.origins.push_back(tasks[task].origin);
      for (const Dependence& dependence : tasks[task].dependences) {
        const int other = fusion.group_of[dependence.task];
        if (other != fusion.group_of[task]) step.after.push_back(step_of_group.at(other));
      }
    }
    const Task& first = tasks[group.tasks[0]];
    const int previous = static_cast<int>(steps.size()) - 1;
    if (IsFusible(first)) {
      Nest nest = BuildNest(tasks, fusion, group, is_read_outside);
      auto* open = previous < 0 ? nullptr : std::get_if<Kernel>(&steps.back().work);
      if (open != nullptr && std::ranges::count(step.after, previous) == 0 && CanShareLaunch(*open, nest, in_loop)) {
        step = {std::move(*open), ir::Joined(step.after, steps.back().after),
                ir::Joined(step.origins, steps.back().origins)};
        steps.pop_back();
      }
      std::get<Kernel>(step.work).nests.push_back(std::move(nest));
    } else if (first.call.opcode == ir::Opcode::kScan) {
      step.work =
          Loop{std::get<ir::ScanAttr>(first.call.attributes).length, ScheduleList(first.body, /*in_loop=*/true)};
    } else {
      step.work = first.call;
    }
    if (Communicates(step)) {
      if (last_collective >= 0) step.after.push_back(last_collective);
      last_collective = static_cast<int>(steps.size());
    }
    SortAndDeduplicate(step.after);
    SortAndDeduplicate(step.origins);
    step_of_group.push_back(static_cast<int>(steps.size()));
    steps.push_back(std::move(step));
  }
  return steps;
}

}  // namespace

std::vector<Step> Schedule(const std::vector<Task>& tasks) { return ScheduleList(tasks, /*in_loop=*/false); }

void SortAndDeduplicate(std::vector<int>& list) {
  std::ranges::sort(list);
  list.erase(std::ranges::unique(list).begin(), list.end());
}

}  // namespace weft::compiler
