#pragma once

#include "runtime/data/images/operations.h"

namespace weft::runtime {

enum class Filter { kBilinear, kBicubic };

// The `window` of what resizing the image to height x width would give. As in Pillow, the filter widens with the
// reduction, so that every pixel counts.
Image Antialiased(const Image& image, int height, int width, const Rectangle& window, Filter filter);

}  // namespace weft::runtime
