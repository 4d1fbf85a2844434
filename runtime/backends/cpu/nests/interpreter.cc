#include "runtime/backends/cpu/nests/interpreter.h"

#include <omp.h>

#include <atomic>
#include <cstring>

#include "runtime/backends/cpu/nests/nest_program.h"

namespace weft::runtime {
namespace {

struct Tile {
  Interval outer, inner;

  int64_t size() const { return outer.count * inner.count; }
};

// What a register was last filled with, if that may serve again.
struct Filling {
  int64_t source = 0, height = 0, width = 0;

  bool Serves(int64_t wanted, const Tile& tile) const {
    return source == wanted && height >= tile.outer.count &&
           (width == tile.inner.count || (tile.outer.count == 1 && width > tile.inner.count));
  }
};

// One thread's run of a nest.
class Worker {
 public:
  using Action = NestProgram::Action;
  using Order = NestProgram::Order;

  Worker(const NestProgram& program, int64_t iteration)
      : program_(program), nodes_(program.nest.nodes), states_(nodes_.size()), values_(2 * nodes_.size()) {
    thread_local CpuScratch registers, totals;
    registers_ = registers.Holding<std::byte>(program.slots * program.slot_bytes);
    totals_ = totals.Holding<double>(program.totals * program.rows().tile);
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      if (nodes_[i].view.buffer >= 0) states_[i].memory = program.addresses(nodes_[i].view, iteration);
      if (!bound(i).is_constant) continue;
      values_[i] = ReadBlock(nodes_[i].view, states_[i].memory, {program.adjacent, 0, 0, 1}, Own(i));
      if (bound(i).fills_tile) Fill(i, First(i), program.adjacent.size());
    }
  }

  const double* totals() const { return totals_; }

  void RunElementwise(Interval tiles) {
    const int64_t inner_tiles = program_.inner.count();
    for (int64_t outer = tiles.first / inner_tiles, inner = tiles.first % inner_tiles, left = tiles.count; left > 0;
         --left) {
      Execute(program_.passes[0], {program_.outer[outer], program_.inner[inner]});
      if (++inner == inner_tiles) inner = 0, ++outer;
    }
  }

  // All passes over a tile of rows. `team` has the totals of all threads that share the columns, or is empty.
  void RunRows(int64_t row_tile, Interval column_tiles, std::span<const double* const> team) {
    const Interval rows = program_.rows()[row_tile];
    for (size_t pass = 0; pass < program_.passes.size(); ++pass) {
      Execute(program_.once[pass], {{0, 1}, rows});
      if (team.empty() && FitsOneRegister(column_tiles)) {
        GatherAcrossRows(pass, rows, column_tiles);
        continue;
      }
      RunPass(pass, rows, column_tiles);
      if (!team.empty()) Synchronize();
      for (const int node : program_.reductions[pass]) FinishReduction(node, rows.count, team);
      if (!team.empty()) Synchronize();
    }
    if (team.empty() || team[0] == totals_) Execute(program_.once.back(), {{0, 1}, rows});
  }

 private:
  // Sums across rows gather in a register, and move to their f64 totals before rounding errors build up.
  static constexpr int64_t kTilesBetweenFlushes = 64;

  struct State {
    std::byte* memory = nullptr;
    Filling read{}, spread{};
  };

  static void Synchronize() {
#pragma omp barrier
  }

  bool IsAlongRows() const { return program_.order == Order::kAlongRows; }
  const NestProgram::BoundNode& bound(int node) const { return program_.nodes[node]; }
  std::byte* Register(int64_t slot) const { return registers_ + slot * program_.slot_bytes; }
  std::byte* Own(int node) const {
    return Register(bound(node).first_kept < 0 ? bound(node).slot : bound(node).first_kept + column_tile_);
  }
  double* TotalsOf(int node) const { return totals_ + bound(node).total * program_.rows().tile; }
  int64_t ElementBytes(int node) const { return IsWide(nodes_[node].dtype) ? sizeof(double) : sizeof(float); }
  template <class Use>
  auto WithTypeOf(int node, Use use) const {
    return WithFloatType(IsWide(nodes_[node].dtype), use);
  }

  double First(int node) const {
    return WithTypeOf(node, [&]<class T>(T) -> double { return *static_cast<const T*>(values_[node]); });
  }

  void Fill(int node, double value, int64_t count) {
    WithTypeOf(node, [&]<class T>(T) { Repeat(static_cast<T>(value), reinterpret_cast<T*>(Own(node)), count); });
    values_[node] = Own(node);
  }

  // Whether the sums that gather in a register need neither f64 totals nor adding up over its lines.
  bool FitsOneRegister(Interval column_tiles) const {
    return !IsAlongRows() && program_.outer.tile == 1 && column_tiles.count <= kTilesBetweenFlushes;
  }

  void GatherAcrossRows(size_t pass, Interval rows, Interval column_tiles) {
    for (const int node : program_.reductions[pass])
      Fill(node, ir::IdentityOf(nodes_[node].reduction), program_.outer.tile * rows.count);
    for (column_tile_ = column_tiles.first; column_tile_ < column_tiles.end(); ++column_tile_)
      Execute(program_.passes[pass], {program_.outer[column_tile_], rows});
  }

  // Leaves its reductions in the totals.
  void RunPass(size_t pass, Interval rows, Interval column_tiles) {
    const std::vector<int>& reductions = program_.reductions[pass];
    for (const int node : reductions) std::fill_n(TotalsOf(node), rows.count, ir::IdentityOf(nodes_[node].reduction));
    if (IsAlongRows()) {
      for (column_tile_ = column_tiles.first; column_tile_ < column_tiles.end(); ++column_tile_)
        Execute(program_.passes[pass], {rows, program_.inner[column_tile_]});
      return;
    }
    column_tiles.ForEachPiece(kTilesBetweenFlushes, 1, [&](Interval tiles) {
      GatherAcrossRows(pass, rows, tiles);
      for (const int node : reductions) {
        WithTypeOf(node, [&]<class T>(T) {
          for (int64_t line = 0; line < program_.outer.tile; ++line)
            Combine(nodes_[node].reduction, TotalsOf(node), reinterpret_cast<const T*>(Own(node)) + line * rows.count,
                    rows.count);
        });
      }
    });
  }

  template <class T>
  static void Combine(ir::Reduction reduction, double* totals, const T* values, int64_t count) {
    if (reduction == ir::Reduction::kSum) {
      for (int64_t i = 0; i < count; ++i) totals[i] += values[i];
    } else {
      for (int64_t i = 0; i < count; ++i) totals[i] = ir::Evaluate(ir::CombinerOf(reduction), totals[i], values[i]);
    }
  }

  void FinishReduction(int node, int64_t rows, std::span<const double* const> team) {
    std::array<double, NestProgram::kLargestTile> of_team;
    const double* totals = TotalsOf(node);
    if (!team.empty()) {
      const ptrdiff_t offset = totals - totals_;
      std::copy_n(team[0] + offset, rows, of_team.data());
      for (const double* other : team.subspan(1)) Combine(nodes_[node].reduction, of_team.data(), other + offset, rows);
      totals = of_team.data();
    }
    WithTypeOf(node, [&]<class T>(T) {
      std::transform(totals, totals + rows, reinterpret_cast<T*>(Own(node)),
                     [](double total) { return static_cast<T>(total); });
    });
    values_[node] = Own(node);
  }

  void Execute(const std::vector<Action>& actions, const Tile& tile) {
    for (const Action& action : actions) {
      switch (action.kind) {
        case Action::kRead:
          Read(action.node, tile);
          break;
        case Action::kSpread:
          Spread(action.node, tile);
          break;
        case Action::kApply:
          Apply(action, tile);
          break;
        case Action::kReduce:
          Reduce(action, tile);
          break;
        case Action::kWrite:
          Write(action, tile);
          break;
        case Action::kRecall:
          values_[action.node] = Own(action.node);
          break;
        case Action::kLoop:
          RunLoop(program_.loops[action.node], tile);
          break;
      }
    }
  }

  // Whether both of the tile's indices advance evenly through the node's view.
  bool IsRegular(int node, const Tile& tile) const {
    return (tile.outer.count == 1 || bound(node).outer.RunFrom(tile.outer.first) >= tile.outer.count) &&
           bound(node).inner.RunFrom(tile.inner.first) >= tile.inner.count;
  }
  bool IsDense(int node, const Tile& tile) const {
    return bound(node).inner.stride() == 1 &&
           (tile.outer.count == 1 || bound(node).outer.stride() == tile.inner.count) && IsRegular(node, tile);
  }
  bool IsTransposed(int node, const Tile& tile) const {
    return bound(node).outer.stride() == 1 && bound(node).inner.stride() > 1 && nodes_[node].view.InMemory() &&
           nodes_[node].dtype >= ir::DType::kF32 && IsRegular(node, tile);
  }
  int64_t OffsetOf(int node, const Tile& tile) const {
    return bound(node).outer.OffsetOf(tile.outer.first) + bound(node).inner.OffsetOf(tile.inner.first);
  }

  // Calls `visit(block, its byte offset in a register)` for the whole tile if it has no gaps, or else for each line.
  template <class Visit>
  void ForEachBlock(int node, const Tile& tile, Visit visit) const {
    if (IsDense(node, tile)) return visit(Block{program_.adjacent, OffsetOf(node, tile), 0, tile.size()}, 0);
    for (int64_t line = 0; line < tile.outer.count; ++line) {
      visit(Block{bound(node).inner, bound(node).outer.OffsetOf(tile.outer.first + line), tile.inner.first,
                  tile.inner.count},
            line * tile.inner.count * ElementBytes(node));
    }
  }

  void Read(int node, const Tile& tile) {
    State& state = states_[node];
    if (bound(node).repeats) {
      const bool is_regular = IsRegular(node, tile);
      const int64_t offset = OffsetOf(node, tile);
      if (is_regular && state.read.Serves(offset, tile)) return;
      state.read = is_regular ? Filling{offset, tile.outer.count, tile.inner.count} : Filling{};
    }
    values_[node] = Own(node);
    if (IsTransposed(node, tile)) {
      return TransposeBlock(nodes_[node].dtype, state.memory + OffsetOf(node, tile) * ElementBytes(node),
                            bound(node).inner.stride(), Own(node), tile.inner.count, tile.inner.count,
                            tile.outer.count);
    }
    ForEachBlock(node, tile, [&](const Block& block, int64_t at) {
      const void* values = ReadBlock(nodes_[node].view, state.memory, block, Own(node) + at);
      if (block.count == tile.size() && !bound(node).needs_copy) {
        values_[node] = values;
      } else if (values != Own(node) + at) {
        std::memcpy(Own(node) + at, values, block.count * ElementBytes(node));
      }
    });
  }

  void Spread(int node, const Tile& tile) {
    const int64_t first_row = IsAlongRows() ? tile.outer.first : tile.inner.first, width = tile.inner.count;
    if (states_[node].spread.Serves(first_row, tile)) return;
    states_[node].spread = {first_row, tile.outer.count, width};
    WithTypeOf(node, [&]<class T>(T) {
      const auto* of_rows = static_cast<const T*>(values_[node]);
      auto* spread = reinterpret_cast<T*>(Register(bound(node).spread_slot));
      for (int64_t line = 0; line < tile.outer.count; ++line)
        IsAlongRows() ? Repeat(of_rows[line], spread + line * width, width)
                      : void(std::copy_n(of_rows, width, spread + line * width));
      values_[program_.SpreadOf(node)] = spread;
    });
  }

  void Apply(const Action& action, const Tile& tile) {
    const NestProgram::BoundNode& own = bound(action.node);
    const void *a = values_[action.arguments[0]], *b = values_[action.arguments[1]], *c = values_[action.arguments[2]];
    void *result = Own(action.node), *spare = Register(0);
    if (const int write = action.direct_write; write >= 0 && IsDense(write, tile))
      result = states_[write].memory + OffsetOf(write, tile) * ElementBytes(write);
    if (own.widen_condition != nullptr) {
      own.widen_condition(a, a, a, spare, tile.size());
      a = spare;
    }
    own.function(a, b, c, own.narrow_result != nullptr ? spare : result, tile.size());
    if (own.narrow_result != nullptr) own.narrow_result(spare, spare, spare, result, tile.size());
    values_[action.node] = result;
  }

  void Reduce(const Action& action, const Tile& tile) {
    const int node = action.node;
    const void* values = values_[action.arguments[0]];
    if (!IsAlongRows()) return bound(node).function(Own(node), values, values, Own(node), tile.size());
    WithTypeOf(node, [&]<class T>(T) {
      for (int64_t line = 0; line < tile.outer.count; ++line) {
        const T of_line =
            Fold(nodes_[node].reduction, static_cast<const T*>(values) + line * tile.inner.count, tile.inner.count);
        Combine(nodes_[node].reduction, TotalsOf(node) + line, &of_line, 1);
      }
    });
  }

  void Write(const Action& action, const Tile& tile) {
    const compiler::Node& node = nodes_[action.node];
    std::byte* memory = states_[action.node].memory;
    const auto* values = static_cast<const std::byte*>(values_[action.arguments[0]]);
    if (node.IsGuarded() && IsAlarmRaised(node)) return;
    if (!node.IsGuarded() && IsTransposed(action.node, tile)) {
      return TransposeBlock(node.dtype, values, tile.inner.count,
                            memory + OffsetOf(action.node, tile) * ElementBytes(action.node),
                            bound(action.node).inner.stride(), tile.outer.count, tile.inner.count);
    }
    ForEachBlock(action.node, tile, [&](const Block& block, int64_t at) {
      if (node.IsGuarded()) {
        if (!WriteFiniteEntries(node.view, memory, block, values + at)) RaiseAlarm(node);
      } else if (&block.walk != &program_.adjacent || values != memory + block.offset * ir::SizeOf(node.dtype)) {
        WriteBlock(node.view, memory, block, values + at);
      }
    });
  }

  void RunLoop(const NestProgram::Loop& loop, const Tile& tile) {
    using Port = NestProgram::Port;
    const int64_t bytes = loop.is_wide ? sizeof(double) : sizeof(float);
    const auto stream_of = [&](Port::Kind kind, int node) -> Stream {
      switch (kind) {
        case Port::kGuardedMemory:
          if (IsAlarmRaised(nodes_[node])) return {Register(0), 0};
          [[fallthrough]];
        case Port::kMemory:
          return {states_[node].memory + OffsetOf(node, tile) * bytes, bound(node).outer.stride() * bytes};
        case Port::kResult:
          values_[node] = Own(node);
          [[fallthrough]];
        case Port::kValue:
          return {values_[node], tile.inner.count * bytes};
        case Port::kSameForLines:
          return {values_[node], 0};
        default:
          return {kind == Port::kFoldsOfLines ? Own(node) : values_[node], bytes};
      }
    };
    if (streams_.size() < loop.ports.size()) streams_.resize(loop.ports.size());
    Stream* stream = streams_.data();
    for (const auto [kind, node] : loop.ports) *stream++ = stream_of(kind, node);
    loop.run(streams_.data(), loop.is_flat ? 1 : tile.outer.count, loop.is_flat ? tile.size() : tile.inner.count);
    stream = streams_.data();
    for (const Port& port : loop.ports) {
      if (stream++->met_non_finite && !IsAlarmRaised(nodes_[port.node])) RaiseAlarm(nodes_[port.node]);
      if (port.kind != Port::kFoldsOfLines) continue;
      WithTypeOf(port.node, [&]<class T>(T) {
        Combine(nodes_[port.node].reduction, TotalsOf(port.node), reinterpret_cast<const T*>(Own(port.node)),
                tile.outer.count);
      });
    }
  }

  bool IsAlarmRaised(const compiler::Node& write) const {
    return First(write.arguments[compiler::Node::kAlarmState]) < 0;
  }

  void RaiseAlarm(const compiler::Node& write) const {
    std::atomic_ref(*reinterpret_cast<int64_t*>(states_[write.arguments[compiler::Node::kAlarmPlace]].memory))
        .store(-static_cast<int64_t>(First(write.arguments[compiler::Node::kMark])), std::memory_order_relaxed);
  }

  const NestProgram& program_;
  const std::vector<compiler::Node>& nodes_;
  std::byte* registers_;
  double* totals_;
  int64_t column_tile_ = 0;
  absl::InlinedVector<State, 48> states_;
  absl::InlinedVector<const void*, 96> values_;
  absl::InlinedVector<Stream, 32> streams_;
};

// The share of one thread among so many.
void RunShare(const NestProgram& program, int64_t iteration, int thread, int threads, std::span<const double*> team) {
  Worker worker(program, iteration);
  const auto share = [&](int64_t count) { return Interval{0, count}.Share(thread, threads); };
  if (program.order == NestProgram::Order::kElementwise)
    return worker.RunElementwise(share(program.outer.count() * program.inner.count()));
  if (!team.empty()) team[thread] = worker.totals();
  const Interval rows = team.empty() ? share(program.rows().count()) : Interval{0, program.rows().count()};
  const Interval columns = team.empty() ? Interval{0, program.columns().count()} : share(program.columns().count());
  for (int64_t tile = rows.first; tile < rows.end(); ++tile) worker.RunRows(tile, columns, team);
}

}  // namespace

CpuOperation PrepareNest(const compiler::Nest& nest, const Addresses& addresses) {
  return [program = NestProgram(nest, addresses)](int64_t iteration) {
    if (!program.uses_threads) return RunShare(program, iteration, 0, 1, {});
    std::vector<const double*> totals(program.shares_columns ? omp_get_max_threads() : 0);
#pragma omp parallel
    RunShare(program, iteration, omp_get_thread_num(), omp_get_num_threads(),
             std::span(totals).first(totals.empty() ? 0 : omp_get_num_threads()));
  };
}

}  // namespace weft::runtime
