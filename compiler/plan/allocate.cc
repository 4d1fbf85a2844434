#include <algorithm>
#include <map>

#include "base/division.h"
#include "compiler/plan/buffer_uses.h"
#include "compiler/plan/packing.h"
#include "compiler/plan/passes.h"

namespace weft::compiler {
namespace {

constexpr int64_t kAlignment = 256;

// Knows which steps used each part of the arena last.
class Occupants {
 public:
  explicit Occupants(std::vector<Step>& steps) : steps_(steps) {}

  // Hands the bytes over to new users, and returns the steps that those must wait for.
  std::vector<int> Replace(int64_t begin, int64_t end, std::vector<int> users) {
    const auto first = CutAt(begin), last = CutAt(end);
    std::vector<int> earlier;
    for (auto part = first; part != last; ++part) earlier = ir::Joined(std::move(earlier), part->second);
    users_from_.erase(std::next(first), last);
    first->second = Shortened(std::move(users));
    return Shortened(std::move(earlier));
  }

 private:
  using Parts = std::map<int64_t, std::vector<int>>;

  Parts::iterator CutAt(int64_t offset) {
    const auto next = users_from_.upper_bound(offset);
    return users_from_.try_emplace(next, offset, std::prev(next)->second);
  }

  // A long list would make planning quadratic, so its last step stands for all of them.
  std::vector<int> Shortened(std::vector<int> users) {
    constexpr size_t kLongestList = 64;
    SortAndDeduplicate(users);
    if (users.size() <= kLongestList) return users;
    std::vector<int>& after = steps_[users.back()].after;
    after.insert(after.end(), users.begin(), users.end() - 1);
    return {users.back()};
  }

  std::vector<Step>& steps_;
  Parts users_from_ = {{0, {}}};
};

struct SoleUse {
  const Nest* nest = nullptr;
  const Node* node = nullptr;
};

// Null unless just one node uses the buffer, and all of it.
SoleUse FindSoleUse(const Kernel& kernel, int buffer, const std::vector<Buffer>& buffers) {
  SoleUse use;
  for (const Nest& nest : kernel.nests) {
    for (const Node& node : nest.nodes) {
      if (node.view.buffer != buffer) continue;
      const bool is_whole =
          node.view.size() == ir::ElementCount(buffers[buffer].type.dims) && node.view.IsDense(node.view.MemoryOrder());
      if (use.node != nullptr || !is_whole) return {};
      use = {&nest, &node};
    }
  }
  return use;
}

// A buffer that dies in this step and can hold `born`, because one nest alone reads the one and writes the other, each
// element at the same point of its loop. -1 if there is none.
int FindOverwritable(const Step& step, int born, const std::vector<int>& dying, const std::vector<Buffer>& buffers) {
  const auto* kernel = std::get_if<Kernel>(&step.work);
  if (kernel == nullptr || kernel->HasProducts()) return -1;
  const SoleUse write = FindSoleUse(*kernel, born, buffers);
  if (write.node == nullptr) return -1;
  for (const int buffer : dying) {
    const auto [nest, read] = FindSoleUse(*kernel, buffer, buffers);
    if (nest == write.nest && read->kind == Node::Kind::kRead && read->dtype == write.node->dtype &&
        read->view.strides == write.node->view.strides)
      return buffer;
  }
  return -1;
}

int64_t AlignedBytes(const Buffer& buffer) { return RoundedUp(std::max<int64_t>(1, buffer.type.bytes()), kAlignment); }

// Places the buffers that are `own`, which only these steps use, from offset 0 on.
class Allocator {
 public:
  Allocator(std::vector<Step>& steps, std::vector<Buffer>& buffers, std::vector<bool> own, int64_t slack_bytes)
      : steps_(steps),
        buffers_(buffers),
        own_(std::move(own)),
        slack_bytes_(slack_bytes),
        uses_(FindUses(steps, buffers.size())) {}

  // Returns the bytes that they need.
  int64_t Run() {
    for (int step = 0; step < std::ssize(steps_); ++step) SetAsideInnerArena(step);
    FindLifetimes();
    const Packing packing = Pack(lifetimes_, slack_bytes_);
    Occupants occupants(steps_);
    for (const auto& [buffer, lifetime] : births_) {
      const int64_t offset = buffers_[buffer].arena_offset = packing.offsets[lifetime];
      const std::vector<int> earlier = occupants.Replace(offset, offset + lifetimes_[lifetime].bytes,
                                                         {uses_[buffer].users.begin(), uses_[buffer].users.end()});
      for (const int writer : uses_[buffer].writers) {
        // A step that writes over what it reads is among them.
        std::ranges::remove_copy(earlier, std::back_inserter(steps_[writer].after), writer);
      }
    }
    for (Step& step : steps_) SortAndDeduplicate(step.after);
    for (const auto& [inner, whole] : in_inner_arenas_) buffers_[inner].arena_offset += buffers_[whole].arena_offset;
    return packing.bytes;
  }

 private:
  // What one iteration of a loop of loops needs is too much to keep side by side. It gets an arena of its own, as
  // does each lane of a loop. One more buffer stands for them here.
  void SetAsideInnerArena(int step) {
    auto* loop = std::get_if<Loop>(&steps_[step].work);
    if (loop == nullptr || (!loop->HasLoops() && loop->lanes.count == 0)) return;
    std::vector<bool> inside(buffers_.size());
    ForEachBuffer(steps_[step], [&](int buffer, bool) {
      if (!own_[buffer] || uses_[buffer].users.front() != step || uses_[buffer].users.back() != step) return;
      inside[buffer] = true;
      own_[buffer] = false;
    });
    const int64_t bytes = Allocator(loop->body, buffers_, inside, /*slack_bytes=*/0).Run();
    for (size_t buffer = 0; buffer < inside.size(); ++buffer) {
      if (!inside[buffer]) continue;
      in_inner_arenas_.emplace_back(buffer, buffers_.size());
      if (loop->lanes.count > 0) loop->lanes.buffers.push_back(static_cast<int>(buffer));
    }
    loop->lanes.bytes = bytes;
    own_.resize(buffers_.size());
    uses_.resize(buffers_.size());
    buffers_.push_back({.type = {ir::DType::kBool, {bytes * std::max(loop->lanes.count, 1)}}});
    own_.push_back(true);
    uses_.push_back({{step}, {step}});
  }

  // A buffer that takes another's place continues its lifetime.
  void FindLifetimes() {
    std::vector<std::vector<int>> born(steps_.size()), dying(steps_.size());
    for (int buffer = 0; buffer < std::ssize(buffers_); ++buffer) {
      if (!own_[buffer] || uses_[buffer].users.empty()) continue;
      born[uses_[buffer].users.front()].push_back(buffer);
      dying[uses_[buffer].users.back()].push_back(buffer);
    }
    std::vector<size_t> lifetime_of(buffers_.size());
    for (int step = 0; step < std::ssize(steps_); ++step) {
      std::ranges::sort(born[step], {}, [&](int buffer) { return std::pair(-AlignedBytes(buffers_[buffer]), buffer); });
      for (const int buffer : born[step]) {
        const int old = FindOverwritable(steps_[step], buffer, dying[step], buffers_);
        std::erase(dying[step], old);
        lifetime_of[buffer] = old >= 0 ? lifetime_of[old] : lifetimes_.size();
        if (old < 0) lifetimes_.push_back({AlignedBytes(buffers_[buffer]), step, step});
        lifetimes_[lifetime_of[buffer]].last = uses_[buffer].users.back();
        births_.emplace_back(buffer, lifetime_of[buffer]);
      }
    }
  }

  std::vector<Step>& steps_;
  std::vector<Buffer>& buffers_;
  std::vector<bool> own_;
  int64_t slack_bytes_;
  std::vector<BufferUses> uses_;
  std::vector<Lifetime> lifetimes_;
  std::vector<std::pair<int /*buffer*/, size_t /*lifetime*/>> births_;
  std::vector<std::pair<size_t /*buffer*/, size_t /*the one that stands for its arena*/>> in_inner_arenas_;
};

}  // namespace

void AllocateArena(Plan& plan, int64_t slack_bytes) {
  int64_t total = 0;
  for (const Buffer& buffer : plan.buffers) {
    constexpr int64_t kMostBytes = int64_t{1} << 62;
    total += buffer.type.bytes();
    if (total > kMostBytes) throw std::overflow_error("its tensors have more than 2^62 bytes");
  }
  std::vector<bool> in_arena;
  in_arena.reserve(plan.buffers.size());
  for (const Buffer& buffer : plan.buffers) in_arena.push_back(buffer.kind == Buffer::Kind::kArena);
  plan.arena_bytes = Allocator(plan.steps, plan.buffers, std::move(in_arena), slack_bytes).Run();
}

}  // namespace weft::compiler
