#include <algorithm>

#include "compiler/plan/passes.h"
#include "compiler/plan/recompute.h"

namespace weft::compiler {
namespace {

bool Communicates(const Step& step) {
  const auto* loop = std::get_if<Loop>(&step.work);
  return step.IsCollective() || (loop != nullptr && std::ranges::any_of(loop->body, &Step::IsCollective));
}

// Outside loops a product or a large nest keeps a launch of its own, so that it waits for nothing but its own operands.
bool CanShareLaunch(const Kernel& kernel, const Nest& nest, bool in_loop) {
  constexpr size_t kMostNodes = 512;
  constexpr int64_t kLarge = int64_t{1} << 19;
  const auto is_small = [&](const Nest& other) {
    return in_loop || (other.products.empty() && other.RowCount() * other.ColumnCount() < kLarge);
  };
  size_t nodes = nest.nodes.size();
  for (const Nest& other : kernel.nests) nodes += other.nodes.size();
  return nodes <= kMostNodes && is_small(nest) && is_small(kernel.nests[0]);
}

// A scalar that waits for nothing, such as the step count, is not worth a launch. Null if the first step has no room.
Kernel* KernelToJoin(std::vector<Step>& steps, const Nest& nest) {
  Kernel* first = steps.empty() ? nullptr : std::get_if<Kernel>(&steps[0].work);
  const bool is_scalar = nest.RowCount() * nest.ColumnCount() == 1;
  return first != nullptr && is_scalar && CanShareLaunch(*first, nest, /*in_loop=*/false) ? first : nullptr;
}

// Small work on variables alone, such as an optimizer's scalars, comes first. Where it stood, it would keep the nests
// that read it from joining their other producers.
std::vector<Task> WithPreparationsFirst(std::vector<Task> tasks) {
  constexpr int64_t kSmall = int64_t{1} << 16;
  std::vector<bool> is_early(tasks.size());
  std::vector<int> early, late;
  for (int task = 0; task < std::ssize(tasks); ++task) {
    is_early[task] =
        tasks[task].IsElementwise() && !tasks[task].escapes && tasks[task].call.results[0].size() <= kSmall &&
        std::ranges::all_of(tasks[task].dependences, [&](const Dependence& on) -> bool { return is_early[on.task]; });
    (is_early[task] ? early : late).push_back(task);
  }
  return Reordered(std::move(tasks), ir::Joined(std::move(early), late));
}

// The number of threads that share the iterations of a scan, or 0 if they all work on one at a time.
int CountLanes(const Task& task, const Target& target) {
  const auto& scan = task.call.attributes.As<ir::ScanAttr>();
  const bool is_independent =
      scan.carried == 0 && !scan.body->Has(ir::Opcode::kScan) && !scan.body->HasAny(ir::IsCollective);
  return is_independent && !target.IsCuda() && scan.length >= target.threads ? target.threads : 0;
}

std::vector<Step> ScheduleList(std::vector<Task>& tasks, const Fusion& fusion, const Target& target,
                               std::vector<Buffer>& buffers, bool in_loop) {
  std::vector<Step> steps;
  steps.reserve(fusion.groups.size());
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
    Task& first = tasks[group.tasks[0]];
    const int previous = static_cast<int>(steps.size()) - 1;
    if (first.IsFusible()) {
      Nest nest = BuildNest(tasks, fusion, group);
      for (const int task : group.tasks) tasks[task].call = {};  // Frees memory for the nests that follow.
      auto* open = previous < 0 ? nullptr : std::get_if<Kernel>(&steps.back().work);
      if (open != nullptr && std::ranges::count(step.after, previous) == 0 && CanShareLaunch(*open, nest, in_loop)) {
        step = {std::move(*open), ir::Joined(step.after, steps.back().after),
                ir::Joined(step.origins, steps.back().origins)};
        steps.pop_back();
      } else if (Kernel* earliest = in_loop || !step.after.empty() ? nullptr : KernelToJoin(steps, nest)) {
        earliest->nests.push_back(std::move(nest));
        SortAndDeduplicate(steps[0].origins = ir::Joined(steps[0].origins, step.origins));
        step_of_group.push_back(0);
        continue;
      }
      std::get<Kernel>(step.work).nests.push_back(std::move(nest));
    } else if (first.call.opcode == ir::Opcode::kScan) {
      Loop loop = {
          first.call.attributes.As<ir::ScanAttr>().length, {}, std::move(first.carried), {CountLanes(first, target)}};
      loop.body = loop.lanes.count > 0
                      ? Schedule(std::move(first.body), target, buffers)
                      : ScheduleList(first.body, FuseByLevel(first.body), target, buffers, /*in_loop=*/true);
      step.work = std::move(loop);
    } else {
      step.work = std::move(first.call);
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

std::vector<Step> Schedule(std::vector<Task> tasks, const Target& target, std::vector<Buffer>& buffers) {
  tasks = WithPreparationsFirst(std::move(tasks));
  Fusion fusion = Fuse(tasks);
  if (Recompute(tasks, fusion, target, buffers)) fusion = Fuse(tasks);
  NarrowStores(tasks, fusion, buffers);
  return ScheduleList(tasks, fusion, target, buffers, /*in_loop=*/false);
}

void SortAndDeduplicate(std::vector<int>& list) {
  std::ranges::sort(list);
  list.erase(std::ranges::unique(list).begin(), list.end());
}

}  // namespace weft::compiler
