#include "tests/compiler/simplify/cases.h"

namespace weft::testing {

StepCheck StepOf(const ModelCase& model, const compiler::Target& target) {
  const compiler::Plan exact = PlanOf(model, {compiler::Backend::kReference});
  const Arrays reads = FirstReads(model, exact.program);
  return {model.name,
          PlanOf(model, target),
          reads,
          selftest::RunOnReference(exact, reads, runtime::Communicator(std::nullopt)),
          ToleranceOf(target.precision, model.has_kinks),
          /*measures_changes=*/true};
}

std::vector<std::string> MismatchesOn(Device device, Precision precision, const ModelCase& model,
                                      std::optional<double> tolerance) {
  const runtime::Communicator alone(std::nullopt);
  std::vector<std::string> mismatches;
  for (const bool deterministic : {true, false}) {
    const auto backend =
        runtime::MakeBackend({.device = device, .deterministic = deterministic, .precision = precision}, alone,
                             runtime::Verification::kFresh);
    StepCheck step = StepOf(model, backend->target());
    step.tolerance = tolerance.value_or(step.tolerance);
    const std::vector<compiler::Variable> reads = step.plan.program.ConcreteReads();
    for (size_t i = 0; i < reads.size(); ++i) backend->Write(reads[i], step.reads[i]);
    const auto variables = [&] {
      Arrays values;
      for (const compiler::Variable& read : reads) values.push_back(backend->Read(read));
      return values;
    };
    const Arrays before = variables();
    const auto executable = backend->Load(step.plan);
    EXPECT_TRUE(variables() == before) << "tuning changes variables";
    EXPECT_EQ(runtime::WarningsFor(backend->ShareRejections()), "");
    mismatches = ir::Joined(std::move(mismatches), Mismatches(step, *backend, *executable));
  }
  return mismatches;
}

}  // namespace weft::testing
