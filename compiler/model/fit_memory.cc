#include "compiler/model/fit_memory.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <numeric>

#include "base/division.h"
#include "base/spelling.h"
#include "compiler/plan/passes.h"
#include "weft/error.h"

namespace weft::compiler {
namespace {

constexpr int64_t kMiB = 1 << 20;
// A GPU runs independent steps side by side; a CPU gains more from reusing what is in its cache.
constexpr int64_t kGpuArenaSlack = 256 * kMiB;
constexpr int64_t kGpuProductWorkspace = 32 * kMiB;

void LimitProductWorkspaces(Plan& plan, int64_t most_bytes) {
  ForEachLeaf(plan.steps, [&](const Step& step) {
    const auto* call = std::get_if<Call>(&step.work);
    if (call == nullptr || call->opcode != ir::Opcode::kDot || call->workspace < 0) return;
    int64_t& bytes = plan.buffers[call->workspace].type.dims[0];
    bytes = std::min(bytes, most_bytes);
  });
}

// Weights, samples and time are split to save memory, so then a GPU's spare room shrinks too.
Plan Completed(Draft draft, bool has_spare_room) {
  Plan& plan = draft.plan;
  if (plan.target.IsCuda()) {
    AddAlternatives(plan.steps, plan.buffers);
    AddEpilogues(plan.steps, plan.target, plan.buffers);
  }
  if (draft.sharers > 1) LimitProductWorkspaces(plan, std::max(kGpuProductWorkspace / draft.sharers, 4 * kMiB));
  has_spare_room = has_spare_room && plan.target.IsCuda() && !draft.splits_time;
  AllocateArena(plan, has_spare_room ? kGpuArenaSlack / draft.sharers : 0);
  return std::move(plan);
}

// Until a plan fits, the limit has no say in what is tried next. So the smallest plan of a failed search is found again
// with its size as the limit.
class Search {
 public:
  Search(Drafter draft, int64_t limit, Plan usual) : draft_(draft), limit_(limit), best_(std::move(usual)) {}

  Plan Run() {
    const double usual_effort = best_.Effort();
    const int64_t usual_bytes = best_.PeakBytes();
    for (const bool cuts_scans : {false, true}) TryParts(cuts_scans);
    best_.economies.usual_bytes = usual_bytes;
    best_.economies.extra_effort = best_.Effort() / usual_effort - 1;
    return std::move(best_);
  }

 private:
  struct Size {
    int64_t peak, arena;
  };

  bool Fits(const Plan& plan) const { return plan.PeakBytes() <= limit_; }
  bool CannotWin(const Plan& plan) const { return Fits(best_) && plan.Effort() >= best_.Effort(); }
  static bool IsMuchSmaller(Size size, Size before) { return size.peak < before.peak - before.peak / 32; }

  Size Try(Draft draft) {
    Plan plan = Completed(std::move(draft), /*has_spare_room=*/false);
    const Size size = {plan.PeakBytes(), plan.arena_bytes};
    if (Fits(plan) ? !CannotWin(plan) : size.peak < best_.PeakBytes()) best_ = std::move(plan);
    return size;
  }

  // More and more parts, until they fit or no longer help. Recomputing is tried on the fewest and on the most.
  void TryParts(bool cuts_scans) {
    constexpr size_t kMostSteps = 1 << 15;
    std::optional<std::pair<Draft, Size>> last;
    for (const int parts : {1, 2, 3, 4, 6, 8, 12, 16, 32, 64}) {
      std::optional<Draft> draft = draft_({parts, cuts_scans});
      if (!draft || CannotWin(draft->plan)) break;
      const Size size = Try(*draft);
      if (size.peak <= limit_ || (last && !IsMuchSmaller(size, last->second))) break;
      if (parts == 1) TryRecomputing(*draft, size);
      last = {std::move(*draft), size};
      if (last->first.plan.steps.size() > kMostSteps / 2) break;
    }
    if (last && last->first.plan.economies.parts > 1) TryRecomputing(last->first, last->second);
  }

  // The arena comes out somewhat larger or smaller than the budget, so the right one is searched for.
  void TryRecomputing(const Draft& draft, Size size) {
    constexpr int kBisections = 4, kMostStalls = 2;
    const auto within = [&](int64_t budget) {
      Draft smaller = draft;
      Rematerialize(smaller.plan, budget);
      return Try(std::move(smaller));
    };
    int64_t budget = size.arena, too_large = budget;
    for (int stalls = 0; size.peak > limit_;) {
      too_large = std::exchange(budget, budget / 4 * 3);
      const Size smaller = within(budget);
      stalls = IsMuchSmaller(smaller, size) ? 0 : stalls + 1;
      if (smaller.peak < size.peak) size = smaller;
      if (stalls == kMostStalls) return;
    }
    for (int i = 0; i < kBisections; ++i) {
      const int64_t middle = std::midpoint(budget, too_large);
      (within(middle).peak <= limit_ ? budget : too_large) = middle;
    }
  }

  Drafter draft_;
  int64_t limit_;
  Plan best_;
};

}  // namespace

Plan FitInMemory(Drafter draft, int64_t limit) {
  Plan usual = Completed(*draft({}), /*has_spare_room=*/true);
  return usual.PeakBytes() <= limit ? std::move(usual) : Search(draft, limit, std::move(usual)).Run();
}

void CheckWithinLimit(const Plan& plan, int64_t limit, const std::string& step, int64_t held_by_others) {
  const int64_t least = plan.PeakBytes() + held_by_others;
  if (least <= limit) return;
  const std::string as_flag =
      least > 16 * kMiB ? absl::StrCat(DivideUp(least, kMiB), "MiB") : absl::StrCat(DivideUp(least, 1024), "KiB");
  throw Error({}, absl::StrCat(step, " cannot run within the memory limit of ", FormatBytes(limit),
                               "; the least that would do is ", as_flag))
      .Note({}, absl::StrCat(FormatBytes(least - plan.arena_bytes), " of that are weights, their state and data, and ",
                             FormatBytes(plan.arena_bytes), " are temporaries"))
      .Hint(plan.arena_bytes > least / 2
                ? "smaller batches need less, and so do more ranks, which trainer.mesh lets share each sample"
                : "smaller batches need less, and so do more ranks, above all if the weights are sharded");
}

std::string DescribeEconomies(const Plan& plan, int64_t limit, const std::string& step) {
  const Economies& economies = plan.economies;
  std::vector<std::string> measures;
  if (economies.parts > 1) measures.push_back(absl::StrCat("takes a rank's samples in ", economies.parts, " parts"));
  if (economies.cuts_scans) measures.emplace_back("runs its recurrences in stretches");
  if (economies.repeated_steps > 0)
    measures.push_back(absl::StrCat("repeats ", Counted(economies.repeated_steps, "operation")));
  if (measures.empty()) return "";
  return absl::StrFormat("to fit in %s instead of %s, %s %s, which is about %.0f%% more work", FormatBytes(limit),
                         FormatBytes(economies.usual_bytes), step, absl::StrJoin(measures, " and "),
                         100 * std::max(economies.extra_effort, 0.01));
}

}  // namespace weft::compiler
