#include "weft/predictor.h"

#include <absl/strings/str_cat.h>

#include <iostream>

#include "base/spelling.h"
#include "compiler/model/compile.h"
#include "compiler/model/fit_memory.h"
#include "compiler/model/inference/sensitivities.h"
#include "proto/named_inputs.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/joined_inputs.h"
#include "runtime/engine/memory_check.h"
#include "runtime/engine/shards.h"
#include "runtime/engine/trained_model.h"
#include "runtime/formats/column_features.h"
#include "runtime/formats/preprocessing_json.h"

namespace weft {

class Predictor::State {
 public:
  State(const Experiment& experiment, const WeightsSet& weights, const PredictorOptions& options)
      : ranks_(options.comm), model_(Lowered(experiment, weights, options, ranks_)), options_(options) {
    backend_ = runtime::MakeBackend({.device = runtime::DeviceFor(experiment, options.device),
                                     .gpu = options.gpu,
                                     .threads = options.threads,
                                     .deterministic = options.deterministic,
                                     .precision = compiler::PrecisionFor(experiment, options.precision),
                                     .plain_kernels = options.plain_kernels,
                                     .kernel_time_limit = options.kernel_time_limit},
                                    ranks_);
    DescribeInterface();
    ranks_.Agree([&] {
      runtime::CheckWeightsFit(model_.inference().weights, mesh(), *backend_);
      SetWeights(weights);
      plans_ = CompilePlans(model_.inference().program);
    });
    const std::string warnings = runtime::WarningsFor(backend_->ShareRejections());
    if (ranks_.rank() == 0) std::cerr << warnings;
  }

  const Block& input_block() const { return input_block_; }
  const DataDims& data() const { return model_.preprocessing().dims; }
  const std::vector<NamedInput>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  const std::vector<compiler::TableColumn>& columns() const { return model_.preprocessing().columns; }

  void SetWeights(const WeightsSet& weights) {
    const std::map<std::string, std::vector<double>> values = model_.ValuesIn(weights);
    for (const compiler::WeightsInfo& info : model_.inference().weights)
      backend_->Write(runtime::PartOf(info.variable(), mesh()),
                      runtime::TakeOwn(runtime::OwnBlock(info.variable(), mesh()), values.at(info.variable().name)));
  }

  // A new state if `weights` bring other preprocessing than this one was compiled for; otherwise null.
  std::unique_ptr<State> RemadeFor(const WeightsSet& weights) const {
    const auto brought = runtime::ParsePreprocessing(weights.preprocessing);
    if (!brought || runtime::ToJson(*brought) == runtime::ToJson(model_.trained())) return nullptr;
    return std::make_unique<State>(model_.experiment(), weights, options_);
  }

  template <class Input, class Number>
  void Predict(const Input& input, const std::vector<std::span<Number>>& outputs) {
    CheckCall<Number>(input.batch_size, outputs.size());
    const LoadedPlan& plan = plans_.lower_bound(input.batch_size)->second;
    for (size_t i = 0; i < outputs.size(); ++i)
      CheckSize(plan.outputs[i], input.batch_size, outputs[i].size(), outputs_[i].layer);
    if (!Run(plan, input)) return;
    for (size_t i = 0; i < outputs.size(); ++i) Take(plan.outputs[i], outputs[i]);
  }

  template <class Input, class Number>
  void MultiplyByJacobian(const Input& input, const std::vector<std::span<const Number>>& factors,
                          std::span<Number> product) {
    CheckCall<Number>(input.batch_size, factors.size());
    if (product_plans_.empty()) {
      ranks_.Agree([&] {
        product_plans_ = CompilePlans(compiler::ToVectorJacobianProduct(model_.experiment(), model_.inference()));
      });
    }
    const LoadedPlan& plan = product_plans_.lower_bound(input.batch_size)->second;
    CheckSize(plan.outputs[0], input.batch_size, product.size(), "the product");
    for (size_t i = 0; i < factors.size(); ++i) {
      const auto variable =
          std::ranges::find(plan.inputs, compiler::FactorsOf(outputs_[i].layer), &runtime::Variable::name);
      CheckSize(*variable, input.batch_size, factors[i].size(), "the factors of " + outputs_[i].layer);
      Put(*variable, factors[i]);
    }
    if (Run(plan, input)) Take(plan.outputs[0], product);
  }

 private:
  struct LoadedPlan {
    std::vector<runtime::Variable> inputs, outputs;
    std::unique_ptr<runtime::Executable> executable;
  };
  using PlansBySize = std::map<int64_t, LoadedPlan>;

  static runtime::TrainedModel Lowered(const Experiment& experiment, const WeightsSet& weights,
                                       const PredictorOptions& options, const runtime::Communicator& ranks) {
    std::optional<runtime::TrainedModel> model;
    ranks.Agree([&] {
      model.emplace(experiment, weights, options.prediction, ranks.mesh());
      if (options.max_batch_size < 1)
        throw Error({}, absl::StrCat("max_batch_size is ", options.max_batch_size, ", below 1"));
    });
    return std::move(*model);
  }

  const compiler::Mesh& mesh() const { return model_.inference().summary.mesh; }

  void DescribeInterface() {
    const compiler::Inference& inference = model_.inference();
    const auto block_of = [&](const std::string& variable, const ir::Dims& dims) {
      const ir::Layout layout = compiler::LayoutOfInterface(inference, variable);
      return runtime::BlockOfSample(mesh(), dims, layout, ranks_.rank())
          .value_or(WholeBlock({dims.begin(), dims.end()}));
    };
    inputs_ = proto::NamedInputsOf(DocumentOf(model_.experiment()));
    input_block_ = block_of(compiler::variable::Input("samples"), {data().samples->begin(), data().samples->end()});
    for (const auto& [layer, dims, names, is_class_scores] : inference.outputs)
      outputs_.push_back({layer,
                          {dims.begin(), dims.end()},
                          names,
                          is_class_scores,
                          block_of(compiler::variable::Output(layer), dims)});
  }

  template <class Number>
  void CheckCall(int64_t batch_size, size_t buffers) const {
    if (options_.prediction.in_double != std::is_same_v<Number, double>)
      throw Error({}, "a predictor with in_double needs PredictInDouble, and any other Predict");
    if (batch_size < 0 || batch_size > options_.max_batch_size)
      throw Error(
          {}, absl::StrCat("the batch has ", batch_size, " samples, but max_batch_size is ", options_.max_batch_size));
    if (buffers != outputs_.size())
      throw Error({},
                  absl::StrCat("there are ", Counted(outputs_.size(), "output"), ", but ", Counted(buffers, "buffer")));
  }

  static void CheckSize(const runtime::Variable& variable, int64_t batch_size, size_t size, const std::string& what) {
    const int64_t needed = ir::ElementCount(variable.type.dims) / variable.type.dims[0] * batch_size;
    if (std::cmp_not_equal(size, needed))
      throw Error({}, absl::StrCat("a batch of ", batch_size, " needs ", needed, " values for ", what,
                                   ", but the buffer has ", size));
  }

  // False for an empty batch.
  bool Run(const LoadedPlan& plan, const auto& input) {
    if (!input.named.empty() && (!input.samples.empty() || input_block_.size != input_block_.whole))
      throw Error({}, "named inputs take the place of the samples, and only of whole ones");
    const auto joined = runtime::JoinedInputs(inputs_, input.named, input.batch_size);
    for (const runtime::Variable& variable : plan.inputs) {
      const auto feed = [&](const std::string& field, const auto& values) {
        if (variable.name != compiler::variable::Input(field)) return;
        CheckSize(variable, input.batch_size, values.size(), "its " + field);
        Put(variable, values);
      };
      feed("samples", input.named.empty() ? input.samples : std::span(joined));
      feed("lengths", input.lengths);
    }
    if (input.batch_size > 0) plan.executable->Run();
    return input.batch_size > 0;
  }

  void Put(const runtime::Variable& variable, std::span<const float> values) { backend_->WriteFront(variable, values); }
  void Put(const runtime::Variable& variable, std::span<const double> values) {
    std::vector<double> all(ir::ElementCount(variable.type.dims));
    std::ranges::copy(values, all.begin());
    backend_->Write(variable, all);
  }
  void Take(const runtime::Variable& variable, std::span<float> values) { backend_->ReadFront(variable, values); }
  void Take(const runtime::Variable& variable, std::span<double> values) {
    std::copy_n(backend_->Read(variable).begin(), values.size(), values.begin());
  }

  // Compiles plans for several batch sizes. A batch runs in the smallest that fits, and unused rows are ignored.
  PlansBySize CompilePlans(compiler::Program program) {
    constexpr int64_t kSizeRatio = 8;
    PlansBySize plans;
    for (std::vector<runtime::Variable>* variables : {&program.reads, &program.writes}) {
      for (runtime::Variable& variable : *variables) {
        if (ir::BatchAxis(variable.type.dims))
          variable.layout = compiler::LayoutOfInterface(model_.inference(), variable.name);
      }
    }
    compiler::Canonicalize(program, backend_->target());
    const runtime::MemoryLimit limit = runtime::MemoryLimitOf(options_.memory_limit, *backend_, mesh());
    // The largest arena comes first, so that all share it.
    std::multimap<int64_t /*arena*/, std::pair<int64_t /*size*/, compiler::Plan>, std::greater<>> compiled;
    for (int64_t size = options_.max_batch_size, last = 0; last != 1;
         last = std::exchange(size, (size + kSizeRatio - 1) / kSizeRatio)) {
      compiler::Plan plan = compiler::CompileProgram(program, mesh(), size, backend_->target(), {}, limit.bytes);
      if (limit.is_given)
        compiler::CheckWithinLimit(plan, limit.bytes, absl::StrCat("a prediction of ", Counted(size, "sample")));
      const int64_t arena = plan.arena_bytes;
      compiled.emplace(arena, std::pair(size, std::move(plan)));
    }
    for (auto& [arena, sized] : compiled) {
      auto& [size, plan] = sized;
      LoadedPlan& loaded = plans[size] = {plan.program.ConcreteReads(), plan.program.ConcreteWrites(), nullptr};
      std::erase_if(loaded.inputs, [](const runtime::Variable& read) {
        return !read.name.starts_with(compiler::variable::Input(""));
      });
      for (const compiler::LayerInfo& layer : model_.inference().summary.layers) plan.layer_names.push_back(layer.name);
      runtime::CheckPlanFits(plan, model_.inference().summary, model_.experiment(), *backend_);
      loaded.executable = backend_->Load(std::move(plan));
    }
    return plans;
  }

  runtime::Communicator ranks_;
  runtime::TrainedModel model_;
  PredictorOptions options_;
  std::unique_ptr<runtime::Backend> backend_;
  Block input_block_;
  std::vector<NamedInput> inputs_;
  std::vector<Output> outputs_;
  PlansBySize plans_, product_plans_;
};

Predictor::Predictor(const Experiment& experiment, const WeightsSet& weights, const PredictorOptions& options)
    : state_(std::make_unique<State>(experiment, weights, options)) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

const DataDims& Predictor::data() const { return state_->data(); }
const std::vector<NamedInput>& Predictor::inputs() const { return state_->inputs(); }
const std::vector<Predictor::Output>& Predictor::outputs() const { return state_->outputs(); }
const Block& Predictor::input_block() const { return state_->input_block(); }

std::vector<std::string> Predictor::columns() const {
  std::vector<std::string> names(state_->columns().size());
  std::ranges::transform(state_->columns(), names.begin(), &compiler::TableColumn::name);
  return names;
}

std::vector<double> Predictor::Encode(const std::vector<std::string>& cells) const {
  return runtime::FeaturesOfRow(state_->columns(), cells);
}

void Predictor::Predict(const PredictorInput& input, const std::vector<std::span<float>>& outputs) {
  state_->Predict(input, outputs);
}
void Predictor::PredictInDouble(const DoubleInput& input, const std::vector<std::span<double>>& outputs) {
  state_->Predict(input, outputs);
}
void Predictor::VectorJacobianProduct(const PredictorInput& input, const std::vector<std::span<const float>>& factors,
                                      std::span<float> product) {
  state_->MultiplyByJacobian(input, factors, product);
}
void Predictor::VectorJacobianProductInDouble(const DoubleInput& input,
                                              const std::vector<std::span<const double>>& factors,
                                              std::span<double> product) {
  state_->MultiplyByJacobian(input, factors, product);
}

void Predictor::set_weights(const WeightsSet& weights) {
  if (std::unique_ptr<State> remade = state_->RemadeFor(weights)) {
    state_ = std::move(remade);
  } else {
    state_->SetWeights(weights);
  }
}

}  // namespace weft
