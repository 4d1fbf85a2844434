#pragma once

#include <vector>

#include "compiler/ir/type.h"

namespace weft::ir {

enum class Distribution : uint8_t {
  kReplicated,  // Every rank holds all of it.
  kSharded,     // Each rank holds its own block of one tensor axis, which may be the batch axis.
  kPartial,     // The value is the sum of what the ranks hold.
  kVarying,     // Each rank holds a value of its own.
};

// How the ranks along one mesh axis hold a value. Mesh axes with the same cut divide each other's blocks further.
struct Placement {
  Distribution kind = Distribution::kReplicated;
  int axis = 0;
  // A cut survives a reshape that merges its axis with others: the merged axis counts as [..., extent, inner], and
  // `extent` is what is cut. A plain cut, of the axis as it is, has an extent of 0.
  int64_t extent = 0, inner = 1;

  static Placement Cut(int axis) { return {Distribution::kSharded, axis}; }
  bool Is(Distribution other) const { return kind == other; }
  bool IsSharded() const { return kind == Distribution::kSharded; }
  bool Cuts(int other) const { return IsSharded() && axis == other; }
  // Whether it cuts another axis of a tensor of these dims than the batch axis.
  bool CutsSamples(const Dims& dims) const { return IsSharded() && dims[axis] != kBatch; }
  bool operator==(const Placement&) const = default;
};

using Placements = absl::InlinedVector<Placement, 4>;

// The same cut of a tensor that is reshaped. It is coarser if it would span several axes, and absent if those do not
// nest with it.
std::optional<Placement> AfterReshape(const Placement& cut, const Dims& from, const Dims& to);

// A placement for each mesh axis. The last one stands for all further axes, so that a uniform layout suits any mesh.
class Layout {
 public:
  Layout() = default;
  Layout(Distribution everywhere) : placements_{{everywhere}} {}
  Layout(const Placement& everywhere) : placements_{everywhere} {}
  explicit Layout(const Placements& placements);

  // Each rank holds its own samples, and all of a tensor that has none.
  static Layout DataParallel(const Dims& dims);

  // One that is not assigned reads as replicated.
  bool IsAssigned() const { return !placements_.empty(); }
  Placement operator[](int mesh_axis) const;
  Placements For(int mesh_axes) const;
  bool Has(Distribution kind) const;
  bool IsSharded() const { return Has(Distribution::kSharded); }
  bool Cuts(int axis) const;
  bool CutsSamples(const Dims& dims) const;
  bool operator==(const Layout&) const = default;

  // As in "0/partial/1(8x3)": for each mesh axis, the tensor axis that it cuts, or else its distribution.
  std::string ToString() const;
  static Layout Parse(const std::string& text);

  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Layout& layout) {
    for (const auto& [kind, axis, extent, inner] : layout.placements_)
      hash = Hash::combine(std::move(hash), kind, axis, extent, inner);
    return hash;
  }

 private:
  std::vector<Placement> placements_;
};

}  // namespace weft::ir
