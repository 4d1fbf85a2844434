#include <algorithm>
#include <tuple>

#include "compiler/ir/collectives.h"
#include "compiler/ir/rewriter.h"
#include "compiler/partition/axis_labels.h"
#include "compiler/partition/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

constexpr int kNone = AxisLabels::kNone;

// How a rank holds a value. The default is that of data parallelism.
struct Form {
  int axis = kWhole;  // The axis along which it is sharded.
  // Whether it has every rank's samples, in rank order, instead of its own. A sharded value always does.
  bool has_all_samples = false;

  bool operator==(const Form&) const = default;
};

constexpr Form kGathered = {kWhole, true};

Form FormOf(const Variable& variable) { return {variable.layout.IsSharded() ? variable.layout.axis : kWhole}; }

// Decides, for each instruction, which of its labels the ranks cut into blocks, and whether it takes all samples.
class ShardingChoices {
 public:
  explicit ShardingChoices(const Program& program)
      : function_(program.function), values_(function_.value_count()), steps_(function_.size()) {
    std::vector<bool> varying_parameters;
    for (size_t i = 0; i < program.reads.size(); ++i) {
      varying_parameters.push_back(program.reads[i].layout.data == Distribution::kVarying);
      values_[function_.parameters()[i]].axis = FormOf(program.reads[i]).axis;
    }
    const std::vector<bool> varies = FindVarying(function_, varying_parameters);
    // A rank's own value goes with that rank's own samples.
    const auto is_own = [&](ValueId value) -> bool { return varies[value]; };
    for (int position = 0; position < function_.size(); ++position) {
      if (std::ranges::none_of(function_[position].operands, is_own))
        steps_[position].labels = LabelAxes(function_, function_[position]);
    }
    for (int position = function_.size() - 1; position >= 0; --position) PropagatePreferredAxis(position);
    for (int position = 0; position < function_.size(); ++position) ChooseLabel(position);
    for (int position = function_.size() - 1; position >= 0; --position) PassNeedForSamplesUp(position);
  }

  struct OfValue {
    int axis = kWhole;
    int preferred_axis = kWhole;  // It leads to the gradient of a layer's blocks, which lie along this axis.
    // If not 0, it comes by so many steps from inputs and broadcasts, and is made anew in each form that is needed.
    int free_depth = 0;
    bool meets_blocks = false;
  };
  struct OfStep {
    std::optional<AxisLabels> labels;
    int label = kNone;
  };

  const OfValue& operator[](ValueId value) const { return values_[value]; }
  const OfStep& At(int position) const { return steps_[position]; }

 private:
  bool HasBatch(ValueId value) const { return BatchAxis(function_.type(value).dims).has_value(); }
  static bool IsLight(const Instruction& step) { return step.Is(Opcode::kElementwise) || IsView(step.opcode); }

  void PropagatePreferredAxis(int position) {
    const Instruction& instruction = function_[position];
    if (const auto* shard = instruction.attributes.Find<ShardAttr>()) {
      if (shard->axis == shard->gradient_axis) values_[instruction.operands[0]].preferred_axis = shard->axis;
      return;
    }
    const std::optional<AxisLabels>& labels = steps_[position].labels;
    if (!labels || !IsLight(instruction) || values_[instruction.result()].preferred_axis == kWhole) return;
    const int label = labels->results[values_[instruction.result()].preferred_axis];
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      int& preferred_axis = values_[instruction.operands[i]].preferred_axis;
      if (preferred_axis == kWhole) preferred_axis = AxisWith(labels->operands[i], label);
    }
  }

  // The sharded label of the first sharded operand. A product follows only its weights or their gradient.
  int LabelFor(const Instruction& instruction, const AxisLabels& labels) const {
    const bool is_product = instruction.Is(Opcode::kDot);
    if (const int preferred_axis = values_[instruction.result()].preferred_axis; is_product && preferred_axis != kWhole)
      return labels.results[preferred_axis];
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const ValueId operand = instruction.operands[i];
      if (values_[operand].axis != kWhole && !(is_product && HasBatch(operand)))
        return labels.operands[i][values_[operand].axis];
    }
    return kNone;
  }

  void ChooseLabel(int position) {
    const Instruction& instruction = function_[position];
    if (instruction.Is(Opcode::kShard)) values_[instruction.result()].axis = instruction.attr<ShardAttr>().axis;
    auto& [labels, label] = steps_[position];
    if (!labels) return;
    label = LabelFor(instruction, *labels);
    if (label == kNone) {
      values_[instruction.result()].free_depth = FreeDepth(instruction);
      return;
    }
    // A sum over samples that is not for a layer's blocks, such as a replicated bias's gradient, is gathered at once.
    const bool leaves_samples = !HasBatch(instruction.result()) && HasBatch(instruction.operands[0]);
    if (leaves_samples && values_[instruction.result()].preferred_axis == kWhole) return;
    for (int i = 0; i < instruction.result_count; ++i)
      values_[instruction.result(i)].axis = AxisWith(labels->results, label);
  }

  int FreeDepth(const Instruction& instruction) const {
    constexpr int kDeepest = 32;  // Bounds the recursion.
    if (instruction.result_count > 1 || !(instruction.operands.empty() || IsLight(instruction))) return 0;
    int depth = 0;
    for (const ValueId operand : instruction.operands) {
      // This way an input, such as one-hot labels, is sent once, not once for each value computed from it.
      const bool is_input = function_.definition(operand).Is(Opcode::kParameter) && HasBatch(operand);
      if (values_[operand].free_depth == 0 && !is_input && !instruction.Is(Opcode::kBroadcast)) return 0;
      depth = std::max(depth, values_[operand].free_depth);
    }
    return depth < kDeepest ? depth + 1 : 0;
  }

  void PassNeedForSamplesUp(int position) {
    const Instruction& instruction = function_[position];
    const bool passes_on =
        steps_[position].labels && IsLight(instruction) && values_[instruction.result()].meets_blocks;
    if (steps_[position].label == kNone && !passes_on) return;
    for (const ValueId operand : instruction.operands) values_[operand].meets_blocks = true;
  }

  const Function& function_;
  std::vector<OfValue> values_;
  std::vector<OfStep> steps_;
};

// Writes the function anew, with a change of form wherever an operand has another than its user needs.
class ShardingWriter {
 public:
  ShardingWriter(const Program& program, const Mesh& mesh, int64_t batch_size)
      : program_(program),
        function_(program.function),
        mesh_(mesh),
        batch_size_(batch_size),
        choices_(program),
        own_(function_.value_count()) {}

  Function Write() {
    for (int position = 0; position < function_.size(); ++position) {
      builder_.set_origin(function_[position].origin);
      Translate(position);
    }
    builder_.set_origin(kNoOrigin);
    Values results;
    for (size_t i = 0; i < program_.writes.size(); ++i)
      results.push_back(In(FormOf(program_.writes[i]), function_.results()[i]));
    return builder_.Finish(results);
  }

 private:
  struct Held {
    Value value;
    Form form;
  };

  std::optional<int> BatchAxisOf(ValueId value) const { return BatchAxis(function_.type(value).dims); }

  Form Normalized(Form form, ValueId value) const {
    return {form.axis, BatchAxisOf(value) && (form.has_all_samples || form.axis != kWhole)};
  }

  Type TypeIn(Form form, ValueId value) const {
    Type type = function_.type(value);
    if (form.axis != kWhole) type.dims[form.axis] = BlockOf(type.dims[form.axis]);
    if (Normalized(form, value).has_all_samples) type.dims[*BatchAxisOf(value)] = batch_size_;
    return type;
  }

  void Translate(int position) {
    const Instruction& instruction = function_[position];
    if (instruction.result_count > 0 && choices_[instruction.result()].free_depth > 0) return;
    if (instruction.Is(Opcode::kParameter) || instruction.Is(Opcode::kShard)) {
      const Form form = {choices_[instruction.result()].axis};
      own_[instruction.result()] = {instruction.Is(Opcode::kShard)
                                        ? In(form, instruction.operands[0])
                                        : builder_.Parameter(TypeIn(form, instruction.result())),
                                    form};
      return;
    }
    const auto& [labels, label] = choices_.At(position);
    const bool has_all_samples = label != kNone || StaysGathered(position);
    const Values results = Emit(position, label, has_all_samples);
    for (int i = 0; i < instruction.result_count; ++i) {
      const ValueId result = instruction.result(i);
      const Form form = {labels ? AxisWith(labels->results, label) : kWhole, has_all_samples};
      own_[result] = {results[i], Normalized(form, result)};
      if (form.axis != choices_[result].axis) own_[result] = {In({}, result), {}};
    }
  }

  // A row's statistic that is on its way back to the blocks, as in a softmax, need not go to the row's own rank.
  bool StaysGathered(int position) const {
    const Instruction& instruction = function_[position];
    if (!choices_.At(position).labels || !choices_[instruction.result()].meets_blocks ||
        !(instruction.Is(Opcode::kElementwise) || IsView(instruction.opcode)))
      return false;
    return std::ranges::all_of(instruction.operands, [&](ValueId operand) {
      return choices_[operand].free_depth > 0 || own_[operand].form == kGathered;
    });
  }

  Values Emit(int position, int label, bool has_all_samples) {
    const Instruction& instruction = function_[position];
    const std::optional<AxisLabels>& labels = choices_.At(position).labels;
    Values operands;
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const int axis = labels ? AxisWith(labels->operands[i], label) : kWhole;
      operands.push_back(In({axis, has_all_samples}, instruction.operands[i]));
    }
    if (label == kNone && !has_all_samples) return builder_.EmitLike(function_, instruction, operands);
    const Type type = TypeIn({AxisWith(labels->results, label), has_all_samples}, instruction.result());
    if (instruction.Is(Opcode::kIota)) return {Positions(type, instruction)};
    return builder_.Emit(instruction.opcode, operands, instruction.attributes, type);
  }

  // Along one axis only, so that adding a block's start to them is little work.
  Value Positions(const Type& type, const Instruction& iota) {
    const int axis = iota.axes()[0];
    const Type line = {type.dtype, {type.dims[axis]}};
    if (axis != BatchAxisOf(iota.result())) return Broadcast(Iota(builder_, line, 0), type.dims, {axis});
    std::vector<double> positions;
    for (int rank = 0; rank < mesh_.ranks; ++rank) {
      for (int64_t sample = rank; sample < batch_size_; sample += mesh_.ranks)
        positions.push_back(static_cast<double>(sample));
    }
    return Broadcast(Table(builder_, line, std::move(positions)), type.dims, {axis});
  }

  Value In(Form form, ValueId value) {
    form = Normalized(form, value);
    if (own_[value].value && own_[value].form == form) return own_[value].value;
    const std::tuple key = {value, form.axis, form.has_all_samples};
    if (const auto known = converted_.find(key); known != converted_.end()) return known->second;
    const Value converted = Convert(value, form);
    return converted_[key] = converted;
  }

  Value Convert(ValueId value, Form form) {
    if (choices_[value].free_depth > 0) {
      const int position = function_.position(value);
      const int label = form.axis == kWhole ? kNone : choices_.At(position).labels->results[form.axis];
      if (form.axis == kWhole || label != kNone) return Remake(position, label, form.has_all_samples);
    } else if (form == Normalized(kGathered, value)) {
      const Value part = own_[value].value;
      const int axis = *ShardedAxis(part.dims());
      const int64_t length = part.dims()[axis] == kBatch ? batch_size_ : WholeOf(part.dims()[axis]);
      const Axes order = AxisFirst(axis, part.rank());
      return Transpose(AllGather(Transpose(part, order), length), InversePermutation(order));
    } else if (ShardedAxis(own_[value].value.dims()) &&
               !converted_.contains({value, kWhole, BatchAxisOf(value).has_value()})) {
      return AllToAll(own_[value].value, TypeIn(form, value).dims);
    }
    const Value whole = In(kGathered, value);
    return form.axis == kWhole ? OwnPart(whole, *BatchAxisOf(value), kBatch)
                               : OwnPart(whole, form.axis, BlockOf(whole.dims()[form.axis]));
  }

  Value Remake(int position, int label, bool has_all_samples) {
    const int origin = builder_.origin();
    builder_.set_origin(function_[position].origin);
    const Value value = Emit(position, label, has_all_samples)[0];
    builder_.set_origin(origin);
    return value;
  }

  const Program& program_;
  const Function& function_;
  const Mesh& mesh_;
  int64_t batch_size_;
  ShardingChoices choices_;
  Builder builder_;
  std::vector<Held> own_;  // Absent for a free value.
  absl::flat_hash_map<std::tuple<ValueId, int, bool>, Value> converted_;
};

}  // namespace

Function PropagateShards(const Program& program, const Mesh& mesh, int64_t batch_size) {
  const auto is_sharded = [](const Variable& variable) { return variable.layout.IsSharded(); };
  if (mesh.ranks == 1 ||
      (std::ranges::none_of(program.reads, is_sharded) && std::ranges::none_of(program.writes, is_sharded)))
    return program.function;
  return ShardingWriter(program, mesh, batch_size).Write();
}

}  // namespace weft::compiler
