#include "compiler/codegen/kernel_writer.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <array>
#include <bit>

#include "compiler/codegen/prelude.h"
#include "compiler/ir/elements.h"

namespace weft::compiler {
namespace {

struct ScalarFunction {
  const char *name, *definition;
};

constexpr std::array kScalarFunctions = {
#define WEFT_SCALAR_FUNCTION(name, ...) ScalarFunction{#name, #__VA_ARGS__},
#include "compiler/ir/scalar_functions.def"
#undef WEFT_SCALAR_FUNCTION
};

std::string FunctionName(ir::ScalarOp op) { return "op_" + std::string(ir::InfoOf(op).name); }

}  // namespace

const char* MemoryType(ir::DType dtype) { return dtype == ir::DType::kBF16 ? "bf16" : RegisterType(dtype); }

const char* RegisterType(ir::DType dtype) {
  constexpr std::array<const char*, ir::kDTypeCount> kTypes = {"bool", "int", "long long", "float", "float", "double"};
  return kTypes[static_cast<int>(dtype)];
}

std::string Literal(ir::DType dtype, double value) {
  if (!ir::IsFloat(dtype)) return absl::StrCat(static_cast<int64_t>(ir::RoundTo(dtype, value)), "LL");
  value = ir::RoundTo(dtype, value);
  if (!std::isfinite(value)) return absl::StrFormat("__longlong_as_double(%#xULL)", std::bit_cast<uint64_t>(value));
  return absl::StrFormat("%a", value);
}

const char* IndexType(int64_t largest) { return largest < (int64_t{1} << 31) ? "unsigned" : "unsigned long long"; }

void KernelWriter::AddLine(const std::string& line) {
  if (line.starts_with('}')) --depth_;
  absl::StrAppend(&body_, std::string(2 * depth_, ' '), line, "\n");
  if (line.ends_with('{')) ++depth_;
}

void KernelWriter::Include(const char* prelude) {
  if (std::ranges::count(preludes_, prelude) == 0) preludes_.push_back(prelude);
}

std::string KernelWriter::Argument(const View& view, bool is_written) {
  std::string name = absl::StrCat("p", arguments_.size());
  arguments_.push_back(view);
  is_written_.push_back(is_written);
  const auto [stride, period, phase] = view.motion;
  if (!IsPersistent() || stride == 0) return name;
  const std::string moves =
      period == 0 ? "iteration" : absl::StrCat("((iteration + ", phase, ") % ", period, " - ", phase, ")");
  return absl::StrCat("(", name, " + ", moves, " * ", stride, "LL)");
}

// Whether another argument may share its bytes, and one of the two is written.
bool KernelWriter::IsAliased(size_t argument) const {
  const Buffer& own = plan_.buffers[arguments_[argument].buffer];
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (i == argument || !(is_written_[i] || is_written_[argument])) continue;
    if (MayOverlap(own, plan_.buffers[arguments_[i].buffer])) return true;
  }
  return false;
}

std::string KernelWriter::Apply(ir::ScalarOp op, ir::DType dtype, const std::vector<std::string>& operands) {
  used_ops_.insert(op);
  return absl::StrCat(FunctionName(op), "<", RegisterType(dtype), ">(", absl::StrJoin(operands, ", "), ")");
}

std::string KernelWriter::Preludes() const {
  return absl::StrCat("constexpr int kThreads = ", kThreadsPerBlock, ";\n\n", kCommonPrelude,
                      absl::StrJoin(preludes_, ""));
}

std::string KernelWriter::OwnText(int64_t blocks) const {
  std::string source;
  for (const ir::ScalarOp op : used_ops_) {
    constexpr std::array<const char*, 3> kParameters = {"T a", "T a, T b", "T a, T b, T c"};
    const ir::ScalarOpInfo& info = ir::InfoOf(op);
    for (const auto& [name, definition] : kScalarFunctions) {
      if (info.formula.starts_with(name)) absl::StrAppend(&source, "__device__ ", definition, "\n");
    }
    absl::StrAppend(&source, "template <class T> __device__ auto ", FunctionName(op), "(", kParameters[info.arity - 1],
                    ") { return ", std::string(info.formula), "; }\n");
  }
  // The assembler saves registers by issuing loads one by one, unless it knows that few blocks will share them.
  const int64_t each = DivideUp(blocks, target().multiprocessors);
  const bool waits_on_loads = !preludes_.empty() || each <= 4;
  absl::StrAppend(&source, "\nextern \"C\" __global__ void __launch_bounds__(kThreads",
                  each == 1 ? ", 1" : (waits_on_loads ? ", 2" : ""), ") ", kKernelName, "(");
  for (size_t i = 0; i < arguments_.size(); ++i) {
    absl::StrAppend(&source, i > 0 ? ", " : "", is_written_[i] ? "" : "const ", MemoryType(arguments_[i].dtype),
                    IsPersistent() || IsAliased(i) ? "* p" : "* __restrict__ p", i);
  }
  absl::StrAppend(&source, ") {\n", body_, "}\n");
  return source;
}

int64_t WriteSideBySide(const NestWriters& writers, KernelWriter& out) {
  int64_t blocks = 0;
  for (const auto& writer : writers) {
    out.Line(blocks == 0 ? "if (" : "} else if (", out.block(), " < ", blocks + writer->blocks(), ") {");
    writer->Write(blocks);
    blocks += writer->blocks();
  }
  out.Line("}");
  return blocks;
}

}  // namespace weft::compiler
