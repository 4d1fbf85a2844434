#pragma once

#include <absl/functional/function_ref.h>

#include <variant>

#include "compiler/ir/mesh.h"
#include "compiler/ir/program.h"
#include "compiler/ir/target.h"
#include "compiler/plan/epilogue.h"
#include "compiler/plan/nest.h"

namespace weft::compiler {

struct Buffer {
  enum class Kind : uint8_t {
    kArena,     // Lives within one step.
    kVariable,  // Shared by name with the session's other plans.
    kTable,     // Constant numbers.
  };

  Kind kind = Kind::kArena;
  ir::Type type{};
  std::string name{};            // kVariable
  std::vector<double> values{};  // kTable
  int64_t arena_offset = -1;     // kArena, unless fusion left it unused
};

// For two buffers that one step uses: they are the same, or the step writes one over the other.
inline bool MayOverlap(const Buffer& a, const Buffer& b) {
  return &a == &b || (a.arena_offset >= 0 && a.arena_offset == b.arena_offset);
}

// Independent nests that run as one launch.
struct Kernel {
  std::vector<Nest> nests;

  bool HasProducts() const;
};

// Any other operation, with the operands and results that it has in the IR. Those of a dot are `View::AsMatrices`, with
// a row-major result and addend; an addend may also repeat one row. Those of attention have any strides that cuDNN
// takes, and so have those of a CPU's channels-last convolution. All others have no gaps.
struct Call {
  ir::Opcode opcode{};
  ir::Attributes attributes;
  std::vector<View> operands, results;
  int workspace = -1;  // A buffer for the library's own use. A GPU runs a product without one as a generated kernel.
  bool channels_last = false;  // Of all tensors of a convolution or window operation.
  Epilogue epilogue{};         // Only in the alternative of a `Chain`.

  bool HasEpilogue() const { return !std::holds_alternative<std::monostate>(epilogue); }
};

// The tensors of a convolution, or of one of its transposes, by their part in y = convolution(x, kernel).
struct ConvolutionViews {
  const View &x, &kernel, &y;
};
ConvolutionViews ConvolutionRoles(const Call& call);

struct Step;

// A thread that runs some iterations of a loop has its own copy of these buffers, `bytes` after that of the one before.
struct Lanes {
  int count = 0;
  int64_t bytes = 0;
  std::vector<int> buffers{};
};

// Each iteration begins when the one before has ended, unless it has lanes.
struct Loop {
  int64_t count = 0;
  std::vector<Step> body;
  // Of a scan that `stops_early`: the carried values, as an iteration reads them. A backend that does stop must move
  // them to where iteration `count` would.
  std::vector<View> carried{};
  Lanes lanes{};  // On a CPU, if no iteration needs another.

  bool HasLoops() const;
  // Whether the view holds the same values in every iteration.
  bool LeavesAlone(const View& view) const;
};

// A call of a GPU's library, and kernels whose work it could share. Its step's alternative is the same call with an
// epilogue, followed by kernels for what that leaves. A buffer that only one of the two uses is scratch space, which no
// other step reads.
struct Chain {
  std::vector<Step> steps;
};

// How to run a step that is a generated CUDA kernel.
struct KernelLaunch {
  enum class Family : uint8_t {
    kPlain,              // Each thread handles one number at a time.
    kVectorized,         // Each thread handles several neighbouring ones.
    kTensorCore,         // Matrix products, and what follows them.
    kStaged,             // The same for bf16 operands, which pass through shared memory.
    kDirectConvolution,  // For few channels.
    kPersistent,         // It runs a whole loop, and its blocks wait for each other.
    kBanded,             // The same, but a block waits only for those that share its band of rows.
  };

  Family family = Family::kPlain;
  int source = 0;  // In `Plan::kernel_sources`.
  int64_t blocks = 0;
  std::vector<View> arguments;  // Each is passed as the address of its first element.

  bool IsPersistent() const { return family == Family::kPersistent || family == Family::kBanded; }
  // A persistent kernel moves its arguments itself, whichever iteration of an outer loop launches it.
  int64_t IterationOfArguments(int64_t iteration) const { return IsPersistent() ? 0 : iteration; }
};

struct Step {
  std::variant<Kernel, Call, Loop, Chain> work;
  std::vector<int> after{};    // Earlier steps of the same list that must have ended. The rest may run beside it.
  std::vector<int> origins{};  // The layers it came from.
  // What follows is for a GPU, which chooses among a step's implementations when it loads the plan.
  std::optional<KernelLaunch> launch{};         // A loop's may replace its body's launches.
  std::optional<KernelLaunch> second_launch{};  // A kernel of another family, which is timed against `launch`.
  std::optional<KernelLaunch> plain_launch{};   // Where `launch` is vectorized: the same without vectors.
  std::vector<Step> alternative{};              // Steps that do the same in another way, one after the other.

  bool IsCollective() const;
  // A loop's body or a chain's steps; null for any other step.
  const std::vector<Step>* InnerSteps() const;
};

// What a plan does to stay within a memory limit.
struct Economies {
  int parts = 1;  // Of the rank's samples.
  bool cuts_scans = false;
  int repeated_steps = 0;
  // Beside the plan without a limit: its peak, and this one's effort as a share beyond that one's.
  int64_t usual_bytes = 0;
  double extra_effort = 0;
};

// One rank's compiled step. It names no device and holds no data.
struct Plan {
  Target target;
  Program program;  // What the steps compute. The reference backend runs this instead of them.
  std::vector<Buffer> buffers{};
  std::vector<Step> steps{};
  int64_t arena_bytes = 0;
  std::vector<std::string> kernel_sources{};  // CUDA C++, each defining `kKernelName`.
  std::vector<std::string> layer_names{};
  std::vector<std::string> weights_without_gradient{};  // They have an optimizer, but do not affect the objective.
  Economies economies{};

  // Kernels, library calls and collectives executed in one step, without alternatives or early stops.
  int64_t CountLaunches() const;
  // The distinct kernels that compete to run. A `plain_launch` only stands in for a faulty one.
  int64_t CountKernels() const;
  // The variables, tables and arena, which holds the libraries' workspace too.
  int64_t PeakBytes() const;
  // What the steps read and write, with each view counted once per step, and the multiplications and additions of their
  // products and convolutions. Both leave out alternatives.
  int64_t BytesMoved() const;
  int64_t Flops() const;
  double Effort() const;
  // How many fewer launches and bytes a step takes if the alternative of every chain runs.
  int64_t LaunchesSavedByEpilogues() const;
  int64_t BytesSavedByEpilogues() const;
  // What the rank sends in one step, if each collective takes the way that needs the least bandwidth.
  int64_t BytesSent(const Mesh& mesh) const;
};

// For one run of a step.
int64_t BytesMoved(const Step& step);
int64_t Flops(const Step& step);
// A rough measure of its time, as the bytes that the device could move meanwhile.
double Effort(const Step& step, const Target& target);
// By the alternative of a chain; 0 for any other step.
int64_t BytesSavedByEpilogue(const Step& step);

// Visits each use of a buffer by a step, by the steps inside it or by its alternative.
void ForEachBuffer(const Step& step, absl::FunctionRef<void(int buffer, bool is_written)> visit);
// Visits the steps that are neither loops nor chains, each once.
void ForEachLeaf(const std::vector<Step>& steps, absl::FunctionRef<void(const Step&)> visit);
// The same, with how often each runs.
void ForEachLeaf(const std::vector<Step>& steps, absl::FunctionRef<void(const Step&, int64_t runs)> visit,
                 int64_t runs = 1);

std::string ToText(const Plan& plan);
// What a step does, in a few words, and the first few layers that it came from.
std::string Summary(const Step& step);
// Different for any two epilogues.
std::string ToText(const Epilogue& epilogue);
// As in "the persistent kernel".
std::string NameOf(KernelLaunch::Family family);
std::string AlternativeName(const Step& step);
std::string LayerNames(const Step& step, const Plan& plan);

}  // namespace weft::compiler
