#pragma once

#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include <mutex>

namespace weft::runtime {

// Caches each sample's data after its first read, if `keeps` is set. Safe to use from several threads.
template <class Value>
class SampleStore {
 public:
  explicit SampleStore(bool keeps) : keeps_(keeps) {}

  Value Get(int64_t index, absl::FunctionRef<Value()> read) const {
    if (!keeps_) return read();
    std::unique_lock lock(mutex_);
    const auto known = values_.find(index);
    const Value* kept = known == values_.end() ? nullptr : &known->second;
    lock.unlock();
    if (kept != nullptr) return *kept;
    Value value = read();
    lock.lock();
    values_.try_emplace(index, value);
    return value;
  }

 private:
  bool keeps_;
  mutable std::mutex mutex_;
  mutable absl::node_hash_map<int64_t, Value> values_;
};

}  // namespace weft::runtime
