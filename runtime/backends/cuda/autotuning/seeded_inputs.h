#pragma once

#include "runtime/backends/cuda/autotuning/footprint.h"

// The inputs on which candidates are tried. Floating-point ones have 8 significant bits, so that TF32 and bf16 hold
// them exactly. Their products and sums are then mostly exact too, and rounding seldom tips a comparison.
namespace weft::runtime {

struct Seed {
  uint64_t key = 0;
  bool is_positive = false;
};

// Signed inputs, and positive ones too if the step would otherwise make mostly NaN.
std::vector<Seed> SeedsFor(const compiler::Step& step);

// Of a region's entries. With u from -1 to 1, a float is offset + scale * u. An integer is from 0 to below `bound`.
struct Distribution {
  bool is_positive = false;  // Then it takes |u|.
  double scale = 1, offset = 0;
  int64_t bound = 4;
};

Distribution DistributionOf(const Region& region, const compiler::Step& step, const Seed& seed);

// Regions that the step does not read are filled with a poison pattern.
Images SeededImages(const std::vector<Region>& regions, const compiler::Step& step, const Seed& seed, int threads);

}  // namespace weft::runtime
