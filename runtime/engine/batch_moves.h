#pragma once

#include <set>

#include "runtime/comm/communicator.h"
#include "runtime/engine/batch_share.h"

// Samples on their way from the ranks that have them to those whose steps take them. All of this is collective, and all
// ranks must choose the same `Number`: float or double.
namespace weft::runtime {

// This rank's part of a mini-batch, with its own copy of the values.
template <class Number>
struct OwnedBatch {
  int64_t size = 0;
  std::vector<Number> samples, labels, responses;
  std::vector<float> lengths;

  Batch View() const {
    if constexpr (std::is_same_v<Number, double>)
      return {size, {}, {}, {}, lengths, samples, labels, responses};
    else
      return {size, samples, labels, responses, lengths};
  }
};

// Throws on all ranks or on none. A rank keeps as many of its samples as its share allows, and the rest go
// to those that have too few.
template <class Number>
OwnedBatch<Number> EvenOut(const OwnSamples& own, const DataDims& dims, const Communicator& ranks);

// From the whole samples r, r + ranks, ... on each rank r to its share. It takes only the `fields` that the model
// reads.
template <class Number>
OwnedBatch<Number> Deal(const Batch& batch, const std::set<std::string>& fields, const DataDims& dims,
                        const BatchShare& share, const Communicator& ranks);

}  // namespace weft::runtime
