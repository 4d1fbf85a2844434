#include <omp.h>

#include <array>
#include <atomic>
#include <cstring>

#include "runtime/backends/cpu/blocks.h"
#include "runtime/backends/cpu/operations.h"

namespace weft::runtime {
namespace {

using compiler::Nest;
using compiler::Node;
using Kind = Node::Kind;

struct alignas(64) Register {
  std::array<double, kBlockSize> storage;
};

// What is worked out about a node before the first run.
struct Prepared {
  int slot = 0;  // Its register.
  Walk rows, columns;
  BlockFunction function = nullptr;
  BlockFunction widen_condition = nullptr, narrow_result = nullptr;
  bool is_constant = false;
  bool is_written_as_read = false;  // It must be copied to its register, since another write may change its memory.
  bool feeds_columns = false;       // A per-row value that a pass reads.
};

// A nest, with its nodes bound to functions and registers. A block's elements are either neighbouring rows, for which
// each column is a step, or neighbouring columns of one row.
struct NestProgram {
  const Nest& nest;
  const Addresses& addresses;
  compiler::RowSchedule schedule = compiler::ScheduleRow(nest);
  std::vector<Prepared> prepared = std::vector<Prepared>(nest.nodes.size());
  int slot_count = 1;  // Slot 0 is for conversions.
  int64_t row_count = nest.RowCount(), column_count = nest.ColumnCount();
  bool blocks_are_rows = nest.RowsAreAdjacent() || column_count < 32;
  // Blocks end where a run of rows ends, if runs are long, so that operands are read in place.
  int64_t run = !nest.rows.empty() && nest.rows.back() >= kBlockSize / 4 ? nest.rows.back() : row_count;
  int64_t rows_per_block = 1;

  NestProgram(const Nest& nest, const Addresses& addresses) : nest(nest), addresses(addresses) {
    for (size_t i = 0; i < nest.nodes.size(); ++i) Bind(nest.nodes[i], prepared[i]);
    AssignSlots();
    if (!blocks_are_rows) return;
    constexpr int64_t kVector = 16;
    const int64_t per_thread = (row_count + omp_get_max_threads() - 1) / omp_get_max_threads();
    const int64_t limit =
        IsWorthThreads() ? std::min(kBlockSize, per_thread + kVector) / kVector * kVector : kBlockSize;
    rows_per_block = std::min(run, limit);
  }

  bool IsWorthThreads() const { return row_count * column_count * std::ssize(nest.nodes) >= kLeastParallelWork; }
  int64_t BlocksPerRun() const { return (run + rows_per_block - 1) / rows_per_block; }
  int64_t BlockCount() const { return row_count / run * BlocksPerRun(); }

  void Bind(const Node& node, Prepared& out) {
    for (const int argument : node.arguments) {
      prepared[argument].is_written_as_read |= node.kind == Kind::kWrite;
      prepared[argument].feeds_columns |= nest.nodes[argument].per_row && (!node.per_row || node.kind == Kind::kReduce);
    }
    if (node.HasView()) {
      const auto row_axes = static_cast<int>(nest.rows.size());
      out.rows = Walk(node.view, ir::AxisRange(0, row_axes));
      out.columns = Walk(node.view, ir::AxisRange(row_axes, node.view.rank()));
      out.is_constant =
          node.kind != Kind::kWrite && std::ranges::all_of(node.view.strides, [](int64_t s) { return s == 0; });
      return;
    }
    const bool is_wide = IsWide(nest.nodes[node.arguments.back()].dtype);
    if (node.kind == Kind::kApply && node.op == ir::ScalarOp::kCast) {
      out.function = ConversionTo(node.dtype, is_wide);
      return;
    }
    out.function = BlockFunctionOf(node.kind == Kind::kReduce ? ir::CombinerOf(node.reduction) : node.op, is_wide);
    if (is_wide && !IsWide(nest.nodes[node.arguments[0]].dtype))
      out.widen_condition = ConversionTo(ir::DType::kF64, false);
    if ((is_wide && !IsWide(node.dtype)) || node.dtype == ir::DType::kBF16)
      out.narrow_result = ConversionTo(node.dtype, is_wide);
  }

  // A register is free again after its last reader, unless it must last through the passes or through all blocks.
  void AssignSlots() {
    std::vector<size_t> last_reader(nest.nodes.size());
    for (size_t i = 0; i < nest.nodes.size(); ++i) {
      for (const int argument : nest.nodes[i].arguments) last_reader[argument] = i;
    }
    const auto is_pinned = [&](size_t i) {
      return prepared[i].is_constant || (nest.nodes[i].per_row && !schedule.passes.empty());
    };
    std::vector<int> free_slots;
    for (size_t i = 0; i < nest.nodes.size(); ++i) {
      if (nest.nodes[i].kind == Kind::kWrite) continue;
      if (is_pinned(i) || free_slots.empty()) free_slots.push_back(slot_count++);
      prepared[i].slot = free_slots.back();
      free_slots.pop_back();
      for (const int argument : nest.nodes[i].arguments) {
        if (is_pinned(argument) || last_reader[argument] != i) continue;
        last_reader[argument] = 0;  // It may be an argument twice.
        free_slots.push_back(prepared[argument].slot);
      }
    }
  }
};

// One thread's run of a nest.
class Worker {
 public:
  Worker(const NestProgram& program, int64_t iteration)
      : program_(program), nodes_(program.nest.nodes), memory_(nodes_.size()), values_(nodes_.size()) {
    thread_local std::vector<Register> registers;
    if (std::ssize(registers) < program.slot_count) registers.resize(program.slot_count);
    registers_ = registers.data();
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      if (nodes_[i].view.buffer >= 0) memory_[i] = program.addresses(nodes_[i].view, iteration);
      if (!program.prepared[i].is_constant) continue;
      Read(i, {program.prepared[i].rows, 0, 0, 1});
      Repeat(i, program.blocks_are_rows ? program.rows_per_block : std::min(kBlockSize, program.column_count));
    }
  }

  void RunBlock(int64_t block) {
    const int64_t within_run = block % program_.BlocksPerRun() * program_.rows_per_block;
    const int64_t row = block / program_.BlocksPerRun() * program_.run + within_run;
    const int64_t rows = std::min(program_.rows_per_block, program_.run - within_run);
    const compiler::RowSchedule& schedule = program_.schedule;
    for (size_t pass = 0; pass < schedule.once.size(); ++pass) {
      for (const int node : schedule.once[pass]) Execute(node, {program_.prepared[node].rows, 0, row, rows});
      if (pass == schedule.passes.size()) break;
      for (const int node : schedule.passes[pass]) {
        if (nodes_[node].kind == Kind::kReduce) Fill(node, ir::IdentityOf(nodes_[node].reduction), rows);
      }
      if (program_.blocks_are_rows) {
        PassDownColumns(schedule.passes[pass], row, rows);
      } else {
        PassAlongRow(pass, row);
      }
    }
  }

 private:
  void* Own(int node) const { return registers_[program_.prepared[node].slot].storage.data(); }

  double First(int node) const {
    return WithRegisterType(IsWide(nodes_[node].dtype),
                            [&]<class T>(T) -> double { return *static_cast<const T*>(values_[node]); });
  }

  void Fill(int node, double value, int64_t count) {
    WithRegisterType(IsWide(nodes_[node].dtype),
                     [&]<class T>(T) { std::fill_n(static_cast<T*>(Own(node)), count, static_cast<T>(value)); });
    values_[node] = Own(node);
  }

  void Repeat(int node, int64_t count) { Fill(node, First(node), count); }

  void Read(int node, const Block& block) {
    values_[node] = ReadBlock(nodes_[node].view, memory_[node], block, Own(node));
    if (!program_.prepared[node].is_written_as_read || values_[node] == Own(node)) return;
    values_[node] = std::memcpy(Own(node), values_[node], block.count * ir::SizeOf(nodes_[node].dtype));
  }

  void Execute(int index, const Block& block) {
    const Node& node = nodes_[index];
    const Prepared& prepared = program_.prepared[index];
    if (prepared.is_constant) return;
    if (node.kind == Kind::kRead) return Read(index, block);
    if (node.IsGuarded()) return WriteGuarded(index, block);
    const void *a = values_[node.arguments[0]], *b = values_[node.arguments[node.arguments.size() / 2]],
               *c = values_[node.arguments.back()];
    if (node.kind == Kind::kWrite) return WriteBlock(node.view, memory_[index], block, a);
    if (node.kind == Kind::kReduce) return prepared.function(Own(index), a, a, Own(index), block.count);
    void* spare = registers_[0].storage.data();
    if (prepared.widen_condition != nullptr) {
      prepared.widen_condition(a, a, a, spare, block.count);
      a = spare;
    }
    prepared.function(a, b, c, prepared.narrow_result != nullptr ? spare : Own(index), block.count);
    if (prepared.narrow_result != nullptr) prepared.narrow_result(spare, spare, spare, Own(index), block.count);
    values_[index] = Own(index);
  }

  void WriteGuarded(int index, const Block& block) {
    const Node& node = nodes_[index];
    if (First(node.arguments[Node::kAlarmState]) < 0) return;
    if (WriteFiniteEntries(node.view, memory_[index], block, values_[node.arguments[0]])) return;
    std::atomic_ref(*reinterpret_cast<int64_t*>(memory_[node.arguments[Node::kAlarmPlace]]))
        .store(-static_cast<int64_t>(First(node.arguments[Node::kMark])), std::memory_order_relaxed);
  }

  void PassDownColumns(const std::vector<int>& pass, int64_t row, int64_t rows) {
    for (int64_t column = 0; column < program_.column_count; ++column) {
      for (const int node : pass) {
        const Prepared& prepared = program_.prepared[node];
        Execute(node, {prepared.rows, prepared.columns.OffsetOf(column), row, rows});
      }
    }
  }

  void PassAlongRow(size_t pass, int64_t row) {
    // Spreads the row's newest values over a block.
    const auto spread = [&](int node) {
      const Prepared& prepared = program_.prepared[node];
      if (prepared.feeds_columns && !prepared.is_constant) Repeat(node, std::min(kBlockSize, program_.column_count));
    };
    std::ranges::for_each(program_.schedule.once[pass], spread);
    for (int64_t column = 0; column < program_.column_count; column += kBlockSize) {
      const int64_t count = std::min(kBlockSize, program_.column_count - column);
      for (const int node : program_.schedule.passes[pass]) {
        const Prepared& prepared = program_.prepared[node];
        if (nodes_[node].kind == Kind::kReduce) {
          Fold(node, count);
        } else {
          Execute(node, {prepared.columns, prepared.rows.OffsetOf(row), column, count});
        }
      }
    }
    std::ranges::for_each(program_.schedule.passes[pass], spread);
  }

  // Folds a block of a reduction's argument into its single value.
  void Fold(int index, int64_t count) {
    const Node& node = nodes_[index];
    WithRegisterType(IsWide(node.dtype), [&]<class T>(T) {
      const auto* values = static_cast<const T*>(values_[node.arguments[0]]);
      T& result = *static_cast<T*>(Own(index));
      if constexpr (std::is_same_v<T, float>) {
        if (node.reduction == ir::Reduction::kSum) return void(result += SumF32(values, count));
      }
      ir::WithFormula<T>(ir::CombinerOf(node.reduction), [&](auto combine) {
        for (int64_t i = 0; i < count; ++i) result = combine(result, values[i], 0);
      });
    });
  }

  const NestProgram& program_;
  const std::vector<Node>& nodes_;
  Register* registers_;
  absl::InlinedVector<std::byte*, 64> memory_;
  absl::InlinedVector<const void*, 64> values_;
};

}  // namespace

CpuOperation PrepareNest(const Nest& nest, const Addresses& addresses) {
  return [program = NestProgram(nest, addresses)](int64_t iteration) {
    const int64_t blocks = program.BlockCount();
#pragma omp parallel if (blocks > 1 && program.IsWorthThreads())
    {
      Worker worker(program, iteration);
#pragma omp for schedule(static) nowait
      for (int64_t block = 0; block < blocks; ++block) worker.RunBlock(block);
    }
  };
}

}  // namespace weft::runtime
