#include <absl/strings/str_split.h>

#include <cstdlib>
#include <set>
#include <thread>

#include "compiler/ir/ops.h"
#include "runtime/backends/cuda/nvrtc.h"
#include "runtime/training/job.h"
#include "tests/compiler/host_kernels.h"
#include "tests/compiler/models.h"
#include "tests/support/backends.h"

namespace weft::testing {
namespace {

// Generated kernels must compile, which needs NVRTC but no GPU.
class Kernels : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!runtime::HasNvrtc()) GTEST_SKIP() << "this weft was built without CUDA";
  }

  void Collect(const Experiment& experiment, const compiler::Request& request) {
    const compiler::Plan plan = compiler::Compile(experiment, request, {compiler::Backend::kCuda});
    sources_.insert(plan.kernel_sources.begin(), plan.kernel_sources.end());
  }

  // Every plan that a run of the experiment makes, on each rank of 1, 2 and 3.
  void CollectRun(const std::filesystem::path& file) {
    const std::filesystem::path before = std::filesystem::current_path();
    std::filesystem::current_path(file.parent_path());
    const Experiment experiment = Experiment::Load(file.filename());
    const runtime::Workload workload(experiment);
    std::filesystem::current_path(before);
    for (const Mode mode : runtime::kAllModes) {
      const std::optional<runtime::Batching> batching = workload.BatchingOf(mode);
      if (!batching) continue;
      for (const compiler::Mesh mesh : {compiler::Mesh{1, 0}, {2, 0}, {2, 1}, {3, 0}, {3, 1}, {3, 2}}) {
        for (const int64_t size : std::set{batching->batch_size, batching->last_size()}) {
          Collect(experiment, {workload.dims(), mode, runtime::PurposeOf(mode), size, mesh});
        }
      }
    }
  }

  void ExpectAllToCompile() const {
    ASSERT_FALSE(sources_.empty());
    for (const int architecture : {80, 90}) {
      const auto cubins = runtime::CompileKernels({sources_.begin(), sources_.end()}, architecture,
                                                  static_cast<int>(std::thread::hardware_concurrency()));
      EXPECT_THAT(cubins, ::testing::Each(::testing::StartsWith("\177ELF")));
    }
    std::cout << sources_.size() << " kernels compiled for sm_80 and sm_90\n";
  }

 private:
  std::set<std::string> sources_;
};

Experiment ManyKindsOfLayer(DataType datatype) {
  const Graph graph;
  const LayerAttributes typed = {.datatype = datatype};
  const std::vector<Layer> steps = Steps(graph, 6);
  Layer x = Reshape(Concatenation(RunGru(RunLstm(steps, 4), 6)), {.dims = {1, 6, 6}});
  x = Convolution(x, {.out_channels = 2, .kernel_size = {3, 3}, .padding = {1, 1}, .attributes = typed});
  x = Elu(BatchNormalization(x, {.attributes = typed}));
  x = MaxPool(x, {.window = {3, 2}, .stride = {2, 1}, .padding = {1, 1}, .attributes = typed});
  x = Dropout(AveragePool(x, {.window = {2, 2}, .stride = {1, 3}}), {.keep_prob = 0.5, .attributes = typed});
  x = Softmax(FullyConnected(x, {.num_neurons = kFeatures, .has_bias = true}), {.attributes = typed});
  return Minimizing(CrossEntropy(x, steps[0]) + CategoricalAccuracy(x, steps[0]));
}

TEST_F(Kernels, OfManyKindsOfLayerCompile) {
  for (const DataType datatype : {DataType::kFloat, DataType::kDouble}) {
    Collect(ManyKindsOfLayer(datatype), {.data = SequenceData(6), .batch_size = 300});
  }
  ExpectAllToCompile();
}

void ExpectHostRunToMatchTheReference(const compiler::Plan& plan) {
  // The plan's function is what its steps compute.
  FunctionRunner reference(plan.program.function, Device::kReference);
  Arrays reads = RandomArguments(5, reference.parameters(), -0.5, 1);
  for (size_t i = 0; i < reads.size(); ++i) {
    if (!ir::IsFloat(reference.parameters()[i].type.dtype)) reads[i] = {3};
  }
  const Arrays want = reference(reads), got = RunCudaKernelsOnHost(plan, reads);
  for (size_t i = 0; i < want.size(); ++i) EXPECT_THAT(got[i], ArrayNear(want[i], 1e-4)) << plan.program.writes[i].name;
}

TEST(KernelsOnTheHost, ComputeAModelsGradients) {
  for (const DataType datatype : {DataType::kFloat, DataType::kDouble}) {
    const compiler::Request request = {SequenceData(6), Mode::kTraining, compiler::Purpose::kGradients, 70};
    ExpectHostRunToMatchTheReference(compiler::Compile(ManyKindsOfLayer(datatype), request, {}));
  }
}

TEST(KernelsOnTheHost, ReduceWithEveryShapeOfTeam) {
  ir::Builder builder;
  ir::Values results;
  for (const ir::Dims& dims : {ir::Dims{1, 1}, {3, 5}, {70, 20}, {9, 50}, {5, 300}, {600, 130}, {130, 4200}}) {
    const ir::Value x = builder.Parameter({ir::DType::kF32, dims});
    results.push_back(ir::Sum(x, {0}));
    if (dims[1] < 1000) results.push_back(ir::Softmax(x, {1}));
  }
  results.push_back(ir::Cast(results[2], ir::DType::kBF16));
  ExpectHostRunToMatchTheReference(compiler::CompileProgram(ProgramOf(builder.Finish(results)), {}, 1, {}));
}

TEST_F(Kernels, OfTheConformanceCasesCompile) {
  const char* folders = std::getenv("WEFT_CASES");
  if (folders == nullptr) GTEST_SKIP() << "WEFT_CASES names no folders of experiments";
  for (const auto folder : absl::StrSplit(folders, ':')) {
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(std::filesystem::absolute(std::string(folder)))) {
      if (entry.path().filename() == "experiment.prototext") CollectRun(entry.path());
    }
  }
  ExpectAllToCompile();
}

}  // namespace
}  // namespace weft::testing
