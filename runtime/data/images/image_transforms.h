#pragma once

#include <functional>

#include "base/counter_random.h"
#include "runtime/data/reader.h"
#include "runtime/formats/image.h"

namespace weft::runtime {

// The random numbers of one sample in one pass.
class Draws {
 public:
  explicit Draws(uint64_t key) : key_(key) {}

  double Uniform(double low = 0, double high = 1) { return low + (high - low) * RandomUniform(key_, count_++); }
  int UpTo(int most) { return static_cast<int>(Mix(key_, count_++) % (most + 1)); }

 private:
  uint64_t key_, count_ = 0;
};

// Throws `BadImage` for an image that it cannot work on.
using ImageTransform = std::function<void(Image&, Draws&)>;

// Those of the reader that lead from an image to an image. Unless they `augment`, what would vary the images is left
// out, and crops are central. Throws `Error` for a bad setting.
std::vector<ImageTransform> ReadImageTransforms(const ReaderSpec& spec, bool augment);

}  // namespace weft::runtime
