#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "weft/data.h"

// Between a row-major array and a block of it, which is row-major too.
namespace weft {

Block WholeBlock(const std::vector<int64_t>& dims);
int64_t EntryCount(const Block& block);
// Where the block's entry `index` lies in the whole.
int64_t PlaceInWhole(const Block& block, int64_t index);
// The block's entries are adjacent in the whole in runs of this length.
int64_t RunLength(const Block& block);
// Visits those runs in order.
void ForEachRun(const Block& block, absl::FunctionRef<void(int64_t in_whole, int64_t in_block, int64_t length)> visit);

template <class From, class To>
void TakeBlock(const Block& block, const From* whole, To* part) {
  ForEachRun(block, [&](int64_t from, int64_t to, int64_t length) { std::copy_n(whole + from, length, part + to); });
}

template <class From, class To>
void PutBlock(const Block& block, const From* part, To* whole) {
  ForEachRun(block, [&](int64_t to, int64_t from, int64_t length) { std::copy_n(part + from, length, whole + to); });
}

// What a rank takes of each sample. Nothing stands for all of a field.
struct SampleBlocks {
  std::optional<Block> samples{}, responses{};

  bool AreWhole() const { return !samples && !responses; }
  std::optional<Block> Of(std::string_view field) const {
    return field == "samples" ? samples : field == "responses" ? responses : std::nullopt;
  }
  // The dims of the fields, as far as they are taken.
  DataDims Within(DataDims dims) const;
};

}  // namespace weft
