#include "tests/compiler/model/layers/one_layer.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <fstream>

#include "compiler/model/compile.h"
#include "weft/arithmetic.h"
#include "weft/external.h"
#include "weft/predictor.h"

namespace weft::testing {
namespace {

namespace variable = compiler::variable;
using compiler::Purpose;

int64_t SampleSize(const Tensor& tensor) { return ir::ElementCount({tensor.dims.begin(), tensor.dims.end()}); }
int64_t OwnSamples(const Case& row) { return std::ssize(row.want.values) / SampleSize(row.want); }
int64_t Decoys(const Case& row) { return OwnSamples(row) == 1 && row.mode != Mode::kTraining ? 1 : 0; }
int64_t BatchSize(const Case& row) { return Decoys(row) + OwnSamples(row); }

// The decoy has the same values in reverse, so they are as valid.
Numbers WithDecoy(const Case& row, Numbers values) {
  const Numbers reversed(values.rbegin(), values.rend());
  if (Decoys(row) > 0) values.insert(values.begin(), reversed.begin(), reversed.end());
  return values;
}

bool GivesGradients(const Case& row) { return row.gradients && !row.gradients->empty(); }

Numbers OutputFactors(const Case& row) {
  const int64_t size = SampleSize(row.want);
  if (!GivesGradients(row)) return RandomValues(1, BatchSize(row) * size, 0.5, 2);
  Numbers ones(BatchSize(row) * size, 1);
  std::fill_n(ones.begin(), Decoys(row) * size, 0);
  return ones;
}

std::string Weights(const std::string& name, const Numbers& values, const std::string& settings) {
  const auto exactly = [](std::string* text, double value) { absl::StrAppendFormat(text, "%.17g", value); };
  return absl::StrCat("weights { name: '", name, "' ", settings, " initializer { value_initializer { values_d: [",
                      absl::StrJoin(values, ",", exactly), "] } } }");
}

// A layer whose samples are the columns of weights of the same name.
std::string FixedLayer(const std::string& name, const Tensor& tensor, const std::string& type,
                       const char* optimizer = "") {
  const int64_t size = SampleSize(tensor);
  return absl::StrCat("layer { name: '", name, "' parents: '", name, "_flat' ", type, " reshape { dims: [",
                      absl::StrJoin(tensor.dims, ","), "] } } layer { name: '", name,
                      "_flat' parents: 'position' weights: '", name, "' ", type, " embedding { embedding_dim: ", size,
                      " num_embeddings: ", std::ssize(tensor.values) / size, " } } ",
                      Weights(name, tensor.values, type + optimizer), "\n");
}

}  // namespace

std::string LayerLikeInput(const std::string& name, const Case& row, const Tensor& tensor) {
  return FixedLayer(name, {tensor.dims, WithDecoy(row, tensor.values)}, "datatype: DOUBLE ",
                    "optimizer { no_optimizer {} }");
}

Experiment ModelOf(const Case& row, Width width) {
  const std::string type = width == Width::kDouble ? "datatype: DOUBLE " : "";
  std::string own = absl::StrCat("layer { name: 'y' ", type, row.layer), others;
  for (size_t i = 0; i < row.inputs.size(); ++i) {
    absl::StrAppend(&own, " parents: 'x", i, "'");
    others += FixedLayer(absl::StrCat("x", i), {row.inputs[i].dims, WithDecoy(row, row.inputs[i].values)}, type);
  }
  for (size_t i = 0; i < row.weights.size(); ++i) {
    absl::StrAppend(&own, " weights: 'w", i, "'");
    absl::StrAppend(&others, Weights(absl::StrCat("w", i), row.weights[i], type), "\n");
  }
  const std::string text = absl::StrCat(
      "model { ", own, " }\n", others, row.more_layers, "\nlayer { name: 'position' mini_batch_index {} }\n",
      FixedLayer("factors", {row.want.dims, OutputFactors(row)}, type, "optimizer { no_optimizer {} }"),
      "layer { name: 'weighted' parents: ['y', 'factors'] ", type, " hadamard {} }\n",
      "objective_function { layer_term { layer: '", row.objective, "' scale_factor: ", BatchSize(row), " } } }\n",
      "optimizer { sgd {} }");
  return DefineExternal(Experiment::FromText(text, "f"), "product",
                        [](const ExternalCall& call) { return call.parents.at(0) * call.parents.at(1); });
}

OneLayer::OneLayer(Case row, Device device, Width width)
    : row_(std::move(row)),
      engine_(ModelOf(row_, width), {.samples = row_.want.dims}, {.device = device},
              std::make_shared<runtime::Communicator>(std::nullopt)) {}

const runtime::Engine::LoadedPlan& OneLayer::Prepare(Purpose purpose) {
  const auto& plan = engine_.Prepare(purpose, row_.mode, BatchSize(row_), {.layers = {"y"}, .gradients = {}});
  const Numbers data = WithDecoy(row_, row_.want.values);  // Only an input layer reads it.
  engine_.Feed(plan, {BatchSize(row_), std::vector<float>(data.begin(), data.end())});
  return plan;
}

std::vector<compiler::WeightsInfo> OneLayer::Differentiated() const {
  std::vector<compiler::WeightsInfo> all;
  all.reserve(row_.inputs.size() + row_.weights.size());
  for (size_t i = 0; i < row_.inputs.size(); ++i) all.push_back(engine_.WeightsNamed(absl::StrCat("x", i)));
  for (size_t i = 0; i < row_.weights.size(); ++i) all.push_back(engine_.WeightsNamed(absl::StrCat("w", i)));
  return all;
}

void OneLayer::ExportOnnx(const std::string& stem) {
  WeightsSet weights;
  for (const compiler::WeightsInfo& info : engine_.weights()) weights.tensors[info.name] = engine_.ReadWeights(info);
  weft::ExportOnnx(engine_.experiment(), weights, stem + ".onnx", {{"y"}, engine_.data()});
  const auto& plan = Prepare(Purpose::kObjective);
  plan.executable->Run();
  Numbers values = engine_.backend().Read({variable::Output("y"), plan.written.at(variable::Output("y"))});
  std::ranges::copy(row_.want.values, values.end() - std::ssize(row_.want.values));  // Only the decoy's are weft's own.
  std::ofstream(stem + ".json") << absl::StrCat(R"({"dims": [)", absl::StrJoin(row_.want.dims, ","),
                                                R"(], "values": [)", absl::StrJoin(values, ","), "]}");
}

OneLayer::Result OneLayer::Run() {
  const auto& plan = Prepare(Purpose::kGradients);
  plan.executable->Run();
  const auto read = [&](const std::string& name) { return engine_.backend().Read({name, plan.written.at(name)}); };
  const ir::Dims& dims = plan.written.at(variable::Output("y")).dims;
  Result result = {{{dims.begin() + 1, dims.end()}, read(variable::Output("y"))}, {}};
  Numbers& values = result.output.values;
  values.erase(values.begin(), values.begin() + Decoys(row_) * SampleSize(result.output));
  for (const compiler::WeightsInfo& weights : Differentiated()) {
    // Running statistics are never trained.
    result.gradients.push_back(weights.IsTrained() ? read(variable::Gradient(weights.name))
                                                   : Numbers(ir::ElementCount(weights.type.dims)));
  }
  return result;
}

Numbers OneLayer::Differences(const compiler::Variable& weights) {
  constexpr double kStep = 1e-6;
  const auto& plan = Prepare(Purpose::kObjective);
  runtime::Backend& backend = engine_.backend();
  const Numbers values = backend.Read(weights);
  const auto objective = [&](size_t entry, double step) {
    Numbers moved = values;
    moved[entry] += step;
    backend.Write(weights, moved);
    plan.executable->Run();
    return backend.Read(variable::Objective())[0];
  };
  Numbers slopes(values.size());
  for (size_t i = 0; i < values.size(); ++i) slopes[i] = (objective(i, kStep) - objective(i, -kStep)) / (2 * kStep);
  backend.Write(weights, values);
  return slopes;
}

Arrays OneLayer::ExpectedGradients() {
  Arrays expected;
  for (const compiler::WeightsInfo& weights : Differentiated()) {
    const size_t index = expected.size();
    Numbers& gradient = expected.emplace_back(ir::ElementCount(weights.type.dims));
    if (!row_.gradients) {
      gradient = Differences(weights.variable());
    } else if (index < row_.gradients->size()) {
      std::ranges::copy_backward((*row_.gradients)[index], gradient.end());
    }
  }
  return expected;
}

compiler::Plan OneLayer::Plan(compiler::Backend backend) const {
  const compiler::Request request = {
      {.samples = row_.want.dims}, row_.mode, Purpose::kGradients, BatchSize(row_), {}, {"y"}};
  return compiler::Compile(engine_.experiment(), request, {backend});
}

Arrays OneLayer::Reads(const compiler::Plan& plan) {
  Prepare(Purpose::kGradients);
  Arrays reads;
  for (const compiler::Variable& read : plan.program.ConcreteReads()) reads.push_back(engine_.backend().Read(read));
  return reads;
}

}  // namespace weft::testing
