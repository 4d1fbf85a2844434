#include <algorithm>
#include <bit>

#include "compiler/codegen/kernel_writer.h"

namespace weft::compiler {
namespace {

// A block does `rows` rows, each with a team of `lanes` threads that share its columns. Neighbouring threads take
// whichever of the two is adjacent in memory.
struct Tiling {
  int lanes = 1, rows = kThreadsPerBlock;
  bool rows_first = true;

  explicit Tiling(const Nest& nest) : rows_first(nest.RowsAreAdjacent()) {
    constexpr int64_t kWarp = 32, kSector = 8, kEnoughThreads = 1 << 17;
    lanes = static_cast<int>(
        std::min<uint64_t>(std::bit_ceil<uint64_t>(nest.ColumnCount()), kThreadsPerBlock / (rows_first ? kSector : 1)));
    while (lanes > (rows_first ? kThreadsPerBlock / kWarp : kWarp) && nest.RowCount() * lanes > kEnoughThreads)
      lanes /= 2;
    if (rows_first && lanes < kThreadsPerBlock / kWarp) lanes = 1;
    rows = kThreadsPerBlock / lanes;
  }
};

class NestWriter {
 public:
  NestWriter(const Nest& nest, KernelWriter& out)
      : nest_(nest), out_(out), tiling_(nest), pointers_(nest.nodes.size()) {
    int64_t largest = std::max(nest.RowCount(), nest.ColumnCount()) + kThreadsPerBlock;
    for (size_t i = 0; i < nest.nodes.size(); ++i) {
      const View& view = nest.nodes[i].view;
      if (view.buffer >= 0) pointers_[i] = out.Argument(view, nest.nodes[i].kind == Node::Kind::kWrite);
      int64_t reach = 0;
      for (int axis = 0; axis < view.rank(); ++axis) reach += (view.dims[axis] - 1) * view.strides[axis];
      largest = std::max(largest, reach);
    }
    index_type_ = IndexType(largest);
  }

  int64_t blocks() const { return DivideUp(nest_.RowCount(), tiling_.rows); }

  void Write(int64_t first_block) {
    const int fastest = tiling_.rows_first ? tiling_.rows : tiling_.lanes;
    const std::string low = absl::StrCat("threadIdx.x % ", fastest), high = absl::StrCat("threadIdx.x / ", fastest);
    out_.Line("using Index = ", index_type_, ";");
    out_.Line("const Index own_row = Index(blockIdx.x - ", first_block, ") * ", tiling_.rows, " + ",
              tiling_.rows_first ? low : high, ";");
    out_.Line("const Index lane = ", tiling_.rows_first ? high : low, ";");
    // Spare threads redo the last row without writing, because all must reach the barriers.
    out_.Line("const bool writes = own_row < ", nest_.RowCount(), ";");
    out_.Line("const Index row = writes ? own_row : ", nest_.RowCount() - 1, ";");
    WriteCoordinates("row", nest_.rows, 0);
    const RowSchedule schedule = ScheduleRow(nest_);
    for (size_t pass = 0; pass < schedule.once.size(); ++pass) {
      for (const int node : schedule.once[pass]) WriteNode(node);
      if (pass < schedule.passes.size()) WritePass(schedule.passes[pass]);
    }
  }

 private:
  static std::string Name(int node) { return absl::StrCat("v", node); }

  void WriteCoordinates(const char* flat, const ir::Dims& dims, size_t first_axis) {
    int64_t span = ir::ElementCount(dims);
    for (size_t i = 0; i < dims.size(); ++i) {
      span /= dims[i];
      out_.Line("const Index i", first_axis + i, " = ", flat, span > 1 ? absl::StrCat(" / ", span) : "",
                i > 0 ? absl::StrCat(" % ", dims[i]) : "", ";");
    }
  }

  static std::string Position(const View& view) {
    std::string sum;
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.strides[axis] != 0) absl::StrAppend(&sum, sum.empty() ? "i" : " + i", axis, " * ", view.strides[axis]);
    }
    return sum.empty() ? "0" : sum;
  }

  void WritePass(const std::vector<int>& nodes) {
    std::vector<int> reductions;
    std::ranges::copy_if(nodes, std::back_inserter(reductions),
                         [&](int node) { return nest_.nodes[node].kind == Node::Kind::kReduce; });
    for (const int index : reductions) {
      const Node& node = nest_.nodes[index];
      out_.Line(RegisterType(node.dtype), " ", Name(index), " = ", Literal(node.dtype, ir::IdentityOf(node.reduction)),
                ";");
    }
    out_.Line("#pragma unroll 4");
    out_.Line("for (Index column = lane; column < ", nest_.ColumnCount(), "; column += ", tiling_.lanes, ") {");
    WriteCoordinates("column", nest_.columns, nest_.rows.size());
    for (const int node : nodes) WriteNode(node);
    out_.Line("}");
    if (tiling_.lanes == 1) return;
    const int low = tiling_.rows_first ? tiling_.rows : 1;
    for (const int index : reductions) {
      const Node& node = nest_.nodes[index];
      out_.Line(Name(index), " = across_team<", low, ", ", low * tiling_.lanes, ">(", Name(index),
                ", [](auto x, auto y) { return ", out_.Apply(ir::CombinerOf(node.reduction), node.dtype, {"x", "y"}),
                "; });");
    }
  }

  std::string Expression(int index) {
    const Node& node = nest_.nodes[index];
    if (node.kind == Node::Kind::kRead) {
      if (node.view.source == View::Source::kConstant) return Literal(node.dtype, node.view.constant);
      if (node.view.source == View::Source::kPosition)
        return absl::StrCat(node.view.offset, "LL + ", Position(node.view));
      return absl::StrCat(pointers_[index], "[", Position(node.view), "]");
    }
    std::vector<std::string> operands;
    for (const int argument : node.arguments) operands.push_back(Name(argument));
    const std::string value = out_.Apply(node.op, nest_.nodes[node.arguments.back()].dtype, operands);
    return node.dtype == ir::DType::kBF16 ? absl::StrCat("bf16(", value, ")") : value;
  }

  void WriteNode(int index) {
    const Node& node = nest_.nodes[index];
    if (node.kind == Node::Kind::kWrite) {
      out_.Line(node.per_row ? "if (writes && lane == 0) " : "if (writes) ", pointers_[index], "[", Position(node.view),
                "] = ", Name(node.arguments[0]), ";");
    } else if (node.kind == Node::Kind::kReduce) {
      out_.Line(Name(index), " = ",
                out_.Apply(ir::CombinerOf(node.reduction), node.dtype, {Name(index), Name(node.arguments[0])}), ";");
    } else {
      out_.Line("const ", RegisterType(node.dtype), " ", Name(index), " = ", Expression(index), ";");
    }
  }

  const Nest& nest_;
  KernelWriter& out_;
  Tiling tiling_;
  std::vector<std::string> pointers_;
  const char* index_type_;
};

}  // namespace

int64_t WriteNests(const Kernel& kernel, KernelWriter& out) {
  int64_t blocks = 0;
  for (const Nest& nest : kernel.nests) {
    NestWriter writer(nest, out);
    out.Line("if (blockIdx.x < ", blocks + writer.blocks(), ") {");
    writer.Write(blocks);
    out.Line("return;");
    out.Line("}");
    blocks += writer.blocks();
  }
  return blocks;
}

}  // namespace weft::compiler
