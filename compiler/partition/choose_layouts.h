#pragma once

#include "compiler/ir/mesh.h"
#include "compiler/ir/program.h"
#include "compiler/partition/axis_labels.h"

namespace weft::compiler {

// What the functions of one program share while their layouts are chosen.
struct LayoutContext {
  const Mesh& mesh;
  const LayoutHints& hints;
  int ranks_in_step;    // So many neighbouring ranks agree on every value that is not the same on all ranks.
  LayoutHints taken{};  // The cuts that each layer's work has had so far, so that its backward pass follows them.
};

// Decides how the ranks divide each instruction of a function, and so which blocks of each value they hold.
class LayoutChoices {
 public:
  enum class Supply : uint8_t {
    kStored,    // It is computed once, in its own layout.
    kRemade,    // It is cheap, and is made anew in each layout that is needed.
    kGathered,  // Sharded weights, or a view of them, which are gathered for a use and then dropped.
  };

  // For each parameter, `layouts` has the layout, and `varying` whether it is each rank's own.
  LayoutChoices(const ir::Function& function, const std::vector<ir::Layout>& layouts, const std::vector<bool>& varying,
                LayoutContext& context);

  Supply SupplyOf(ir::ValueId value) const { return values_[value].supply; }
  // Of a value that is not remade.
  const ir::Layout& operator[](ir::ValueId value) const { return values_[value].layout; }
  // For each mesh axis, of an instruction whose result is stored.
  const ir::Placements& DivisionsAt(int position) const { return divisions_[position]; }
  // The same for any other, so that its result has this layout as nearly as it can.
  ir::Placements DivisionsToGive(const ir::Instruction& instruction, const ir::Layout& layout) const;
  const LayoutChoices& OfBody(int position) const { return *bodies_.at(position); }
  // Of a scan's operand or result, given that of the value in its body.
  static ir::Layout Stacked(const ir::Layout& slice, int mesh_axes, int by = 1);

 private:
  struct OfValue {
    ir::Layout layout{};
    ir::Layout preferred{};  // It leads to the gradient of a model-parallel layer's weights, which have these cuts.
    ir::Layout at_hand{};    // If it is remade, the cuts in which that needs no message.
    Supply supply = Supply::kStored;
    int depth = 0;  // If it is not stored, the steps that it takes to make it.
    bool is_of_input = false;
    ir::Axes summed_along{};  // The mesh axes over which a product has just summed, and not yet dealt out the samples.
  };

  const ir::Dims& DimsOf(ir::ValueId value) const { return function_.type(value).dims; }
  bool HasBatch(ir::ValueId value) const { return ir::BatchAxis(DimsOf(value)).has_value(); }
  int MeshAxes() const { return context_.mesh.AxisCount(); }

  void PassPreferenceUp(const ir::Instruction& instruction);
  void Choose(int position);
  void ChooseForWeights(const ir::Instruction& shard);
  void ChooseForScan(int position);
  bool TakeAsCheap(const ir::Instruction& instruction);
  ir::Layout CutsAtHand(const ir::Instruction& instruction) const;
  bool MustGoBySamples(const ir::Instruction& instruction, int mesh_axis) const;
  ir::Placements Candidates(const ir::Instruction& instruction, const AxisLabels& labels, int mesh_axis) const;
  bool IsWorthFollowing(const ir::Instruction& product, const AxisLabels& labels, int mesh_axis,
                        const ir::Placement& division) const;
  bool StaysReplicated(const ir::Instruction& instruction, int mesh_axis) const;
  void Record(const ir::Instruction& instruction, const AxisLabels& labels, const ir::Placements& divisions);

  const ir::Function& function_;
  LayoutContext& context_;
  std::vector<bool> varies_;
  std::vector<OfValue> values_;
  std::vector<ir::Placements> divisions_;
  absl::flat_hash_map<int, std::unique_ptr<LayoutChoices>> bodies_;
};

}  // namespace weft::compiler
