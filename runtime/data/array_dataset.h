#pragma once

#include "runtime/data/reader.h"
#include "runtime/formats/array.h"

namespace weft::runtime {

// Some entries of each row of an array.
struct Columns {
  std::shared_ptr<const Array> array{};
  int64_t first = 0;
  std::vector<int64_t> dims{};

  static Columns All(const std::shared_ptr<const Array>& array) { return {array, 0, array->RowDims()}; }
};

// Labels and responses may have no array. Reads and checks all labels, and scales samples of type int16 if asked to.
std::unique_ptr<Dataset> DatasetOfArrays(const ReaderSpec& spec, Columns samples, const Columns& labels,
                                         Columns responses);

}  // namespace weft::runtime
