#pragma once

#include "compiler/model/layers/scope.h"

// What the layers share that work on channels over a grid of 1 to 3 axes.
namespace weft::compiler {

inline ir::Value InputOnGrid(const LayerScope& scope) {
  const ir::Value x = scope.InputOfRank(0, 2, 4, "channels and 1 to 3 spatial axes");
  if (SampleSize(x) == 0) throw scope.FailOnInputs(absl::StrCat("got the empty input ", SampleShape(x)), {0});
  return x;
}

inline ir::Dims GridOf(ir::Value x) { return {x.dims().begin() + 2, x.dims().end()}; }

// A field's value for each spatial axis. One value serves all of them.
template <class List>
auto ForEachGridAxis(const std::string& field, const List& list, const LayerScope& scope) {
  const int rank = scope.Input().rank() - 2;
  using Result = absl::InlinedVector<typename List::value_type, 4>;
  if (list.size() == rank) return Result(list.begin(), list.end());
  if (list.size() == 1) return Result(rank, list[0]);
  throw scope.FailAt(field, absl::StrCat("needs a value of ", field, " for each spatial axis of ",
                                         SampleShape(scope.Input()), ", or one for all, but has ", list.size()));
}

}  // namespace weft::compiler
