#include "compiler/codegen/kernel_writer.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <array>
#include <bit>

#include "compiler/ir/elements.h"

namespace weft::compiler {
namespace {

constexpr const char* kPrelude = R"(struct bf16 {
  unsigned short bits;
  __device__ bf16(float x) {
    const unsigned wide = __float_as_uint(x);
    bits = x != x ? 0x7FC0 : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

template <class T> __device__ T clamp(T x, T low, T high) { return x < low ? low : high < x ? high : x; }

__device__ unsigned long long Mix(unsigned long long key, unsigned long long counter) {
  unsigned long long z = key + (counter + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
  return z ^ z >> 31;
}

// Combines x over the threads whose indices differ only in the bits from kLow up to kHigh. All of them get the result.
template <int kLow, int kHigh, class T, class Combine> __device__ T across_team(T x, Combine combine) {
  for (int bit = kLow; bit < kHigh && bit < 32; bit *= 2) x = combine(x, __shfl_xor_sync(~0U, x, bit));
  if constexpr (kHigh > 32) {
    __shared__ T of_thread[kThreads];
    of_thread[threadIdx.x] = x;
    __syncthreads();
    const int first = threadIdx.x / kHigh * kHigh + threadIdx.x % 32;
    x = of_thread[first];
    for (int warp = 1; warp < kHigh / 32; ++warp) x = combine(x, of_thread[first + 32 * warp]);
    __syncthreads();
  }
  return x;
}

)";

struct ScalarFunction {
  const char *name, *definition;
};

constexpr std::array kScalarFunctions = {
#define WEFT_SCALAR_FUNCTION(name, ...) ScalarFunction{#name, #__VA_ARGS__},
#include "compiler/ir/scalar_functions.def"
#undef WEFT_SCALAR_FUNCTION
};

const char* MemoryType(ir::DType dtype) { return dtype == ir::DType::kBF16 ? "bf16" : RegisterType(dtype); }

std::string FunctionName(ir::ScalarOp op) { return "op_" + std::string(ir::InfoOf(op).name); }

}  // namespace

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

std::string KernelWriter::Argument(const View& view, bool is_written) {
  std::string name = absl::StrCat("p", arguments_.size());
  arguments_.push_back(view);
  declarations_.push_back(absl::StrCat(is_written ? "" : "const ", MemoryType(view.dtype), "* ", name));
  return name;
}

std::string KernelWriter::Apply(ir::ScalarOp op, ir::DType dtype, const std::vector<std::string>& operands) {
  used_ops_.insert(op);
  return absl::StrCat(FunctionName(op), "<", RegisterType(dtype), ">(", absl::StrJoin(operands, ", "), ")");
}

std::string KernelWriter::Source() const {
  std::string source = absl::StrCat("constexpr int kThreads = ", kThreadsPerBlock, ";\n\n", kPrelude);
  for (const ir::ScalarOp op : used_ops_) {
    constexpr std::array<const char*, 3> kParameters = {"T a", "T a, T b", "T a, T b, T c"};
    const ir::ScalarOpInfo& info = ir::InfoOf(op);
    for (const auto& [name, definition] : kScalarFunctions) {
      if (info.formula.starts_with(name)) absl::StrAppend(&source, "__device__ ", definition, "\n");
    }
    absl::StrAppend(&source, "template <class T> __device__ auto ", FunctionName(op), "(", kParameters[info.arity - 1],
                    ") { return ", std::string(info.formula), "; }\n");
  }
  return absl::StrCat(source, "\nextern \"C\" __global__ void __launch_bounds__(kThreads) ", kKernelName, "(",
                      absl::StrJoin(declarations_, ", "), ") {\n", body_, "}\n");
}

}  // namespace weft::compiler
