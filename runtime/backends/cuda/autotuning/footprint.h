#pragma once

#include "runtime/backends/memory_backend.h"

namespace weft::runtime {

// The range of a buffer that a step uses.
struct Region {
  std::vector<int> buffers;  // Several if the step works in place.
  ir::DType dtype;
  int64_t begin, end;  // In entries.
  bool is_read = false, is_written = false;

  // Of one view, in one iteration.
  static Region Of(const compiler::View& view, int64_t iteration = 0);

  int64_t size() const { return end - begin; }
  int64_t bytes() const { return size() * ir::SizeOf(dtype); }
  bool Holds(int buffer) const;

  // An image is a copy of the region. It keeps the buffer's alignment, and has guard margins on both sides that reveal
  // out-of-bounds accesses.
  int64_t image_bytes() const;
  int64_t image_size() const { return image_bytes() / ir::SizeOf(dtype); }
  int64_t margin_bytes() const;
  // Where entry 0 of the buffer would be, if the image is there.
  std::byte* BaseOf(std::byte* image) const { return image + margin_bytes() - begin * ir::SizeOf(dtype); }
};

// An image in host memory for each region of a step.
using Images = std::vector<std::vector<std::byte>>;

// What fills the margins and all that is yet to be written: a NaN in every floating-point type.
inline constexpr std::byte kPoison{0xFF};

// Visits the step, or if it is a loop or a chain the steps inside it.
void ForEachPart(const compiler::Step& step, absl::FunctionRef<void(const compiler::Step&)> visit);

// The regions that a step uses, without workspace or buffers that only its alternative needs. For a loop, those of all
// iterations. For a chain, not those that its alternative does without.
std::vector<Region> FootprintOf(const compiler::Step& step, const compiler::Plan& plan, int64_t iteration = 0);
int64_t CountEntries(const std::vector<Region>& regions);

}  // namespace weft::runtime
