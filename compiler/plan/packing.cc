#include "compiler/plan/packing.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace weft::compiler {
namespace {

class Holes {
 public:
  explicit Holes(int64_t slack_bytes) : slack_bytes_(slack_bytes) {}

  int64_t end() const { return end_; }

  int64_t Take(int64_t bytes) {
    auto best = sizes_.end();
    if (end_ + bytes > slack_bytes_ && !sizes_.empty()) {
      for (auto hole = sizes_.begin(); hole != sizes_.end(); ++hole) {
        if (hole->second >= bytes && (best == sizes_.end() || hole->second < best->second)) best = hole;
      }
      // Failing that, a hole at the end can grow.
      if (const auto last = std::prev(sizes_.end()); best == sizes_.end() && last->first + last->second == end_)
        best = last;
    }
    if (best == sizes_.end()) return std::exchange(end_, end_ + bytes);
    const auto [offset, size] = *best;
    sizes_.erase(best);
    if (size > bytes) sizes_[offset + bytes] = size - bytes;
    end_ = std::max(end_, offset + bytes);
    return offset;
  }

  void Release(int64_t offset, int64_t bytes) {
    if (const auto next = sizes_.extract(offset + bytes)) bytes += next.mapped();
    const auto after = sizes_.lower_bound(offset);
    const bool continues = after != sizes_.begin() && std::prev(after)->first + std::prev(after)->second == offset;
    (continues ? std::prev(after)->second : sizes_[offset]) += bytes;
  }

 private:
  int64_t slack_bytes_, end_ = 0;
  std::map<int64_t /*offset*/, int64_t> sizes_;
};

// Each takes the tightest hole that there is when it begins.
Packing PackInOrder(const std::vector<Lifetime>& lifetimes, int64_t slack_bytes) {
  Holes holes(slack_bytes);
  std::multimap<int /*last step*/, size_t> living;
  Packing packing;
  for (const auto& [bytes, first, last] : lifetimes) {
    for (; !living.empty() && living.begin()->first < first; living.erase(living.begin()))
      holes.Release(packing.offsets[living.begin()->second], lifetimes[living.begin()->second].bytes);
    living.emplace(last, packing.offsets.size());
    packing.offsets.push_back(holes.Take(bytes));
  }
  packing.bytes = holes.end();
  return packing;
}

// Small buffers then cannot fragment the room that a later large one needs. This takes quadratic time.
Packing PackLargestFirst(const std::vector<Lifetime>& lifetimes) {
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-lifetimes[i].bytes, i); });
  Packing packing = {std::vector<int64_t>(lifetimes.size())};
  std::multimap<int64_t /*offset*/, Lifetime> placed;
  for (const size_t i : order) {
    const Lifetime& own = lifetimes[i];
    int64_t& offset = packing.offsets[i];
    for (const auto& [start, other] : placed) {
      if (start >= offset + own.bytes) break;
      if (other.first <= own.last && own.first <= other.last) offset = std::max(offset, start + other.bytes);
    }
    placed.emplace(offset, own);
    packing.bytes = std::max(packing.bytes, offset + own.bytes);
  }
  return packing;
}

}  // namespace

Packing Pack(const std::vector<Lifetime>& lifetimes, int64_t slack_bytes) {
  constexpr size_t kMostForQuadraticTime = 2048;
  Packing in_order = PackInOrder(lifetimes, slack_bytes);
  if (in_order.bytes <= 2 * slack_bytes || lifetimes.size() > kMostForQuadraticTime) return in_order;
  // In order, a buffer tends to get memory that is still in the cache, so a slight gain is not taken.
  Packing by_size = PackLargestFirst(lifetimes);
  return by_size.bytes < in_order.bytes - in_order.bytes / 32 ? std::move(by_size) : std::move(in_order);
}

}  // namespace weft::compiler
