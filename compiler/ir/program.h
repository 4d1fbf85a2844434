#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/builder.h"

namespace weft::compiler {

// A tensor that outlives a step. All plans of a session share a variable by its name, and lay it out row-major.
struct Variable {
  std::string name;
  ir::Type type;
  // By default data-parallel. In a partial sum each rank holds its own addend, so that accumulating into it needs no
  // collective.
  ir::Layout layout{};
  // If written: an entry that is not finite raises the `Alarm` instead of being stored.
  bool is_guarded = false;
  // Whether a checkpoint holds it under its name. Otherwise each step gets it anew, or the runtime stores it by itself.
  bool is_carried = true;
  // Whether it numbers the steps for the `Alarm`.
  bool is_mark = false;

  // Whether the ranks hold other parts of it than data parallelism gives them.
  bool HasOwnCuts() const {
    return layout.IsSharded() || (layout == ir::Layout(ir::Distribution::kReplicated) && ir::BatchAxis(type.dims));
  }
};

inline Variable Uncarried(Variable variable) {
  variable.is_carried = false;
  return variable;
}

// Minus the mark of the first step in which a guarded write met a NaN or an infinity on this rank. Guarded writes that
// find it raised do nothing, so the state stays as that step found it, however late the host looks.
inline Variable Alarm() { return {"alarm", {ir::DType::kI64, {}}}; }

// The cuts that layers ask for, by a layer's origin and the dims of a value that it computes. A mesh axis along which a
// hint is replicated is left open.
using LayoutHints = absl::flat_hash_map<std::pair<int, ir::Dims>, ir::Layout>;

// A function whose parameters read variables and whose results are written to variables. Passes keep both in order.
struct Program {
  ir::Function function;
  std::vector<Variable> reads, writes;
  LayoutHints hints{};

  // The same, with the types that they have in `function`: after partitioning, those of one rank's share, so that a
  // sharded variable counts as rank-varying.
  std::vector<Variable> ConcreteReads() const;
  std::vector<Variable> ConcreteWrites() const;
  // Whether ranks share more than the mini-batch.
  bool IsSplit() const;
  // The index of the write that numbers the steps. Every program with guarded writes has one.
  std::optional<size_t> FindMark() const;
};

class ProgramBuilder {
 public:
  ir::Builder& builder() { return builder_; }

  // The variable's value at the start of the step.
  ir::Value Read(const Variable& variable);
  // Its value as last written, or else as read.
  ir::Value Current(const Variable& variable);
  // A later write replaces an earlier one.
  void Write(const Variable& variable, ir::Value value);
  void Write(const std::string& name, ir::Value value) { Write({name, value.type()}, value); }

  Program Finish();

 private:
  ir::Builder builder_;
  std::vector<Variable> reads_, writes_;
  ir::Values results_;
  absl::flat_hash_map<std::string, ir::Value> parameter_by_name_;
  absl::flat_hash_map<std::string, size_t> result_by_name_;
};

}  // namespace weft::compiler
