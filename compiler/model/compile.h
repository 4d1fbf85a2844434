#pragma once

#include <functional>

#include "compiler/model/structure/model_summary.h"
#include "compiler/model/structure/request.h"
#include "compiler/plan/plan.h"

namespace weft::compiler {

// Is shown the function after each pass, which is then verified too.
using PassObserver = std::function<void(const char* pass, const ir::Function& function)>;

// Needs no device and no data. Throws `Error` for a mistake in the experiment.
Plan Compile(const Experiment& experiment, const Request& request, const Target& target,
             const PassObserver& observer = {});

// The second half of `Compile`: from a step on whole mini-batches to one rank's plan.
Plan CompileProgram(const Program& program, const Mesh& mesh, int64_t batch_size, const Target& target,
                    const PassObserver& observer = {}, int64_t memory_limit = kNoMemoryLimit);

// By default bf16 for a model with `amp` or `FP16` datatypes, and otherwise fp32. Throws `Error` if a float64 model is
// asked for less.
Precision PrecisionFor(const Experiment& experiment, std::optional<Precision> asked);

ModelSummary Summarize(const Experiment& experiment, const DataDims& data, bool follows_callbacks = true,
                       const Mesh& ranks = {});

// Rolls loops, and otherwise gives a forward pass the form that the later passes work best on.
void Canonicalize(Program& forward, const Target& target, const PassObserver& observer = {});

}  // namespace weft::compiler
