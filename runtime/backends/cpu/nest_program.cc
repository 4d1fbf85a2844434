#include "runtime/backends/cpu/nest_program.h"

#include <omp.h>

#include "runtime/backends/cpu/operations.h"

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
    for (const std::vector<int>& pass : passes) program_.passes.push_back(ActionsOf(pass, /*is_pass=*/true));
    for (size_t i = 0; HasColumns() && i < schedule_.once.size(); ++i)
      program_.once.push_back(ActionsOf(schedule_.once[i], /*is_pass=*/false));
    FindDirectWrites(program_.passes.back());
    ChooseTile();
    DivideAmongThreads();
  }

 private:
  int count() const { return static_cast<int>(nest_.nodes.size()); }
  const Node& node(int index) const { return nest_.nodes[index]; }
  NestProgram::BoundNode& bound(int index) { return program_.nodes[index]; }
  bool HasColumns() const { return !schedule_.passes.empty(); }
  bool IsPerRow(int index) const { return HasColumns() && node(index).per_row; }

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
      if (is_across) std::swap(outer_, inner_);
    }
    const ir::Dims dims = ir::Joined(nest_.rows, nest_.columns);
    program_.outer_size = ir::ElementCount(ir::Pick(dims, outer_));
    program_.inner_size = ir::ElementCount(ir::Pick(dims, inner_));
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
  void AssignSlots() {
    const auto is_pinned = [&](int i) { return bound(i).is_constant || bound(i).repeats || IsPerRow(i); };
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
        actions.push_back({node(index).kind == Kind::kWrite ? Action::kWrite : Action::kReduce, index, {value}});
      }
    }
    return actions;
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

  void ChooseTile() {
    constexpr int64_t kVector = 16, kLongLine = 128;
    const bool has_wide = std::ranges::any_of(nest_.nodes, [](const Node& own) { return IsWide(own.dtype); });
    NestProgram& tile = program_;
    tile.run = tile.inner_size;
    if (tile.order == Order::kAcrossRows && nest_.RowsAreAdjacent() &&
        nest_.rows.back() * tile.outer_size >= kLargestTile / 2)
      tile.run = nest_.rows.back();
    bool transposes = false, has_gaps = false;
    for (int i = 0; i < count(); ++i) {
      const NestProgram::BoundNode& own = bound(i);
      if (node(i).view.buffer < 0 || IsPerRow(i) || own.is_constant || own.repeats) continue;
      transposes |= own.inner.stride() > 1 && own.outer.stride() == 1;
      has_gaps |= own.outer.stride() != tile.run;
    }
    const int64_t widest =
        transposes ? kLargestTile / std::min(tile.outer_size, kVector) / kVector * kVector : kLargestTile;
    tile.width = std::min(tile.run, RoundedUp(CountOfParts(tile.run, CountOfParts(tile.run, widest)), kVector));
    // Lines with gaps between them have to be copied together, which a long line is better off without.
    const bool is_one_line = !transposes && (tile.width < tile.run || (has_gaps && tile.width >= kLongLine));
    tile.height = is_one_line ? 1 : std::min(tile.outer_size, kLargestTile / tile.width);
    // The extra cache line keeps the registers from competing for the same sets of the cache.
    constexpr int64_t kLine = CpuScratch::kLine;
    tile.slot_bytes = RoundedUp(tile.height * tile.width * (has_wide ? 8 : 4), kLine) + kLine;
    tile.adjacent = Walk({tile.height * tile.width}, {1});
  }

  void DivideAmongThreads() {
    constexpr int64_t kTilesForBalance = 4, kTilesWorthABarrier = 16;
    const int64_t threads = omp_get_max_threads(), row_tiles = program_.RowTiles(),
                  column_tiles = program_.ColumnTiles();
    program_.uses_threads =
        threads > 1 && program_.outer_size * program_.inner_size * count() >= 4 * kLeastParallelWork;
    if (!program_.uses_threads || !HasColumns()) return;
    const bool is_uneven = row_tiles < kTilesForBalance * threads && row_tiles % threads != 0;
    // Across rows, a thread that keeps to its columns keeps to the memory that it has just written.
    program_.shares_columns = is_uneven ? column_tiles >= kTilesForBalance * threads
                                        : program_.order == Order::kAcrossRows &&
                                              column_tiles >= kTilesWorthABarrier * threads &&
                                              row_tiles < kTilesWorthABarrier * threads;
  }

  NestProgram& program_;
  const Nest& nest_;
  compiler::RowSchedule schedule_;
  std::vector<int> last_reader_;
  ir::Axes rows_, outer_, inner_;
};

}  // namespace

NestProgram::NestProgram(const Nest& source, const Addresses& places)
    : nest(source), addresses(places), nodes(source.nodes.size()) {
  NestTranslator(*this).Run();
}

}  // namespace weft::runtime
