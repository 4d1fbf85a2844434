#pragma once

#include "runtime/data/reader.h"

// From a reader's raw numbers to those that a model takes.
namespace weft::runtime {

// By field, the entries that a model takes for indices.
struct IndexEntries {
  std::vector<int64_t> of_samples{}, of_responses{};
};

// `source`, with the steps applied to each sample as it is read, into either kind of buffer. Reading throws `Error` for
// a number that is not finite, unless the reader keeps those, and for an index that a float would round.
std::shared_ptr<const Dataset> Prepared(std::shared_ptr<const Dataset> source, const ReaderSpec& spec,
                                        compiler::Preprocessing steps = {}, IndexEntries indices = {});

}  // namespace weft::runtime
