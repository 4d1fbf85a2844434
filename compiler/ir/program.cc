#include "compiler/ir/program.h"

#include <algorithm>

#include "base/check.h"

namespace weft::compiler {
namespace {

std::vector<Variable> Retyped(std::vector<Variable> variables, const ir::Function& function,
                              const std::vector<ir::ValueId>& values) {
  for (size_t i = 0; i < variables.size(); ++i) {
    variables[i].type = function.type(values[i]);
    if (variables[i].layout.IsSharded()) variables[i].layout = ir::Distribution::kVarying;
  }
  return variables;
}

}  // namespace

std::vector<Variable> Program::ConcreteReads() const { return Retyped(reads, function, function.parameters()); }
std::vector<Variable> Program::ConcreteWrites() const { return Retyped(writes, function, function.results()); }

bool Program::IsSplit() const {
  const auto is_split = [](const Variable& variable) { return variable.HasOwnCuts(); };
  return !hints.empty() || std::ranges::any_of(reads, is_split) || std::ranges::any_of(writes, is_split);
}

std::optional<size_t> Program::FindMark() const {
  const auto found = std::ranges::find(writes, true, &Variable::is_mark);
  return found == writes.end() ? std::nullopt : std::optional<size_t>(found - writes.begin());
}

ir::Value ProgramBuilder::Read(const Variable& variable) {
  ir::Value& parameter = parameter_by_name_[variable.name];
  if (!parameter) {
    parameter = builder_.Parameter(variable.type);
    // Differentiation has to know this before the other layouts are assigned.
    if (variable.layout.Has(ir::Distribution::kVarying)) builder_.SetLayout(parameter, variable.layout);
    reads_.push_back(variable);
  }
  Check(parameter.type() == variable.type, "a variable is read with two types");
  return parameter;
}

ir::Value ProgramBuilder::Current(const Variable& variable) {
  const auto written = result_by_name_.find(variable.name);
  return written == result_by_name_.end() ? Read(variable) : results_[written->second];
}

void ProgramBuilder::Write(const Variable& variable, ir::Value value) {
  Check(value.type() == variable.type, "a variable is written with another type");
  const auto [entry, is_new] = result_by_name_.try_emplace(variable.name, results_.size());
  if (is_new) {
    writes_.push_back(variable);
    results_.emplace_back();
  }
  results_[entry->second] = value;
}

Program ProgramBuilder::Finish() { return {builder_.Finish(results_), std::move(reads_), std::move(writes_)}; }

}  // namespace weft::compiler
