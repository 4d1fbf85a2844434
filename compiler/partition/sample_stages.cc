#include "compiler/partition/sample_stages.h"

#include <algorithm>

#include "compiler/partition/layout_writer.h"
#include "compiler/partition/specializer.h"

namespace weft::compiler {
namespace {

using namespace ir;

bool CountsSamples(const Function& function, const Instruction& instruction) {
  return instruction.Is(Opcode::kIota) && instruction.axes()[0] == BatchAxis(function.type(instruction.result()).dims);
}

// Of a scan's body: it neither sums over the samples, nor asks for their number or their places in the mini-batch.
bool KeepsSamplesApart(const Function& body) {
  const auto has_samples = [&](ValueId value) { return BatchAxis(body.type(value).dims).has_value(); };
  return std::ranges::none_of(body.instructions(), [&](const Instruction& instruction) {
    return HasBody(instruction.opcode) || IsCollective(instruction.opcode) || ChangesLayout(instruction.opcode) ||
           instruction.Is(Opcode::kBatchSize) || CountsSamples(body, instruction) ||
           (std::ranges::any_of(instruction.operands, has_samples) && !has_samples(instruction.result()));
  });
}

}  // namespace

SampleStages::SampleStages(const Function& function)
    : function_(function), users_(UsersOf(function)), stages_(function.size()) {
  for (int position = 0; is_valid_ && position < function.size(); ++position) {
    const Instruction& instruction = function[position];
    is_valid_ = instruction.result_count > 0 && Fits(instruction, stages_[position] = Classify(instruction));
  }
  if (is_valid_) FindCrossings();
}

SampleStages::Stage SampleStages::Classify(const Instruction& instruction) const {
  const auto any_operand = [&](auto test) { return std::ranges::any_of(instruction.operands, test); };
  const bool adds_sums = (instruction.Is(ScalarOp::kAdd) || instruction.Is(Opcode::kTranspose)) &&
                         std::ranges::all_of(instruction.operands, [&](ValueId x) { return IsSum(x); });
  if (adds_sums) return Stage::kSamples;
  if (any_operand([&](ValueId x) { return IsSum(x) || StageOf(x) == Stage::kAfter; })) return Stage::kAfter;
  if (instruction.Is(Opcode::kParameter) || CountsSamples(function_, instruction)) return Stage::kBefore;
  return HasSamples(instruction.result()) || any_operand([&](ValueId x) { return HasSamples(x); }) ? Stage::kSamples
                                                                                                   : Stage::kBefore;
}

// Collectives keep their order, since other ranks may take all their samples at once.
bool SampleStages::Fits(const Instruction& instruction, Stage stage) const {
  const Layout layout = LayoutOf(function_, instruction.result());
  if (HasSamples(instruction.result()) ? layout != Layout::DataParallel(function_.type(instruction.result()).dims)
                                       : layout.IsSharded())
    return false;
  if (HasBody(instruction.opcode)) {
    for (int i = 0; stage == Stage::kSamples && i < instruction.result_count; ++i) {
      if (!HasSamples(instruction.result(i)) && !users_[instruction.result(i)].empty()) return false;
    }
    if (!instruction.Is(Opcode::kScan) || !KeepsSamplesApart(*instruction.attr<ScanAttr>().body)) return false;
  }
  if (stage == Stage::kAfter) {
    return !HasSamples(instruction.result()) &&
           std::ranges::none_of(instruction.operands, [&](ValueId x) { return HasSamples(x); });
  }
  const auto* reduce = instruction.attributes.Find<ReduceAttr>();
  const bool is_other_reduction = stage == Stage::kSamples && reduce != nullptr && !HasSamples(instruction.result()) &&
                                  (reduce->kind != Reduction::kSum || reduce->rank_group != kAllRanks);
  return !is_other_reduction && !IsCollective(instruction.opcode) && !instruction.Is(Opcode::kReshard) &&
         (stage == Stage::kBefore || !ChangesLayout(instruction.opcode));
}

void SampleStages::FindCrossings() {
  for (ValueId value = 0; value < function_.value_count(); ++value) {
    const bool is_inside = StageOf(value) == Stage::kSamples;
    const auto crosses = [&](int user) { return (user < function_.size() && IsOnSamples(user)) != is_inside; };
    if (std::ranges::any_of(users_[value], crosses)) (is_inside ? outputs_ : inputs_).push_back(value);
  }
}

void SampleStages::Emit(Stage stage, Rewriter& rewriter, const Mesh& mesh, int64_t batch_size) const {
  Specializer specializer(rewriter, mesh, batch_size);
  for (int position = 0; position < function_.size(); ++position) {
    if (stages_[position] != stage) continue;
    rewriter.target().set_origin(function_[position].origin);
    rewriter.Map(function_[position], specializer.Specialize(function_[position]));
  }
  rewriter.target().set_origin(kNoOrigin);
}

Function SampleStages::Specialize(const Mesh& mesh, int64_t batch_size,
                                  absl::FunctionRef<Values(Rewriter&)> run) const {
  // The limit on a tensor's size bounds the time of a step too, so it holds even if no tensor is ever whole.
  for (ValueId value = 0; value < function_.value_count(); ++value)
    ElementCount(WithBatchSize(function_.type(value).dims, mesh.ShareOf(batch_size)));
  Builder builder;
  Rewriter rewriter(function_, builder);
  Emit(Stage::kBefore, rewriter, mesh, batch_size);
  const Values results = run(rewriter);
  for (size_t i = 0; i < results.size(); ++i) rewriter[outputs_[i]] = results[i];
  Emit(Stage::kAfter, rewriter, mesh, batch_size);
  return builder.Finish(rewriter.Results());
}

Values SampleStages::RunOn(int64_t samples, Builder& builder, absl::FunctionRef<Value(ValueId)> input_of) const {
  Rewriter rewriter(function_, builder);
  for (const ValueId input : inputs_) rewriter[input] = input_of(input);
  Emit(Stage::kSamples, rewriter, Mesh(), samples);
  Values results;
  for (const ValueId output : outputs_) results.push_back(rewriter[output]);
  return results;
}

}  // namespace weft::compiler
