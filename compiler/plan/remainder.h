#pragma once

#include "compiler/plan/absorption.h"

// What is left for kernels to do after an epilogue.
namespace weft::compiler {

// A nest's sums of some rows of a matrix, which it stores for a second stage to add up.
struct PartialSums {
  View view;
  int64_t stride;  // From one column of the matrix to the next.
  View total;      // What the epilogue gives in their place.
};

struct Remainder {
  Nest nest;  // It may have no nodes.
  std::vector<PartialSums> partial_sums{};
};

// It reads what the epilogue has stored. None if that leaves no proper nest.
std::optional<Remainder> RemainderOf(const NestOverMatrix& nest, const Absorption& absorption);

// The second stage, reading the totals. None if it does anything with the partial sums but add them all up.
std::optional<Kernel> WithTotals(Kernel second_stage, const std::vector<PartialSums>& partial_sums);

}  // namespace weft::compiler
