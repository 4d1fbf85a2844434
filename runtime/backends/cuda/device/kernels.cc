#include "runtime/backends/cuda/device/kernels.h"

#include "compiler/codegen/cuda.h"

namespace weft::runtime {

void Kernels::Compile(std::vector<std::string> sources) {
  std::erase_if(sources, [&](const std::string& source) { return entries_.contains(source); });
  std::vector<CompiledKernel> compiled = CompileKernels(sources, compute_capability_, threads_, cache_);
  for (size_t i = 0; i < sources.size(); ++i) entries_.try_emplace(sources[i], Entry{std::move(compiled[i])});
}

cudaKernel_t Kernels::Load(const std::string& source) {
  if (!entries_.contains(source)) Compile({source});
  Entry& entry = entries_.at(source);
  if (entry.kernel != nullptr) return entry.kernel;
  if (entry.compiled.cubin.empty()) throw Error({}, "it does not compile: " + entry.compiled.error);
  entry.module = Create<decltype(entry.module)>(CheckCuda, cudaLibraryLoadData, entry.compiled.cubin.data(), nullptr,
                                                nullptr, 0, nullptr, nullptr, 0);
  CheckCuda(cudaLibraryGetKernel(&entry.kernel, entry.module.get(), compiler::kKernelName));
  return entry.kernel;
}

void LaunchKernel(cudaKernel_t kernel, int64_t blocks, std::span<void*> arguments, cudaStream_t stream,
                  bool is_cooperative) {
  cudaLaunchAttribute cooperative = {.id = cudaLaunchAttributeCooperative, .pad = {}, .val = {.cooperative = 1}};
  const cudaLaunchConfig_t settings = {dim3(blocks), dim3(compiler::kThreadsPerBlock), 0, stream, &cooperative, 1};
  CheckCuda(is_cooperative
                ? cudaLaunchKernelExC(&settings, kernel, arguments.data())
                : cudaLaunchKernel(kernel, settings.gridDim, settings.blockDim, arguments.data(), 0, stream));
}

}  // namespace weft::runtime
