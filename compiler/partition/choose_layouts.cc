#include "compiler/partition/choose_layouts.h"

#include <algorithm>

#include "compiler/ir/collectives.h"

namespace weft::compiler {
namespace {

using namespace ir;

constexpr int kResults = AxisLabels::kResults;
constexpr Placement kBySamples = AxisLabels::kBySamples;

bool IsLight(const Instruction& step) {
  return step.Is(Opcode::kElementwise) || step.Is(Opcode::kConcatenate) || IsView(step.opcode);
}

bool Multiplies(const Instruction& step) { return IsProduct(step.opcode) || step.Is(Opcode::kGather); }

// Unassigned if there is none.
Layout HintIn(const LayoutHints& hints, const Function& function, const Instruction& instruction) {
  const auto found = hints.find(std::pair(instruction.origin, function.type(instruction.result()).dims));
  return found == hints.end() ? Layout() : found->second;
}

}  // namespace

LayoutChoices::LayoutChoices(const Function& function, const std::vector<Layout>& layouts,
                             const std::vector<bool>& varying, LayoutContext& context)
    : function_(function),
      context_(context),
      varies_(FindVarying(function, varying)),
      values_(function.value_count()),
      divisions_(function.size()) {
  for (size_t i = 0; i < layouts.size(); ++i) values_[function.parameters()[i]].layout = layouts[i];
  for (int position = function.size() - 1; position >= 0; --position) PassPreferenceUp(function[position]);
  for (int position = 0; position < function.size(); ++position) Choose(position);
}

Layout LayoutChoices::Stacked(const Layout& slice, int mesh_axes, int by) {
  Placements placements = slice.For(mesh_axes);
  for (Placement& placement : placements) placement.axis += placement.IsSharded() ? by : 0;
  return Layout(placements);
}

void LayoutChoices::PassPreferenceUp(const Instruction& instruction) {
  if (const auto* shard = instruction.attributes.Find<ShardAttr>()) {
    values_[instruction.operands[0]].preferred = shard->gradient_layout;
  } else if (IsLight(instruction) && values_[instruction.result()].preferred.IsSharded()) {
    const AxisLabels labels(function_, instruction);
    const Placements divisions = DivisionsToGive(instruction, values_[instruction.result()].preferred);
    for (int i = 0; i < std::ssize(instruction.operands); ++i) {
      Layout& preferred = values_[instruction.operands[i]].preferred;
      if (!preferred.IsSharded()) preferred = labels.LayoutOf(i, divisions);
    }
  }
}

void LayoutChoices::Choose(int position) {
  const Instruction& instruction = function_[position];
  if (instruction.Is(Opcode::kScan)) return ChooseForScan(position);
  if (instruction.Is(Opcode::kShard)) return ChooseForWeights(instruction);
  if (instruction.Is(Opcode::kParameter) || TakeAsCheap(instruction)) return;
  const AxisLabels labels(function_, instruction);
  Placements& divisions = divisions_[position] = Placements(MeshAxes(), kBySamples);
  for (int mesh_axis = 0; mesh_axis < MeshAxes(); ++mesh_axis) {
    if (MustGoBySamples(instruction, mesh_axis)) continue;
    for (const Placement& candidate : Candidates(instruction, labels, mesh_axis)) {
      divisions[mesh_axis] = candidate;
      if (labels.Allows(divisions)) break;
    }
  }
  Record(instruction, labels, divisions);
}

void LayoutChoices::ChooseForWeights(const Instruction& shard) {
  OfValue& result = values_[shard.result()];
  result.layout = Layout(shard.attr<ShardAttr>().layout.For(MeshAxes()));
  const Layout& stored = values_[shard.operands[0]].layout;
  const auto is_gathered = [&](int mesh_axis) {
    return stored[mesh_axis].IsSharded() && !result.layout[mesh_axis].IsSharded();
  };
  if (std::ranges::any_of(AxisRange(0, MeshAxes()), is_gathered)) result.supply = Supply::kGathered;
}

// A body keeps the cuts of samples, but takes weights whole. A first round finds the cuts that its state ends up with.
void LayoutChoices::ChooseForScan(int position) {
  const Instruction& instruction = function_[position];
  const auto& scan = instruction.attr<ScanAttr>();
  const Function& body = *scan.body;
  const auto kept = [&](const LayoutChoices& choices, ValueId value, bool is_scanned) {
    const Dims& dims = choices.DimsOf(value);
    const bool keeps = choices.SupplyOf(value) == Supply::kStored && BatchAxis(dims) &&
                       choices[value].CutsSamples(dims) && !(is_scanned && choices[value].Cuts(0));
    return Stacked(keeps ? choices[value] : Layout::DataParallel(dims), MeshAxes(), is_scanned ? -1 : 0);
  };
  std::vector<Layout> layouts;
  std::vector<bool> varying;
  for (int i = 0; i < std::ssize(instruction.operands); ++i) {
    layouts.push_back(kept(*this, instruction.operands[i], scan.IsScanned(i)));
    varying.push_back(varies_[i < scan.carried ? instruction.result(i) : instruction.operands[i]]);
  }
  const LayoutChoices first(body, layouts, varying, context_);
  for (int i = 0; i < scan.carried; ++i) layouts[i] = kept(first, body.results()[i], /*is_scanned=*/false);
  const LayoutChoices& second =
      *(bodies_[position] = std::make_unique<LayoutChoices>(body, layouts, varying, context_));
  for (int i = 0; i < instruction.result_count; ++i) {
    values_[instruction.result(i)].layout =
        i < scan.carried ? layouts[i] : Stacked(kept(second, body.results()[i], /*is_scanned=*/false), MeshAxes());
  }
}

bool LayoutChoices::TakeAsCheap(const Instruction& instruction) {
  constexpr int kDeepest = 32;  // Bounds the recursion of remaking.
  if (instruction.result_count > 1 || instruction.Is(Opcode::kConcatenate) ||
      !(instruction.operands.empty() || IsLight(instruction)))
    return false;
  OfValue made = {.supply = Supply::kRemade};
  for (const ValueId operand : instruction.operands) {
    const OfValue& from = values_[operand];
    // This way an input, such as one-hot labels, is sent once, not once for each value computed from it.
    const bool is_input = function_.definition(operand).Is(Opcode::kParameter) && HasBatch(operand) &&
                          from.layout == Layout::DataParallel(DimsOf(operand));
    if (from.supply == Supply::kStored && !is_input && !instruction.Is(Opcode::kBroadcast)) return false;
    if (from.supply == Supply::kGathered && from.layout.IsSharded()) return false;
    if (from.supply == Supply::kGathered && instruction.operands.size() == 1) made.supply = Supply::kGathered;
    made.depth = std::max(made.depth, from.depth + 1);
    made.is_of_input = !instruction.Is(Opcode::kBroadcast) && (made.is_of_input || is_input || from.is_of_input);
  }
  if (made.depth > kDeepest || (made.is_of_input && HintIn(context_.hints, function_, instruction).IsAssigned()))
    return false;
  made.at_hand = CutsAtHand(instruction);
  values_[instruction.result()] = std::move(made);
  return true;
}

Layout LayoutChoices::CutsAtHand(const Instruction& instruction) const {
  for (int i = 0; i < std::ssize(instruction.operands); ++i) {
    const ValueId operand = instruction.operands[i];
    const Layout& cuts = SupplyOf(operand) == Supply::kStored ? values_[operand].layout : values_[operand].at_hand;
    if (!HasBatch(operand) || !cuts.CutsSamples(DimsOf(operand))) continue;
    const AxisLabels labels(function_, instruction);
    Placements placements = cuts.For(MeshAxes());
    for (Placement& cut : placements)
      cut = labels.PlacementOf(kResults, labels.DivisionFor(i, cut).value_or(Placement()));
    return Layout(placements);
  }
  return {};
}

// A value that is a group's own goes with that group's own samples.
bool LayoutChoices::MustGoBySamples(const Instruction& instruction, int mesh_axis) const {
  const auto varies = [&](ValueId value) -> bool { return varies_[value]; };
  return !context_.mesh.IsWithin(mesh_axis, context_.ranks_in_step) &&
         (varies(instruction.result()) || std::ranges::any_of(instruction.operands, varies));
}

// The best comes first. The last is always allowed.
Placements LayoutChoices::Candidates(const Instruction& instruction, const AxisLabels& labels, int mesh_axis) const {
  Placements candidates;
  const auto cut_like = [&](int tensor, const Layout& layout) -> std::optional<Placement> {
    const Dims& dims = DimsOf(tensor == kResults ? instruction.result() : instruction.operands[tensor]);
    return layout[mesh_axis].CutsSamples(dims) ? labels.DivisionFor(tensor, layout[mesh_axis]) : std::nullopt;
  };
  const auto offer = [&](const std::optional<Placement>& division) {
    if (division) candidates.push_back(*division);
  };
  if (!IsLight(instruction)) offer(cut_like(kResults, values_[instruction.result()].preferred));
  for (int i = 0; Multiplies(instruction) && i < std::ssize(instruction.operands); ++i) {
    if (!HasBatch(instruction.operands[i])) offer(cut_like(i, values_[instruction.operands[i]].layout));
  }
  offer(cut_like(kResults, HintIn(context_.hints, function_, instruction)));
  const auto follow_operands = [&](Layout OfValue::* cuts) {
    for (int i = 0; i < std::ssize(instruction.operands); ++i) {
      const std::optional<Placement> division = cut_like(i, values_[instruction.operands[i]].*cuts);
      if (division && (!IsProduct(instruction.opcode) || IsWorthFollowing(instruction, labels, mesh_axis, *division)))
        offer(division);
    }
  };
  follow_operands(&OfValue::layout);
  if (!IsLight(instruction)) offer(cut_like(kResults, HintIn(context_.taken, function_, instruction)));
  follow_operands(&OfValue::at_hand);
  offer(StaysReplicated(instruction, mesh_axis) ? Placement() : kBySamples);
  return candidates;
}

// Not if it would cut weights that every rank holds, or their gradient, while the samples could be dealt out instead.
bool LayoutChoices::IsWorthFollowing(const Instruction& product, const AxisLabels& labels, int mesh_axis,
                                     const Placement& division) const {
  const bool cuts_gradient = !HasBatch(product.result()) && labels.PlacementOf(kResults, division).IsSharded();
  for (int i = 0; i < std::ssize(product.operands); ++i) {
    const ValueId operand = product.operands[i];
    const Placement held = values_[operand].layout[mesh_axis];
    if (held.CutsSamples(DimsOf(operand))) continue;
    if (HasBatch(operand) ? cuts_gradient && held.IsSharded() : labels.PlacementOf(i, division).IsSharded())
      return false;
  }
  return true;
}

// A few numbers for each sample, such as the statistics of a softmax, are mostly on their way back to the blocks. The
// sums of a product are large: they are added up, and then each rank receives only its own samples.
bool LayoutChoices::StaysReplicated(const Instruction& instruction, int mesh_axis) const {
  if (!HasBatch(instruction.result()) || !(IsLight(instruction) || instruction.Is(Opcode::kReduce))) return false;
  int replicated = 0, sums = 0;
  for (const ValueId operand : instruction.operands) {
    if (SupplyOf(operand) != Supply::kStored || !HasBatch(operand)) continue;
    if (values_[operand].layout[mesh_axis].IsSharded()) return false;
    ++(Contains(values_[operand].summed_along, mesh_axis) ? sums : replicated);
  }
  if (sums == 0) return replicated > 0;
  return sums == std::ssize(instruction.operands) && (IsView(instruction.opcode) || instruction.Is(ScalarOp::kAdd));
}

void LayoutChoices::Record(const Instruction& instruction, const AxisLabels& labels, const Placements& divisions) {
  OfValue made = {.layout = labels.LayoutOf(kResults, divisions), .preferred = values_[instruction.result()].preferred};
  for (int mesh_axis = 0; mesh_axis < MeshAxes(); ++mesh_axis) {
    const auto is_sum = [&](ValueId operand) { return Contains(values_[operand].summed_along, mesh_axis); };
    const bool sums = Multiplies(instruction) || instruction.Is(Opcode::kScatterAdd);
    if (!made.layout[mesh_axis].IsSharded() && (sums || std::ranges::any_of(instruction.operands, is_sum)))
      made.summed_along.push_back(mesh_axis);
  }
  // A sum over samples that is not for a layer's blocks, such as a replicated bias's gradient, is gathered at once.
  const bool leaves_samples = !HasBatch(instruction.result()) &&
                              std::ranges::any_of(instruction.operands, [&](ValueId x) { return HasBatch(x); });
  if (leaves_samples && !made.preferred.IsSharded()) made.layout = Layout::DataParallel({});
  for (int i = 0; i < instruction.result_count; ++i) {
    values_[instruction.result(i)] = made;
    // Instructions whose results differ in more than their lengths go by samples.
    if (i > 0 && BatchAxis(DimsOf(instruction.result(i))) != BatchAxis(DimsOf(instruction.result())))
      values_[instruction.result(i)].layout = Layout::DataParallel(DimsOf(instruction.result(i)));
  }
  for (int tensor = kResults; tensor < std::ssize(instruction.operands); ++tensor) {
    const Dims& dims = DimsOf(tensor == kResults ? instruction.result() : instruction.operands[tensor]);
    if (const Layout layout = labels.LayoutOf(tensor, divisions); BatchAxis(dims) && layout.CutsSamples(dims))
      context_.taken.try_emplace({instruction.origin, dims}, layout);
  }
}

Placements LayoutChoices::DivisionsToGive(const Instruction& instruction, const Layout& layout) const {
  const AxisLabels labels(function_, instruction);
  Placements divisions(MeshAxes(), kBySamples);
  for (int mesh_axis = 0; mesh_axis < MeshAxes(); ++mesh_axis) {
    if (MustGoBySamples(instruction, mesh_axis)) continue;
    divisions[mesh_axis] = labels.DivisionFor(kResults, layout[mesh_axis]).value_or(kBySamples);
    if (!labels.Allows(divisions)) divisions[mesh_axis] = kBySamples;
  }
  return divisions;
}

}  // namespace weft::compiler
