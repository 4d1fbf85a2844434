#pragma once

#include "runtime/comm/communicator.h"

namespace weft::runtime {

// This rank's part of a mini-batch, with its own copy of the values.
template <class Number>
struct EvenBatch {
  int64_t size = 0;
  std::vector<Number> samples, labels, responses, lengths;
};

// Collective; throws on all ranks or on none. A rank keeps as many of its samples as its share allows, and the rest go
// to those that have too few. All ranks must choose the same `Number`: float or double.
template <class Number>
EvenBatch<Number> EvenOut(const OwnSamples& own, const DataDims& dims, const Communicator& ranks);

}  // namespace weft::runtime
