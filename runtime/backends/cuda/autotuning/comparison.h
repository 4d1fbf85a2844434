#pragma once

#include "runtime/backends/cuda/autotuning/footprint.h"

namespace weft::runtime {

// An entry is right if |got - want| <= tolerance * (|want| + typical), where `typical` is the mean size of the wanted
// entries. The tolerance is that of the coarsest arithmetic in the step, and 0 for integers.
double ToleranceOf(const compiler::Step& step, Precision precision);
double TypicalSize(std::span<const std::byte> entries, ir::DType dtype);

// Decides whether a candidate is wrong from its results for several seeds. Near a pole or a kink, rounding can put a
// correct result far off; such entries are few and move with the seed, while those of a real fault do not.
class Evidence {
 public:
  static constexpr int kMostSeeds = 4;

  Evidence(const std::vector<Region>& regions, double tolerance) : regions_(regions), tolerance_(tolerance) {}

  // Returns whether the candidate is cleared. `magnitudes` may be empty; see `HostStep`.
  bool Add(const Images& got, const Images& want, const Images& magnitudes);
  // Describes one mismatching entry.
  const std::string& example() const { return example_; }

 private:
  template <class T>
  bool AddRegion(size_t region, const Images& got, const Images& want, const Images& magnitudes);

  const std::vector<Region>& regions_;
  double tolerance_;
  std::vector<std::vector<bool>> is_always_off_{regions_.size()};
  std::string example_;
};

}  // namespace weft::runtime
