#pragma once

#include "runtime/data/reader.h"

// The transforms that work on floats. Those on images come before them, and end in one that gives floats.
namespace weft::runtime {

// Throws `Error` unless the reader's transforms come in that order.
void CheckOrderOfTransforms(const ReaderSpec& spec, bool reader_gives_images);

std::vector<compiler::FloatStep> ReadFloatTransforms(const ReaderSpec& spec, const DataDims& dims);

}  // namespace weft::runtime
