#include "compiler/partition/halos.h"

#include <ranges>

#include "compiler/partition/known_indices.h"

namespace weft::compiler {
namespace {

using namespace ir;

bool HasPlainCut(const CutTensor& tensor, int axis, const Mesh& mesh) {
  return std::ranges::count(tensor.layout.For(mesh.AxisCount()), Placement::Cut(axis)) > 0;
}

Box BoxWith(Box box, int axis, Interval interval) {
  box[axis] = interval;
  return box;
}

// Some of the indices along an axis, counted from `origin`. A list that all slices share stays one.
Value IndicesFrom(int64_t origin, Value indices, int axis, std::optional<Interval> picks = {}) {
  if (!indices.definition().Is(Opcode::kBroadcast)) return indices - static_cast<double>(origin);
  Value list = indices.operand(0);
  Dims dims = indices.dims();
  if (picks) list = Slice(list, 0, picks->begin, picks->end), dims[axis] = picks->size();
  return Broadcast(list - static_cast<double>(origin), dims, indices.definition().axes());
}

// The entries of a table of this size that some picks reach, with one to spare on each side for rounding.
Interval EntriesOf(Interval picks, const std::vector<double>& indices, int64_t size) {
  if (picks.size() == 0) return {};
  const auto [least, most] = std::minmax_element(indices.begin() + picks.begin, indices.begin() + picks.end);
  const Interval reached =
      Interval{static_cast<int64_t>(*least) - 1, static_cast<int64_t>(*most) + 2}.Within({0, size});
  return reached.size() > 0 ? reached : Interval();
}

// The reverse.
Interval PicksOf(Interval entries, const std::vector<double>& indices) {
  const auto reaches = [&](double index) {
    return entries.size() > 0 && index + 1 >= static_cast<double>(entries.begin) &&
           index <= static_cast<double>(entries.end);
  };
  const auto first = std::ranges::find_if(indices, reaches);
  if (first == indices.end()) return {};
  return {first - indices.begin(), indices.rend() - std::ranges::find_if(indices | std::views::reverse, reaches)};
}

}  // namespace

std::optional<Values> Halos::Specialize(const Instruction& instruction, TensorOf tensor_of) {
  if (instruction.Is(Opcode::kSplit)) return Split(instruction, tensor_of);
  if (instruction.Is(Opcode::kConcatenate)) return Concatenate(instruction, tensor_of);
  if (instruction.Is(Opcode::kGather) || instruction.Is(Opcode::kScatterAdd)) return Index(instruction, tensor_of);
  if (!IsConvolution(instruction.opcode) && !IsWindow(instruction.opcode)) return std::nullopt;
  std::vector<CutTensor> operands;
  operands.reserve(instruction.operands.size());
  for (const ValueId operand : instruction.operands) operands.push_back(tensor_of(operand));
  return SlideWindows(instruction, operands, tensor_of(instruction.result()), mesh_, windows_);
}

std::optional<Values> Halos::Split(const Instruction& split, TensorOf tensor_of) const {
  const auto& [axis, sizes] = split.attr<SplitAttr>();
  const CutTensor x = tensor_of(split.operands[0]);
  if (!x.layout.Cuts(axis)) return std::nullopt;
  if (!HasPlainCut(x, axis, mesh_))
    return ir::Split(x.block, axis, Dims(sizes.size(), x.local.dims[axis] / std::ssize(sizes)));
  const Tiling held = x.Along({axis}, mesh_);
  Values pieces;
  int64_t begin = 0;
  for (int i = 0; i < split.result_count; begin += sizes[i++]) {
    const CutTensor piece = tensor_of(split.result(i));
    const Tiling blocks = piece.Along({axis}, mesh_);
    const auto wanted_by = [&](int rank) { return BoxWith(held.own(), axis, blocks.BoxOf(rank)[axis].Moved(begin)); };
    // Dead-code removal would keep the message.
    pieces.push_back(users_[split.result(i)].empty()
                         ? builder_.Constant(piece.local, 0)
                         : Patchwork::Fetch(x.block, held, wanted_by).Assemble(wanted_by(mesh_.rank)));
  }
  return pieces;
}

std::optional<Values> Halos::Concatenate(const Instruction& concatenation, TensorOf tensor_of) const {
  const int axis = concatenation.axes()[0];
  const CutTensor y = tensor_of(concatenation.result());
  if (!HasPlainCut(y, axis, mesh_)) return std::nullopt;
  const Tiling blocks = y.Along({axis}, mesh_);
  Values pieces;
  int64_t begin = 0;
  for (const ValueId operand : concatenation.operands) {
    const CutTensor x = tensor_of(operand);
    const auto wanted_by = [&](int rank) {
      return BoxWith(blocks.own(), axis, blocks.BoxOf(rank)[axis].Moved(-begin).Within({0, x.whole[axis]}));
    };
    const std::optional<double> number = function_.splat(operand);
    const Patchwork found =
        number ? Patchwork(builder_, x.local.dtype) : Patchwork::Fetch(x.block, x.Along({axis}, mesh_), wanted_by);
    pieces.push_back(found.Assemble(wanted_by(mesh_.rank), number.value_or(0)));
    begin += x.whole[axis];
  }
  return Values{ir::Concatenate(pieces, axis)};
}

std::optional<Values> Halos::Index(const Instruction& indexing, TensorOf tensor_of) const {
  const int axis = indexing.axes()[0];
  const bool gathers = indexing.Is(Opcode::kGather);
  const CutTensor x = tensor_of(indexing.operands[0]), y = tensor_of(indexing.result()), &table = gathers ? x : y;
  if (!table.layout.Cuts(axis)) return std::nullopt;
  const Value indices = tensor_of(indexing.operands[1]).block;
  const Interval entries = table.Along({axis}, mesh_).own()[axis];
  const auto apply = [&](Value from, Value at) {
    return Values{builder_.Emit(indexing.opcode, {from, at}, indexing.attributes, y.local)[0]};
  };
  const std::optional<std::vector<double>> known = KnownIndices(function_, indexing);
  if (!known) return apply(x.block, IndicesFrom(entries.begin, indices, axis));

  const Tiling held = x.Along({axis}, mesh_), blocks = y.Along({axis}, mesh_);
  const auto wanted_by = [&](int rank) {
    const Interval own = blocks.BoxOf(rank)[axis];
    return BoxWith(held.own(), axis, gathers ? EntriesOf(own, *known, x.whole[axis]) : PicksOf(own, *known));
  };
  const Box wanted = wanted_by(mesh_.rank);
  const Value reached = Patchwork::Fetch(x.block, held, wanted_by).Assemble(wanted);
  return gathers ? apply(reached, IndicesFrom(wanted[axis].begin, indices, axis, blocks.own()[axis]))
                 : apply(reached, IndicesFrom(entries.begin, indices, axis, wanted[axis]));
}

}  // namespace weft::compiler
