#pragma once

#include "runtime/backends/backend.h"

// Between a variable as a whole and what one rank stores of it. A variable that is not sharded is its own part.
namespace weft::runtime {

// The entries that a rank holds: in row-major order, `runs` stretches of `length`, one in every `period` from `first`.
struct Stretches {
  int64_t runs, length, period, first;

  int64_t size() const { return runs * length; }
  // Where the rank's entry `index` lies in the whole.
  int64_t operator[](int64_t index) const { return index / length * period + first + index % length; }
  std::vector<double> Take(std::span<const double> whole) const;
};

Stretches StretchesOf(const Variable& variable, const compiler::Mesh& mesh);
// This rank's shard of the variable, as the backend stores it.
Variable PartOf(const Variable& variable, const compiler::Mesh& mesh);

// Collective. The whole of a sharded variable, from each rank's part.
std::vector<double> GatherParts(const Variable& variable, std::span<const double> part, const Communicator& ranks);

}  // namespace weft::runtime
