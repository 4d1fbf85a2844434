#include <algorithm>

#include "base/check.h"
#include "base/division.h"
#include "compiler/plan/indexing.h"
#include "compiler/plan/layouts.h"
#include "compiler/plan/passes.h"
#include "compiler/simplify/gpu_strategy.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// A view, and the tasks that fill it.
struct Place {
  View view;
  absl::InlinedVector<int, 1> writers{};
};

// Libraries load 16 bytes at a time.
bool SuitsLibrary(const View& view, bool channels_last) {
  return view.IsDense(AxisOrder(view.rank(), channels_last)) && view.Alignment() >= 16;
}

bool SuitsAttention(const View& view) {
  const auto repeats = [&](int axis) { return view.dims[axis] > 1 && view.strides[axis] == 0; };
  return view.HasVectors(3, 16 / SizeOf(view.dtype)) && std::ranges::none_of(AxisRange(0, 3), repeats);
}

// Some axes in the order of a loop, less those of size 1.
Axes LoopAxes(const Dims& dims, Axes axes) {
  EraseIf(axes, [&](int axis) { return dims[axis] == 1; });
  return axes;
}

// Gives an element-wise operation or a reduction the axes of its loop, so that tasks fuse whatever their layout.
void PutInLoopOrder(Call& call, bool channels_last) {
  const Dims dims = call.operands[0].dims;
  if (!channels_last && std::ranges::count(dims, 1) == 0) return;
  const Axes loop = LoopAxes(dims, AxisOrder(static_cast<int>(dims.size()), channels_last));
  for (View& operand : call.operands) operand = operand.Transpose(loop);
  Axes of_result = loop;
  if (call.opcode == Opcode::kReduce) {
    ReduceAttr reduce = call.attributes.As<ReduceAttr>();
    const Axes kept = OtherAxes(std::exchange(reduce.axes, {}), static_cast<int>(dims.size()));
    of_result.clear();
    for (int i = 0; i < std::ssize(loop); ++i) {
      const auto* found = std::ranges::find(kept, loop[i]);
      found == kept.end() ? reduce.axes.push_back(i) : of_result.push_back(static_cast<int>(found - kept.begin()));
    }
    if (reduce.axes.empty()) call.opcode = Opcode::kElementwise;
    call.attributes = reduce.axes.empty() ? Attributes(ScalarAttr{ScalarOp::kCast}) : reduce;
  }
  call.results[0] = call.results[0].Transpose(of_result);
}

// One slice along axis 0 per iteration.
View StepThrough(const View& stack, const ScanAttr& scan) {
  View slice = stack.Slice(0, scan.reverse ? scan.length - 1 : 0, 1).Transpose(AxisRange(1, stack.rank()));
  slice.motion.stride = scan.reverse ? -stack.strides[0] : stack.strides[0];
  return slice;
}

// What the guarded writes of a program share. The alarm has two buffers at one address, one to read and one to write,
// so that no step waits for another because of it.
struct Guard {
  std::vector<bool> of_result{};
  size_t mark = 0;  // Among the results.
  View state{}, place{};
};

// Bufferizes one function: the program, or the body of a scan.
class Bufferizer {
 public:
  Bufferizer(const Function& function, const Target& target, std::vector<Buffer>& buffers, bool in_loop)
      : function_(function),
        target_(target),
        buffers_(buffers),
        in_loop_(in_loop),
        is_channels_last_(FindChannelsLast(function, target)),
        is_activation_(target.precision == Precision::kBf16 && !in_loop ? FindActivations(function)
                                                                        : std::vector<bool>(function.value_count())),
        places_(function.value_count()),
        destinations_(function.value_count()) {}

  // A program's results can overwrite its parameters, so they are written only once all readers are done.
  std::vector<Task> Run(const std::vector<View>& parameters, const std::vector<View>& results,
                        const Guard& guard = {}) {
    tasks_.reserve(function_.size() + results.size());
    for (size_t i = 0; i < parameters.size(); ++i) places_[function_.parameters()[i]].view = parameters[i];
    for (size_t i = 0; in_loop_ && i < results.size(); ++i)
      destinations_[function_.results()[i]] = std::make_unique<View>(results[i]);
    for (int position = function_.size() - 1; position >= 0; --position) PropagateDestination(function_[position]);
    for (const Instruction& instruction : function_.instructions()) {
      origin_ = instruction.origin;
      Translate(instruction);
    }
    origin_ = kNoOrigin;
    WriteResults(results, guard);
    return std::move(tasks_);
  }

 private:
  View NewBuffer(const Type& type, bool channels_last = false) {
    return compiler::NewBuffer(buffers_, type, channels_last);
  }

  // Where a consumer would like the value to be, or else a new buffer.
  View Home(ValueId value) {
    return destinations_[value] ? *destinations_[value] : NewBuffer(function_.type(value), is_channels_last_[value]);
  }

  std::vector<View> PiecesOf(const View& whole, int axis, std::span<const ValueId> pieces) const {
    std::vector<View> slices;
    int64_t begin = 0;
    for (const ValueId piece : pieces) {
      slices.push_back(whole.Slice(axis, begin, function_.type(piece).dims[axis]));
      begin += slices.back().dims[axis];
    }
    return slices;
  }

  void PropagateDestination(const Instruction& instruction) {
    const auto prefer = [&](ValueId value, const std::optional<View>& view) {
      if (!destinations_[value] && view) destinations_[value] = std::make_unique<View>(*view);
    };
    if (instruction.Is(Opcode::kConcatenate)) {
      const View whole = Home(instruction.result());
      prefer(instruction.result(), whole);
      const std::vector<View> slices = PiecesOf(whole, instruction.axes()[0], instruction.operands);
      for (size_t i = 0; i < slices.size(); ++i) prefer(instruction.operands[i], slices[i]);
    } else if (IsView(instruction.opcode) && destinations_[instruction.result()]) {
      const View& view = *destinations_[instruction.result()];
      const ValueId operand = instruction.operands[0];
      if (instruction.Is(Opcode::kReshape)) prefer(operand, view.Reshape(function_.type(operand).dims));
      if (instruction.Is(Opcode::kTranspose)) prefer(operand, view.Transpose(InversePermutation(instruction.axes())));
    }
  }

  int AddTask(Opcode opcode, Attributes attributes, absl::Span<const Place> operands, std::vector<View> results,
              bool channels_last = false) {
    const auto index = static_cast<int>(tasks_.size());
    Task& task =
        tasks_.emplace_back(Task{.call = {opcode, std::move(attributes), {}, std::move(results)}, .origin = origin_});
    task.call.operands.reserve(operands.size());
    for (int i = 0; i < std::ssize(operands); ++i) {
      const View& view = task.call.operands.emplace_back(operands[i].view);
      for (const int writer : operands[i].writers) task.dependences.push_back({writer, i});
      if (IsVariable(view)) readers_[view.buffer].push_back({index, i, /*is_overwrite=*/true});
    }
    if (task.IsFusible()) {
      PutInLoopOrder(task.call, channels_last);
    } else {
      task.call.channels_last = channels_last;
    }
    return index;
  }

  int AddLibraryCall(Opcode opcode, Attributes attributes, absl::Span<const Place> operands, std::vector<View> results,
                     bool channels_last = false) {
    const int task = AddTask(opcode, std::move(attributes), operands, std::move(results), channels_last);
    if (target_.IsCuda() && (IsProduct(opcode) || opcode == Opcode::kFft || opcode == Opcode::kInverse))
      AddWorkspace(tasks_[task].call, buffers_);
    return task;
  }

  bool IsVariable(const View& view) const {
    return view.InMemory() && buffers_[view.buffer].kind == Buffer::Kind::kVariable;
  }

  // Copies only if it is not there yet.
  Place MoveTo(const Place& from, const View& to, bool channels_last = false) {
    if (to.size() == 0) return {to};
    if (from.view == to) return from;
    return {to, {AddTask(Opcode::kElementwise, ScalarAttr{ScalarOp::kCast}, {from}, {to}, channels_last)}};
  }

  // Piece by piece, so that each copy can join the nest that computes the piece.
  Place MovePieces(const Instruction& concatenation, const View& to, int depth = 0) {
    Place whole = {to};
    const std::vector<View> slices = PiecesOf(to, concatenation.axes()[0], concatenation.operands);
    for (size_t i = 0; i < slices.size(); ++i) {
      whole.writers =
          Joined(std::move(whole.writers), MoveValue(concatenation.operands[i], slices[i], depth + 1).writers);
    }
    return whole;
  }

  Place MoveValue(ValueId value, const View& to, int depth = 0) {
    constexpr int kDeepest = 3;
    const Instruction& source = function_.definition(value);
    if (source.Is(Opcode::kConcatenate) && places_[value].view != to && depth < kDeepest)
      return MovePieces(source, to, depth);
    return MoveTo(places_[value], to, is_channels_last_[value]);
  }

  Place RowMajorCopy(const Place& place) { return MoveTo(place, NewBuffer({place.view.dtype, place.view.dims})); }

  Place Contiguous(ValueId value, bool channels_last = false) {
    const Place& place = places_[value];
    if (SuitsLibrary(place.view, channels_last)) return place;
    const auto [copy, is_new] = copies_.try_emplace({value, channels_last});
    if (is_new) copy->second = MoveTo(place, NewBuffer(function_.type(value), channels_last), channels_last);
    return copy->second;
  }

  bool SuitsProduct(const std::optional<View>& matrices) const {
    if (!matrices || !target_.NeedsDisjointBatches()) return matrices.has_value();
    const auto& [dims, strides] = std::tie(matrices->dims, matrices->strides);
    return strides[0] >= std::max(dims[1] * strides[1], dims[2] * strides[2]);
  }

  Place Matrices(ValueId value, const Axes& batch, const Axes& rows, const Axes& columns) {
    const auto fits = [&](const View& view) { return SuitsProduct(view.AsMatrices(batch, rows, columns)); };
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
    if (instruction.Is(ScalarOp::kMark)) return TranslateMark(instruction);
    if (instruction.Is(Opcode::kDot)) return TranslateDot(instruction);
    if (IsAttention(instruction.opcode)) return TranslateAttention(instruction);
    if (!target_.IsCuda() && ConvolvesChannelsLast(function_, instruction, target_))
      return TranslateCpuConvolution(instruction);
    Check(!IsComposite(instruction.opcode), "a composite was not decomposed");
    if (instruction.Is(Opcode::kConcatenate)) {
      places_[instruction.result()] = MovePieces(instruction, Home(instruction.result()));
    } else if (instruction.Is(Opcode::kElementwise) || instruction.Is(Opcode::kReduce)) {
      TranslateStrided(instruction);
    } else {
      TranslateContiguous(instruction);
    }
  }

  void Define(const Instruction& instruction, const std::vector<View>& results, int task) {
    for (int i = 0; i < instruction.result_count; ++i) places_[instruction.result(i)] = {results[i], {task}};
  }

  void TranslateMark(const Instruction& instruction) {
    const Place& place = places_[instruction.result()] = places_[instruction.operands[0]];
    for (const int writer : place.writers) tasks_[writer].stays_early = true;
  }

  void TranslateStrided(const Instruction& instruction) {
    const ValueId result = instruction.result();
    absl::InlinedVector<Place, 3> operands;
    for (const ValueId operand : instruction.operands) operands.push_back(places_[operand]);
    const View home = Home(result);
    const bool channels_last = is_channels_last_[instruction.Is(Opcode::kReduce) ? instruction.operands[0] : result];
    places_[result] = {home, {AddTask(instruction.opcode, instruction.attributes, operands, {home}, channels_last)}};
    tasks_.back().may_narrow = is_activation_[result] && home.dtype == DType::kF32 && !destinations_[result];
  }

  void TranslateContiguous(const Instruction& instruction) {
    const bool follows_region = (IsConvolution(instruction.opcode) || IsWindow(instruction.opcode)) &&
                                (target_.IsCuda() || function_.type(instruction.operands[0]).dtype != DType::kBF16);
    const bool channels_last = follows_region && is_channels_last_[instruction.result()];
    std::vector<Place> operands;
    std::vector<View> results;
    for (const ValueId operand : instruction.operands) {
      const bool stays = !target_.IsCuda() && IsIndexing(instruction.opcode) && operands.size() == 1 &&
                         IndexingGeometry::SharesIndices(places_[operand].view, instruction.axes()[0]);
      operands.push_back(stays ? places_[operand] : Contiguous(operand, channels_last));
    }
    for (int i = 0; i < instruction.result_count; ++i) {
      const View* destination = destinations_[instruction.result(i)].get();
      results.push_back(destination != nullptr && SuitsLibrary(*destination, channels_last)
                            ? *destination
                            : NewBuffer(function_.type(instruction.result(i)), channels_last));
    }
    Define(instruction, results,
           AddLibraryCall(instruction.opcode, instruction.attributes, operands, results, channels_last));
  }

  // It takes any strides, so that it can read from and write to a slice of a concatenation. Only the channels of its
  // activations must be adjacent, for speed.
  void TranslateCpuConvolution(const Instruction& instruction) {
    const auto suits = [](const View& view, bool is_kernel) {
      return view.InMemory() && (is_kernel || view.strides[1] == 1 || view.dims[1] == 1);
    };
    const auto place_of = [&](ValueId value, bool is_kernel) {
      return suits(places_[value].view, is_kernel) ? places_[value] : Contiguous(value, !is_kernel);
    };
    const bool gives_kernel = instruction.Is(Opcode::kConvolutionToKernel);
    // Padding copies x anyway, and brings a few channels together on the way.
    constexpr int64_t kFewChannels = 8;
    const auto& attr = instruction.attr<ConvolutionAttr>();
    const Place& x = places_[instruction.operands[0]];
    const bool copies_x = !instruction.Is(Opcode::kConvolutionToInput) && attr.groups == 1 &&
                          std::ranges::max(attr.padding) > 0 && x.view.dims[1] <= kFewChannels;
    const std::array operands = {copies_x && x.view.InMemory() ? x : place_of(instruction.operands[0], false),
                                 place_of(instruction.operands[1], !gives_kernel)};
    View result = Home(instruction.result());
    if (!suits(result, gives_kernel)) result = NewBuffer(function_.type(instruction.result()), /*channels_last=*/true);
    Define(instruction, {result},
           AddTask(instruction.opcode, instruction.attributes, operands, {result}, /*channels_last=*/true));
  }

  void TranslateAttention(const Instruction& instruction) {
    const auto& attr = instruction.attr<AttentionAttr>();
    const bool is_gradient = instruction.Is(Opcode::kAttentionGradient);
    const auto strided = [&](ValueId value) {
      return SuitsAttention(places_[value].view) ? places_[value] : Contiguous(value);
    };
    std::vector<Place> operands;
    for (int i = 0; i < attr.OperandCount(); ++i) {
      const ValueId value = instruction.operands[i];
      operands.push_back(i < 3 ? strided(value) : (i == 3 && attr.has_bias ? Bias(value) : Contiguous(value)));
    }
    // Like the operand that it matches, so that the heads of a step usually lie side by side.
    const auto laid_out_like = [&](const View& other, const Type& type) {
      return View::Dense(NewBuffer(type).buffer, type,
                         other.strides[1] < other.strides[2] ? Axes{0, 2, 1, 3} : Axes{0, 1, 2, 3});
    };
    if (is_gradient) {
      const auto* const rest = instruction.operands.end() - 3;
      const Place y = strided(rest[0]);
      Place dy = places_[rest[2]];
      if (dy.view.strides != y.view.strides || !SuitsAttention(dy.view))
        dy = MoveTo(dy, laid_out_like(y.view, function_.type(rest[2])));
      operands.insert(operands.end(), {y, Contiguous(rest[1]), dy});
    }
    std::vector<View> results;
    for (int i = 0; i < instruction.result_count; ++i) {
      const Type& type = function_.type(instruction.result(i));
      const View* destination = destinations_[instruction.result(i)].get();
      if (is_gradient && destination != nullptr && SuitsAttention(*destination)) {
        results.push_back(*destination);
      } else {
        results.push_back(is_gradient || i == 0 ? laid_out_like(operands[i].view, type) : NewBuffer(type));
      }
    }
    Define(instruction, results, AddLibraryCall(instruction.opcode, attr, operands, results));
  }

  // Row-major, with size 1 where all samples or heads share it.
  Place Bias(ValueId value) {
    Place place = places_[value];
    for (const int axis : {0, 1}) {
      if (place.view.strides[axis] == 0) place.view = place.view.Slice(axis, 0, 1);
    }
    return SuitsLibrary(place.view, false) ? place : RowMajorCopy(place);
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
      return SuitsProduct(matrices) && matrices->strides[2] == 1 && matrices->strides[0] != 0 ? matrices : std::nullopt;
    };
    if (instruction.operands.size() > 2) {
      const ValueId addend = instruction.operands[2];
      const Place& given = places_[addend];
      const Dims dims = {1, operands[0].view.dims[1], operands[1].view.dims[2]};
      const std::optional<View> row = first == 0 ? given.view.Reshape(dims) : std::nullopt;
      if (row && row->InMemory() && row->strides == Dims{0, 0, 1} && dims[1] > 1 && row->Alignment() >= 16) {
        operands.push_back({*row, given.writers});
      } else {
        const Place place = as_rows(given.view) ? given : Contiguous(addend);
        operands.push_back({*as_rows(place.view), place.writers});
      }
    }
    View result = Home(instruction.result());
    if (!as_rows(result)) result = NewBuffer(function_.type(instruction.result()));
    if (!GeneratesProduct(function_, instruction, target_, in_loop_))
      return Define(instruction, {result}, AddLibraryCall(Opcode::kDot, NoAttr{}, operands, {*as_rows(result)}));
    const View in_loop_order = result.Transpose(LoopAxes(result.dims, AxisRange(0, result.rank())));
    Define(instruction, {result}, AddTask(Opcode::kDot, NoAttr{}, operands, {in_loop_order}));
    tasks_.back().row_axes = static_cast<int>(LoopAxes(result.dims, AxisRange(0, middle)).size());
  }

  // A carry alternates between two slots, so a step never overwrites what it reads.
  void TranslateScan(const Instruction& instruction) {
    const auto& scan = instruction.attr<ScanAttr>();
    std::vector<Place> operands;
    std::vector<View> parameters, body_results, results;
    for (int i = 0; i < std::ssize(instruction.operands); ++i) {
      Place place = places_[instruction.operands[i]];
      // A view moves with one loop only.
      if (i >= scan.carried && place.view.motion.stride != 0) place = RowMajorCopy(place);
      View inside = place.view;
      if (i < scan.carried) {
        constexpr int64_t kSlotElements = 64;  // Keeps both slots aligned.
        const Type& type = function_.type(instruction.operands[i]);
        const int64_t slot = RoundedUp(ElementCount(type.dims), kSlotElements);
        inside = View::RowMajor(NewBuffer({type.dtype, {2, slot}}).buffer, type);
        place = MoveValue(instruction.operands[i], inside);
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
      if (results.back().motion.stride != 0) results.back() = NewBuffer(function_.type(instruction.result(i)));
      body_results.push_back(StepThrough(results.back(), scan));
    }
    const int task = AddTask(Opcode::kScan, scan, operands, results);
    tasks_[task].body = Bufferizer(*scan.body, target_, buffers_, /*in_loop=*/true).Run(parameters, body_results);
    if (scan.stops_early) tasks_[task].carried = {parameters.begin(), parameters.begin() + scan.carried};
    Define(instruction, results, task);
  }

  Place MoveGuarded(const Place& from, const View& to, const Place& mark, const Guard& guard) {
    if (to.size() == 0 || from.view == to) return MoveTo(from, to);
    const auto everywhere = [&](const View& scalar) { return scalar.Broadcast(to.dims, {}); };
    const int task = AddTask(
        Opcode::kElementwise, ScalarAttr{ScalarOp::kCast},
        {from, {everywhere(mark.view), mark.writers}, {everywhere(guard.state)}, {everywhere(guard.place)}}, {to});
    tasks_[task].is_guarded = true;
    for (const int writer : mark.writers) tasks_[writer].stays_early = true;
    return {to, {task}};
  }

  void WriteResults(const std::vector<View>& results, const Guard& guard) {
    std::vector<Place> sources;
    for (size_t i = 0; i < results.size(); ++i) {
      const Place& place = places_[function_.results()[i]];
      // One variable's old value, on its way to another, must be read before any is written.
      sources.push_back(!in_loop_ && IsVariable(place.view) && place.view != results[i] ? RowMajorCopy(place) : place);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const Place written = in_loop_             ? MoveValue(function_.results()[i], results[i])
                            : guard.of_result[i] ? MoveGuarded(sources[i], results[i], sources[guard.mark], guard)
                                                 : MoveTo(sources[i], results[i]);
      for (const int writer : written.writers) {
        tasks_[writer].escapes = true;
        if (!IsVariable(results[i])) continue;
        tasks_[writer].dependences = Joined(std::move(tasks_[writer].dependences), readers_[results[i].buffer]);
      }
    }
  }

  const Function& function_;
  const Target& target_;
  std::vector<Buffer>& buffers_;
  bool in_loop_;
  std::vector<bool> is_channels_last_, is_activation_;
  std::vector<Task> tasks_;
  std::vector<Place> places_;
  std::vector<std::unique_ptr<View>> destinations_;  // Few values have one.
  absl::flat_hash_map<std::pair<ValueId, bool /*channels last*/>, Place> copies_;
  absl::flat_hash_map<int /*buffer*/, Dependences> readers_;
  int origin_ = kNoOrigin;
};

View AddVariable(const Variable& variable, std::vector<Buffer>& buffers) {
  buffers.push_back({.kind = Buffer::Kind::kVariable, .type = variable.type, .name = variable.name});
  return View::RowMajor(static_cast<int>(buffers.size()) - 1, variable.type);
}

Guard GuardOf(const Program& program, std::vector<Buffer>& buffers) {
  Guard guard;
  for (const Variable& write : program.writes) guard.of_result.push_back(write.is_guarded);
  if (const std::optional<size_t> mark = program.FindMark()) {
    guard.mark = *mark;
    guard.state = AddVariable(Alarm(), buffers);
    guard.place = AddVariable(Alarm(), buffers);
  }
  return guard;
}

}  // namespace

std::vector<Task> Bufferize(const Program& program, const Target& target, std::vector<Buffer>& buffers) {
  absl::flat_hash_map<std::string, int> buffer_by_name;
  buffers.reserve(program.function.size());
  const auto views_of = [&](const std::vector<Variable>& variables) {
    std::vector<View> views;
    for (const Variable& variable : variables) {
      const auto [entry, is_new] = buffer_by_name.try_emplace(variable.name, buffers.size());
      if (is_new) AddVariable(variable, buffers);
      views.push_back(View::RowMajor(entry->second, variable.type));
    }
    return views;
  };
  const std::vector<View> parameters = views_of(program.ConcreteReads());
  const std::vector<View> results = views_of(program.ConcreteWrites());
  return Bufferizer(program.function, target, buffers, /*in_loop=*/false)
      .Run(parameters, results, GuardOf(program, buffers));
}

}  // namespace weft::compiler
