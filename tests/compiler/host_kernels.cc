#include "tests/compiler/host_kernels.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <dlfcn.h>

#include <cstdlib>
#include <map>

#include "compiler/codegen/cuda.h"
#include "compiler/plan/segments.h"
#include "proto/check.h"
#include "runtime/backends/cpu/cpu_backend.h"
#include "runtime/backends/cpu/operations.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

// From each kernel's source to its number.
using Kernels = std::map<std::string, size_t>;

std::shared_ptr<void> BuildLibrary(const Kernels& kernels) {
  std::string source = "#include \"" WEFT_CUDA_ON_HOST "\"\n";
  for (const auto& [kernel, i] : kernels) {
    absl::StrAppend(&source, "namespace k", i, " {\n", absl::StrReplaceAll(kernel, {{"extern \"C\"", ""}}),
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

void Execute(const compiler::Launch& launch, const runtime::Addresses& addresses,
             absl::FunctionRef<void*(size_t)> find_kernel) {
  if (const auto& kernel = launch.step->launch) {
    std::vector<void*> pointers;
    for (const compiler::View& view : kernel->arguments) pointers.push_back(addresses(view, launch.iteration));
    const auto run = reinterpret_cast<void (*)(void**, unsigned)>(find_kernel(kernel->source));
    return run(pointers.data(), kernel->blocks);
  }
  const auto& call = std::get<compiler::Call>(launch.step->work);
  runtime::CpuScratch scratch;
  const auto prepare = call.opcode == ir::Opcode::kDot ? runtime::PrepareProduct : runtime::PrepareConvolution;
  prepare(call, addresses, scratch)(launch.iteration);
}

Arrays Run(const compiler::Plan& plan, const Arrays& reads, const Kernels& kernels, void* library) {
  const auto find_kernel = [&](size_t index) {
    return dlsym(library, absl::StrCat("launch", kernels.at(plan.kernel_sources[index])).c_str());
  };
  const runtime::Communicator alone(std::nullopt);
  const std::unique_ptr<runtime::Backend> backend = runtime::MakeCpuBackend(1, alone);
  const runtime::Addresses addresses = dynamic_cast<runtime::MemoryBackend&>(*backend).Place(plan);
  const std::vector<compiler::Variable> variables = plan.program.ConcreteReads();
  for (size_t i = 0; i < reads.size(); ++i) backend->Write(variables[i], reads[i]);
  for (const compiler::Segment& segment : CutIntoSegments(plan, [](const compiler::Step&) { return false; })) {
    for (const compiler::Launch& launch : segment.launches) Execute(launch, addresses, find_kernel);
  }
  Arrays writes;
  for (const compiler::Variable& variable : plan.program.ConcreteWrites()) writes.push_back(backend->Read(variable));
  return writes;
}

}  // namespace

void ExpectCudaKernelsOnHostToMatchTheReference(std::vector<HostRun> runs) {
  Kernels kernels;
  for (HostRun& run : runs) {
    compiler::GenerateCudaKernels(run.plan);
    for (const std::string& source : run.plan.kernel_sources) kernels.try_emplace(source, kernels.size());
  }
  const std::shared_ptr<void> library = BuildLibrary(kernels);
  for (const auto& [name, plan, reads] : runs) {
    // The plan's function is what its steps compute.
    const Arrays want = FunctionRunner(plan.program.function, Device::kReference)(reads);
    const Arrays got = Run(plan, reads, kernels, library.get());
    for (size_t i = 0; i < want.size(); ++i)
      EXPECT_THAT(got[i], ArrayNear(want[i], 1e-4)) << name << ": " << plan.program.writes[i].name;
  }
}

}  // namespace weft::testing
