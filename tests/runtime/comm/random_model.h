#pragma once

#include "weft/weft.h"

namespace weft::testing {

// A chain of layers with side branches, each of which asks at random for some way to split its work over the ranks.
// The same seed gives the same layers and weights for any number of ranks.
struct RandomModel {
  RandomModel(uint64_t seed, int ranks, DataType datatype);

  std::optional<Experiment> experiment;
  DataDims data;
  int64_t batch_size = 1;
};

}  // namespace weft::testing
