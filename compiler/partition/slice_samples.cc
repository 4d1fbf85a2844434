#include <algorithm>

#include "base/division.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/partition/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

enum class Stage : uint8_t {
  kBefore,   // It needs no work on samples.
  kSamples,  // Work on each sample by itself, and sums of that over the samples.
  kAfter,    // It needs such a sum whole.
};

// Which instructions can run on a few samples at a time, and the values that enter and leave them.
class Stages {
 public:
  explicit Stages(const Function& function) : function_(function), stages_(function.size()) {
    for (int position = 0; is_valid_ && position < function.size(); ++position) {
      const Instruction& instruction = function[position];
      stages_[position] = Classify(instruction);
      is_valid_ = Fits(instruction, stages_[position]);
    }
    if (is_valid_) FindCrossings();
  }

  bool is_valid() const { return is_valid_ && !outputs_.empty(); }
  Stage operator[](int position) const { return stages_[position]; }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }
  bool HasSamples(ValueId value) const { return BatchAxis(function_.type(value).dims).has_value(); }

 private:
  Stage StageOf(ValueId value) const { return stages_[function_.position(value)]; }
  bool IsSum(ValueId value) const { return StageOf(value) == Stage::kSamples && !HasSamples(value); }

  Stage Classify(const Instruction& instruction) const {
    const auto any_operand = [&](auto test) { return std::ranges::any_of(instruction.operands, test); };
    const bool adds_sums = (instruction.Is(ScalarOp::kAdd) || instruction.Is(Opcode::kTranspose)) &&
                           std::ranges::all_of(instruction.operands, [&](ValueId x) { return IsSum(x); });
    if (adds_sums) return Stage::kSamples;
    if (any_operand([&](ValueId x) { return IsSum(x) || StageOf(x) == Stage::kAfter; })) return Stage::kAfter;
    const bool counts_samples =
        instruction.Is(Opcode::kIota) && instruction.axes()[0] == BatchAxis(function_.type(instruction.result()).dims);
    if (instruction.Is(Opcode::kParameter) || counts_samples) return Stage::kBefore;
    return HasSamples(instruction.result()) || any_operand([&](ValueId x) { return HasSamples(x); }) ? Stage::kSamples
                                                                                                     : Stage::kBefore;
  }

  // Collectives keep their order, since other ranks may not be sliced.
  bool Fits(const Instruction& instruction, Stage stage) const {
    if (HasBody(instruction.opcode) || std::ranges::any_of(function_.type(instruction.result()).dims, IsBlock))
      return false;
    if (stage == Stage::kAfter) {
      return !HasSamples(instruction.result()) &&
             std::ranges::none_of(instruction.operands, [&](ValueId x) { return HasSamples(x); });
    }
    const auto* reduce = instruction.attributes.Find<ReduceAttr>();
    const bool is_other_reduction = stage == Stage::kSamples && reduce != nullptr && reduce->kind != Reduction::kSum &&
                                    !HasSamples(instruction.result());
    return !is_other_reduction && !IsCollective(instruction.opcode) &&
           (stage == Stage::kBefore || !ChangesLayout(instruction.opcode));
  }

  void FindCrossings() {
    const Users users = UsersOf(function_);
    for (ValueId value = 0; value < function_.value_count(); ++value) {
      const bool is_inside = StageOf(value) == Stage::kSamples;
      const auto crosses = [&](int user) {
        return (user < function_.size() && stages_[user] == Stage::kSamples) != is_inside;
      };
      if (std::ranges::any_of(users[value], crosses)) (is_inside ? outputs_ : inputs_).push_back(value);
    }
  }

  const Function& function_;
  std::vector<Stage> stages_;
  bool is_valid_ = true;
  std::vector<ValueId> inputs_, outputs_;
};

// `count` slices of `rows` samples each. Fewer than `count` samples are left over.
struct Slicing {
  int64_t count = 0, rows = 0;
};

// A slice should be small enough for a core's own cache, yet have far more work on samples than on what each slice
// repeats: reading the weights, and writing its share of their gradients.
std::optional<Slicing> ChooseSlicing(const Function& function, const Stages& stages, int64_t samples, int64_t threads) {
  // The bytes are those of a slice's largest value.
  constexpr int64_t kLeastBytes = 32 << 10, kMostBytes = 256 << 10, kWorkForEachRepeated = 16;
  int64_t widest = 1, of_sample = 1, repeated = 0;
  for (int position = 0; position < function.size(); ++position) {
    const Instruction& instruction = function[position];
    if (stages[position] != Stage::kSamples || IsView(instruction.opcode) || instruction.operands.empty() ||
        !stages.HasSamples(instruction.result()))
      continue;
    widest = std::max(widest, function.type(instruction.result()).bytes());
    of_sample += function.type(instruction.result()).bytes();
  }
  for (const ValueId value : Joined(stages.inputs(), stages.outputs()))
    repeated += stages.HasSamples(value) ? 0 : function.type(value).bytes();
  const int64_t least = std::max<int64_t>(1, DivideUp(repeated, DivideUp(of_sample, kWorkForEachRepeated)));
  const int64_t fewest_slices = std::max<int64_t>(2, threads);
  const int64_t wanted =
      std::max(least, std::clamp(samples / fewest_slices, kLeastBytes / widest, kMostBytes / widest));
  if (samples / wanted < fewest_slices) return std::nullopt;

  // Threads that finish early idle, and so do all but one while the rest is done.
  const auto cost = [&](int64_t count) {
    const int64_t rows = samples / count, left = samples % count;
    const auto misfit = static_cast<double>(std::max(rows, wanted)) / static_cast<double>(std::min(rows, wanted));
    return static_cast<double>(DivideUp(count, threads) * rows + (left > 0 ? std::max(left, wanted / 2) : 0)) *
           (1 + (misfit - 1) / 20);
  };
  int64_t best = samples / wanted;
  for (int64_t count = std::max<int64_t>(2, samples / wanted / 2);
       count <= std::min(2 * samples / wanted, samples / least); ++count) {
    if (cost(count) < cost(best)) best = count;
  }
  return Slicing{best, samples / best};
}

class Slicer {
 public:
  Slicer(const Function& function, const Stages& stages, const Mesh& mesh, int64_t batch_size)
      : function_(function), stages_(stages), mesh_(mesh), batch_size_(batch_size), outer_(function, builder_) {}

  Function Run(Slicing slicing) {
    Specialize(Stage::kBefore, outer_, mesh_, batch_size_);
    const int64_t sliced = slicing.count * slicing.rows, samples = mesh_.ShareOf(batch_size_);
    Values results = RunSlices(slicing);
    if (sliced < samples) {
      const Values rest = RunOnSamples(builder_, samples - sliced, [&](ValueId input) {
        return stages_.HasSamples(input) ? Slice(outer_[input], AxisOf(input), sliced, samples) : outer_[input];
      });
      for (size_t i = 0; i < rest.size(); ++i) {
        const ValueId output = stages_.outputs()[i];
        results[i] =
            stages_.HasSamples(output) ? Concatenate({results[i], rest[i]}, AxisOf(output)) : results[i] + rest[i];
      }
    }
    for (size_t i = 0; i < results.size(); ++i) outer_[stages_.outputs()[i]] = results[i];
    Specialize(Stage::kAfter, outer_, mesh_, batch_size_);
    return builder_.Finish(outer_.Results());
  }

 private:
  int AxisOf(ValueId value) const { return *BatchAxis(function_.type(value).dims); }

  void Specialize(Stage stage, Rewriter& rewriter, const Mesh& mesh, int64_t batch_size) const {
    for (int position = 0; position < function_.size(); ++position) {
      if (stages_[position] != stage) continue;
      rewriter.target().set_origin(function_[position].origin);
      rewriter.Map(function_[position], SpecializeInstruction(function_[position], rewriter, mesh, batch_size));
    }
    rewriter.target().set_origin(kNoOrigin);
  }

  Values RunOnSamples(Builder& builder, int64_t rows, absl::FunctionRef<Value(ValueId)> input_of) const {
    Rewriter inner(function_, builder);
    for (const ValueId input : stages_.inputs()) inner[input] = input_of(input);
    Specialize(Stage::kSamples, inner, Mesh(), rows);
    Values results;
    for (const ValueId output : stages_.outputs()) results.push_back(inner[output]);
    return results;
  }

  Values RunSlices(Slicing slicing) {
    const auto [count, rows] = slicing;
    ScanBuilder loop(builder_, count, /*reverse=*/false);
    const auto input_of = [&, count = count, rows = rows](ValueId input) {
      if (!stages_.HasSamples(input)) return loop.Invariant(outer_[input]);
      const int axis = AxisOf(input);
      Dims dims = outer_[input].dims();
      dims[axis] = rows;
      dims.insert(dims.begin() + axis, count);
      const Value slices = Reshape(Slice(outer_[input], axis, 0, count * rows), dims);
      return loop.Scanned(Transpose(slices, AxisFirst(axis, slices.rank())));
    };
    Values results = loop.Finish({}, RunOnSamples(loop.body(), rows, input_of));
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId output = stages_.outputs()[i];
      if (!stages_.HasSamples(output)) {
        results[i] = Sum(results[i], {0});
        continue;
      }
      Dims dims = function_.type(output).dims;
      dims[AxisOf(output)] = count * rows;
      results[i] =
          Reshape(Transpose(results[i], InversePermutation(AxisFirst(AxisOf(output), results[i].rank()))), dims);
    }
    return results;
  }

  const Function& function_;
  const Stages& stages_;
  const Mesh& mesh_;
  int64_t batch_size_;
  Builder builder_;
  Rewriter outer_;
};

}  // namespace

std::optional<Function> SpecializeInSlices(const Function& function, const Mesh& mesh, int64_t batch_size,
                                           int threads) {
  const Stages stages(function);
  if (!stages.is_valid()) return std::nullopt;
  const std::optional<Slicing> slicing = ChooseSlicing(function, stages, mesh.ShareOf(batch_size), threads);
  if (!slicing) return std::nullopt;
  return Slicer(function, stages, mesh, batch_size).Run(*slicing);
}

}  // namespace weft::compiler
