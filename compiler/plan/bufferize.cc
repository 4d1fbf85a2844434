#include "compiler/plan/bufferize.h"

#include <algorithm>

#include "proto/check.h"

namespace weft::compiler {
namespace {

using namespace ir;

// A view, and the tasks that fill it.
struct Place {
  View view;
  absl::InlinedVector<int, 1> writers{};
};

// Libraries load 16 bytes at a time.
bool SuitsLibrary(const View& view) { return view.IsContiguous() && view.Alignment() >= 16; }

// One slice along axis 0 per iteration.
View StepThrough(const View& stack, const ScanAttr& scan) {
  View slice = stack.Slice(0, scan.reverse ? scan.length - 1 : 0, 1).Transpose(AxisRange(1, stack.rank()));
  slice.motion.stride = scan.reverse ? -stack.strides[0] : stack.strides[0];
  return slice;
}

// Room for cuBLASLt to split the inner dimension, or for cuDNN to transform its operands.
int64_t WorkspaceBytes(const Call& call) {
  constexpr int64_t kMiB = 1 << 20, kFactor = 8;
  const auto bytes = [](const View& view) { return view.size() * SizeOf(view.dtype); };
  if (call.opcode == Opcode::kDot) return std::clamp(kFactor * bytes(call.results[0]), kMiB, 32 * kMiB);
  return std::clamp(kFactor * (bytes(call.operands[0]) + bytes(call.operands[1]) + bytes(call.results[0])), kMiB,
                    512 * kMiB);
}

// Bufferizes one function: the program, or the body of a scan.
class Bufferizer {
 public:
  Bufferizer(const Function& function, const Target& target, std::vector<Buffer>& buffers)
      : function_(function),
        target_(target),
        buffers_(buffers),
        places_(function.value_count()),
        wishes_(function.value_count()) {}

  // If `may_overlap`, results can overwrite parameters, so they are written only once all readers are done.
  std::vector<Task> Run(const std::vector<View>& parameters, const std::vector<View>& results, bool may_overlap) {
    for (size_t i = 0; i < parameters.size(); ++i) places_[function_.parameters()[i]].view = parameters[i];
    for (size_t i = 0; !may_overlap && i < results.size(); ++i) wishes_[function_.results()[i]] = results[i];
    for (int position = function_.size() - 1; position >= 0; --position) PassWishUp(function_[position]);
    for (const Instruction& instruction : function_.instructions()) {
      origin_ = instruction.origin;
      Translate(instruction);
    }
    origin_ = kNoOrigin;
    WriteResults(results);
    return std::move(tasks_);
  }

 private:
  View NewBuffer(const Type& type) {
    buffers_.push_back({.type = type});
    return View::RowMajor(static_cast<int>(buffers_.size()) - 1, type);
  }

  // Where a consumer would like the value to be, or else a new buffer.
  View Home(ValueId value) { return wishes_[value] ? *wishes_[value] : NewBuffer(function_.type(value)); }

  std::vector<View> PiecesOf(const View& whole, int axis, std::span<const ValueId> pieces) const {
    std::vector<View> slices;
    int64_t begin = 0;
    for (const ValueId piece : pieces) {
      slices.push_back(whole.Slice(axis, begin, function_.type(piece).dims[axis]));
      begin += slices.back().dims[axis];
    }
    return slices;
  }

  void PassWishUp(const Instruction& instruction) {
    const auto wish = [&](ValueId value, const std::optional<View>& view) {
      if (!wishes_[value]) wishes_[value] = view;
    };
    if (instruction.Is(Opcode::kConcatenate)) {
      const View whole = *(wishes_[instruction.result()] = Home(instruction.result()));
      const std::vector<View> slices = PiecesOf(whole, instruction.axes()[0], instruction.operands);
      for (size_t i = 0; i < slices.size(); ++i) wish(instruction.operands[i], slices[i]);
    } else if (IsView(instruction.opcode) && wishes_[instruction.result()]) {
      const View& view = *wishes_[instruction.result()];
      const ValueId operand = instruction.operands[0];
      if (instruction.Is(Opcode::kReshape)) wish(operand, view.Reshape(function_.type(operand).dims));
      if (instruction.Is(Opcode::kTranspose)) wish(operand, view.Transpose(InversePermutation(instruction.axes())));
    }
  }

  int AddTask(Opcode opcode, Attributes attributes, const std::vector<Place>& operands, std::vector<View> results) {
    const auto index = static_cast<int>(tasks_.size());
    Task task = {.call = {opcode, std::move(attributes), {}, std::move(results)}, .origin = origin_};
    for (int i = 0; i < std::ssize(operands); ++i) {
      const View& view = task.call.operands.emplace_back(operands[i].view);
      for (const int writer : operands[i].writers) task.dependences.push_back({writer, i});
      if (IsVariable(view)) readers_[view.buffer].push_back({index, i, /*is_overwrite=*/true});
    }
    if (target_.backend == Backend::kCuda && opcode >= Opcode::kDot && opcode <= Opcode::kConvolutionToKernel) {
      task.call.workspace = NewBuffer({DType::kBool, {WorkspaceBytes(task.call)}}).buffer;
    }
    tasks_.push_back(std::move(task));
    return index;
  }

  bool IsVariable(const View& view) const {
    return view.InMemory() && buffers_[view.buffer].kind == Buffer::Kind::kVariable;
  }

  // Copies only if it is not there yet.
  Place MoveTo(const Place& from, const View& to) {
    if (to.size() == 0) return {to};
    if (from.view == to) return from;
    return {to, {AddTask(Opcode::kElementwise, ScalarAttr{ScalarOp::kCast}, {from}, {to})}};
  }

  Place RowMajorCopy(const Place& place) { return MoveTo(place, NewBuffer({place.view.dtype, place.view.dims})); }

  Place Contiguous(ValueId value) {
    if (SuitsLibrary(places_[value].view)) return places_[value];
    if (!copies_.contains(value)) copies_.emplace(value, RowMajorCopy(places_[value]));
    return copies_.at(value);
  }

  Place Matrices(ValueId value, const Axes& batch, const Axes& rows, const Axes& columns) {
    const auto fits = [&](const View& view) { return view.AsMatrices(batch, rows, columns).has_value(); };
    Place place = places_[value];
    if (!fits(place.view) && fits(View::RowMajor(0, function_.type(value)))) place = Contiguous(value);
    if (!fits(place.view)) {
      const Axes order = Joined(Joined(batch, rows), columns);
      place = RowMajorCopy({place.view.Transpose(order), place.writers});
      place.view = place.view.Transpose(InversePermutation(order));
    }
    return {*place.view.AsMatrices(batch, rows, columns), place.writers};
  }

  void Translate(const Instruction& instruction) {
    if (instruction.Is(Opcode::kParameter)) return;
    if (instruction.Is(Opcode::kScan)) return TranslateScan(instruction);
    if (instruction.operands.empty()) return TranslateSource(instruction);
    if (IsView(instruction.opcode)) return TranslateView(instruction);
    if (instruction.Is(Opcode::kConcatenate)) return TranslateConcatenation(instruction);
    if (instruction.Is(Opcode::kDot)) return TranslateDot(instruction);
    Check(!IsComposite(instruction.opcode), "a composite was not decomposed");

    const bool takes_strides = instruction.Is(Opcode::kElementwise) || instruction.Is(Opcode::kReduce);
    std::vector<Place> operands;
    std::vector<View> results;
    for (const ValueId operand : instruction.operands)
      operands.push_back(takes_strides ? places_[operand] : Contiguous(operand));
    for (int i = 0; i < instruction.result_count; ++i) {
      const View home = Home(instruction.result(i));
      results.push_back(takes_strides || SuitsLibrary(home) ? home : NewBuffer({home.dtype, home.dims}));
    }
    const int task = AddTask(instruction.opcode, instruction.attributes, operands, results);
    for (int i = 0; i < instruction.result_count; ++i) places_[instruction.result(i)] = {results[i], {task}};
  }

  void TranslateSource(const Instruction& instruction) {
    const Type& type = function_.type(instruction.result());
    View& view = places_[instruction.result()].view;
    view = {.dtype = type.dtype, .dims = type.dims, .strides = Dims(type.dims.size())};
    if (instruction.Is(Opcode::kIota)) {
      view.source = View::Source::kPosition;
      view.strides[instruction.axes()[0]] = type.dims[instruction.axes()[0]] == 1 ? 0 : 1;
    } else if (const std::optional<double> splat = function_.splat(instruction.result())) {
      view.source = View::Source::kConstant;
      view.constant = *splat;
    } else {
      view = NewBuffer(type);
      buffers_.back().kind = Buffer::Kind::kTable;
      buffers_.back().values = instruction.attr<ConstantAttr>().values;
    }
  }

  void TranslateView(const Instruction& instruction) {
    Place place = places_[instruction.operands[0]];
    const Dims& dims = function_.type(instruction.result()).dims;
    if (instruction.Is(Opcode::kSplit)) {
      const auto& [axis, sizes] = instruction.attr<SplitAttr>();
      // Every piece waits for every writer of the whole, which would be quadratic; a copy has only one.
      constexpr size_t kMostDependences = 4096;
      if (place.writers.size() > 1 && place.writers.size() * sizes.size() > kMostDependences)
        place = RowMajorCopy(place);
      int64_t begin = 0;
      for (int i = 0; i < instruction.result_count; begin += sizes[i++]) {
        places_[instruction.result(i)] = {place.view.Slice(axis, begin, sizes[i]), place.writers};
      }
      return;
    }
    if (instruction.Is(Opcode::kReshape)) {
      if (!place.view.Reshape(dims)) place = Contiguous(instruction.operands[0]);
      place.view = *place.view.Reshape(dims);
    } else {
      place.view = instruction.Is(Opcode::kBroadcast) ? place.view.Broadcast(dims, instruction.axes())
                                                      : place.view.Transpose(instruction.axes());
    }
    places_[instruction.result()] = place;
  }

  void TranslateConcatenation(const Instruction& instruction) {
    Place whole = {Home(instruction.result())};
    const std::vector<View> slices = PiecesOf(whole.view, instruction.axes()[0], instruction.operands);
    for (size_t i = 0; i < slices.size(); ++i) {
      whole.writers = Joined(std::move(whole.writers), MoveTo(places_[instruction.operands[i]], slices[i]).writers);
    }
    places_[instruction.result()] = whole;
  }

  void TranslateDot(const Instruction& instruction) {
    const auto& dot = instruction.attr<DotAttr>();
    const ValueId lhs = instruction.operands[0], rhs = instruction.operands[1];
    const Axes lhs_free = dot.LhsFree(function_.type(lhs).rank());
    std::vector<Place> operands = {
        Matrices(lhs, dot.lhs_batch, lhs_free, dot.lhs_contracted),
        Matrices(rhs, dot.rhs_batch, dot.rhs_contracted, dot.RhsFree(function_.type(rhs).rank()))};
    const auto first = static_cast<int>(dot.lhs_batch.size()), middle = first + static_cast<int>(lhs_free.size());
    const auto as_rows = [&](const View& view) {
      std::optional<View> matrices =
          view.AsMatrices(AxisRange(0, first), AxisRange(first, middle), AxisRange(middle, view.rank()));
      return matrices && matrices->strides[2] == 1 && matrices->strides[0] != 0 ? matrices : std::nullopt;
    };
    if (instruction.operands.size() > 2) {
      const ValueId addend = instruction.operands[2];
      const Place place = as_rows(places_[addend].view) ? places_[addend] : Contiguous(addend);
      operands.push_back({*as_rows(place.view), place.writers});
    }
    View result = Home(instruction.result());
    if (!as_rows(result)) result = NewBuffer(function_.type(instruction.result()));
    places_[instruction.result()] = {result, {AddTask(Opcode::kDot, NoAttr{}, operands, {*as_rows(result)})}};
  }

  // A carry alternates between two slots, so a step never overwrites what it reads.
  void TranslateScan(const Instruction& instruction) {
    const auto& scan = instruction.attr<ScanAttr>();
    std::vector<Place> operands;
    std::vector<View> parameters, body_results, results;
    for (int i = 0; i < std::ssize(instruction.operands); ++i) {
      Place place = places_[instruction.operands[i]];
      View inside = place.view;
      if (i < scan.carried) {
        constexpr int64_t kSlotElements = 64;  // Keeps both slots aligned.
        const Type& type = function_.type(instruction.operands[i]);
        const int64_t slot = (ElementCount(type.dims) + kSlotElements - 1) / kSlotElements * kSlotElements;
        inside = View::RowMajor(NewBuffer({type.dtype, {2, slot}}).buffer, type);
        place = MoveTo(place, inside);
        results.emplace_back(inside).offset = scan.length % 2 * slot;
        inside.motion = {.stride = slot, .period = 2};
        body_results.emplace_back(inside).motion.phase = 1;
      } else if (scan.IsScanned(i)) {
        if (place.view.source == View::Source::kPosition) place = Contiguous(instruction.operands[i]);
        inside = StepThrough(place.view, scan);
      }
      operands.push_back(place);
      parameters.push_back(inside);
    }
    for (int i = scan.carried; i < instruction.result_count; ++i) {
      results.push_back(Home(instruction.result(i)));
      body_results.push_back(StepThrough(results.back(), scan));
    }
    const int task = AddTask(Opcode::kScan, scan, operands, results);
    tasks_[task].body = Bufferizer(*scan.body, target_, buffers_).Run(parameters, body_results, /*may_overlap=*/false);
    for (int i = 0; i < instruction.result_count; ++i) places_[instruction.result(i)] = {results[i], {task}};
  }

  void WriteResults(const std::vector<View>& results) {
    std::vector<Place> sources;
    for (size_t i = 0; i < results.size(); ++i) {
      const Place& place = places_[function_.results()[i]];
      // One variable's old value, on its way to another, must be read before any is written.
      sources.push_back(
          IsVariable(place.view) && IsVariable(results[i]) && place.view != results[i] ? RowMajorCopy(place) : place);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      for (const int writer : MoveTo(sources[i], results[i]).writers) {
        tasks_[writer].escapes = true;
        if (!IsVariable(results[i])) continue;
        tasks_[writer].dependences = Joined(std::move(tasks_[writer].dependences), readers_[results[i].buffer]);
      }
    }
  }

  const Function& function_;
  const Target& target_;
  std::vector<Buffer>& buffers_;
  std::vector<Task> tasks_;
  std::vector<Place> places_;
  std::vector<std::optional<View>> wishes_;
  absl::flat_hash_map<ValueId, Place> copies_;
  absl::flat_hash_map<int /*buffer*/, std::vector<Dependence>> readers_;
  int origin_ = kNoOrigin;
};

}  // namespace

std::vector<Task> Bufferize(const Program& program, const Target& target, std::vector<Buffer>& buffers) {
  absl::flat_hash_map<std::string, int> buffer_by_name;
  const auto views_of = [&](const std::vector<Variable>& variables) {
    std::vector<View> views;
    for (const auto& [name, type, is_partial_sum] : variables) {
      const auto [entry, is_new] = buffer_by_name.try_emplace(name, buffers.size());
      if (is_new) buffers.push_back({.kind = Buffer::Kind::kVariable, .type = type, .name = name});
      views.push_back(View::RowMajor(entry->second, type));
    }
    return views;
  };
  const std::vector<View> parameters = views_of(program.ConcreteReads());
  const std::vector<View> results = views_of(program.ConcreteWrites());
  return Bufferizer(program.function, target, buffers).Run(parameters, results, /*may_overlap=*/true);
}

}  // namespace weft::compiler
