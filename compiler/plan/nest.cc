#include "compiler/plan/nest.h"

#include <algorithm>

namespace weft::compiler {

bool Nest::RowsAreAdjacent() const {
  if (rows.empty() || columns.empty()) return columns.empty();
  int votes = 0;
  for (const Node& node : nodes) {
    if (node.per_row || node.view.buffer < 0) continue;
    votes += (node.view.strides[rows.size() - 1] == 1 ? 1 : 0) - (node.view.strides.back() == 1 ? 1 : 0);
  }
  return votes > 0;
}

Nest KeepingWrites(const Nest& nest, absl::FunctionRef<bool(int)> keeps) {
  std::vector<bool> is_needed(nest.nodes.size());
  for (int i = static_cast<int>(nest.nodes.size()) - 1; i >= 0; --i) {
    if (nest.nodes[i].kind == Node::Kind::kWrite) is_needed[i] = keeps(i);
    if (!is_needed[i]) continue;
    for (const int argument : nest.nodes[i].arguments) is_needed[argument] = true;
  }
  Nest rest = {nest.rows, nest.columns, {}};
  std::vector<int> places(nest.nodes.size());
  for (size_t i = 0; i < nest.nodes.size(); ++i) {
    if (!is_needed[i]) continue;
    places[i] = static_cast<int>(rest.nodes.size());
    Node& node = rest.nodes.emplace_back(nest.nodes[i]);
    for (int& argument : node.arguments) argument = places[argument];
    if (node.kind != Node::Kind::kProduct) continue;
    rest.products.push_back(nest.products[node.product]);
    node.product = static_cast<int>(rest.products.size()) - 1;
  }
  return rest;
}

RowSchedule ScheduleRow(const Nest& nest) {
  const auto count = static_cast<int>(nest.nodes.size());
  const auto is_column_write = [](const Node& node) { return node.kind == Node::Kind::kWrite && !node.per_row; };
  std::vector<int> passes_before(count);
  int passes = 0;
  for (int i = 0; i < count; ++i) {
    const Node& node = nest.nodes[i];
    for (const int argument : node.arguments) passes_before[i] = std::max(passes_before[i], passes_before[argument]);
    if (node.kind == Node::Kind::kReduce) ++passes_before[i];
    passes = std::max(passes, passes_before[i] + (is_column_write(node) ? 1 : 0));
  }

  RowSchedule schedule = {std::vector<std::vector<int>>(passes + 1), std::vector<std::vector<int>>(passes)};
  for (int pass = 0; pass < passes; ++pass) {
    std::vector<bool> needed(count);
    for (int i = count - 1; i >= 0; --i) {
      const Node& node = nest.nodes[i];
      const bool is_root =
          node.kind == Node::Kind::kReduce ? passes_before[i] == pass + 1 : is_column_write(node) && pass + 1 == passes;
      if (!is_root && (!needed[i] || node.per_row)) continue;
      schedule.passes[pass].push_back(i);
      for (const int argument : node.arguments) needed[argument] = true;
    }
    std::ranges::reverse(schedule.passes[pass]);
  }
  for (int i = 0; i < count; ++i) {
    const Node& node = nest.nodes[i];
    if (!node.per_row || node.kind == Node::Kind::kReduce) continue;
    schedule.once[node.kind == Node::Kind::kWrite ? passes : passes_before[i]].push_back(i);
  }
  return schedule;
}

}  // namespace weft::compiler
