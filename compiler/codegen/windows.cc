#include "compiler/plan/windows.h"

#include "compiler/codegen/kernel_writer.h"

namespace weft::compiler {
namespace {

using Axis = WindowGeometry::Axis;

// Gives the thread one element of the result: its plane, its position there, and the coordinates c0 to c2.
void WriteElement(const WindowGeometry& geometry, int64_t Axis::* extent, KernelWriter& out) {
  const auto& [depth, height, width] = geometry.axes;
  const int64_t plane = depth.*extent * height.*extent * width.*extent;
  const int64_t largest = geometry.planes * std::max(geometry.InputPlane(), geometry.OutputPlane());
  out.Line("using Index = ", IndexType(largest + kThreadsPerBlock), ";");
  out.Line("const Index element = Index(blockIdx.x) * kThreads + threadIdx.x;");
  out.Line("if (element >= ", geometry.planes * plane, ") return;");
  out.Line("const Index plane = element / ", plane, ", position = element % ", plane, ";");
  out.Line("const int c0 = position / ", height.*extent * width.*extent, ", c1 = position / ", width.*extent, " % ",
           height.*extent, ", c2 = position % ", width.*extent, ";");
}

// The position in a plane of the coordinates x0 to x2.
std::string Flat(const WindowGeometry& geometry, int64_t Axis::* extent) {
  return absl::StrCat("(x0 * ", geometry.axes[1].*extent, " + x1) * ", geometry.axes[2].*extent, " + x2");
}

void WriteReduce(const Call& call, const WindowGeometry& geometry, KernelWriter& out) {
  const std::string x = out.Argument(call.operands[0], false), y = out.Argument(call.results[0], true);
  const bool is_max = call.results.size() > 1;
  const char* type = RegisterType(call.results[0].dtype);
  WriteElement(geometry, &Axis::output, out);
  out.Line(type, " result = 0;");
  if (is_max) out.Line("int best = -1;");
  for (int i = 0; i < 3; ++i) {
    const Axis& axis = geometry.axes[i];
    out.Line("for (int k = 0; k < ", axis.size, "; ++k) {");
    out.Line("const int x", i, " = c", i, " * ", axis.stride, " - ", axis.padding, " + k;");
    if (axis.padding > 0) out.Line("if (x", i, " < 0 || x", i, " >= ", axis.input, ") continue;");
  }
  out.Line("const int at = ", Flat(geometry, &Axis::input), ";");
  out.Line("const ", type, " value = ", x, "[plane * ", geometry.InputPlane(), " + at];");
  out.Line(is_max ? "if (best < 0 || value > result || value != value) result = value, best = at;"
                  : "result += value;");
  for (int i = 0; i < 3; ++i) out.Line("}");
  out.Line(y, "[element] = result;");
  if (is_max) out.Line(out.Argument(call.results[1], true), "[element] = best;");
}

// Each input gathers from the windows that cover it, which needs no atomics.
void WriteScatter(const Call& call, const WindowGeometry& geometry, KernelWriter& out) {
  const std::string dy = out.Argument(call.operands[0], false), dx = out.Argument(call.results[0], true);
  WriteElement(geometry, &Axis::input, out);
  out.Line(RegisterType(call.results[0].dtype), " result = 0;");
  for (int i = 0; i < 3; ++i) {
    const Axis& axis = geometry.axes[i];
    out.Line("for (int k = 0; k < ", DivideUp(axis.size, axis.stride), "; ++k) {");
    out.Line("const int x", i, " = (c", i, " + ", axis.padding, ") / ", axis.stride, " - k;");
    out.Line("if (x", i, " < 0 || x", i, " >= ", axis.output, " || c", i, " + ", axis.padding, " - x", i, " * ",
             axis.stride, " >= ", axis.size, ") continue;");
  }
  out.Line("const Index window = plane * ", geometry.OutputPlane(), " + ", Flat(geometry, &Axis::output), ";");
  if (call.operands.size() > 1)
    out.Line("if (", out.Argument(call.operands[1], false), "[window] != position) continue;");
  out.Line("result += ", dy, "[window];");
  for (int i = 0; i < 3; ++i) out.Line("}");
  out.Line(dx, "[element] = result;");
}

}  // namespace

int64_t WriteWindowOperation(const Call& call, KernelWriter& out) {
  (call.opcode == ir::Opcode::kWindowReduce ? WriteReduce : WriteScatter)(call, WindowGeometry::Of(call), out);
  return DivideUp(call.results[0].size(), kThreadsPerBlock);
}

}  // namespace weft::compiler
