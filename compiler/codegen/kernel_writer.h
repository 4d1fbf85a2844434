#pragma once

#include <absl/strings/str_cat.h>

#include <set>

#include "compiler/codegen/cuda.h"

namespace weft::compiler {

// Collects the text of one CUDA kernel. It needs no header, and holds no name that a user chose.
class KernelWriter {
 public:
  // Appends a line, indented by its braces.
  template <class... Parts>
  void Line(const Parts&... parts) {
    AddLine(absl::StrCat(parts...));
  }

  // Declares an argument that points at the view's first element, and returns its name.
  std::string Argument(const View& view, bool is_written);
  // A call of the scalar operation, computing in `dtype`.
  std::string Apply(ir::ScalarOp op, ir::DType dtype, const std::vector<std::string>& operands);

  const std::vector<View>& arguments() const { return arguments_; }
  std::string Source() const;

 private:
  void AddLine(const std::string& line);

  std::vector<View> arguments_;
  std::vector<std::string> declarations_;
  std::set<ir::ScalarOp> used_ops_;
  std::string body_;
  size_t depth_ = 1;
};

// The type that holds a value in a register.
const char* RegisterType(ir::DType dtype);
std::string Literal(ir::DType dtype, double value);
// 32-bit arithmetic is faster, where it can count to `largest`.
const char* IndexType(int64_t largest);
constexpr int64_t DivideUp(int64_t count, int64_t size) { return (count + size - 1) / size; }

// These write a kernel's body and return its number of blocks.
int64_t WriteNests(const Kernel& kernel, KernelWriter& out);
int64_t WriteWindowOperation(const Call& call, KernelWriter& out);
int64_t WriteIndexingOperation(const Call& call, KernelWriter& out);

}  // namespace weft::compiler
