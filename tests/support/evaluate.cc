#include "tests/support/evaluate.h"

#include "compiler/model/compile.h"
#include "runtime/engine/engine.h"

namespace weft::testing {

std::vector<double> EvaluateLayer(const Experiment& experiment, const std::string& layer,
                                  const std::vector<int64_t>& sample_dims, const std::vector<float>& samples,
                                  Device device, Mode mode) {
  const DataDims data = {.samples = sample_dims};
  const int64_t batch_size = std::ssize(samples) / ir::ElementCount({sample_dims.begin(), sample_dims.end()});
  runtime::Engine engine(experiment, data, {.device = device}, std::make_shared<runtime::Communicator>(std::nullopt));
  runtime::Backend& backend = engine.backend();
  compiler::Plan plan = compiler::Compile(
      experiment, {data, mode, compiler::Purpose::kEvaluate, batch_size, {}, {layer}}, backend.target());
  const auto named = [](const std::vector<compiler::Variable>& variables, const std::string& name) {
    return std::ranges::find(variables, name, &compiler::Variable::name);
  };
  const auto inputs = plan.program.ConcreteReads(), outputs = plan.program.ConcreteWrites();
  if (const auto input = named(inputs, compiler::variable::Input("samples")); input != inputs.end())
    backend.Feed(*input, samples);
  const auto executable = backend.Load(std::move(plan));
  executable->Run();
  return backend.Read(*named(outputs, compiler::variable::Output(layer)));
}

}  // namespace weft::testing
