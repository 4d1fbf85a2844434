#include "tests/runtime/comm/sequence_model.h"

#include <absl/strings/str_cat.h>

#include <cmath>
#include <numbers>

#include "runtime/engine/engine.h"

namespace weft::testing {
namespace {

using Cell = SequenceModel::Cell;

int64_t StatesOf(const SequenceModel& model) { return model.cell == Cell::kLstm ? 2 : 1; }

// Box and Muller's.
std::vector<double> Gaussians(uint64_t key, int64_t count) {
  std::vector<double> values = RandomValues(key, count, 0, 1);
  const std::vector<double> turns = RandomValues(key + 1, count, 0, 2 * std::numbers::pi);
  for (int64_t i = 0; i < count; ++i) values[i] = std::sqrt(-2 * std::log(1 - values[i])) * std::cos(turns[i]);
  return values;
}

std::vector<Weights> CellWeights(const Graph& graph, const SequenceModel& model) {
  const double bound = 1 / std::sqrt(model.size);
  std::vector<Weights> weights;
  for (int64_t i = 0; i < 4 * model.layers; ++i) {
    const int64_t columns = i % 4 >= 2 ? 1 : (i == 0 ? model.features : model.size);
    const std::vector<double> drawn = RandomValues(10 + i, (2 + StatesOf(model)) * model.size * columns, -bound, bound);
    ValueInitializer initializer = {.values = {drawn.begin(), drawn.end()}};
    for (int64_t unit = 0; model.remembers_long && i % 4 == 2 && unit < model.size; ++unit)
      initializer.values[model.size + unit] += 3;
    weights.emplace_back(
        graph, WeightsOptions{.initializer = initializer, .name = absl::StrCat("w", i), .datatype = model.datatype});
  }
  return weights;
}

// A sample is the sequence, the initial states and the length. The first two are multiplied by weights that stay 1,
// whose gradients therefore show each sample's own.
Experiment ExperimentOf(const SequenceModel& model, const std::optional<ParallelInTime>& settings) {
  const Graph graph;
  const LayerAttributes typed = {.datatype = model.datatype};
  const int64_t inputs = model.steps * model.features, initials = StatesOf(model) * model.layers * model.size;
  const std::vector<Layer> fields =
      Slice(Input(graph, DataField::kSamples), {.slice_points = {0, inputs, inputs + initials, inputs + initials + 1}});
  const auto probed = [&](const Layer& x, const char* name, int64_t size) {
    const Weights ones(graph, {.initializer = ConstantInitializer{1},
                               .optimizer = Sgd{.learn_rate = 0},
                               .name = name,
                               .datatype = model.datatype});
    return Multiply(x, WeightsLayer(graph, {.dims = {size}, .weights = {ones}, .attributes = typed}),
                    {.attributes = typed});
  };
  SliceOptions states = {.slice_points = {0}, .attributes = typed};
  for (int64_t i = 1; i <= StatesOf(model); ++i) states.slice_points.push_back(i * model.layers * model.size);
  SequenceArguments arguments = {.initial = Slice(probed(fields[1], "initial", initials), states),
                                 .output = model.output};
  for (Layer& state : arguments.initial)
    state = Reshape(state, {.dims = {model.layers, model.size}, .attributes = typed});
  if (model.has_lengths) arguments.lengths = fields[2];
  const Layer sequence =
      Reshape(probed(fields[0], "input", inputs), {.dims = {model.steps, model.features}, .attributes = typed});

  const std::vector<Weights> weights = CellWeights(graph, model);
  const std::optional<double> implicit_step = model.cell == Cell::kImplicitGru ? std::optional(1.0) : std::nullopt;
  const Layer y =
      model.cell == Cell::kLstm
          ? LstmModule(graph, {model.size, model.layers, settings, "rnn", weights, typed})(sequence, arguments)
          : GruModule(graph, {model.size, model.layers, settings, implicit_step, "rnn", weights, typed})(sequence,
                                                                                                         arguments);
  const Layer terms = Multiply(Reshape(y, {.dims = {-1}, .name = "y", .attributes = typed}),
                               Input(graph, DataField::kResponses), {.attributes = typed});
  return Export(
      {.objective = {Reduction(terms, {.mode = "sum", .attributes = typed})}, .callbacks = {DumpGradientsCallback{}}},
      {}, Sgd{.learn_rate = 1});
}

int64_t OutputSize(const SequenceModel& model) {
  if (model.output == "states") return StatesOf(model) * model.layers * model.size;
  return model.output == "last" ? model.size : model.steps * model.size;
}

}  // namespace

std::vector<double> SequenceOutcome::AllWeightsGradients() const {
  std::vector<double> all;
  for (const std::vector<double>& gradient : weights_gradients) all.insert(all.end(), gradient.begin(), gradient.end());
  return all;
}

SequenceOutcome RunSequenceModel(const SequenceModel& model, const std::optional<ParallelInTime>& settings,
                                 const Team& team) {
  const int64_t inputs = model.steps * model.features, width = inputs + StatesOf(model) * model.layers * model.size + 1;
  std::vector<double> samples = Gaussians(1, model.samples * width);
  for (int64_t i = 0; i < model.samples; ++i) {
    const auto row = samples.begin() + i * width;
    std::for_each(row + inputs, row + width, [](double& state) { state /= 4; });
    const int64_t length = model.has_lengths ? model.steps - (i * 5) % model.steps : model.steps;
    row[width - 1] = static_cast<double>(length);
  }

  runtime::Engine engine(ExperimentOf(model, settings), {.samples = {{width}}, .responses = {{OutputSize(model)}}},
                         team.options, std::make_shared<runtime::Communicator>(team.options.comm));
  const auto own_rows = [&](const std::vector<double>& all, int64_t length) {
    std::vector<float> own;
    for (const int64_t position : engine.share().positions(model.samples))
      own.insert(own.end(), all.begin() + position * length, all.begin() + (position + 1) * length);
    return own;
  };
  const std::vector<float> own_samples = own_rows(samples, width);
  const std::vector<float> factors = own_rows(Gaussians(3, model.samples * OutputSize(model)), OutputSize(model));
  const auto cell_weights = [&](size_t i) -> const auto& { return engine.WeightsNamed(absl::StrCat("w", i)); };
  for (size_t i = 0; i < model.weights.size(); ++i) engine.WriteWeights(cell_weights(i), model.weights[i]);
  Arrays weights(4 * model.layers);
  for (int step = 0; step <= model.updates; ++step) {
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = engine.ReadWhole(cell_weights(i).variable());
    engine.Step(Mode::kTraining, {.size = model.samples, .samples = own_samples, .responses = factors},
                {.layers = {"y"}, .gradients = {0}});
  }
  const auto gradient = [&](const std::string& name) {
    return engine.ReadKept(compiler::variable::KeptGradient(name, 0)).value();
  };
  SequenceOutcome outcome = {
      engine.GatherOutput(*std::ranges::find(engine.summary().layers, "y", &compiler::LayerInfo::name), 0).values,
      gradient("input"),
      gradient("initial"),
      weights,
      {},
      engine.FinishPass(Mode::kTraining).convergence};
  for (int64_t i = 0; i < 4 * model.layers; ++i) outcome.weights_gradients.push_back(gradient(absl::StrCat("w", i)));
  return outcome;
}

double RelativeError(const std::vector<double>& got, const std::vector<double>& want) {
  double error = 0, size = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    error += (got.at(i) - want[i]) * (got.at(i) - want[i]);
    size += want[i] * want[i];
  }
  return std::sqrt(error / size);
}

}  // namespace weft::testing
