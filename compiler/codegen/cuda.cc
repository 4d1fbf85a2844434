#include "compiler/codegen/cuda.h"

#include "compiler/codegen/kernel_writer.h"

namespace weft::compiler {
namespace {

void Generate(std::vector<Step>& steps, std::vector<std::string>& sources,
              absl::flat_hash_map<std::string, int>& index_of_source) {
  for (Step& step : steps) {
    if (auto* loop = std::get_if<Loop>(&step.work)) {
      Generate(loop->body, sources, index_of_source);
      continue;
    }
    const auto* call = std::get_if<Call>(&step.work);
    if (call != nullptr && !std::holds_alternative<ir::WindowAttr>(call->attributes)) continue;
    KernelWriter writer;
    const int64_t blocks =
        call != nullptr ? WriteWindowOperation(*call, writer) : WriteNests(std::get<Kernel>(step.work), writer);
    const auto [entry, is_new] = index_of_source.try_emplace(writer.Source(), sources.size());
    if (is_new) sources.push_back(entry->first);
    step.launch = {entry->second, blocks, writer.arguments()};
  }
}

}  // namespace

void GenerateCudaKernels(Plan& plan) {
  absl::flat_hash_map<std::string, int> index_of_source;
  Generate(plan.steps, plan.kernel_sources, index_of_source);
}

}  // namespace weft::compiler
