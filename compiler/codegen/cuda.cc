#include "compiler/codegen/cuda.h"

#include <algorithm>

#include "compiler/codegen/kernel_form.h"
#include "compiler/codegen/kernel_writer.h"
#include "compiler/codegen/persistent.h"

namespace weft::compiler {
namespace {

using Family = KernelLaunch::Family;

int64_t WriteCall(const Call& call, KernelWriter& out) {
  if (ir::IsWindow(call.opcode)) return WriteWindowOperation(call, out);
  return ir::IsIndexing(call.opcode) ? WriteIndexingOperation(call, out) : WriteDirectConvolution(call, out);
}

int64_t WriteNests(const Kernel& kernel, KernelWriter& out) {
  NestWriters writers;
  for (const Nest& nest : kernel.nests)
    writers.push_back(nest.products.empty() ? PlainNestWriter(nest, out) : ProductNestWriter(nest, out));
  return WriteSideBySide(writers, out);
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
        if (step.launch) step.second_launch = BandedLaunch(*loop);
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
      if (const std::optional<KernelLaunch> staged = StagedLaunch(kernel)) written.push_back(ForAllOf(form, *staged));
    }
    if (kernel.HasProducts()) {
      step.launch = ForOneOf(form, written[0]);
      if (written.size() > 1) step.second_launch = ForOneOf(form, written[1]);
    } else {
      SetLaunches(step, ForOneOf(form, written[0]), ForOneOf(form, written[1]));
    }
  }

  std::optional<KernelLaunch> StagedLaunch(const Kernel& kernel) {
    if (kernel.nests.size() > 1 || !kernel.HasProducts()) return std::nullopt;
    KernelWriter writer(plan_, Family::kStaged);
    const std::unique_ptr<NestWriter> nest = StagedNestWriter(kernel.nests[0], writer);
    if (!nest) return std::nullopt;
    nest->Write(0);
    return Finish(writer, nest->blocks());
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

  std::optional<KernelLaunch> PersistentLaunch(const Loop& loop, std::optional<Bands> bands = {}) {
    Buffer counters = BarrierCounters(bands);
    KernelWriter writer(plan_, bands ? Family::kBanded : Family::kPersistent, bands);
    const std::optional<int64_t> blocks =
        WritePersistentKernel(loop, View::RowMajor(static_cast<int>(plan_.buffers.size()), counters.type), writer);
    if (!blocks) return std::nullopt;
    plan_.buffers.push_back(std::move(counters));
    return Finish(writer, *blocks);
  }

  // With the lowest bands that fit, whose blocks load the least in each iteration and wait for the fewest others.
  std::optional<KernelLaunch> BandedLaunch(const Loop& loop) {
    constexpr int64_t kLowestTile = 8;
    const int64_t rows = CountIndependentRows(loop).value_or(0);
    for (int64_t height = kLowestTile; height < rows; height *= 2) {
      if (std::optional<KernelLaunch> launch = PersistentLaunch(loop, Bands{rows, height})) return launch;
    }
    return std::nullopt;
  }

  Plan& plan_;
  absl::flat_hash_map<std::vector<int64_t>, std::vector<Written>> by_form_;
  absl::flat_hash_map<std::string, int> index_of_text_;
};

}  // namespace

void GenerateCudaKernels(Plan& plan) { Generator(plan).Generate(plan.steps); }

}  // namespace weft::compiler
