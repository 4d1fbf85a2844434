#include <algorithm>
#include <bit>

#include "compiler/codegen/node_writer.h"

namespace weft::compiler {
namespace {

// A block has `teams` teams of `lanes` threads. A team does one row, or a vector of rows, and its lanes share the
// columns. Neighbouring threads take whichever of the two is adjacent in memory.
struct Tiling {
  bool rows_first;
  Vectors vectors;
  int lanes = 1, teams = kThreadsPerBlock;

  Tiling(const Nest& nest, size_t passes, bool may_use_vectors) : rows_first(nest.RowsAreAdjacent()) {
    constexpr int64_t kWarp = 32, kFewestTeams = 8, kEnoughThreads = 1 << 17, kFewestVectors = 1 << 14,
                      kCachedColumns = 32;
    const auto is_reduction = [](const Node& node) { return node.kind == Node::Kind::kReduce; };
    int64_t widest = may_use_vectors ? nest.RowCount() * nest.ColumnCount() / kFewestVectors : 1;
    // Each row of a vector has its own sums, and too many would crowd the registers.
    if (rows_first && std::ranges::count_if(nest.nodes, is_reduction) > 2) widest = std::min<int64_t>(widest, 4);
    vectors =
        Vectors::Along(nest, static_cast<int>(nest.rows.size() + (rows_first ? 0 : nest.columns.size())) - 1, widest);

    const int64_t rows = nest.RowCount() / row_width(), columns = nest.ColumnCount() / column_width();
    lanes = static_cast<int>(
        std::min<uint64_t>(std::bit_ceil<uint64_t>(columns), kThreadsPerBlock / (rows_first ? kFewestTeams : 1)));
    // A row that is read several times should stay in the L1 cache, so few of them may be under way.
    const auto stays_cached = [&] { return rows_first || passes < 2 || nest.ColumnCount() / lanes < kCachedColumns; };
    while (lanes > (rows_first ? kThreadsPerBlock / kWarp : kWarp) && rows * lanes > kEnoughThreads && stays_cached())
      lanes /= 2;
    if (rows_first && lanes < kThreadsPerBlock / kWarp) lanes = 1;
    teams = kThreadsPerBlock / lanes;
  }

  int row_width() const { return rows_first ? vectors.width : 1; }
  int column_width() const { return rows_first ? 1 : vectors.width; }
};

class PlainWriter final : public NestWriter {
 public:
  PlainWriter(const Nest& nest, KernelWriter& out)
      : nest_(nest),
        out_(out),
        schedule_(ScheduleRow(nest)),
        tiling_(nest, schedule_.passes.size(), out.MayUseVectors()),
        nodes_(nest, tiling_.vectors, out) {}

  int64_t blocks() const override {
    const int64_t rows = out_.bands() ? out_.bands()->HeightIn(nest_) : nest_.RowCount();
    return DivideUp(rows / tiling_.row_width(), tiling_.teams);
  }

  void Write(int64_t first_block) override {
    const int fastest = tiling_.rows_first ? tiling_.teams : tiling_.lanes;
    const std::string low = absl::StrCat("threadIdx.x % ", fastest), high = absl::StrCat("threadIdx.x / ", fastest);
    out_.Line("using Index = ", nodes_.index_type(), ";");
    WriteOwnRow(absl::StrCat("(Index(", out_.block(), " - ", first_block, ") * ", tiling_.teams, " + ",
                             tiling_.rows_first ? low : high, ") * ", tiling_.row_width()));
    out_.Line("const Index lane = ", tiling_.rows_first ? high : low, ";");
    // Spare threads redo the last row without writing, because all must reach the barriers.
    out_.Line("const bool writes = own_row < ", nest_.RowCount(), ";");
    out_.Line("const Index row = writes ? own_row : ", nest_.RowCount() - tiling_.row_width(), ";");
    nodes_.WriteRowCoordinates("row");
    for (size_t pass = 0; pass < schedule_.once.size(); ++pass) {
      for (const int node : schedule_.once[pass]) nodes_.Write(node, "writes && lane == 0");
      if (pass < schedule_.passes.size()) WritePass(schedule_.passes[pass]);
    }
  }

 private:
  // A team past the end of its band gets a row past the end of the nest.
  void WriteOwnRow(const std::string& row) {
    if (!out_.bands()) return out_.Line("const Index own_row = ", row, ";");
    const int64_t height = out_.bands()->HeightIn(nest_);
    out_.Line("const Index row_in_band = ", row, ";");
    out_.Line("const Index own_row = row_in_band < ", height, " ? Index(band) * ", height,
              " + row_in_band : ", nest_.RowCount(), ";");
  }

  void WritePass(const std::vector<int>& pass) {
    std::vector<int> reductions;
    std::ranges::copy_if(pass, std::back_inserter(reductions),
                         [&](int node) { return nest_.nodes[node].kind == Node::Kind::kReduce; });
    for (const int index : reductions)
      nodes_.Define(index, Literal(nest_.nodes[index].dtype, ir::IdentityOf(nest_.nodes[index].reduction)));
    // Unrolling keeps more loads under way. A long body has enough of them, and is slow to compile.
    constexpr size_t kShortBody = 48, kLongBody = 160;
    const size_t body = pass.size() * tiling_.vectors.width;
    out_.Line("#pragma unroll ", body > kLongBody ? 2 : (body > kShortBody ? 4 : 8));
    out_.Line("for (Index column = lane * ", tiling_.column_width(), "; column < ", nest_.ColumnCount(),
              "; column += ", tiling_.lanes * tiling_.column_width(), ") {");
    nodes_.WriteColumnCoordinates("column");
    for (const int node : pass) nodes_.Write(node, "writes");
    out_.Line("}");
    if (tiling_.lanes == 1) return;
    const int low = tiling_.rows_first ? tiling_.teams : 1;
    for (const int index : reductions) {
      const Node& node = nest_.nodes[index];
      nodes_.Assign(index, absl::StrCat("across_team<", low, ", ", low * tiling_.lanes, ">(", nodes_.Name(index),
                                        ", [](auto x, auto y) { return ",
                                        out_.Apply(ir::CombinerOf(node.reduction), node.dtype, {"x", "y"}), "; })"));
    }
  }

  const Nest& nest_;
  KernelWriter& out_;
  RowSchedule schedule_;
  Tiling tiling_;
  NodeWriter nodes_;
};

}  // namespace

std::unique_ptr<NestWriter> PlainNestWriter(const Nest& nest, KernelWriter& out) {
  return std::make_unique<PlainWriter>(nest, out);
}

}  // namespace weft::compiler
