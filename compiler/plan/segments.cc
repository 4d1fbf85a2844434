#include "compiler/plan/segments.h"

#include <utility>

#include "compiler/plan/passes.h"

namespace weft::compiler {
namespace {

// Appends the launches of `steps`, none of which starts before `entry`. Returns those that nothing among them awaits.
std::vector<int> Unroll(const std::vector<Step>& steps, int64_t iteration, const std::vector<int>& entry,
                        absl::FunctionRef<Dispatch(const Step&)> dispatch_of, std::vector<Launch>& launches) {
  if (steps.empty()) return entry;
  std::vector<std::vector<int>> ends(steps.size());
  std::vector<bool> is_awaited(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    std::vector<int> after = steps[i].after.empty() ? entry : std::vector<int>();
    for (const int earlier : steps[i].after) {
      after = ir::Joined(std::move(after), ends[earlier]);
      is_awaited[earlier] = true;
    }
    SortAndDeduplicate(after);
    if (dispatch_of(steps[i]) == Dispatch::kUnrolled) {
      const auto* loop = std::get_if<Loop>(&steps[i].work);
      for (int64_t t = 0; t < (loop == nullptr ? 1 : loop->count); ++t)
        after = Unroll(*steps[i].InnerSteps(), t, after, dispatch_of, launches);
      ends[i] = after;
    } else {
      ends[i] = {static_cast<int>(launches.size())};
      launches.push_back({&steps[i], iteration, after});
    }
  }
  std::vector<int> exits;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!is_awaited[i]) exits = ir::Joined(std::move(exits), ends[i]);
  }
  return exits;
}

}  // namespace

std::vector<Segment> CutIntoSegments(const Plan& plan, absl::FunctionRef<Dispatch(const Step&)> dispatch_of) {
  std::vector<Launch> launches;
  Unroll(plan.steps, 0, {}, dispatch_of, launches);
  std::vector<Segment> segments(1);
  int first = 0;  // Of the current segment. All that comes before it has ended.
  int last_exclusive = -1;
  for (int i = 0; i < std::ssize(launches); ++i) {
    Launch& launch = launches[i];
    const Dispatch dispatch = dispatch_of(*launch.step);
    if (dispatch == Dispatch::kExclusive) {
      launch.after.push_back(std::exchange(last_exclusive, i));
      SortAndDeduplicate(launch.after);
    }
    std::erase_if(launch.after, [&](int earlier) { return earlier < first; });
    for (int& earlier : launch.after) earlier -= first;
    if (dispatch == Dispatch::kOnHost) {
      segments.back().host_step = launch;
      segments.emplace_back();
      first = i + 1;
    } else {
      segments.back().launches.push_back(launch);
    }
  }
  return segments;
}

}  // namespace weft::compiler
