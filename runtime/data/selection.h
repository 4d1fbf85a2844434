#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/data/reader.h"

namespace weft::runtime {

// Unlike `std::shuffle`, gives the same order with every standard library.
void Shuffle(std::span<int64_t> indices, uint64_t key);

// Leaves each position with the kind of sample that it had. If `kinds` is empty, all are of one kind.
void ShuffleWithinKinds(std::span<int64_t> indices, std::span<const int32_t> kinds, uint64_t key);

// From 0 to below `count`. Throws `Error` if memory cannot hold them, or the orders of a pass over `visited` of them.
std::vector<int64_t> FirstIndices(const ReaderSpec& spec, int64_t count, int64_t visited);

// The samples that a reader uses.
struct Selection {
  std::vector<int64_t> own;                     // For the reader's own role. Never empty.
  std::vector<int64_t> validation, tournament;  // What a training reader sets aside.
};

// Shuffles the samples if the reader asks for it, keeps the front, and takes the shares from the tail of that. Where
// samples belong to series, a share is one of the series. Where they have kinds, all are kept.
Selection SelectSamples(const ReaderSpec& spec, const Dataset& dataset, uint64_t key);

}  // namespace weft::runtime
