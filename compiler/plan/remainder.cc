#include "compiler/plan/remainder.h"

#include <algorithm>

namespace weft::compiler {
namespace {

std::vector<int> UsersOfNode(const Nest& nest, int index) {
  std::vector<int> users;
  for (int i = index + 1; i < std::ssize(nest.nodes); ++i) {
    if (std::ranges::count(nest.nodes[i].arguments, index) > 0) users.push_back(i);
  }
  return users;
}

// Of a nest with one row for each of the totals.
void ReadTotalInstead(Nest& nest, int reduction, const View& total) {
  nest.nodes[reduction] = {.kind = Node::Kind::kRead,
                           .dtype = total.dtype,
                           .view = total.Broadcast(ir::Joined(nest.rows, nest.columns), {0}),
                           .per_row = true};
}

// Keeps what the other writes need. None if columns are left without a reduction.
std::optional<Nest> WithoutWrites(const Nest& nest, const std::vector<int>& writes) {
  Nest rest = KeepingWrites(nest, [&](int write) { return std::ranges::count(writes, write) == 0; });
  if (std::ranges::count(rest.nodes, Node::Kind::kReduce, &Node::kind) > 0) return rest;
  rest.columns.clear();
  for (Node& node : rest.nodes) {
    if (!node.per_row) return std::nullopt;
    if (node.HasView()) node.view = node.view.Transpose(ir::AxisRange(0, static_cast<int>(rest.rows.size())));
  }
  return rest;
}

bool AddsUpAll(const Nest& nest, int read, const PartialSums& sums) {
  const View& view = nest.nodes[read].view;
  const auto is_sum = [&](int user) {
    return nest.nodes[user].kind == Node::Kind::kReduce && nest.nodes[user].reduction == ir::Reduction::kSum;
  };
  return nest.rows == sums.total.dims && view.strides[0] == sums.stride && view.offset == sums.view.offset &&
         view.size() == sums.view.size() && view.IsDense(view.MemoryOrder()) &&
         std::ranges::all_of(UsersOfNode(nest, read), is_sum);
}

}  // namespace

std::optional<Remainder> RemainderOf(const NestOverMatrix& nest, const Absorption& absorption) {
  Remainder remainder = {nest.nest()};
  std::vector<int> writes = absorption.writes;
  for (const int write : writes) {
    const View& stored = nest.node(write).view;
    Node& value = remainder.nest.nodes[nest.Argument(write, 0)];
    if (value.kind != Node::Kind::kRead || value.dtype < stored.dtype)
      value = {.kind = Node::Kind::kRead, .dtype = stored.dtype, .view = stored, .per_row = value.per_row};
  }
  for (const auto& [reduction, total] : absorption.totals) {
    if (nest.nest().rows == total.dims) {
      ReadTotalInstead(remainder.nest, reduction, total);
      continue;
    }
    const std::vector<int> users = UsersOfNode(nest.nest(), reduction);
    if (users.size() != 1) return std::nullopt;
    const Node& write = nest.node(users[0]);
    if (write.kind != Node::Kind::kWrite || write.IsGuarded()) return std::nullopt;
    const View partial = write.view.Transpose(ir::AxisRange(0, static_cast<int>(nest.nest().rows.size())));
    if (!partial.IsDense(partial.MemoryOrder())) return std::nullopt;
    remainder.partial_sums.push_back({partial, partial.strides[*nest.AxisOfWidth()], total});
    writes.push_back(users[0]);
  }
  std::optional<Nest> rest = WithoutWrites(remainder.nest, writes);
  if (!rest) return std::nullopt;
  remainder.nest = std::move(*rest);
  return remainder;
}

std::optional<Kernel> WithTotals(Kernel second_stage, const std::vector<PartialSums>& partial_sums) {
  for (Nest& nest : second_stage.nests) {
    for (int read = 0; read < std::ssize(nest.nodes); ++read) {
      const auto sums = std::ranges::find(partial_sums, nest.nodes[read].view.buffer,
                                          [](const PartialSums& each) { return each.view.buffer; });
      if (sums == partial_sums.end()) continue;
      if (!AddsUpAll(nest, read, *sums)) return std::nullopt;
      for (const int reduction : UsersOfNode(nest, read)) ReadTotalInstead(nest, reduction, sums->total);
    }
    std::optional<Nest> rest = WithoutWrites(nest, {});
    if (!rest) return std::nullopt;
    nest = std::move(*rest);
  }
  return second_stage;
}

}  // namespace weft::compiler
