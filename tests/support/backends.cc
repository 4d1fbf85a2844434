#include "tests/support/backends.h"

#include <absl/strings/str_cat.h>

#include "compiler/compile.h"
#include "compiler/counter_random.h"

namespace weft {

std::ostream& operator<<(std::ostream& out, Device device) {
  return out << std::array{"auto", "cpu", "cuda", "reference"}[static_cast<int>(device)];
}

namespace testing {

compiler::Program ProgramOf(ir::Function function) {
  const auto variables = [&](const std::vector<ir::ValueId>& values, const char* prefix) {
    std::vector<compiler::Variable> named;
    named.reserve(values.size());
    for (const ir::ValueId value : values) named.push_back({absl::StrCat(prefix, named.size()), function.type(value)});
    return named;
  };
  compiler::Program program = {{}, variables(function.parameters(), "in"), variables(function.results(), "out")};
  program.function = std::move(function);
  return program;
}

FunctionRunner::FunctionRunner(ir::Function function, Device device, int64_t batch_size)
    : backend_(runtime::MakeBackend({.device = device}, communicator_)) {
  compiler::Plan plan = compiler::CompileProgram(ProgramOf(std::move(function)), {}, batch_size, backend_->target(),
                                                 [](const char*, const ir::Function&) {});
  parameters_ = plan.program.ConcreteReads();
  results_ = plan.program.ConcreteWrites();
  executable_ = backend_->Load(std::move(plan));
}

Arrays FunctionRunner::operator()(const Arrays& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) backend_->Write(parameters_[i], arguments[i]);
  executable_->Run();
  Arrays results;
  for (const compiler::Variable& result : results_) results.push_back(backend_->Read(result));
  return results;
}

std::vector<double> RandomValues(uint64_t key, int64_t count, double low, double high) {
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = static_cast<float>(low + (high - low) * compiler::RandomUniform(key, i));
  return values;
}

Arrays RandomArguments(uint64_t key, const std::vector<compiler::Variable>& parameters, double low, double high) {
  Arrays arguments;
  for (const compiler::Variable& parameter : parameters) {
    arguments.push_back(
        RandomValues(compiler::Mix(key, arguments.size()), ir::ElementCount(parameter.type.dims), low, high));
  }
  return arguments;
}

std::optional<std::string> Mismatch(const std::vector<double>& got, const std::vector<double>& want, double tolerance) {
  if (got.size() != want.size()) return absl::StrCat("it has ", got.size(), " entries, not ", want.size());
  double scale = 1;
  for (const double value : want) scale = std::max(scale, std::isfinite(value) ? std::abs(value) : 0);
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == want[i] || std::abs(got[i] - want[i]) <= tolerance * scale ||
        (std::isnan(got[i]) && std::isnan(want[i])))
      continue;
    return absl::StrCat("entry ", i, " is ", got[i], ", off by ", got[i] - want[i], " from ", want[i]);
  }
  return std::nullopt;
}

}  // namespace testing
}  // namespace weft
