#include <algorithm>

#include "compiler/plan/fuse.h"

namespace weft::compiler {
namespace {

// Puts the rows' axes before the columns', and makes both as few as the views allow.
void ShapeLoops(const Group& group, Nest& nest) {
  StridesOfViews strides;
  for (const Node& node : nest.nodes) {
    if (node.HasView()) strides.push_back(node.view.strides);
  }
  const ir::Axes reduced = group.row_axes ? ir::AxisRange(*group.row_axes, static_cast<int>(group.dims.size()))
                                          : group.reduced.value_or(ir::Axes{});
  const auto [rows, row_strides] =
      CollapseAxes(group.dims, ir::OtherAxes(reduced, static_cast<int>(group.dims.size())), strides);
  const auto [columns, column_strides] = CollapseAxes(group.dims, reduced, strides);
  nest.rows = rows;
  nest.columns = columns;
  size_t next = 0;
  for (Node& node : nest.nodes) {
    if (node.HasView()) {
      node.view.dims = ir::Joined(rows, columns);
      node.view.strides = ir::Joined(row_strides[next], column_strides[next]);
      node.per_row = std::ranges::all_of(column_strides[next++], [](int64_t stride) { return stride == 0; });
    } else if (node.kind != Node::Kind::kProduct) {
      node.per_row = node.kind == Node::Kind::kReduce ||
                     std::ranges::all_of(node.arguments, [&](int argument) { return nest.nodes[argument].per_row; });
    }
  }
}

}  // namespace

Nest BuildNest(const std::vector<Task>& tasks, const Fusion& fusion, const Group& group) {
  Nest nest;
  nest.nodes.reserve(4 * group.tasks.size());
  absl::InlinedVector<Node, 4> writes;
  absl::InlinedVector<int, 16> nodes_of_tasks(group.tasks.size());
  const auto node_of = [&](int task) -> int& {
    return nodes_of_tasks[std::ranges::lower_bound(group.tasks, task) - group.tasks.begin()];
  };
  const auto add = [&](Node node) {
    nest.nodes.push_back(std::move(node));
    return static_cast<int>(nest.nodes.size()) - 1;
  };
  const auto read = [&](const View& view) {
    const auto same =
        std::ranges::find_if(nest.nodes, [&](const Node& node) { return node.HasView() && node.view == view; });
    if (same != nest.nodes.end()) return static_cast<int>(same - nest.nodes.begin());
    return add({.kind = Node::Kind::kRead, .dtype = view.dtype, .view = view});
  };

  for (const int index : group.tasks) {
    const Task& task = tasks[index];
    const View& result = task.call.results[0];
    const auto store = [&](const View& view) {
      if (fusion.is_stored[index])
        writes.push_back(
            {.kind = Node::Kind::kWrite, .dtype = view.dtype, .arguments = {node_of(index)}, .view = view});
    };
    if (task.row_axes) {
      node_of(index) =
          add({.kind = Node::Kind::kProduct, .dtype = result.dtype, .product = static_cast<int>(nest.products.size())});
      nest.products.push_back({task.call.operands[0], task.call.operands[1]});
      store(result);
      continue;
    }
    Node node = {.kind = Node::Kind::kApply, .dtype = result.dtype};
    node.arguments.assign(task.call.operands.size(), -1);
    for (const Dependence& dependence : task.dependences) {
      if (dependence.is_overwrite || fusion.group_of[dependence.task] != fusion.group_of[index]) continue;
      node.arguments[dependence.operand] = node_of(dependence.task);
    }
    for (size_t i = 0; i < node.arguments.size(); ++i) {
      const View& operand = task.call.operands[i];
      if (node.arguments[i] < 0)
        node.arguments[i] = read(fusion.per_row[index] ? OverAllAxes(operand, group) : operand);
    }
    if (task.is_guarded) {
      nest.nodes[node.arguments[Node::kAlarmPlace]].kind = Node::Kind::kAlarm;
      node.kind = Node::Kind::kWrite;
      node.view = fusion.per_row[index] ? OverAllAxes(result, group) : result;
      writes.push_back(std::move(node));
      continue;
    }
    const bool reduces = task.call.opcode == ir::Opcode::kReduce;
    if (reduces) {
      node.kind = Node::Kind::kReduce;
      node.reduction = task.call.attributes.As<ir::ReduceAttr>().kind;
    } else {
      node.op = task.call.attributes.As<ir::ScalarAttr>().op;
    }
    const bool is_copy = !reduces && node.op == ir::ScalarOp::kCast && task.call.operands[0].dtype == result.dtype;
    node_of(index) = is_copy ? node.arguments[0] : add(std::move(node));
    store(reduces || fusion.per_row[index] ? OverAllAxes(result, group) : result);
  }
  std::ranges::move(writes, std::back_inserter(nest.nodes));
  nest.nodes.shrink_to_fit();
  ShapeLoops(group, nest);
  return nest;
}

}  // namespace weft::compiler
