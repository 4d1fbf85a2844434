#pragma once

#include "base/division.h"
#include "compiler/plan/plan.h"

namespace weft::compiler {

// The number of rows of a loop's products, if each of them is a recurrence of its own: no iteration reads or overwrites
// what was written for another row. A mini-batch's samples usually are. The loop's body must have only kernels.
std::optional<int64_t> CountIndependentRows(const Loop& loop);

// A division of independent rows into bands. The blocks of one band never wait for those of another.
struct Bands {
  int64_t rows, height;

  int64_t count() const { return DivideUp(rows, height); }
  // A nest may have several rows of its own for each of the loop's.
  int64_t HeightIn(const Nest& nest) const { return nest.RowCount() / rows * height; }
};

}  // namespace weft::compiler
