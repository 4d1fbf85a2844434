#include "compiler/partition/windows.h"

#include <limits>

namespace weft::compiler {
namespace {

using namespace ir;

constexpr int kFirstSpatial = 2;

int64_t FloorOfQuotient(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

// How windows lie along one axis.
struct Reach {
  int64_t stride, padding, span;

  Interval EntriesOf(Interval windows) const {
    return {windows.begin * stride - padding, (windows.end - 1) * stride - padding + span};
  }
  Interval WindowsOver(Interval entries) const {
    return {FloorOfQuotient(entries.begin + padding - span, stride) + 1,
            FloorOfQuotient(entries.end - 1 + padding, stride) + 1};
  }
};

// Positions within the planes of one box, as those within another. One in the padding moves to the nearest entry.
Value Repositioned(Value positions, const Box& from, const Box& to) {
  Value rest = Cast(positions, DType::kF64), moved;
  double stride = 1;
  for (int axis = static_cast<int>(from.size()) - 1; axis >= kFirstSpatial; --axis) {
    const auto size = static_cast<double>(from[axis].size()), last = static_cast<double>(to[axis].size() - 1);
    const Value outer = Floor(rest / size);
    const Value place = rest - outer * size + static_cast<double>(from[axis].begin - to[axis].begin);
    moved = AddPresent(moved, Min(Max(place, 0), last) * stride);
    stride *= last + 1;
    rest = outer;
  }
  return Cast(moved, DType::kI32);
}

// The windows lie over x, and each gives an entry of y. A transpose computes x, or the kernel, from y.
class WindowSlider {
 public:
  WindowSlider(const Instruction& instruction, const std::vector<CutTensor>& operands, const CutTensor& result,
               const Axes& cut, const Mesh& mesh, WindowMemory& memory)
      : instruction_(instruction),
        operands_(operands),
        result_(result),
        cut_(cut),
        memory_(memory),
        builder_(operands[0].block.builder()),
        is_transposed_(instruction.Is(Opcode::kConvolutionToInput) || instruction.Is(Opcode::kWindowScatter)),
        gives_kernel_(instruction.Is(Opcode::kConvolutionToKernel)),
        is_max_(IsWindow(instruction.opcode) && instruction.attr<WindowAttr>().kind == Reduction::kMax),
        read_(operands[0].Along(cut, mesh)),
        made_((gives_kernel_ ? operands[1] : result).Along(cut, mesh)) {}

  Values Run() {
    std::vector<Patchwork> sources = {WithHalo(0)};
    if (is_transposed_ && is_max_) sources.push_back(WithHalo(1));
    std::vector<Patchwork> results = {{builder_, result_.local.dtype}, {builder_, DType::kI32}};
    Value kernel;
    for (const Box& region : Regions()) {
      if (gives_kernel_) {
        const Value dy = Patchwork(made_.own(), operands_[1].block).Assemble(region);
        kernel = AddPresent(kernel, Emit({sources[0].Assemble(Needed(region)), dy}, {}, result_.local.dims)[0]);
        continue;
      }
      const Values pieces = is_transposed_ ? Scatter(sources, region) : Reduce(sources[0], region);
      for (size_t i = 0; i < pieces.size(); ++i) results[i].Add(region, pieces[i]);
    }
    if (gives_kernel_) return {kernel ? kernel : builder_.Constant(result_.local, 0)};
    Values blocks;
    for (int i = 0; i < instruction_.result_count; ++i) blocks.push_back(results[i].Assemble(made_.own()));
    return blocks;
  }

 private:
  Reach ReachAlong(int axis) const {
    const int i = axis - kFirstSpatial;
    if (const auto* window = instruction_.attributes.Find<WindowAttr>())
      return {window->strides[i], window->padding[i], window->size[i]};
    const auto& attr = instruction_.attr<ConvolutionAttr>();
    const int64_t size = (gives_kernel_ ? result_ : operands_[1]).whole[axis];
    return {attr.strides[i], attr.padding[i], attr.dilation[i] * (size - 1) + 1};
  }

  // The stretch of the first operand that a stretch of the work needs. A position outside it would be out of range.
  Interval Needed(int axis, Interval made) const {
    if (made.size() == 0) return {};
    if (!is_transposed_) return ReachAlong(axis).EntriesOf(made);
    const Interval windows = ReachAlong(axis).WindowsOver(made);
    return is_max_ ? windows.Within({0, operands_[0].whole[axis]}) : windows;
  }

  Box Needed(const Box& region) const {
    Box box = read_.own();
    for (const int axis : cut_) box[axis] = Needed(axis, region[axis]);
    return box;
  }

  const Patchwork& WithHalo(int operand) {
    Dims windows = {is_transposed_ ? 1 : 0, is_max_ ? 1 : 0};
    for (const int axis : cut_) {
      const auto [stride, padding, span] = ReachAlong(axis);
      windows.insert(windows.end(), {stride, padding, span, made_.dims()[axis]});
    }
    const std::pair key = {instruction_.operands[operand], windows};
    if (const auto known = memory_.halos.find(key); known != memory_.halos.end()) return known->second;
    const auto wanted_by = [&](int rank) { return Needed(made_.BoxOf(rank)); };
    return memory_.halos.emplace(key, Patchwork::Fetch(operands_[operand].block, read_, wanted_by)).first->second;
  }

  // The interior first, then the strips around it. A block that is mostly strips is done as one.
  std::vector<Box> Regions() const {
    const Box own = made_.own(), held = read_.own();
    if (IsEmpty(own)) return {};
    std::vector<Box> regions = {own};
    for (const int axis : cut_) {
      const auto is_within = [&](int64_t place) { return held[axis].Holds(Needed(axis, {place, place + 1})); };
      Interval inner = own[axis];
      while (inner.size() > 0 && !is_within(inner.begin)) ++inner.begin;
      while (inner.size() > 0 && !is_within(inner.end - 1)) --inner.end;
      if (2 * inner.size() < own[axis].size()) return {own};
      for (const Interval strip : {Interval{own[axis].begin, inner.begin}, {inner.end, own[axis].end}}) {
        if (strip.size() == 0) continue;
        regions.push_back(regions[0]);
        regions.back()[axis] = strip;
      }
      regions[0][axis] = inner;
    }
    return regions;
  }

  // With this padding, by default none, along the axes that are cut.
  Values Emit(const Values& operands, const Dims& padding, const Dims& dims) const {
    const auto padded = [&](auto attr) -> Attributes {
      for (size_t i = 0; i < cut_.size(); ++i) attr.padding[cut_[i] - kFirstSpatial] = padding.empty() ? 0 : padding[i];
      return attr;
    };
    const Attributes attributes = IsWindow(instruction_.opcode) ? padded(instruction_.attr<WindowAttr>())
                                                                : padded(instruction_.attr<ConvolutionAttr>());
    return builder_.Emit(instruction_.opcode, operands, attributes, {result_.local.dtype, dims});
  }

  Values Reduce(const Patchwork& x, const Box& region) const {
    const Box entries = Needed(region);
    Values operands = {x.Assemble(entries, is_max_ ? -std::numeric_limits<double>::infinity() : 0)};
    if (IsConvolution(instruction_.opcode)) operands.push_back(operands_[1].block);
    Values results = Emit(operands, {}, {});
    if (!is_max_) return results;
    const Value within_entries = std::exchange(results[1], Repositioned(results[1], entries, BoxOf(read_.dims())));
    if (read_.own() == entries) memory_.positions[results[1].id()] = {entries, within_entries};
    return results;
  }

  // The windows over a region cover more than it. Padding leaves out as much of that as both sides can spare.
  Values Scatter(const std::vector<Patchwork>& y, const Box& region) const {
    const Box windows = Needed(region);
    if (IsEmpty(windows)) return {};
    Box covered = region;
    Dims padding;
    for (const int axis : cut_) {
      const Interval all = ReachAlong(axis).EntriesOf(windows[axis]);
      const int64_t spare = std::min(region[axis].begin - all.begin, all.end - region[axis].end);
      padding.push_back(is_max_ ? 0 : std::max<int64_t>(0, spare));
      covered[axis] = {all.begin + padding.back(), all.end - padding.back()};
    }
    Values operands = {y[0].Assemble(windows)};
    if (IsConvolution(instruction_.opcode)) operands.push_back(operands_[1].block);
    if (is_max_) operands.push_back(PositionsWithin(covered, y[1].Assemble(windows)));
    return {Patchwork(covered, Emit(operands, padding, SizesOf(covered))[0]).Assemble(region)};
  }

  Value PositionsWithin(const Box& box, Value in_whole) const {
    const auto known = memory_.positions.find(in_whole.id());
    if (known != memory_.positions.end() && known->second.first == box) return known->second.second;
    return Repositioned(in_whole, BoxOf(made_.dims()), box);
  }

  const Instruction& instruction_;
  const std::vector<CutTensor>& operands_;
  const CutTensor& result_;
  const Axes& cut_;
  WindowMemory& memory_;
  Builder& builder_;
  bool is_transposed_, gives_kernel_, is_max_;
  Tiling read_, made_;  // Of the first operand, and of the tensor whose blocks divide the work.
};

}  // namespace

std::optional<Values> SlideWindows(const Instruction& instruction, const std::vector<CutTensor>& operands,
                                   const CutTensor& result, const Mesh& mesh, WindowMemory& memory) {
  Axes cut = AxisRange(kFirstSpatial, result.local.rank());
  EraseIf(cut, [&](int axis) { return !operands[0].layout.Cuts(axis); });
  if (cut.empty()) return std::nullopt;
  return WindowSlider(instruction, operands, result, cut, mesh, memory).Run();
}

}  // namespace weft::compiler
