#pragma once

#include <bit>
#include <iterator>
#include <vector>

namespace weft::ir {

// A list whose elements never move. std::deque would allocate for every second instruction; here each block is as
// large as all before it.
template <class T>
class StableVector {
 public:
  class Iterator {
   public:
    using difference_type = std::ptrdiff_t;  // NOLINT(readability-identifier-naming)
    using value_type = T;                    // NOLINT(readability-identifier-naming)

    Iterator() = default;
    Iterator(const StableVector* list, size_t index) : list_(list), index_(index) {}

    const T& operator*() const { return (*list_)[index_]; }
    Iterator& operator++() { return ++index_, *this; }
    Iterator operator++(int) { return {list_, index_++}; }
    bool operator==(const Iterator&) const = default;

   private:
    const StableVector* list_ = nullptr;
    size_t index_ = 0;
  };

  StableVector() = default;
  StableVector(const StableVector& other) {
    for (const T& element : other) emplace_back(element);
  }
  StableVector& operator=(const StableVector&) = delete;
  ~StableVector() = default;

  size_t size() const { return size_; }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size_}; }
  const T& operator[](size_t index) const {
    return blocks_[BlockOf(index)][index + kFirst - (kFirst << BlockOf(index))];
  }
  T& operator[](size_t index) { return blocks_[BlockOf(index)][index + kFirst - (kFirst << BlockOf(index))]; }

  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    if (const size_t block = BlockOf(size_++); block == blocks_.size()) blocks_.emplace_back().reserve(kFirst << block);
    return blocks_.back().emplace_back(std::forward<Arguments>(arguments)...);
  }

 private:
  static constexpr size_t kFirst = 16;
  static size_t BlockOf(size_t index) { return std::bit_width(index / kFirst + 1) - 1; }

  std::vector<std::vector<T>> blocks_;
  size_t size_ = 0;
};

}  // namespace weft::ir
