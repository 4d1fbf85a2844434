#include "base/block.h"

#include <functional>
#include <numeric>

namespace weft {

Block WholeBlock(const std::vector<int64_t>& dims) { return {dims, std::vector<int64_t>(dims.size()), dims}; }

int64_t EntryCount(const Block& block) {
  return std::reduce(block.size.begin(), block.size.end(), int64_t{1}, std::multiplies());
}

int64_t PlaceInWhole(const Block& block, int64_t index) {
  if (block.size == block.whole) return index;
  int64_t place = 0, stride = 1;
  for (size_t axis = block.size.size(); axis-- > 0; stride *= block.whole[axis]) {
    place += (block.start[axis] + index % block.size[axis]) * stride;
    index /= block.size[axis];
  }
  return place;
}

int64_t RunLength(const Block& block) {
  int64_t length = 1;
  for (size_t axis = block.size.size(); axis-- > 0;) {
    length *= block.size[axis];
    if (block.size[axis] != block.whole[axis]) break;
  }
  return length;
}

DataDims SampleBlocks::Within(DataDims dims) const {
  if (samples) dims.samples = samples->size;
  if (responses) dims.responses = responses->size;
  return dims;
}

void ForEachRun(const Block& block, absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const int64_t length = RunLength(block);
  for (int64_t first = 0, count = EntryCount(block); first < count; first += length)
    visit(PlaceInWhole(block, first), first, length);
}

}  // namespace weft
