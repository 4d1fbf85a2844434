#include "tests/compiler/host_kernels.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <dlfcn.h>

#include <cstdlib>

#include "compiler/codegen/cuda.h"
#include "compiler/plan/segments.h"
#include "proto/check.h"
#include "runtime/backends/cpu/cpu_backend.h"
#include "runtime/backends/cpu/operations.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

std::shared_ptr<void> BuildLibrary(const std::vector<std::string>& kernels) {
  std::string source = "#include \"" WEFT_CUDA_ON_HOST "\"\n";
  for (size_t i = 0; i < kernels.size(); ++i) {
    absl::StrAppend(&source, "namespace k", i, " {\n", absl::StrReplaceAll(kernels[i], {{"extern \"C\"", ""}}),
                    "extern \"C\" void launch", i, "(void** pointers, unsigned blocks) { Launch(",
                    compiler::kKernelName, ", pointers, blocks); }\n}\n");
  }
  const ScratchFolder folder;
  const std::string command = absl::StrCat(WEFT_HOST_COMPILER " -std=c++20 -w -shared -fPIC -o '",
                                           folder / "kernels.so", "' '", folder.Write("kernels.cc", source), "'");
  // NOLINTNEXTLINE(bugprone-command-processor)
  Check(std::system(command.c_str()) == 0, "the kernels do not compile for the host");
  return {dlopen((folder / "kernels.so").c_str(), RTLD_NOW), dlclose};
}

void Execute(const compiler::Launch& launch, const runtime::Addresses& addresses, void* library) {
  if (const auto& kernel = launch.step->launch) {
    std::vector<void*> pointers;
    for (const compiler::View& view : kernel->arguments) pointers.push_back(addresses(view, launch.iteration));
    const auto run =
        reinterpret_cast<void (*)(void**, unsigned)>(dlsym(library, absl::StrCat("launch", kernel->source).c_str()));
    return run(pointers.data(), kernel->blocks);
  }
  const auto& call = std::get<compiler::Call>(launch.step->work);
  runtime::CpuScratch scratch;
  const auto prepare = call.opcode == ir::Opcode::kDot ? runtime::PrepareProduct : runtime::PrepareConvolution;
  prepare(call, addresses, scratch)(launch.iteration);
}

}  // namespace

Arrays RunCudaKernelsOnHost(compiler::Plan plan, const Arrays& reads) {
  compiler::GenerateCudaKernels(plan);
  const std::shared_ptr<void> library = BuildLibrary(plan.kernel_sources);
  const runtime::Communicator alone(std::nullopt);
  const std::unique_ptr<runtime::Backend> backend = runtime::MakeCpuBackend(1, alone);
  const runtime::Addresses addresses = dynamic_cast<runtime::MemoryBackend&>(*backend).Place(plan);
  const std::vector<compiler::Variable> variables = plan.program.ConcreteReads();
  for (size_t i = 0; i < reads.size(); ++i) backend->Write(variables[i], reads[i]);
  for (const compiler::Segment& segment : CutIntoSegments(plan, [](const compiler::Step&) { return false; })) {
    for (const compiler::Launch& launch : segment.launches) Execute(launch, addresses, library.get());
  }
  Arrays writes;
  for (const compiler::Variable& variable : plan.program.ConcreteWrites()) writes.push_back(backend->Read(variable));
  return writes;
}

}  // namespace weft::testing
