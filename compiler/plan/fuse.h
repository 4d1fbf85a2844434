#pragma once

#include "compiler/plan/task.h"

namespace weft::compiler {

// Tasks that run as one: a nest of element-wise operations with reductions or products, or any other single task.
struct Group {
  absl::InlinedVector<int, 4> tasks;  // Ascending.
  ir::Dims dims{};                    // What the nest loops over.
  std::optional<ir::Axes> reduced{};  // Its columns.
  std::optional<int> row_axes{};      // Of its products.
  int products = 0;
  int64_t matrices = 0;  // In the batch of each product.
};

struct Fusion {
  std::vector<Group> groups;    // In an order in which they can run.
  std::vector<int> group_of;    // By task.
  std::vector<bool> per_row;    // By task: an element-wise operation on the results of its group's reductions.
  std::vector<bool> is_stored;  // By task: its result is read outside its group.
};

// Two tasks can share a nest if one reads, at each point of the loop, just what the other wrote at that point.
Fusion Fuse(const std::vector<Task>& tasks);

// For the body of a loop, where each launch is paid for many times: first sorts the tasks by the number of products
// that lead up to them, and then fuses all that it can of each such level.
Fusion FuseByLevel(std::vector<Task>& tasks);

// The nest of a fusible group. It writes only the results that are stored.
Nest BuildNest(const std::vector<Task>& tasks, const Fusion& fusion, const Group& group);

// A view over a group's rows, as one over all its dims.
inline View OverAllAxes(const View& per_row, const Group& group) {
  return per_row.Broadcast(group.dims, ir::OtherAxes(*group.reduced, static_cast<int>(group.dims.size())));
}

}  // namespace weft::compiler
