#include "runtime/formats/array.h"

#include <algorithm>

#include "base/dims.h"

namespace weft::runtime {

std::vector<int64_t> Array::RowDims() const {
  if (dims().empty() || std::ranges::count(dims(), 0) > 0)
    throw Fault("holds no samples: its dims are " + DescribeDims(dims()));
  return dims().size() == 1 ? std::vector<int64_t>{1} : std::vector(dims().begin() + 1, dims().end());
}

}  // namespace weft::runtime
