// Walks through the steps as if running them within a budget. Whenever that is full, it drops the temporary that is
// cheapest to compute again for the bytes and the time that this frees. The cost counts the dropped neighbours too, as
// in Kirisame et al., "Dynamic Tensor Rematerialization" (2021), which spreads what is kept evenly over the layers.

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>

#include "compiler/plan/passes.h"
#include "compiler/plan/recipes.h"

namespace weft::compiler {
namespace {

constexpr int kNever = std::numeric_limits<int>::max();

class Rematerializer {
 public:
  Rematerializer(Plan& plan, int64_t budget)
      : plan_(plan),
        old_(std::exchange(plan.steps, {})),
        uses_(FindUses(old_, plan.buffers.size())),
        all_(plan.buffers.size()),
        budget_(budget),
        expiring_(old_.size()) {
    std::vector<int> by_completion;
    for (int buffer = 0; buffer < std::ssize(all_); ++buffer) {
      all_[buffer].name = buffer;
      if (IsTemporary(buffer) && !uses_[buffer].writers.empty()) by_completion.push_back(buffer);
    }
    std::ranges::sort(by_completion, {}, [&](int buffer) { return std::pair(uses_[buffer].writers.back(), buffer); });
    for (const int buffer : by_completion) Study(buffer);
    for (const int buffer : by_completion) expiring_[EndOf(buffer)].push_back(buffer);
  }

  void Run() {
    for (now_ = 0; now_ < std::ssize(old_); ++now_) {
      std::vector<int> used;
      ForEachBuffer(old_[now_], [&](int buffer, bool) { used.push_back(buffer); });
      SortAndDeduplicate(used);
      for (const int buffer : used) ++all_[buffer].pins;
      for (const int buffer : used) {
        if (IsTemporary(buffer) && uses_[buffer].users.front() < now_) Restore(buffer);
      }
      for (const int buffer : used) {
        if (IsTemporary(buffer) && uses_[buffer].users.front() == now_) Admit(buffer);
      }
      EmitOriginal();
      for (const int buffer : used) --all_[buffer].pins;
      for (const int buffer : ir::Joined(std::exchange(restored_, {}), expiring_[now_])) {
        if (EndOf(buffer) <= now_) Drop(buffer);
      }
    }
  }

 private:
  // All is by the buffer's first name, and by places in the old list.
  struct Temporary {
    std::vector<int> sources, products;  // The temporaries that its recipe reads, and those whose recipes read it.
    double effort = 0;
    int repeatable_until = -1;  // The last step before which its recipe still gives the same.
    // A checkpoint is never dropped before this step, since it is small beside what can be computed from it.
    std::optional<int> checkpoint_until{};

    int name = 0;              // Of its latest copy.
    std::vector<int> writers;  // Of that copy, in the new list.
    std::vector<int> readers;  // Of a variable: the repeated steps that read it.
    bool is_held = false;
    int slot = -1;  // In `droppable_`.
    int pins = 0;
  };

  bool IsTemporary(int buffer) const { return plan_.buffers[buffer].kind == Buffer::Kind::kArena; }
  int64_t BytesOf(int buffer) const { return plan_.buffers[buffer].type.bytes(); }
  int LastUse(int buffer) const { return uses_[buffer].users.back(); }
  int EndOf(int buffer) const { return std::max(LastUse(buffer), all_[buffer].checkpoint_until.value_or(0)); }
  static int FirstFrom(std::span<const int> steps, int step) {
    const auto next = std::ranges::lower_bound(steps, step);
    return next == steps.end() ? kNever : *next;
  }
  bool IsAtHand(int buffer) const { return all_[buffer].is_held || all_[buffer].checkpoint_until; }

  void Study(int buffer) {
    constexpr int64_t kSmallShare = 8;
    if (uses_[buffer].users.size() == 1) return;
    const std::optional<Recipe> recipe = RecipeFor({buffer}, old_, uses_, plan_.buffers);
    const auto is_unfinished = [&](const std::pair<int, int>& reading) {
      const auto [source, step] = reading;
      return IsTemporary(source) && FirstFrom(uses_[source].writers, step) != kNever;
    };
    if (!recipe || std::ranges::any_of(recipe->readings, is_unfinished)) return;
    std::vector<int> sources;
    for (const auto& [source, step] : recipe->readings) {
      if (IsTemporary(source)) sources.push_back(source);
    }
    SortAndDeduplicate(sources);
    // What was written piece by piece would need the sources of all pieces at once.
    int64_t bytes_of_sources = 0;
    for (const int source : sources) bytes_of_sources += BytesOf(source);
    if (uses_[buffer].writers.size() > 2 && bytes_of_sources > 2 * BytesOf(buffer)) return;

    Temporary& own = all_[buffer];
    own.sources = std::move(sources);
    for (const Step& step : recipe->steps) own.effort += Effort(step, plan_.target);
    own.repeatable_until = kNever;
    for (const auto& [source, step] : recipe->readings) {
      if (!IsTemporary(source))
        own.repeatable_until = std::min(own.repeatable_until, FirstFrom(uses_[source].writers, step));
    }
    for (const int source : own.sources) {
      Temporary& other = all_[source];
      other.products.push_back(buffer);
      if (BytesOf(source) * kSmallShare <= BytesOf(buffer))
        other.checkpoint_until = std::max(other.checkpoint_until.value_or(0), LastUse(buffer));
      if (!other.checkpoint_until)
        own.repeatable_until = std::min(own.repeatable_until, std::max(LastUse(source), other.repeatable_until));
    }
  }

  // Of computing the buffer again at `step`, and of its dropped neighbours. Nothing if that takes too long a chain.
  std::optional<double> EffortAround(int buffer, int step) const {
    constexpr size_t kMostNeighbours = 128;
    absl::flat_hash_set<int> seen;
    double effort = 0;
    for (std::vector<int> open = {buffer}; !open.empty();) {
      const Temporary& next = all_[open.back()];
      open.pop_back();
      effort += next.effort;
      for (const int source : next.sources) {
        const bool will_be_at_hand = all_[source].checkpoint_until || (all_[source].is_held && LastUse(source) >= step);
        if (!will_be_at_hand && seen.insert(source).second) open.push_back(source);
      }
      if (seen.size() > kMostNeighbours) return std::nullopt;
    }
    for (std::vector<int> open = {buffer}; !open.empty() && seen.size() < 2 * kMostNeighbours;) {
      const Temporary& next = all_[open.back()];
      open.pop_back();
      for (const int product : next.products) {
        if (IsAtHand(product) || uses_[product].writers.back() >= now_ || !seen.insert(product).second) continue;
        open.push_back(product);
        if (LastUse(product) >= now_) effort += all_[product].effort;
      }
    }
    return effort;
  }

  // Looks at a bounded share of the candidates, so that planning stays linear.
  std::optional<int> ChooseVictim() {
    constexpr size_t kMostCandidates = 256, kMostSteps = 4;
    std::optional<int> victim;
    double least = HUGE_VAL;
    for (size_t i = 0; i < std::min(droppable_.size(), kMostCandidates); ++i) {
      const int buffer = droppable_[cursor_++ % droppable_.size()], next_use = FirstFrom(uses_[buffer].users, now_);
      if (all_[buffer].pins > 0 || uses_[buffer].writers.back() >= now_) continue;
      if (next_use == kNever) return buffer;
      if (next_use == now_ || all_[buffer].repeatable_until < next_use || plan_.steps.size() > kMostSteps * old_.size())
        continue;
      const double score =
          EffortAround(buffer, next_use).value_or(HUGE_VAL) / static_cast<double>(BytesOf(buffer)) / (next_use - now_);
      if (score < least) least = score, victim = buffer;
    }
    return victim;
  }

  // Once the budget is exceeded, staying within it later would gain nothing.
  void MakeRoom(int64_t bytes) {
    while (held_bytes_ + bytes > budget_) {
      if (const std::optional<int> victim = ChooseVictim()) {
        Drop(*victim);
      } else {
        budget_ = held_bytes_ + bytes;
      }
    }
  }

  void Admit(int buffer) {
    MakeRoom(BytesOf(buffer));
    held_bytes_ += BytesOf(buffer);
    Temporary& own = all_[buffer];
    own.is_held = true;
    if (own.checkpoint_until || own.repeatable_until < 0) return;
    own.slot = static_cast<int>(droppable_.size());
    droppable_.push_back(buffer);
  }

  void Drop(int buffer) {
    Temporary& own = all_[buffer];
    if (!std::exchange(own.is_held, false)) return;
    held_bytes_ -= BytesOf(buffer);
    if (own.slot < 0) return;
    all_[droppable_.back()].slot = own.slot;
    droppable_[std::exchange(own.slot, -1)] = droppable_.back();
    droppable_.pop_back();
  }

  // With what else is missing of its step's results, such as the other stacks of a loop.
  std::set<int> WithSiblings(int buffer) const {
    std::set<int> wanted = {buffer};
    const auto& writers = uses_[buffer].writers;
    ForEachBuffer(old_[writers.back()], [&](int other, bool is_written) {
      if (is_written && IsTemporary(other) && uses_[other].writers == writers && !IsAtHand(other) &&
          LastUse(other) >= now_ && all_[other].repeatable_until >= now_)
        wanted.insert(other);
    });
    return wanted;
  }

  void Restore(int buffer) {
    if (IsAtHand(buffer)) return;
    std::set<int> wanted = WithSiblings(buffer);
    std::optional<Recipe> recipe = RecipeFor(wanted, old_, uses_, plan_.buffers);
    if (!recipe) recipe = RecipeFor(wanted = {buffer}, old_, uses_, plan_.buffers);
    std::vector<int> pinned(wanted.begin(), wanted.end());
    for (const auto& [source, step] : recipe->readings) pinned.push_back(source);
    for (const int each : pinned) ++all_[each].pins;
    for (const auto& [source, step] : recipe->readings) {
      if (IsTemporary(source)) Restore(source);
    }
    for (const int output : wanted) Admit(output);
    restored_.insert(restored_.end(), wanted.begin(), wanted.end());
    EmitAgain(std::move(*recipe), wanted);
    for (const int each : pinned) --all_[each].pins;
  }

  void EmitAgain(Recipe recipe, const std::set<int>& wanted) {
    absl::flat_hash_map<int, int> copies;
    const auto copy_of = [&](int buffer) {
      const auto [copy, is_new] = copies.try_emplace(buffer, plan_.buffers.size());
      if (is_new) plan_.buffers.push_back({.type = plan_.buffers[buffer].type});
      return copy->second;
    };
    std::vector<int> places;
    for (Step& step : recipe.steps) {
      const auto place = static_cast<int>(plan_.steps.size());
      // A GPU must not start it early, and take memory that the step before would have freed.
      step.after = {place - 1};
      RenameBuffers(step, [&](int buffer, bool is_written) {
        if (is_written || recipe.outputs.contains(buffer)) return copy_of(buffer);
        step.after = ir::Joined(std::move(step.after), all_[buffer].writers);
        if (!IsTemporary(buffer)) all_[buffer].readers.push_back(place);
        return all_[buffer].name;
      });
      Append(std::move(step));
      places.push_back(place);
      ++plan_.economies.repeated_steps;
    }
    for (const int buffer : wanted) all_[buffer].name = copy_of(buffer), all_[buffer].writers = places;
  }

  void EmitOriginal() {
    Step step = old_[now_];
    const auto place = static_cast<int>(plan_.steps.size());
    for (int& earlier : step.after) earlier = place_of_[earlier];
    RenameBuffers(step, [&](int buffer, bool is_written) {
      Temporary& own = all_[buffer];
      if (is_written) step.after = ir::Joined(std::move(step.after), own.readers);
      if (is_written && (own.writers.empty() || own.writers.back() != place)) own.writers.push_back(place);
      if (own.name != buffer) step.after = ir::Joined(std::move(step.after), own.writers);
      return own.name;
    });
    place_of_.push_back(place);
    Append(std::move(step));
  }

  void Append(Step step) {
    SortAndDeduplicate(step.after);
    plan_.steps.push_back(std::move(step));
  }

  Plan& plan_;
  const std::vector<Step> old_;
  const std::vector<BufferUses> uses_;
  std::vector<Temporary> all_;
  int64_t budget_, held_bytes_ = 0;
  std::vector<std::vector<int>> expiring_;  // By step.
  std::vector<int> place_of_, droppable_, restored_;
  size_t cursor_ = 0;
  int now_ = 0;
};

}  // namespace

void Rematerialize(Plan& plan, int64_t arena_bytes) { Rematerializer(plan, arena_bytes).Run(); }

}  // namespace weft::compiler
