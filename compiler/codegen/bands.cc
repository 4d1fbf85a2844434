#include "compiler/codegen/bands.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace weft::compiler {
namespace {

// Says to which row each element of a buffer belongs: that at position p to row p % period / stride.
struct Ownership {
  int64_t stride, period;  // A period of 0 never ends.
  bool operator==(const Ownership&) const = default;
};

// The view with one first axis for the loop's rows, which its leading axes must count through evenly.
std::optional<View> WithRowsFirst(const View& view, int64_t rows) {
  ir::Dims dims = {rows};
  for (const int64_t size : view.dims) {
    if (rows % size == 0) {
      rows /= size;
    } else if (size % rows == 0) {
      dims.push_back(size / std::exchange(rows, 1));
    } else {
      return std::nullopt;
    }
  }
  return rows == 1 ? view.Reshape(dims) : std::nullopt;
}

// One under which each row touches only its own elements through this view, in all iterations.
std::optional<Ownership> OwnershipOf(const View& access, int64_t rows, int64_t iterations) {
  const std::optional<View> view = WithRowsFirst(access, rows);
  if (!view || std::ranges::min(view->strides) < 0) return std::nullopt;
  const int64_t stride = view->strides[0], move = view->motion.stride;
  // An iteration moves either past all rows, or within each.
  const int64_t period = std::abs(move) >= rows * stride ? std::abs(move) : 0;
  const int64_t moves = (view->motion.period == 0 ? iterations : view->motion.period) - 1;
  int64_t last = period != 0 ? view->offset % period : view->offset + std::max<int64_t>(0, moves * move);
  for (int axis = 1; axis < view->rank(); ++axis) last += (view->dims[axis] - 1) * view->strides[axis];
  return last < stride ? std::optional(Ownership{stride, period}) : std::nullopt;
}

struct Accesses {
  std::vector<const View*> views;
  bool is_read = false, is_written = false;
};

std::vector<const Nest*> NestsOf(const Loop& loop) {
  std::vector<const Nest*> nests;
  for (const Step& step : loop.body) {
    for (const Nest& nest : std::get<Kernel>(step.work).nests) nests.push_back(&nest);
  }
  return nests;
}

}  // namespace

// No two buffers of a loop share memory, so each can be judged alone.
std::optional<int64_t> CountIndependentRows(const Loop& loop) {
  const std::vector<const Nest*> nests = NestsOf(loop);
  const auto first = std::ranges::find_if(nests, [](const Nest* nest) { return !nest->products.empty(); });
  if (first == nests.end()) return std::nullopt;
  const int64_t rows = (*first)->RowCount();

  absl::flat_hash_map<int /*buffer*/, Accesses> of_buffers;
  const auto note = [&](const View& view, bool is_written) {
    Accesses& accesses = of_buffers[view.buffer];
    accesses.views.push_back(&view);
    (is_written ? accesses.is_written : accesses.is_read) = true;
  };
  for (const Nest* nest : nests) {
    if (nest->RowCount() % rows != 0) return std::nullopt;
    for (const Product& product : nest->products) {
      // Every row reads all of the right operand.
      if (product.matrices() > 1 || product.rows() != rows || !loop.LeavesAlone(product.rhs)) return std::nullopt;
      note(product.lhs, false);
    }
    for (const Node& node : nest->nodes) {
      if (node.view.buffer >= 0) note(node.view, node.IsWritten());
    }
  }

  for (const auto& [buffer, accesses] : of_buffers) {
    // What is only written has one writer for each element.
    if (!accesses.is_read || !accesses.is_written) continue;
    const auto ownership = [&](const View* view) { return OwnershipOf(*view, rows, loop.count); };
    const std::optional<Ownership> shared = ownership(accesses.views[0]);
    if (!shared || !std::ranges::all_of(accesses.views, [&](const View* view) { return ownership(view) == shared; }))
      return std::nullopt;
  }
  return rows;
}

}  // namespace weft::compiler
