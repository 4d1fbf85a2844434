#pragma once

#include <absl/strings/str_cat.h>

#include <set>

#include "base/division.h"
#include "compiler/codegen/bands.h"
#include "compiler/codegen/cuda.h"

namespace weft::compiler {

// Collects the text of one CUDA kernel. It needs no header, and holds no name that a user chose.
class KernelWriter {
 public:
  // A persistent kernel runs a whole loop, and counts it in `iteration`. With bands, a block is number `member` of
  // `band`.
  KernelWriter(const Plan& plan, KernelLaunch::Family family, std::optional<Bands> bands = {})
      : plan_(plan), family_(family), bands_(bands) {}

  const Target& target() const { return plan_.target; }
  KernelLaunch::Family family() const { return family_; }
  const std::optional<Bands>& bands() const { return bands_; }
  // The block's number, within its band if it has one.
  const char* block() const { return bands_ ? "member" : "blockIdx.x"; }
  bool MayUseVectors() const { return family_ != KernelLaunch::Family::kPlain; }
  // Starts the source with one of the preludes, once.
  void Include(const char* prelude);

  // Appends a line, indented by its braces.
  template <class... Parts>
  void Line(const Parts&... parts) {
    AddLine(absl::StrCat(parts...));
  }

  // Declares an argument, and returns the address of the view's first element.
  std::string Argument(const View& view, bool is_written);
  // A call of the scalar operation, computing in `dtype`.
  std::string Apply(ir::ScalarOp op, ir::DType dtype, const std::vector<std::string>& operands);

  const std::vector<View>& arguments() const { return arguments_; }
  // The source is the preludes, then the kernel's own text.
  std::string Preludes() const;
  std::string OwnText(int64_t blocks) const;

 private:
  void AddLine(const std::string& line);

  bool IsAliased(size_t argument) const;
  bool IsPersistent() const { return family_ == KernelLaunch::Family::kPersistent || bands_; }

  const Plan& plan_;
  KernelLaunch::Family family_;
  std::optional<Bands> bands_;
  std::vector<View> arguments_;
  std::vector<bool> is_written_;
  std::vector<const char*> preludes_;
  std::set<ir::ScalarOp> used_ops_;
  std::string body_;
  size_t depth_ = 1;
};

// The types that hold a value in memory and in a register.
const char* MemoryType(ir::DType dtype);
const char* RegisterType(ir::DType dtype);
std::string Literal(ir::DType dtype, double value);
// 32-bit arithmetic is faster, where it can count to `largest`.
const char* IndexType(int64_t largest);

// Writes the code of one nest, which a range of a kernel's blocks runs, or a range of each band's.
class NestWriter {
 public:
  virtual ~NestWriter() = default;
  virtual int64_t blocks() const = 0;
  // In a persistent kernel, what a block does once before the loop.
  virtual void WritePrologue(int64_t /*first_block*/) {}
  virtual void Write(int64_t first_block) = 0;
};

// The nests of one launch, or of one phase of a persistent kernel.
using NestWriters = std::vector<std::unique_ptr<NestWriter>>;
// Returns the number of their blocks.
int64_t WriteSideBySide(const NestWriters& writers, KernelWriter& out);

std::unique_ptr<NestWriter> PlainNestWriter(const Nest& nest, KernelWriter& out);

// What a nest with products may use of a persistent kernel, in which it keeps their right operands in registers.
struct PersistentBudget {
  int64_t blocks, registers;  // Of each band, if there are bands; and of each thread.
};
// Null if the nest does not fit its budget.
std::unique_ptr<NestWriter> ProductNestWriter(const Nest& nest, KernelWriter& out,
                                              std::optional<PersistentBudget> budget = {});
// Null unless its operands are bf16, and its products few enough. It may take all of a kernel's shared memory.
std::unique_ptr<NestWriter> StagedNestWriter(const Nest& nest, KernelWriter& out);

// These write a kernel's body and return its number of blocks.
int64_t WriteDirectConvolution(const Call& call, KernelWriter& out);
int64_t WriteWindowOperation(const Call& call, KernelWriter& out);
int64_t WriteIndexingOperation(const Call& call, KernelWriter& out);

}  // namespace weft::compiler
