#pragma once

#include "compiler/ir/builder.h"

// The arithmetic of recurrent cells, with PyTorch's gates.
namespace weft::compiler {

struct Cell {
  enum class Kind { kGru, kLstm };

  Kind kind;
  std::optional<double> implicit_step{};  // Of an implicit GRU.

  // A GRU's are reset, update and candidate; an LSTM's input, forget, candidate and output.
  int gates() const { return kind == Kind::kGru ? 3 : 4; }
  // The output, then an LSTM's cell state.
  int states() const { return kind == Kind::kGru ? 1 : 2; }
};

// How one evaluation of the gates stands for several steps.
struct Stride {
  enum class Rule {
    kSame,      // As if it were one step.
    kBlend,     // One step, stretched by the fourth root of their number.
    kImplicit,  // One long step of the implicit Euler method.
    kFrozen,    // All of them, with the gates held still.
  };

  int64_t steps = 1;
  Rule rule = Rule::kSame;
};

// x * matrix + bias, along the last axis.
ir::Value Affine(ir::Value x, ir::Value matrix, ir::Value bias);

// The next states, each [rows, size], given all gates' terms [rows, gates * size] from the input and from the output.
ir::Values Advance(const Cell& cell, const ir::Values& states, ir::Value of_input, ir::Value of_output,
                   Stride stride = {});

}  // namespace weft::compiler
