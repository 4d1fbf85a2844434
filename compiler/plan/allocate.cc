#include "compiler/plan/allocate.h"

#include <algorithm>
#include <map>

#include "compiler/plan/schedule.h"

namespace weft::compiler {
namespace {

constexpr int64_t kAlignment = 256;

struct Extent {
  int64_t size = 0;
  std::vector<int> users{};  // The steps that used these bytes last.
};

class Arena {
 public:
  Arena(std::vector<Step>& steps, int64_t slack_bytes) : steps_(steps), slack_bytes_(slack_bytes) {}

  int64_t size() const { return size_; }

  // The offset, and the steps to wait for.
  std::pair<int64_t, std::vector<int>> Take(int64_t bytes) {
    auto best = free_.end();
    if (size_ + bytes > slack_bytes_ && !free_.empty()) {
      for (auto hole = free_.begin(); hole != free_.end(); ++hole) {
        if (hole->second.size >= bytes && (best == free_.end() || hole->second.size < best->second.size)) best = hole;
      }
      // Failing that, a hole at the end can grow.
      if (const auto last = std::prev(free_.end()); best == free_.end() && last->first + last->second.size == size_)
        best = last;
    }
    if (best == free_.end()) return {std::exchange(size_, size_ + bytes), {}};
    const auto [offset, hole] = *best;
    free_.erase(best);
    if (hole.size > bytes) free_[offset + bytes] = {hole.size - bytes, hole.users};
    size_ = std::max(size_, offset + bytes);
    return {offset, hole.users};
  }

  void Release(int64_t offset, Extent extent) {
    const auto absorb = [&](auto neighbour) {
      offset = std::min(offset, neighbour->first);
      extent = {extent.size + neighbour->second.size, ir::Joined(extent.users, neighbour->second.users)};
      free_.erase(neighbour);
    };
    if (const auto next = free_.find(offset + extent.size); next != free_.end()) absorb(next);
    if (auto before = free_.lower_bound(offset); before != free_.begin()) {
      if (--before; before->first + before->second.size == offset) absorb(before);
    }
    SortAndDeduplicate(extent.users);
    // A long list would make planning quadratic, so its last step stands for all of them.
    if (constexpr size_t kLongestList = 64; extent.users.size() > kLongestList) {
      std::vector<int>& after = steps_[extent.users.back()].after;
      after.insert(after.end(), extent.users.begin(), extent.users.end() - 1);
      extent.users = {extent.users.back()};
    }
    free_[offset] = std::move(extent);
  }

 private:
  std::vector<Step>& steps_;
  int64_t slack_bytes_, size_ = 0;
  std::map<int64_t, Extent> free_;
};

// A buffer that dies in this step and can hold `born`, because one nest alone reads the one and writes the other, each
// element at the same point of its loop. -1 if there is none.
int FindOverwritable(const Step& step, int born, const std::vector<int>& dying, const std::vector<Buffer>& buffers) {
  const auto* kernel = std::get_if<Kernel>(&step.work);
  if (kernel == nullptr || kernel->nests.size() != 1 || !kernel->nests[0].products.empty()) return -1;
  const Nest& nest = kernel->nests[0];
  const auto sole_use = [&](int buffer) -> const Node* {
    const auto uses = [&](const Node& node) { return node.view.buffer == buffer; };
    if (std::ranges::count_if(nest.nodes, uses) != 1) return nullptr;
    const Node& node = *std::ranges::find_if(nest.nodes, uses);
    const bool is_whole =
        node.view.size() == ir::ElementCount(buffers[buffer].type.dims) && node.view.IsDense(node.view.MemoryOrder());
    return is_whole ? &node : nullptr;
  };
  const Node* write = sole_use(born);
  for (const int buffer : dying) {
    const Node* read = write == nullptr ? nullptr : sole_use(buffer);
    if (read != nullptr && read->kind == Node::Kind::kRead && read->dtype == write->dtype &&
        read->view.strides == write->view.strides)
      return buffer;
  }
  return -1;
}

}  // namespace

void AllocateArena(Plan& plan, int64_t slack_bytes) {
  std::vector<std::vector<int>> users(plan.buffers.size()), writers(plan.buffers.size());
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    ForEachBuffer(plan.steps[step], [&](int buffer, bool is_written) {
      users[buffer].push_back(step);
      if (is_written) writers[buffer].push_back(step);
    });
  }
  std::vector<std::vector<int>> born(plan.steps.size()), dying(plan.steps.size());
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    if (plan.buffers[buffer].kind != Buffer::Kind::kArena || users[buffer].empty()) continue;
    born[users[buffer].front()].push_back(buffer);
    dying[users[buffer].back()].push_back(buffer);
  }

  const auto bytes = [&](int buffer) {
    return std::max<int64_t>(1, (plan.buffers[buffer].type.bytes() + kAlignment - 1) / kAlignment) * kAlignment;
  };
  Arena arena(plan.steps, slack_bytes);
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    std::ranges::sort(born[step], {}, [&](int buffer) { return std::pair(-bytes(buffer), buffer); });
    for (const int buffer : born[step]) {
      const int old = FindOverwritable(plan.steps[step], buffer, dying[step], plan.buffers);
      if (old >= 0) {
        std::erase(dying[step], old);
        std::erase(users[old], step);
      }
      const auto [offset, predecessors] =
          old >= 0 ? std::pair(plan.buffers[old].arena_offset, users[old]) : arena.Take(bytes(buffer));
      plan.buffers[buffer].arena_offset = offset;
      for (const int writer : writers[buffer])
        plan.steps[writer].after = ir::Joined(std::move(plan.steps[writer].after), predecessors);
    }
    for (const int buffer : dying[step])
      arena.Release(plan.buffers[buffer].arena_offset, {bytes(buffer), users[buffer]});
  }
  for (Step& step : plan.steps) SortAndDeduplicate(step.after);
  plan.arena_bytes = arena.size();
}

}  // namespace weft::compiler
