#pragma once

#include "runtime/backends/cpu/blocks.h"
#include "runtime/backends/memory_backend.h"

namespace weft::runtime {

// A nest, translated for an interpreter that runs one operation at a time over a tile of its loop. A tile is some lines
// along an outer index, each a stretch of the inner index, which is the one that is adjacent in memory. A register
// holds a tile, line after line, and stays in the L1 cache.
struct NestProgram {
  enum class Order {
    kElementwise,  // One axis is the inner index, and the others are the outer one.
    kAlongRows,    // Columns are the inner index: a line belongs to one row.
    kAcrossRows,   // Rows are the inner index: a line belongs to one column.
  };

  // What a node does for a tile. An argument is a node, or `SpreadOf` one.
  struct Action {
    enum Kind : uint8_t { kRead, kSpread, kApply, kReduce, kWrite };
    Kind kind;
    int node;
    std::array<int, 3> arguments{};
    int direct_write = -1;  // A write node, in whose memory the result may be computed.
  };

  struct BoundNode {
    int slot = 0, spread_slot = -1, total = -1;  // Its registers, and for a reduction its place among the totals.
    Walk outer, inner;
    BlockFunction function = nullptr, widen_condition = nullptr, narrow_result = nullptr;
    bool is_constant = false;
    bool repeats = false;     // A broadcast read, whose register may serve the next tile too.
    bool needs_copy = false;  // A read whose memory may be overwritten before its value is written elsewhere.
  };

  NestProgram(const compiler::Nest& source, const Addresses& places);

  // A per-row node's values, repeated to fill a tile.
  int SpreadOf(int node) const { return node + static_cast<int>(nodes.size()); }

  int64_t OuterTiles() const { return CountOfParts(outer_size, height); }
  int64_t InnerTiles() const { return inner_size / run * CountOfParts(run, width); }
  Interval OuterTile(int64_t index) const { return {index * height, std::min(height, outer_size - index * height)}; }
  Interval InnerTile(int64_t index) const {
    const int64_t per_run = CountOfParts(run, width), start = index % per_run * width;
    return {index / per_run * run + start, std::min(width, run - start)};
  }
  int64_t RowTiles() const { return order == Order::kAlongRows ? OuterTiles() : InnerTiles(); }
  int64_t ColumnTiles() const { return order == Order::kAlongRows ? InnerTiles() : OuterTiles(); }

  const compiler::Nest& nest;
  const Addresses& addresses;
  Order order = Order::kElementwise;
  std::vector<BoundNode> nodes;
  // As in `compiler::RowSchedule`. An element-wise nest has one pass.
  std::vector<std::vector<Action>> once, passes;
  int64_t outer_size = 1, inner_size = 1, height = 1, width = 1;
  int64_t run = 1;  // No tile crosses a multiple of this inner index.
  int slots = 1;    // Slot 0 is for conversions.
  int totals = 0;
  int64_t slot_bytes = 0;
  bool uses_threads = false;
  bool shares_columns = false;  // The threads work on the same rows, and combine their reductions after each pass.
  Walk adjacent;                // For a tile that has no gaps in memory.
};

}  // namespace weft::runtime
