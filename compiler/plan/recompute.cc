#include "compiler/plan/recompute.h"

#include <algorithm>
#include <numeric>

namespace weft::compiler {
namespace {

using ir::ScalarOp;

ScalarOp OpOf(const Task& task) { return task.call.attributes.As<ir::ScalarAttr>().op; }

// As the bytes that memory would deliver meanwhile. A GPU has some ten instructions to spare for each.
double CostOf(ScalarOp op, const Target& target) {
  using enum ScalarOp;
  constexpr std::array kSingle = {kCast, kNegate, kAdd,       kSubtract, kMultiply, kMax,   kMin,  kAbs,
                                  kRelu, kLess,   kLessEqual, kEqual,    kSelect,   kFloor, kScale};
  constexpr std::array kFew = {kDivide, kReciprocal, kSqrt, kExp, kLog, kTanh, kSigmoid, kErf};
  const double cost = std::ranges::count(kSingle, op) > 0 ? 0.1 : (std::ranges::count(kFew, op) > 0 ? 1.5 : 6);
  return target.IsCuda() ? cost : 10 * cost;
}

// `operand` at each point of `read`, where `read` holds elements of `written`, and `operand` has its dims.
std::optional<View> Reindexed(const View& operand, const View& written, const View& read) {
  if (written == read) return operand;
  if (operand.strides == written.strides) {
    View moved = operand;
    std::tie(moved.dims, moved.strides) = std::tie(read.dims, read.strides);
    moved.offset += read.offset - written.offset;
    return moved;
  }
  const ir::Axes from = written.MemoryOrder(), to = read.MemoryOrder();
  if (written.offset != read.offset || written.size() != read.size() || !written.IsDense(from) || !read.IsDense(to))
    return std::nullopt;
  const std::optional<View> reshaped = operand.Transpose(from).Reshape(ir::Pick(read.dims, to));
  return reshaped ? std::optional(reshaped->Transpose(ir::InversePermutation(to))) : std::nullopt;
}

// A small nest is bound by latency, so saving its loads gains nothing.
bool MovesEnough(const Group& group) {
  constexpr int64_t kFewestPoints = 256;
  return ir::ElementCount(group.dims) > kFewestPoints;
}

// Decides greedily, nest by nest and from the earliest value on.
class Recomputer {
 public:
  Recomputer(std::vector<Task>& tasks, const Fusion& fusion, const Target& target, std::vector<Buffer>& buffers)
      : tasks_(tasks),
        fusion_(fusion),
        target_(target),
        buffers_(buffers),
        originals_(tasks.size()),
        facts_(tasks.size()) {
    std::iota(originals_.begin(), originals_.end(), 0);
    for (size_t task = 0; task < tasks.size(); ++task) {
      facts_[task].is_stored = tasks[task].escapes || !tasks[task].IsElementwise() || fusion.per_row[task];
      const bool compares = tasks[task].IsElementwise() && OpOf(tasks[task]) == ScalarOp::kEqual;
      for (const Dependence& dependence : tasks[task].dependences) {
        if (dependence.is_overwrite) continue;
        Facts& facts = facts_[dependence.task];
        const int group = fusion.group_of[task];
        facts.is_stored |= !tasks[task].IsFusible() || tasks[task].row_axes;
        facts.is_compared |= compares && ir::IsFloat(tasks[task].call.operands[0].dtype);
        if (group != fusion.group_of[dependence.task] && std::ranges::count(facts.readers, group) == 0 &&
            facts.readers.size() < kManyReaders)
          facts.readers.push_back(group);
      }
    }
    for (size_t task = tasks.size(); task-- > 0;) {
      if (!facts_[task].is_compared || !tasks[task].IsElementwise() || OpOf(tasks[task]) != ScalarOp::kCast) continue;
      for (const Dependence& dependence : tasks[task].dependences) facts_[dependence.task].is_compared = true;
    }
  }

  bool Run() {
    for (const Group& group : fusion_.groups) {
      if (MovesEnough(group)) SupplyNest(group);
    }
    if (tasks_.size() == facts_.size()) return false;
    GuardVariables();
    tasks_ = Reordered(std::move(tasks_), LiveTasks());
    return true;
  }

 private:
  static constexpr size_t kManyReaders = 4;

  struct Facts {
    bool is_stored = false;  // It is stored whatever this pass decides.
    // Two kernels may round one expression differently, so a value that is tested for equality is computed once.
    bool is_compared = false;
    absl::InlinedVector<int, 2> readers{};  // Other groups.
  };

  struct Load {
    int writer, buffer;
    int64_t offset;
    bool operator==(const Load&) const = default;
  };

  struct Repeat {
    int writer;
    View view;
    int task;
  };

  // -1 if there is none or several.
  int WriterOf(int task, int operand) const {
    int writer = -1;
    for (const Dependence& dependence : tasks_[task].dependences) {
      if (dependence.is_overwrite || dependence.operand != operand) continue;
      if (std::exchange(writer, dependence.task) >= 0) return -1;
    }
    return writer;
  }

  bool CanRepeat(int task) const {
    return task >= 0 && tasks_[task].IsElementwise() &&
           (!facts_[task].is_compared || OpOf(tasks_[task]) == ScalarOp::kCast);
  }

  void SupplyNest(const Group& group) {
    constexpr int kMostTries = 48;
    constexpr size_t kMostRepeats = 48;
    std::vector<std::array<int, 3>> operands;
    for (const int task : group.tasks) {
      if (!tasks_[task].IsFusible() || tasks_[task].row_axes) continue;
      for (int i = 0; i < std::ssize(tasks_[task].call.operands); ++i) {
        const int writer = WriterOf(task, i);
        if (writer < 0 || fusion_.group_of[writer] != fusion_.group_of[task])
          operands.push_back({CanRepeat(writer) ? writer : -1, task, i});
      }
    }
    std::ranges::sort(operands);
    group_ = fusion_.group_of[group.tasks[0]];
    loads_.clear();
    repeats_.clear();
    for (const auto& [writer, task, operand] : operands) {
      tries_ = repeats_.size() < kMostRepeats ? kMostTries : 0;
      Supply(task, operand);
    }
    for (const Load& load : loads_) {
      if (load.writer >= 0) facts_[load.writer].is_stored = true;
    }
  }

  // Loads or recomputes an operand, and returns what that costs for each point of the nest's loop.
  double Supply(int reader, int operand) {
    const View view = tasks_[reader].call.operands[operand];
    if (!view.InMemory()) return 0;
    const int writer = WriterOf(reader, operand);
    const auto repeat = std::ranges::find_if(
        repeats_, [&](const Repeat& known) { return known.writer == writer && known.view == view; });
    if (repeat != repeats_.end()) return Redirect(reader, operand, repeat->task), 0;
    const Load load = {writer, view.buffer, view.offset};
    if (std::ranges::count(loads_, load) > 0) return 0;

    const double of_loading = CostOfLoading(view, writer);
    const size_t tasks = tasks_.size(), buffers = buffers_.size(), loads = loads_.size(), repeats = repeats_.size();
    if (const std::optional<int> copy =
            CanRepeat(writer) && tries_-- > 0 ? AddRepetition(writer, view) : std::nullopt) {
      double cost = CostOf(OpOf(tasks_[*copy]), target_);
      for (int i = 0; cost < of_loading && i < std::ssize(tasks_[*copy].call.operands); ++i) cost += Supply(*copy, i);
      if (cost < of_loading) {
        repeats_.push_back({writer, view, *copy});
        return Redirect(reader, operand, *copy), cost;
      }
    }
    tasks_.resize(tasks), originals_.resize(tasks), buffers_.resize(buffers), loads_.resize(loads),
        repeats_.resize(repeats);
    loads_.push_back(load);
    return of_loading;
  }

  // Includes a share of the cost of storing the value, unless it is stored anyway.
  double CostOfLoading(const View& view, int writer) const {
    double bytes = ir::SizeOf(writer >= 0 && tasks_[writer].may_narrow ? ir::DType::kBF16 : view.dtype);
    for (int axis = 0; axis < view.rank(); ++axis)
      bytes /= view.strides[axis] == 0 ? static_cast<double>(view.dims[axis]) : 1;
    if (writer < 0 || facts_[writer].is_stored) return bytes;
    const auto others = std::ranges::count_if(facts_[writer].readers, [&](int group) { return group != group_; });
    return bytes + bytes / static_cast<double>(1 + others);
  }

  // A copy of a task that gives its result in the shape of `view`; none if strides cannot express that.
  std::optional<int> AddRepetition(int task, const View& view) {
    Task copy = as_given_.contains(task) ? as_given_.at(task) : tasks_[task];
    for (View& operand : copy.call.operands) {
      std::optional<View> reindexed = Reindexed(operand, copy.call.results[0], view);
      if (!reindexed) return std::nullopt;
      operand = std::move(*reindexed);
    }
    copy.call.results[0] = NewBuffer(buffers_, {view.dtype, view.dims});
    ir::EraseIf(copy.dependences, [](const Dependence& dependence) { return dependence.is_overwrite; });
    copy.escapes = false;
    copy.is_recomputation = true;
    tasks_.push_back(std::move(copy));
    originals_.push_back(task);
    return static_cast<int>(tasks_.size()) - 1;
  }

  void Redirect(int reader, int operand, int writer) {
    if (reader < std::ssize(facts_)) as_given_.try_emplace(reader, tasks_[reader]);
    tasks_[reader].call.operands[operand] = tasks_[writer].call.results[0];
    for (Dependence& dependence : tasks_[reader].dependences) {
      if (!dependence.is_overwrite && dependence.operand == operand) dependence.task = writer;
    }
  }

  // Whoever overwrites a variable waits for the copies of its readers too.
  void GuardVariables() {
    std::vector<absl::InlinedVector<int, 2>> copies(facts_.size());
    for (auto task = static_cast<int>(facts_.size()); task < std::ssize(tasks_); ++task)
      copies[originals_[task]].push_back(task);
    for (Task& task : tasks_) {
      for (size_t i = 0, count = task.dependences.size(); i < count; ++i) {
        const Dependence dependence = task.dependences[i];
        if (!dependence.is_overwrite) continue;
        for (const int copy : copies[dependence.task]) task.dependences.push_back({copy, dependence.operand, true});
      }
    }
  }

  // Each copy follows its original.
  std::vector<int> LiveTasks() const {
    std::vector<int> order(tasks_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int task) { return std::pair(originals_[task], task); });
    std::vector<bool> is_live(tasks_.size());
    for (size_t i = order.size(); i-- > 0;) {
      const Task& task = tasks_[order[i]];
      if (!is_live[order[i]] && !task.escapes && task.IsElementwise()) continue;
      is_live[order[i]] = true;
      for (const Dependence& dependence : task.dependences) {
        if (!dependence.is_overwrite) is_live[dependence.task] = true;
      }
    }
    std::erase_if(order, [&](int task) { return !is_live[task]; });
    return order;
  }

  std::vector<Task>& tasks_;
  const Fusion& fusion_;
  const Target& target_;
  std::vector<Buffer>& buffers_;
  std::vector<int> originals_;               // By task, copies included.
  std::vector<Facts> facts_;                 // By original task.
  absl::flat_hash_map<int, Task> as_given_;  // Those that now read a copy. Copies are made of originals only.
  // Of the current nest.
  std::vector<Load> loads_;
  std::vector<Repeat> repeats_;
  int group_ = 0, tries_ = 0;
};

}  // namespace

bool Recompute(std::vector<Task>& tasks, const Fusion& fusion, const Target& target, std::vector<Buffer>& buffers) {
  return std::ranges::any_of(fusion.groups, MovesEnough) && Recomputer(tasks, fusion, target, buffers).Run();
}

void NarrowStores(std::vector<Task>& tasks, const Fusion& fusion, std::vector<Buffer>& buffers) {
  std::vector<bool> narrows(tasks.size());
  for (size_t task = 0; task < tasks.size(); ++task) {
    narrows[task] = tasks[task].may_narrow && fusion.is_stored[task] && !tasks[task].escapes;
    // A library's types are fixed.
    if (tasks[task].IsFusible() && !tasks[task].row_axes) continue;
    for (const Dependence& dependence : tasks[task].dependences) narrows[dependence.task] = false;
  }
  for (size_t task = 0; task < tasks.size(); ++task) {
    Call& call = tasks[task].call;
    if (narrows[task]) call.results[0].dtype = buffers[call.results[0].buffer].type.dtype = ir::DType::kBF16;
    for (const Dependence& dependence : tasks[task].dependences) {
      if (!dependence.is_overwrite && narrows[dependence.task])
        call.operands[dependence.operand].dtype = ir::DType::kBF16;
    }
  }
}

}  // namespace weft::compiler
