#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <cstdlib>
#include <set>

#include "compiler/ir/ops.h"
#include "runtime/training/job.h"
#include "tests/compiler/models.h"
#include "tests/compiler/nvrtc_check.h"
#include "tests/support/backends.h"
#include "tests/support/simulated_gpu.h"

namespace weft::testing {
namespace {

// Every plan that a run of the experiment makes, on each of these meshes.
std::vector<compiler::Plan> PlansOfRun(const std::filesystem::path& file, const std::vector<compiler::Mesh>& meshes) {
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(file.parent_path());
  const Experiment experiment = Experiment::Load(file.filename());
  const runtime::Workload workload(experiment);
  std::filesystem::current_path(before);
  std::vector<compiler::Plan> plans;
  for (const Mode mode : runtime::kAllModes) {
    const std::optional<runtime::Batching> batching = workload.BatchingOf(mode);
    if (!batching) continue;
    for (const compiler::Mesh& mesh : meshes) {
      for (const int64_t size : std::set{batching->batch_size, batching->last_size()}) {
        plans.push_back(compiler::Compile(experiment, {workload.dims(), mode, runtime::PurposeOf(mode), size, mesh},
                                          {compiler::Backend::kCuda}));
      }
    }
  }
  return plans;
}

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

TEST_F(Nvrtc, CompilesTheKernelsOfAMixedModel) {
  for (const DataType datatype : {DataType::kFloat, DataType::kDouble}) {
    Collect(compiler::Compile(ManyKindsOfLayer(datatype), {.data = SequenceData(6), .batch_size = 300},
                              {compiler::Backend::kCuda}));
  }
  ExpectAllToCompile({80, 90});
}

// The source of a model with each kind of kernel, in which the names of all layers and weights start with `prefix`.
std::string SourceWithNames(const std::string& prefix, Precision precision, bool drops_out) {
  const std::string text = R"(
    optimizer { adam { learn_rate: 0.01 beta1: 0.9 beta2: 0.99 eps: 1e-8 } }
    model {
      objective_function { layer_term { layer: "@loss" } }
      weights { name: "@kernel" }
      layer { name: "@x" input { data_field: "samples" } }
      layer { name: "@conv" parents: "@x" weights: "@kernel" convolution { num_dims: 2 out_channels: 2 kernel_size: 3 } }
      layer { name: "@pool" parents: "@conv" pooling { pool_mode: "max" num_dims: 2 pool_dims_i: 2 pool_strides_i: 1 } }
      layer { name: "@sort" parents: "@pool" sort {} }
      layer { name: "@steps" parents: "@sort" reshape { dims: [6, 3] } }
      layer { name: "@gru" parents: "@steps" gru { hidden_size: 8 } }
      layer { name: "@drop" parents: "@gru" dropout { keep_prob: KEEP } }
      layer { name: "@loss" parents: "@drop" l2_norm2 {} } })";
  const Experiment experiment =
      Experiment::FromText(absl::StrReplaceAll(text, {{"@", prefix}, {"KEEP", drops_out ? "0.5" : "1"}}));
  const compiler::Plan plan = compiler::Compile(experiment, {.data = {.samples = {{1, 6, 6}}}, .batch_size = 4},
                                                {.backend = compiler::Backend::kCuda, .precision = precision});
  return absl::StrJoin(plan.kernel_sources, "");
}

TEST(KernelSource, HoldsNoNameThatAUserChose) {
  const std::string odd = R"(*/\"};\\#marker/*)";
  for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
    EXPECT_EQ(SourceWithNames(odd, precision, /*drops_out=*/false),
              SourceWithNames("", precision, /*drops_out=*/false));
    // A layer that draws random numbers takes a hash of its name, as a number.
    EXPECT_THAT(SourceWithNames(odd, precision, /*drops_out=*/true),
                ::testing::AllOf(::testing::HasSubstr("op_random"), ::testing::Not(::testing::HasSubstr("marker"))));
  }
}

StepCheck OnRandomReads(const compiler::Plan& plan) {
  const std::vector<compiler::Variable> parameters = plan.program.ConcreteReads();
  Arrays reads = RandomArguments(5, parameters, -0.5, 1);
  for (size_t i = 0; i < reads.size(); ++i) {
    if (!ir::IsFloat(parameters[i].type.dtype)) reads[i] = {3};
  }
  return {"", plan, reads};
}

TEST_F(SimulatedGpu, ComputesAModelsGradients) {
  for (const DataType datatype : {DataType::kFloat, DataType::kDouble}) {
    const compiler::Request request = {SequenceData(6), Mode::kTraining, compiler::Purpose::kGradients, 70};
    ExpectToMatch({OnRandomReads(compiler::Compile(ManyKindsOfLayer(datatype), request, {compiler::Backend::kCuda}))});
  }
}

TEST_F(SimulatedGpu, ReducesWithEveryShapeOfTeam) {
  ir::Builder builder;
  ir::Values results;
  for (const ir::Dims& dims :
       {ir::Dims{1, 1}, {3, 5}, {70, 20}, {9, 50}, {5, 300}, {600, 130}, {130, 4200}, {70, 960}}) {
    const ir::Value x = builder.Parameter({ir::DType::kF32, dims});
    results.push_back(ir::Sum(x, {0}));
    if (dims[1] < 1000) results.push_back(ir::Softmax(x, {1}));
  }
  results.push_back(ir::Cast(results[2], ir::DType::kBF16));
  ExpectToMatch(
      {OnRandomReads(compiler::CompileProgram(ProgramOf(builder.Finish(results)), {}, 1, {compiler::Backend::kCuda}))});
}

// The gradient of the squares of normalized values cancels to nearly nothing, so rounding is most of what is left.
TEST_F(SimulatedGpu, TakesNoRoundingAfterCancellationForAFault) {
  const Graph graph;
  const Layer x = Input(graph, DataField::kSamples, {.dims = {31, 10}}) + WeightsLayer(graph, {.dims = {31, 10}});
  const runtime::Communicator alone(std::nullopt);
  const auto backend = runtime::MakeBackend({.device = Device::kCuda}, alone, runtime::Verification::kFresh);
  backend->Load(compiler::Compile(Minimizing(L2Norm2(LayerNorm(x, {.start_dim = -1}))),
                                  {.data = {.samples = {{31, 10}}}, .batch_size = 31}, backend->target()));
  EXPECT_EQ(runtime::WarningsFor(backend->ShareRejections()), "");
}

// More entries than one block of threads holds.
compiler::Program LongSortsAndScatters() {
  ir::Builder builder;
  ir::Values results;
  for (const ir::Dims& dims : {ir::Dims{3, 70}, {2, 700}, {1, 5000}}) {
    const ir::Value x = builder.Parameter({ir::DType::kF32, dims});
    results.push_back(ir::Gather(x, ir::SortOrder(x), 1));
    results.push_back(ir::ScatterAdd(x, ir::Cast(ir::Floor(x * 40), ir::DType::kI32), 1, 30));
  }
  const ir::Value rows = builder.Parameter({ir::DType::kF32, {2, 70, 64}}),
                  picks = builder.Parameter({ir::DType::kF32, {2, 70}});
  results.push_back(ir::ScatterAdd(rows, ir::Cast(ir::Floor(picks * 8), ir::DType::kI32), 1, 6));
  return ProgramOf(builder.Finish(results));
}

TEST_F(SimulatedGpu, SortsAndScattersLongRows) {
  ExpectToMatch({OnRandomReads(compiler::CompileProgram(LongSortsAndScatters(), {}, 1, {compiler::Backend::kCuda}))});
}

TEST_F(Nvrtc, CompilesLongSortsAndScatters) {
  Collect(compiler::CompileProgram(LongSortsAndScatters(), {}, 1, {compiler::Backend::kCuda}));
  ExpectAllToCompile({80, 90});
}

TEST_F(Nvrtc, CompilesTheKernelsOfTheConformanceCases) {
  const char* folders = std::getenv("WEFT_CASES");
  if (folders == nullptr) GTEST_SKIP() << "WEFT_CASES names no folders of experiments";
  for (const auto folder : absl::StrSplit(folders, ':')) {
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(std::filesystem::absolute(std::string(folder)))) {
      if (entry.path().filename() != "experiment.prototext") continue;
      // The large applications would take minutes on more meshes.
      const bool is_small = entry.path().parent_path().parent_path().filename() == "training";
      const std::vector<compiler::Mesh> all = {{1, 0}, {2, 0}, {2, 1}, {3, 0}, {3, 1}, {3, 2}};
      for (const compiler::Plan& plan : PlansOfRun(entry.path(), is_small ? all : std::vector{all[0]})) Collect(plan);
    }
  }
  ExpectAllToCompile({90});
}

}  // namespace
}  // namespace weft::testing
