#pragma once

#include "compiler/ir/mesh.h"
#include "compiler/ir/rewriter.h"

namespace weft::compiler {

// Divides a step into the work that can run on a few samples at a time, and what must come before and after that.
class SampleStages {
 public:
  explicit SampleStages(const ir::Function& function);

  // False if samples depend on each other, as in batch normalization.
  bool is_valid() const { return is_valid_ && !outputs_.empty(); }
  bool IsOnSamples(int position) const { return stages_[position] == Stage::kSamples; }
  // The values that enter and leave the work on samples. An output without a batch axis is a sum over them.
  const std::vector<ir::ValueId>& inputs() const { return inputs_; }
  const std::vector<ir::ValueId>& outputs() const { return outputs_; }
  std::optional<int> BatchAxisOf(ir::ValueId value) const { return ir::BatchAxis(function_.type(value).dims); }

  // One rank's function. `run` emits the work on all its samples, and returns the outputs.
  ir::Function Specialize(const Mesh& mesh, int64_t batch_size,
                          absl::FunctionRef<ir::Values(ir::Rewriter& before)> run) const;
  // Emits the work on so many samples, and returns the outputs.
  ir::Values RunOn(int64_t samples, ir::Builder& builder, absl::FunctionRef<ir::Value(ir::ValueId)> input_of) const;

 private:
  enum class Stage : uint8_t {
    kBefore,   // It needs no work on samples.
    kSamples,  // Work on each sample by itself, and sums of that over the samples.
    kAfter,    // It needs such a sum whole.
  };

  bool HasSamples(ir::ValueId value) const { return BatchAxisOf(value).has_value(); }
  Stage StageOf(ir::ValueId value) const { return stages_[function_.position(value)]; }
  bool IsSum(ir::ValueId value) const { return StageOf(value) == Stage::kSamples && !HasSamples(value); }
  Stage Classify(const ir::Instruction& instruction) const;
  bool Fits(const ir::Instruction& instruction, Stage stage) const;
  void FindCrossings();
  void Emit(Stage stage, ir::Rewriter& rewriter, const Mesh& mesh, int64_t batch_size) const;

  const ir::Function& function_;
  ir::Users users_;
  std::vector<Stage> stages_;
  bool is_valid_ = true;
  std::vector<ir::ValueId> inputs_, outputs_;
};

}  // namespace weft::compiler
