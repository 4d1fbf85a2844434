#pragma once

#include "runtime/backends/cpu/kernels/scratch.h"
#include "runtime/backends/cpu/nests/blocks.h"
#include "runtime/backends/cpu/nests/machine_loop.h"
#include "runtime/backends/memory_backend.h"

namespace weft::runtime {

// A nest, translated for an interpreter that runs one operation at a time over a tile of its loop. A tile is some lines
// along an outer index, each a stretch of the inner index, which is the one that is adjacent in memory. A register
// holds a tile, line after line, and stays in the L1 cache. Stretches of cheap operations run as one `MachineLoop`.
struct NestProgram {
  static constexpr int64_t kLargestTile = 4096;

  enum class Order {
    kElementwise,  // One axis is the inner index, and the others are the outer one.
    kAlongRows,    // Columns are the inner index: a line belongs to one row.
    kAcrossRows,   // Rows are the inner index: a line belongs to one column.
  };

  // What a node does for a tile. An argument is a node, or `SpreadOf` one.
  struct Action {
    enum Kind : uint8_t { kRead, kSpread, kApply, kReduce, kWrite, kRecall, kLoop };
    Kind kind;
    int node;  // Or for kLoop, its place in `loops`.
    std::array<int, 3> arguments{};
    int direct_write = -1;  // A write node, in whose memory the result may be computed.
  };

  // What a stream of a machine loop is.
  struct Port {
    enum Kind : uint8_t {
      kMemory,          // The node's view.
      kGuardedMemory,   // The same, unless the alarm has been raised.
      kValue,           // The node's tile, wherever it lies.
      kResult,          // Its register.
      kSameForLines,    // Its one line, or its one number.
      kOneForEachLine,  // Its numbers.
      kFoldsOfLines,    // Its register, from which they go to its totals.
    };
    Kind kind;
    int node;
  };

  struct Loop {
    MachineLoop run = nullptr;
    std::vector<Port> ports{};
    bool is_wide = false;
    bool is_flat = false;  // It takes the tile as a single line.
  };

  // The tiles along one index. None crosses a multiple of `run`.
  struct Tiling {
    int64_t size = 1, run = 1, tile = 1;

    int64_t count() const { return size / run * DivideUp(run, tile); }
    Interval operator[](int64_t index) const {
      if (run == size) return {index * tile, std::min(tile, size - index * tile)};
      const int64_t per_run = DivideUp(run, tile), start = index % per_run * tile;
      return {index / per_run * run + start, std::min(tile, run - start)};
    }
  };

  struct BoundNode {
    int slot = 0, spread_slot = -1, total = -1;  // Its registers, and for a reduction its place among the totals.
    // For a costly value that later passes recall rather than compute again: it has a register for each tile of
    // columns.
    int first_kept = -1;
    Walk outer, inner;
    BlockFunction function = nullptr, widen_condition = nullptr, narrow_result = nullptr;
    bool is_constant = false;
    bool fills_tile = false;   // A constant that is needed as a whole register.
    bool is_in_lines = false;  // A view that a machine loop can read or write where it lies.
    bool repeats = false;      // A broadcast read, whose register may serve the next tile too.
    bool needs_copy = false;   // A read whose memory may be overwritten before its value is written elsewhere.
  };

  NestProgram(const compiler::Nest& source, const Addresses& places);

  // A per-row node's values, repeated to fill a tile.
  int SpreadOf(int node) const { return node + static_cast<int>(nodes.size()); }

  bool IsPerRow(int node) const { return order != Order::kElementwise && nest.nodes[node].per_row; }
  bool VariesInMemory(int node) const {
    return nest.nodes[node].view.buffer >= 0 && !IsPerRow(node) && !nodes[node].is_constant;
  }
  const Tiling& rows() const { return order == Order::kAlongRows ? outer : inner; }
  const Tiling& columns() const { return order == Order::kAlongRows ? inner : outer; }

  const compiler::Nest& nest;
  const Addresses& addresses;
  Order order = Order::kElementwise;
  std::vector<BoundNode> nodes;
  // As in `compiler::RowSchedule`. An element-wise nest has one pass.
  std::vector<std::vector<Action>> once, passes;
  std::vector<std::vector<int>> reductions;  // The nodes that each pass reduces.
  std::vector<Loop> loops;
  Tiling outer, inner;
  bool is_flat = false;  // Its lines are short and follow each other, so machine loops take a tile as one.
  int slots = 1;         // Slot 0 is for conversions.
  int totals = 0;
  int64_t slot_bytes = 0;
  bool uses_threads = false;
  bool shares_columns = false;  // The threads work on the same rows, and combine their reductions after each pass.
  Walk adjacent;                // For a tile that has no gaps in memory.
};

}  // namespace weft::runtime
