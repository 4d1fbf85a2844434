#include "compiler/codegen/node_writer.h"

#include <algorithm>

namespace weft::compiler {

using Kind = Node::Kind;

Vectors Vectors::Along(const Nest& nest, int axis, int64_t limit) {
  constexpr int kWidestLoad = 16;
  if (axis < 0) return {};
  int width = 1;
  for (const Node& node : nest.nodes) {
    if (node.view.buffer < 0 || !ir::IsFloat(node.dtype)) continue;
    int fits = kWidestLoad / ir::SizeOf(node.dtype);
    while (fits > width && (fits > limit || !node.view.HasVectors(axis, fits))) fits /= 2;
    width = std::max(width, fits);
  }
  return {axis, width};
}

NodeWriter::NodeWriter(const Nest& nest, Vectors vectors, KernelWriter& out)
    : nest_(nest), vectors_(vectors), out_(out), pointers_(nest.nodes.size()), varies_(nest.nodes.size()) {
  int64_t largest = std::max(nest.RowCount(), nest.ColumnCount()) + int64_t{kThreadsPerBlock} * vectors.width;
  for (size_t i = 0; i < nest.nodes.size(); ++i) {
    const Node& node = nest.nodes[i];
    const View& view = node.view;
    if (view.buffer >= 0) pointers_[i] = out.Argument(view, node.IsWritten());
    int64_t reach = 0;
    for (int axis = 0; axis < view.rank(); ++axis) reach += (view.dims[axis] - 1) * view.strides[axis];
    largest = std::max(largest, reach);

    if (vectors.width == 1) continue;
    if (node.kind == Kind::kApply) {
      varies_[i] = std::ranges::any_of(node.arguments, [&](int argument) -> bool { return varies_[argument]; });
    } else if (node.kind == Kind::kReduce) {
      varies_[i] = vectors.axis < std::ssize(nest.rows);
    } else {
      varies_[i] = node.kind == Kind::kProduct || view.strides[vectors.axis] != 0;
    }
  }
  index_type_ = IndexType(largest);
}

void NodeWriter::WriteCoordinates(const char* flat, const ir::Dims& dims, size_t first_axis) {
  int64_t span = ir::ElementCount(dims);
  for (size_t i = 0; i < dims.size(); ++i) {
    span /= dims[i];
    out_.Line("const Index i", first_axis + i, " = ", flat, span > 1 ? absl::StrCat(" / ", span) : "",
              i > 0 ? absl::StrCat(" % ", dims[i]) : "", ";");
  }
}

std::string NodeWriter::Position(const View& view, bool of_each) const {
  std::string sum;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] == 0) continue;
    const bool moves = of_each && axis == vectors_.axis;
    absl::StrAppend(&sum, sum.empty() ? "" : " + ", moves ? "(e + i" : "i", axis, moves ? ") * " : " * ",
                    view.strides[axis]);
  }
  return sum.empty() ? "0" : sum;
}

void NodeWriter::Define(int node, const std::string& value) {
  const char* type = RegisterType(nest_.nodes[node].dtype);
  if (!varies_[node]) return out_.Line(type, " v", node, " = ", value, ";");
  out_.Line(type, " v", node, "[", vectors_.width, "]; ", Each(), Name(node), " = ", value, ";");
}

void NodeWriter::Assign(int node, const std::string& value) {
  out_.Line(varies_[node] ? Each() : "", Name(node), " = ", value, ";");
}

void NodeWriter::Write(int index, const char* condition) {
  const Node& node = nest_.nodes[index];
  if (node.kind == Kind::kRead) return WriteRead(index);
  if (node.kind == Kind::kAlarm) return;
  if (node.IsGuarded()) return WriteGuardedStore(index, condition);
  if (node.kind == Kind::kWrite) return WriteStore(index, condition);
  if (node.kind == Kind::kReduce) {
    return out_.Line(vectors_.width > 1 ? Each() : "", Name(index), " = ",
                     out_.Apply(ir::CombinerOf(node.reduction), node.dtype, {Name(index), Name(node.arguments[0])}),
                     ";");
  }
  std::vector<std::string> operands;
  for (const int argument : node.arguments) operands.push_back(Name(argument));
  const std::string value = out_.Apply(node.op, nest_.nodes[node.arguments.back()].dtype, operands);
  Define(index, node.dtype == ir::DType::kBF16 ? absl::StrCat("bf16(", value, ")") : value);
}

void NodeWriter::WriteRead(int node) {
  const View& view = nest_.nodes[node].view;
  if (view.source == View::Source::kConstant) return Define(node, Literal(view.dtype, view.constant));
  if (view.source == View::Source::kPosition)
    return Define(node, absl::StrCat(view.offset, "LL + ", Position(view, varies_[node])));
  if (varies_[node] && view.HasVectors(vectors_.axis, vectors_.width))
    return out_.Line("const auto v", node, " = load<", vectors_.width, ">(", pointers_[node], " + (",
                     Position(view, false), "));");
  Define(node, absl::StrCat(pointers_[node], "[", Position(view, varies_[node]), "]"));
}

void NodeWriter::WriteStore(int node, const char* condition) {
  const View& view = nest_.nodes[node].view;
  const std::string value = Name(nest_.nodes[node].arguments[0]);
  if (varies_[node] && view.HasVectors(vectors_.axis, vectors_.width)) {
    return out_.Line("if (", condition, ") store<", vectors_.width, ">(", pointers_[node], " + (",
                     Position(view, false), "), [&](int e) { return ", value, "; });");
  }
  out_.Line("if (", condition, ") { ", varies_[node] ? Each() : "", pointers_[node], "[", Position(view, varies_[node]),
            "] = ", value, "; }");
}

// All threads that raise the alarm in a step store the same number, so they need no atomic.
void NodeWriter::WriteGuardedStore(int index, const char* condition) {
  const Node& node = nest_.nodes[index];
  const std::string each = varies_[index] ? Each() : "", value = Name(node.arguments[0]);
  const std::string is_finite = out_.Apply(ir::ScalarOp::kIsFinite, node.dtype, {value});
  out_.Line("if (", condition, " && ", Name(node.arguments[Node::kAlarmState]), " >= 0) {");
  out_.Line("bool all_finite = true; ", each, "all_finite &= ", is_finite, ";");
  WriteStore(index, "all_finite");
  out_.Line("if (!all_finite) {");
  out_.Line("*", pointers_[node.arguments[Node::kAlarmPlace]], " = -", Name(node.arguments[Node::kMark]), ";");
  if (varies_[index])
    out_.Line(each, "if (", is_finite, ") ", pointers_[index], "[", Position(node.view, true), "] = ", value, ";");
  out_.Line("}");
  out_.Line("}");
}

}  // namespace weft::compiler
