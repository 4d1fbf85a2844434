#include "compiler/codegen/cuda.h"

#include "compiler/codegen/kernel_writer.h"

namespace weft::compiler {
namespace {

// None for a step that a library runs.
std::optional<int64_t> WriteKernel(const Step& step, KernelWriter& out) {
  const auto* call = std::get_if<Call>(&step.work);
  if (call == nullptr) return WriteNests(std::get<Kernel>(step.work), out);
  if (std::holds_alternative<ir::WindowAttr>(call->attributes)) return WriteWindowOperation(*call, out);
  if (ir::IsIndexing(call->opcode)) return WriteIndexingOperation(*call, out);
  return std::nullopt;
}

void Generate(std::vector<Step>& steps, std::vector<std::string>& sources,
              absl::flat_hash_map<std::string, int>& index_of_source) {
  for (Step& step : steps) {
    if (auto* loop = std::get_if<Loop>(&step.work)) {
      Generate(loop->body, sources, index_of_source);
      continue;
    }
    KernelWriter writer;
    const std::optional<int64_t> blocks = WriteKernel(step, writer);
    if (!blocks) continue;
    const auto [entry, is_new] = index_of_source.try_emplace(writer.Source(), sources.size());
    if (is_new) sources.push_back(entry->first);
    step.launch = {entry->second, *blocks, writer.arguments()};
  }
}

}  // namespace

void GenerateCudaKernels(Plan& plan) {
  absl::flat_hash_map<std::string, int> index_of_source;
  Generate(plan.steps, plan.kernel_sources, index_of_source);
}

}  // namespace weft::compiler
