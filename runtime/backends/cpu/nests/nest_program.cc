#include "runtime/backends/cpu/nests/nest_program.h"

#include <ranges>

#include "runtime/backends/cpu/nests/fused_actions.h"
#include "runtime/backends/cpu/nests/tiles.h"

namespace weft::runtime {
namespace {

using compiler::Nest;
using compiler::Node;
using Kind = Node::Kind;
using Order = NestProgram::Order;
using Action = NestProgram::Action;

class NestTranslator {
 public:
  explicit NestTranslator(NestProgram& program)
      : program_(program),
        nest_(program.nest),
        schedule_(compiler::ScheduleRow(nest_)),
        last_reader_(nest_.nodes.size(), -1) {
    for (int i = 0; i < count(); ++i) {
      for (const int argument : node(i).arguments) last_reader_[argument] = i;
    }
  }

  void Run() {
    ChooseOrder();
    for (int i = 0; i < count(); ++i) node(i).HasView() ? BindView(i) : BindFunction(i);
    AssignSlots();
    const std::vector<std::vector<int>>& passes = HasColumns() ? schedule_.passes : schedule_.once;
    for (const std::vector<int>& pass : passes) {
      program_.passes.push_back(ActionsOf(pass, /*is_pass=*/true));
      std::ranges::copy_if(pass, std::back_inserter(program_.reductions.emplace_back()),
                           [&](int i) { return node(i).kind == Kind::kReduce; });
    }
    for (size_t i = 0; HasColumns() && i < schedule_.once.size(); ++i)
      program_.once.push_back(ActionsOf(schedule_.once[i], /*is_pass=*/false));
    ChooseTiles(program_);
    KeepCostlyValues();
    FindDirectWrites(program_.passes.back());
    if (fuses_) Fuse();
    for (auto* lists : {&program_.once, &program_.passes})
      std::ranges::for_each(*lists, [&](auto& list) { FindFilledConstants(list); });
  }

 private:
  int count() const { return static_cast<int>(nest_.nodes.size()); }
  const Node& node(int index) const { return nest_.nodes[index]; }
  NestProgram::BoundNode& bound(int index) { return program_.nodes[index]; }
  bool HasColumns() const { return !schedule_.passes.empty(); }
  bool IsPerRow(int index) const { return program_.IsPerRow(index); }

  bool SharesMemory(const Node& a, const Node& b) const {
    const std::vector<std::byte*>& addresses = program_.addresses.of_buffer;
    return a.view.buffer >= 0 && b.view.buffer >= 0 && addresses[a.view.buffer] == addresses[b.view.buffer];
  }

  // The last one, unless its lines are tiny and would have to be copied one by one, as when an image is upsampled.
  int InnerAxisOfElementwise() const {
    constexpr int64_t kTiny = 8;
    const int last = static_cast<int>(nest_.rows.size()) - 1;
    const auto is_copied_by_line = [&](const Node& own) {
      return own.HasView() && own.view.strides[last - 1] != 0 &&
             own.view.strides[last - 1] != own.view.strides[last] * nest_.rows[last];
    };
    if (last == 0 || std::ranges::none_of(nest_.nodes, is_copied_by_line)) return last;
    int axis = last;
    while (axis >= 0 && nest_.rows[axis] < kTiny) --axis;
    return axis < 0 ? last : axis;
  }

  void ChooseOrder() {
    constexpr int64_t kShortestLine = 16;
    const auto rank = static_cast<int>(nest_.rows.size());
    rows_ = ir::AxisRange(0, rank);
    if (rank > 0) inner_ = {InnerAxisOfElementwise()};
    outer_ = ir::OtherAxes(inner_, rank);
    if (HasColumns()) {
      const bool is_across = nest_.RowsAreAdjacent() || nest_.ColumnCount() < std::min(kShortestLine, nest_.RowCount());
      program_.order = is_across ? Order::kAcrossRows : Order::kAlongRows;
      outer_ = rows_;
      inner_ = ir::AxisRange(rank, rank + static_cast<int>(nest_.columns.size()));
      // The order of the columns is free, so the last one is that along which most views are adjacent.
      const auto adjacent_views = [&](int axis) {
        return std::ranges::count_if(
            nest_.nodes, [&](const Node& own) { return own.view.buffer >= 0 && own.view.strides[axis] == 1; });
      };
      std::ranges::sort(inner_, {}, [&](int axis) { return std::pair(adjacent_views(axis), axis); });
      if (is_across) std::swap(outer_, inner_);
    }
    const ir::Dims dims = ir::Joined(nest_.rows, nest_.columns);
    program_.outer.size = ir::ElementCount(ir::Pick(dims, outer_));
    program_.inner.size = ir::ElementCount(ir::Pick(dims, inner_));
  }

  void BindView(int index) {
    const Node& own = node(index);
    NestProgram::BoundNode& out = bound(index);
    if (!IsPerRow(index)) out.outer = Walk(own.view, outer_);
    out.inner = Walk(own.view, IsPerRow(index) ? rows_ : inner_);
    if (own.kind == Kind::kWrite) {
      const Node& value = node(own.arguments[0]);
      bound(own.arguments[0]).needs_copy =
          value.kind == Kind::kRead && std::ranges::any_of(nest_.nodes, [&](const Node& other) {
            return other.kind == Kind::kWrite && SharesMemory(value, other);
          });
      return;
    }
    const auto is_broadcast = [](const Walk& walk) { return walk.size() > 1 && walk.stride() == 0; };
    out.is_constant = std::ranges::all_of(own.view.strides, [](int64_t stride) { return stride == 0; });
    out.repeats = is_broadcast(out.outer) || is_broadcast(out.inner);
  }

  void BindFunction(int index) {
    const Node& own = node(index);
    NestProgram::BoundNode& out = bound(index);
    const bool is_wide = IsWide(node(own.arguments.back()).dtype);
    if (own.kind == Kind::kApply && own.op == ir::ScalarOp::kCast) {
      out.function = ConversionTo(own.dtype, is_wide);
      return;
    }
    out.function = BlockFunctionOf(own.kind == Kind::kReduce ? ir::CombinerOf(own.reduction) : own.op, is_wide);
    if (own.kind == Kind::kReduce) out.total = program_.totals++;
    if (is_wide && !IsWide(node(own.arguments[0]).dtype)) out.widen_condition = ConversionTo(ir::DType::kF64, false);
    if ((is_wide && !IsWide(own.dtype)) || own.dtype == ir::DType::kBF16)
      out.narrow_result = ConversionTo(own.dtype, is_wide);
  }

  // A register is free again after its last reader, unless it must last through the passes or through several tiles.
  // With machine loops, all reads come first.
  void AssignSlots() {
    const auto is_pinned = [&](int i) {
      return bound(i).is_constant || bound(i).repeats || IsPerRow(i) || (fuses_ && node(i).kind == Kind::kRead);
    };
    std::vector<int> free_slots;
    const auto release_arguments = [&](int i) {
      for (const int argument : node(i).arguments) {
        const int slot = bound(argument).slot;
        if (!is_pinned(argument) && last_reader_[argument] == i && std::ranges::count(free_slots, slot) == 0)
          free_slots.push_back(slot);
      }
    };
    for (int i = 0; i < count(); ++i) {
      if (node(i).kind == Kind::kWrite) continue;
      // A result may replace an argument, unless its elements have another size.
      const bool is_in_place = !is_pinned(i) && std::ranges::all_of(node(i).arguments, [&](int argument) {
        return IsWide(node(argument).dtype) == IsWide(node(i).dtype);
      });
      if (is_in_place) release_arguments(i);
      if (is_pinned(i) || free_slots.empty()) free_slots.push_back(program_.slots++);
      bound(i).slot = free_slots.back();
      free_slots.pop_back();
      if (!is_in_place) release_arguments(i);
    }
  }

  std::vector<Action> ActionsOf(const std::vector<int>& list, bool is_pass) {
    std::vector<Action> actions;
    std::vector<bool> is_spread(count());
    const auto argument = [&](int index) {
      if (!is_pass || !IsPerRow(index) || bound(index).is_constant) return index;
      if (bound(index).spread_slot < 0) bound(index).spread_slot = program_.slots++;
      if (!is_spread[index]) actions.push_back({Action::kSpread, index});
      is_spread[index] = true;
      return program_.SpreadOf(index);
    };
    for (const int index : list) {
      const auto& arguments = node(index).arguments;
      if (bound(index).is_constant) continue;
      if (node(index).kind == Kind::kRead) {
        actions.push_back({Action::kRead, index});
      } else if (node(index).kind == Kind::kApply) {
        const std::array operands = {argument(arguments[0]), argument(arguments[arguments.size() / 2]),
                                     argument(arguments.back())};
        actions.push_back({Action::kApply, index, operands});
      } else {
        const int value = argument(arguments[0]);
        actions.push_back(
            {node(index).kind == Kind::kWrite ? Action::kWrite : Action::kReduce, index, {value, value, value}});
      }
    }
    return actions;
  }

  // A later pass recalls a function's values instead of computing them again, and drops the work that led to them.
  void KeepCostlyValues() {
    constexpr int64_t kMostKeptBytes = 1 << 20;
    const int64_t tiles = program_.columns().count();
    int64_t room = kMostKeptBytes / (tiles * program_.slot_bytes);
    std::vector<bool> is_computed(count());
    for (std::vector<Action>& pass : program_.passes) {
      std::vector<bool> is_needed(count());
      for (Action& action : std::views::reverse(pass)) {
        const int i = action.node;
        if (action.kind == Action::kReduce || action.kind == Action::kWrite) is_needed[i] = true;
        if (!is_needed[i] || action.kind == Action::kSpread) continue;
        const bool is_costly = action.kind == Action::kApply && !MachineLoopsHave(node(i).op);
        if (is_costly && is_computed[i] && bound(i).first_kept < 0 && room-- > 0)
          bound(i).first_kept = std::exchange(program_.slots, program_.slots + static_cast<int>(tiles));
        is_computed[i] = true;
        if (bound(i).first_kept >= 0) {
          action = {Action::kRecall, i};
        } else {
          for (const int argument : node(i).arguments) is_needed[argument] = true;
        }
      }
      std::erase_if(pass, [&](const Action& action) { return !is_needed[action.node]; });
    }
  }

  // A value may be computed straight into its memory once nothing needs what lies there.
  void FindDirectWrites(std::vector<Action>& last_pass) {
    for (const Action& write : last_pass) {
      const Node& target = node(write.node);
      if (write.kind != Action::kWrite || target.IsGuarded()) continue;
      const auto producer = std::ranges::find(last_pass, write.arguments[0], &Action::node);
      if (producer == last_pass.end() || producer->kind != Action::kApply || target.dtype < ir::DType::kF32 ||
          node(producer->node).dtype != target.dtype)
        continue;
      bool is_needed = false;
      for (int i = 0; i < count(); ++i) {
        const bool has_other_size = node(i).dtype != target.dtype;
        is_needed |= node(i).kind == Kind::kRead && SharesMemory(node(i), target) &&
                     (last_reader_[i] > producer->node || has_other_size);
      }
      if (!is_needed) producer->direct_write = write.node;
    }
  }

  void Fuse() {
    for (int i = 0; i < count(); ++i) bound(i).is_in_lines = IsInLines(i);
    for (std::vector<Action>& pass : program_.passes) pass = FuseActions(pass, /*is_pass=*/true, program_);
    for (std::vector<Action>& once : program_.once) once = FuseActions(once, /*is_pass=*/false, program_);
  }

  bool IsInLines(int index) {
    const NestProgram::BoundNode& own = bound(index);
    const auto& [outer, inner] = std::tie(program_.outer, program_.inner);
    if (!program_.VariesInMemory(index) || node(index).dtype < ir::DType::kF32 || own.needs_copy) return false;
    if (own.inner.RunFrom(0) % inner.run != 0 || (outer.tile > 1 && own.outer.RunFrom(0) % outer.run != 0))
      return false;
    if (program_.is_flat) return own.inner.stride() == 1 && own.outer.stride() == inner.tile;
    return own.inner.stride() == 1 || (own.inner.stride() == 0 && node(index).kind == Kind::kRead);
  }

  void FindFilledConstants(const std::vector<Action>& actions) {
    for (const Action& action : actions) {
      if (action.kind != Action::kApply && action.kind != Action::kReduce && action.kind != Action::kWrite) continue;
      for (const int argument : action.arguments) {
        if (argument < count()) bound(argument).fills_tile = bound(argument).is_constant;
      }
    }
  }

  NestProgram& program_;
  const Nest& nest_;
  compiler::RowSchedule schedule_;
  std::vector<int> last_reader_;
  ir::Axes rows_, outer_, inner_;
  bool fuses_ = HasMachineLoops();
};

}  // namespace

NestProgram::NestProgram(const Nest& source, const Addresses& places)
    : nest(source), addresses(places), nodes(source.nodes.size()) {
  NestTranslator(*this).Run();
}

}  // namespace weft::runtime
