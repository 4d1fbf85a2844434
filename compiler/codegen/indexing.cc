#include "compiler/plan/indexing.h"

#include <bit>

#include "compiler/codegen/kernel_writer.h"

namespace weft::compiler {
namespace {

// Gives each of `threads` threads its number, split over [outer, `middle`, inner].
void WriteThread(const IndexingGeometry& geometry, int64_t threads, const char* middle, int64_t extent,
                 KernelWriter& out) {
  const int64_t largest = geometry.outer * std::max(geometry.size, geometry.picks) * geometry.inner;
  out.Line("using Index = ", IndexType(std::max(largest, threads) + kThreadsPerBlock), ";");
  out.Line("const Index thread = Index(blockIdx.x) * kThreads + threadIdx.x;");
  out.Line("if (thread >= ", threads, ") return;");
  out.Line("const Index inner = thread % ", geometry.inner, ", ", middle, " = thread / ", geometry.inner, " % ", extent,
           ", outer = thread / ", geometry.inner * extent, ";");
}

std::string Entry(const std::string& tensor, int64_t extent, const char* middle, const IndexingGeometry& geometry) {
  return absl::StrCat(tensor, "[(outer * ", extent, " + ", middle, ") * ", geometry.inner, " + inner]");
}

int64_t WriteGather(const Call& call, KernelWriter& out) {
  const auto geometry = IndexingGeometry::Of(call);
  const std::string table = out.Argument(call.operands[0], false), indices = out.Argument(call.operands[1], false),
                    picks = out.Argument(call.results[0], true);
  WriteThread(geometry, call.results[0].size(), "pick", geometry.picks, out);
  out.Line("const unsigned row = ", indices, "[outer * ", geometry.picks, " + pick];");
  out.Line(picks, "[thread] = row < ", geometry.size, " ? ", Entry(table, geometry.size, "row", geometry), " : 0;");
  return DivideUp(call.results[0].size(), kThreadsPerBlock);
}

// A thread owns some rows of one column, and looks through all indices for them. So there are no atomics, and the
// order of the additions is fixed. Where a warp's threads own the same rows, each looks at one index in 32.
int64_t WriteScatterAdd(const Call& call, KernelWriter& out) {
  constexpr int64_t kEnoughThreads = 1 << 17, kWarp = 32;
  const auto geometry = IndexingGeometry::Of(call);
  const std::string picks = out.Argument(call.operands[0], false), indices = out.Argument(call.operands[1], false),
                    table = out.Argument(call.results[0], true);
  const int64_t columns = geometry.outer * geometry.inner;
  const auto owners =
      static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(geometry.size, DivideUp(kEnoughThreads, columns))));
  const std::string entry = Entry(table, geometry.size, "row", geometry);
  const auto row_of = [&](const char* pick) {
    return absl::StrCat(indices, "[outer * ", geometry.picks, " + ", pick, "]");
  };
  const std::string is_own = absl::StrCat("row < ", geometry.size, " && row % ", owners, " == owner");
  WriteThread(geometry, columns * owners, "owner", owners, out);
  out.Line("for (Index row = owner; row < ", geometry.size, "; row += ", owners, ") ", entry, " = 0;");
  if (geometry.inner % kWarp != 0) {
    out.Line("for (Index pick = 0; pick < ", geometry.picks, "; ++pick) {");
    out.Line("const unsigned row = ", row_of("pick"), ";");
    out.Line("if (", is_own, ") ", entry, " += ", Entry(picks, geometry.picks, "pick", geometry), ";");
    out.Line("}");
  } else {
    out.Line("unsigned open = ~0U;  // The row whose sum is in a register.");
    out.Line(RegisterType(call.results[0].dtype), " sum = 0;");
    out.Line("for (Index first = 0; first < ", geometry.picks, "; first += 32) {");
    out.Line("Index pick = first + threadIdx.x % 32;");
    out.Line("unsigned row = pick < ", geometry.picks, " ? ", row_of("pick"), " : -1;");
    out.Line("const unsigned found = __ballot_sync(~0U, ", is_own, ");");
    out.Line("if (found == 0) continue;");
    // Loads are batched, so that an index that occurs often does not stall its warp once per occurrence.
    out.Line(RegisterType(call.results[0].dtype), " values[32];");
    out.Line("unsigned rows[32];");
    out.Line("EACH(32) if (found >> e & 1) pick = first + e, rows[e] = ", row_of("pick"),
             ", values[e] = ", Entry(picks, geometry.picks, "pick", geometry), ";");
    out.Line("EACH(32) if (found >> e & 1) {");
    out.Line("if (rows[e] != open) {");
    out.Line("if (row = open; row != ~0U) ", entry, " = sum;");
    out.Line("row = open = rows[e], sum = ", entry, ";");
    out.Line("}");
    out.Line("sum += values[e];");
    out.Line("}");
    out.Line("}");
    out.Line("if (const unsigned row = open; row != ~0U) ", entry, " = sum;");
  }
  return DivideUp(columns * owners, kThreadsPerBlock);
}

// A block sorts a row with a bitonic network whose comparators all point one way, so any length will do.
int64_t WriteSortOrder(const Call& call, KernelWriter& out) {
  const int64_t length = call.operands[0].dims.back();
  const std::string values = out.Argument(call.operands[0], false), orders = out.Argument(call.results[0], true);
  const std::string each_entry = absl::StrCat("for (unsigned i = threadIdx.x; i < ", length, "; i += kThreads) ");
  out.Line("const auto* x = ", values, " + blockIdx.x * ", length, "ULL;");
  out.Line("int* order = ", orders, " + blockIdx.x * ", length, "ULL;");
  out.Line(each_entry, "order[i] = i;");
  out.Line("for (unsigned half = 1; half < ", length, "; half *= 2) {");
  out.Line("for (unsigned gap = half; gap > 0; gap /= 2) {");
  out.Line("__syncthreads();");
  out.Line(each_entry, "{");
  out.Line("const unsigned j = i ^ (gap == half ? 2 * half - 1 : gap);");
  out.Line("if (j < i || j >= ", length, ") continue;");
  out.Line("const int first = order[i], second = order[j];");
  out.Line("const auto a = x[first], b = x[second];");
  out.Line("const bool ties = a == b || (a != a && b != b);");
  out.Line("if (ties ? first > second : a > b || a != a) order[i] = second, order[j] = first;");
  for (int depth = 0; depth < 3; ++depth) out.Line("}");
  return call.operands[0].size() / length;
}

}  // namespace

int64_t WriteIndexingOperation(const Call& call, KernelWriter& out) {
  if (call.opcode == ir::Opcode::kGather) return WriteGather(call, out);
  return call.opcode == ir::Opcode::kScatterAdd ? WriteScatterAdd(call, out) : WriteSortOrder(call, out);
}

}  // namespace weft::compiler
