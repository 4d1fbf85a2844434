#pragma once

#include <span>

#include "compiler/ir/type.h"
#include "runtime/formats/image.h"

namespace weft::runtime {

// Whether the dims are H x W, or C x H x W with 1 or 3 channels.
bool IsPicture(ir::Dims dims);

// One sample of such dims, stretched from its least value to its greatest.
Image PictureOf(std::span<const double> values, const ir::Dims& dims, bool has_blue_first);

}  // namespace weft::runtime
