#include "runtime/backends/cpu/nests/tiles.h"

#include <omp.h>

#include <bit>
#include <numeric>

#include "runtime/backends/cpu/kernels/operation.h"
#include "runtime/backends/cpu/nests/fused_actions.h"

namespace weft::runtime {
namespace {

using compiler::Node;
using Order = NestProgram::Order;

class TileChooser {
 public:
  explicit TileChooser(NestProgram& program) : program_(program), nest_(program.nest) {}

  void Run() {
    ChooseShape();
    DivideAmongThreads();
  }

 private:
  int count() const { return static_cast<int>(nest_.nodes.size()); }
  const Node& node(int index) const { return nest_.nodes[index]; }
  const NestProgram::BoundNode& bound(int index) const { return program_.nodes[index]; }

  // The longest run that all views share along an index. If that is short, they are better copied into registers.
  int64_t SharedRun(Walk NestProgram::BoundNode::* index, int64_t size, int64_t shortest) const {
    int64_t run = size;
    for (int i = 0; i < count(); ++i) {
      if (program_.VariesInMemory(i)) run = std::gcd(run, (bound(i).*index).RunFrom(0));
    }
    return run < shortest ? size : run;
  }

  // As many as let the registers that are in use stay in the L1 cache, and give each thread some tiles.
  int64_t EntriesOfTile(bool transposes) const {
    constexpr int64_t kSmallestTile = 512, kEntriesInCache = 6144;
    if (!fuses_) return kSmallestTile;
    int64_t registers = transposes ? 3 : 1;
    for (int i = 0; i < count(); ++i) {
      if (program_.is_flat && (bound(i).spread_slot >= 0 || bound(i).repeats)) ++registers;
      if (node(i).kind == Node::Kind::kReduce && program_.order == Order::kAcrossRows) ++registers;
      if (node(i).kind == Node::Kind::kApply && !program_.IsPerRow(i) && !IsCheap(program_, i)) registers += 2;
    }
    const int64_t share =
        program_.outer.size * program_.inner.size / (program_.uses_threads ? 4 * omp_get_max_threads() : 1);
    const auto most =
        static_cast<uint64_t>(std::min(kEntriesInCache / registers, program_.uses_threads ? share : kEntriesInCache));
    return std::clamp(static_cast<int64_t>(std::bit_floor(most)), kSmallestTile, NestProgram::kLargestTile);
  }

  // In additions of a machine loop, roughly.
  int64_t WorkOfEntry() const {
    constexpr int64_t kToMove = 2, kToInterpret = 3, kOfFunction = 16;
    int64_t work = 0;
    for (int i = 0; i < count(); ++i) {
      if (program_.IsPerRow(i) || bound(i).is_constant) continue;
      work += node(i).HasView() ? kToMove : (!IsCheap(program_, i) ? kOfFunction : (fuses_ ? 1 : kToInterpret));
    }
    return work;
  }

  void ChooseShape() {
    constexpr int64_t kVector = 16, kLongLine = 128, kManyLines = 16;
    NestProgram::Tiling &outer = program_.outer, &inner = program_.inner;
    program_.uses_threads =
        omp_get_max_threads() > 1 && outer.size * inner.size * WorkOfEntry() >= 8 * kLeastParallelWork;
    outer.run = SharedRun(&NestProgram::BoundNode::outer, outer.size, kManyLines);
    inner.run = SharedRun(&NestProgram::BoundNode::inner, inner.size, kLongLine);
    if (program_.order == Order::kAcrossRows && nest_.RowsAreAdjacent() &&
        nest_.rows.back() * outer.size >= 2 * kLongLine)
      inner.run = nest_.rows.back();
    bool transposes = false, has_gaps = false;
    for (int i = 0; i < count(); ++i) {
      if (!program_.VariesInMemory(i) || bound(i).repeats) continue;
      transposes |= bound(i).inner.stride() > 1 && bound(i).outer.stride() == 1;
      has_gaps |= bound(i).outer.stride() != inner.run;
    }
    program_.is_flat = program_.order != Order::kAlongRows && !has_gaps && inner.run < kLongLine / 2;
    const int64_t entries = EntriesOfTile(transposes);
    const int64_t widest = transposes ? entries / std::min(outer.size, kVector) / kVector * kVector : entries;
    inner.tile = std::min(inner.run, RoundedUp(DivideUp(inner.run, DivideUp(inner.run, widest)), kVector));
    // Without machine loops, lines with gaps between them have to be copied together.
    const bool is_one_line =
        !transposes && (inner.tile < inner.run || (!fuses_ && has_gaps && inner.tile >= kLongLine));
    outer.tile = is_one_line ? 1 : std::min(outer.run, entries / inner.tile);
    // The extra cache line keeps the registers from competing for the same sets of the cache.
    constexpr int64_t kLine = CpuScratch::kLine;
    const bool has_wide = std::ranges::any_of(nest_.nodes, [](const Node& own) { return IsWide(own.dtype); });
    program_.slot_bytes = RoundedUp(outer.tile * inner.tile * (has_wide ? 8 : 4), kLine) + kLine;
    program_.adjacent = Walk({outer.tile * inner.tile}, {1});
  }

  void DivideAmongThreads() {
    constexpr int64_t kTilesForBalance = 4, kTilesWorthABarrier = 16;
    const int64_t threads = omp_get_max_threads(), row_tiles = program_.rows().count(),
                  column_tiles = program_.columns().count();
    if (!program_.uses_threads || program_.order == Order::kElementwise) return;
    const bool is_uneven = row_tiles < kTilesForBalance * threads && row_tiles % threads != 0;
    // Across rows, a thread that keeps to its columns keeps to the memory that it has just written.
    program_.shares_columns = is_uneven ? column_tiles >= kTilesForBalance * threads
                                        : program_.order == Order::kAcrossRows &&
                                              column_tiles >= kTilesWorthABarrier * threads &&
                                              row_tiles < kTilesWorthABarrier * threads;
  }

  NestProgram& program_;
  const compiler::Nest& nest_;
  bool fuses_ = HasMachineLoops();
};

}  // namespace

void ChooseTiles(NestProgram& program) { TileChooser(program).Run(); }

}  // namespace weft::runtime
