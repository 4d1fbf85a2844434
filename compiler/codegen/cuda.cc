#include "compiler/codegen/cuda.h"

#include <algorithm>

#include "compiler/codegen/kernel_form.h"
#include "compiler/codegen/kernel_writer.h"
#include "compiler/codegen/prelude.h"

namespace weft::compiler {
namespace {

using Family = KernelLaunch::Family;
// The nests of one launch, or of one phase of a persistent kernel.
using Writers = std::vector<std::unique_ptr<NestWriter>>;

int64_t WriteSideBySide(const Writers& writers, KernelWriter& out) {
  int64_t blocks = 0;
  for (const auto& writer : writers) {
    out.Line(blocks == 0 ? "if" : "} else if", " (blockIdx.x < ", blocks + writer->blocks(), ") {");
    writer->Write(blocks);
    blocks += writer->blocks();
  }
  out.Line("}");
  return blocks;
}

int64_t WriteCall(const Call& call, KernelWriter& out) {
  if (ir::IsWindow(call.opcode)) return WriteWindowOperation(call, out);
  return ir::IsIndexing(call.opcode) ? WriteIndexingOperation(call, out) : WriteDirectConvolution(call, out);
}

int64_t WriteNests(const Kernel& kernel, KernelWriter& out) {
  Writers writers;
  for (const Nest& nest : kernel.nests)
    writers.push_back(nest.products.empty() ? PlainNestWriter(nest, out) : ProductNestWriter(nest, out));
  return WriteSideBySide(writers, out);
}

// The number of nests with products, if the body has only nests and each product has weights that stay put; else 0.
int64_t CountResidentNests(const Loop& loop) {
  int64_t count = 0;
  for (const Step& step : loop.body) {
    if (!std::holds_alternative<Kernel>(step.work)) return 0;
    for (const Nest& nest : std::get<Kernel>(step.work).nests) {
      if (!std::ranges::all_of(nest.products, [&](const Product& product) { return loop.LeavesAlone(product.rhs); }))
        return 0;
      count += nest.products.empty() ? 0 : 1;
    }
  }
  return count;
}

// One block on each multiprocessor runs all iterations, and keeps its share of the weights in registers. A barrier
// stands in for each launch. None if the loop does not fit.
std::optional<int64_t> WritePersistentKernel(const Loop& loop, const View& counter, KernelWriter& out) {
  constexpr int64_t kRegistersForWeights = 128;
  const int64_t resident_nests = CountResidentNests(loop), multiprocessors = out.target().multiprocessors;
  if (resident_nests == 0) return std::nullopt;
  std::vector<Writers> phases;
  for (const Step& step : loop.body) {
    const std::vector<Nest>& nests = std::get<Kernel>(step.work).nests;
    const PersistentBudget budget = {multiprocessors / std::ssize(nests), kRegistersForWeights / resident_nests};
    int64_t blocks = 0;
    Writers& writers = phases.emplace_back();
    for (const Nest& nest : nests) {
      writers.push_back(nest.products.empty() ? PlainNestWriter(nest, out) : ProductNestWriter(nest, out, budget));
      if (!writers.back() || blocks + writers.back()->blocks() > multiprocessors) return std::nullopt;
      writers.back()->WritePrologue(blocks);
      blocks += writers.back()->blocks();
    }
  }
  out.Include(kBarrierPrelude);
  const std::string arrivals = out.Argument(counter, true);
  int64_t blocks = 0;
  out.Line("#pragma unroll 1");
  out.Line("for (int iteration = 0; iteration < ", loop.count, "; ++iteration) {");
  for (const Writers& phase : phases) {
    blocks = std::max(blocks, WriteSideBySide(phase, out));
    out.Line("wait_for_all_blocks(", arrivals, ");");
  }
  out.Line("}");
  return blocks;
}

class Generator {
 public:
  explicit Generator(Plan& plan) : plan_(plan) {}

  void Generate(std::vector<Step>& steps) {
    for (Step& step : steps) {
      Generate(step.alternative);
      if (auto* loop = std::get_if<Loop>(&step.work)) {
        Generate(loop->body);
        step.launch = PersistentLaunch(*loop);
      } else if (auto* chain = std::get_if<Chain>(&step.work)) {
        Generate(chain->steps);
      } else if (const auto* kernel = std::get_if<Kernel>(&step.work)) {
        GenerateNests(*kernel, step);
      } else {
        GenerateCall(std::get<Call>(step.work), step);
      }
    }
  }

 private:
  using Body = absl::FunctionRef<int64_t(KernelWriter&)>;

  // A launch that serves all kernels of one form.
  struct Written {
    KernelLaunch launch;
    std::vector<size_t> arguments;  // Among the views of its form.
  };

  KernelLaunch Finish(const KernelWriter& writer, int64_t blocks) {
    const auto [entry, is_new] = index_of_text_.try_emplace(writer.OwnText(blocks), plan_.kernel_sources.size());
    if (is_new) plan_.kernel_sources.push_back(writer.Preludes() + entry->first);
    return {writer.family(), entry->second, blocks, writer.arguments()};
  }

  KernelLaunch Write(Family family, Body body) {
    KernelWriter writer(plan_, family);
    const int64_t blocks = body(writer);
    return Finish(writer, blocks);
  }

  // A step that has no use for vectors gets only the plain kernel.
  static void SetLaunches(Step& step, KernelLaunch vectorized, KernelLaunch plain) {
    if (vectorized.source == plain.source) {
      step.launch = std::move(plain);
    } else {
      step.launch = std::move(vectorized);
      step.plain_launch = std::move(plain);
    }
  }

  void GenerateCall(const Call& call, Step& step) {
    const auto body = [&](KernelWriter& out) { return WriteCall(call, out); };
    if (ir::IsWindow(call.opcode)) {
      KernelLaunch vectorized = Write(Family::kVectorized, body);
      SetLaunches(step, std::move(vectorized), Write(Family::kPlain, body));
    } else if (ir::IsIndexing(call.opcode)) {
      step.launch = Write(Family::kPlain, body);
    } else if (ir::IsConvolution(call.opcode) && call.workspace < 0) {
      step.launch = Write(Family::kDirectConvolution, body);
    }
  }

  void GenerateNests(const Kernel& kernel, Step& step) {
    KernelForm form(kernel, plan_.buffers);
    const auto [entry, is_new] = by_form_.try_emplace(form.key);
    std::vector<Written>& written = entry->second;
    if (is_new) {
      for (const Family family :
           kernel.HasProducts() ? std::vector{Family::kTensorCore} : std::vector{Family::kVectorized, Family::kPlain})
        written.push_back(ForAllOf(form, Write(family, [&](KernelWriter& out) { return WriteNests(kernel, out); })));
    }
    if (kernel.HasProducts()) {
      step.launch = ForOneOf(form, written[0]);
    } else {
      SetLaunches(step, ForOneOf(form, written[0]), ForOneOf(form, written[1]));
    }
  }

  static Written ForAllOf(const KernelForm& form, const KernelLaunch& launch) {
    Written written = {{launch.family, launch.source, launch.blocks, {}}, {}};
    for (const View& argument : launch.arguments)
      written.arguments.push_back(
          std::ranges::find(form.views, argument, [](const View* view) -> const View& { return *view; }) -
          form.views.begin());
    return written;
  }

  static KernelLaunch ForOneOf(const KernelForm& form, const Written& written) {
    KernelLaunch launch = written.launch;
    launch.arguments.reserve(written.arguments.size());
    for (const size_t argument : written.arguments) launch.arguments.push_back(*form.views[argument]);
    return launch;
  }

  std::optional<KernelLaunch> PersistentLaunch(const Loop& loop) {
    const Buffer counter = {.kind = Buffer::Kind::kTable, .type = {ir::DType::kI32, {}}, .values = {0}};
    KernelWriter writer(plan_, Family::kPersistent);
    const std::optional<int64_t> blocks =
        WritePersistentKernel(loop, View::RowMajor(static_cast<int>(plan_.buffers.size()), counter.type), writer);
    if (!blocks) return std::nullopt;
    plan_.buffers.push_back(counter);
    return Finish(writer, *blocks);
  }

  Plan& plan_;
  absl::flat_hash_map<std::vector<int64_t>, std::vector<Written>> by_form_;
  absl::flat_hash_map<std::string, int> index_of_text_;
};

}  // namespace

void GenerateCudaKernels(Plan& plan) { Generator(plan).Generate(plan.steps); }

}  // namespace weft::compiler
