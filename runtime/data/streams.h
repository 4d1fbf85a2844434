#pragma once

#include "runtime/data/data.h"

namespace weft::runtime {

// A stream that reads whole fields from another, and gives these blocks of them.
std::unique_ptr<SampleStream> Cropped(std::unique_ptr<SampleStream> whole, const SampleBlocks& blocks);

// A stream that calls `read` for each index in turn.
std::unique_ptr<SampleStream> OneByOne(std::vector<int64_t> indices,
                                       std::function<void(int64_t index, const SampleBuffers& into)> read);

}  // namespace weft::runtime
