#include "runtime/backends/cuda/nvrtc.h"

#include <absl/strings/str_cat.h>
#include <nvrtc.h>

#include <array>
#include <atomic>
#include <future>

#include "proto/check.h"
#include "weft/error.h"

namespace weft::runtime {
namespace {

void CheckNvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) throw Error({}, absl::StrCat("NVRTC failed: ", nvrtcGetErrorString(status)));
}

struct DestroyProgram {
  void operator()(nvrtcProgram program) const { nvrtcDestroyProgram(&program); }
};

std::string CompileKernel(const std::string& source, int compute_capability) {
  nvrtcProgram program = nullptr;
  CheckNvrtc(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, DestroyProgram> owner(program);
  const std::string architecture = absl::StrCat("--gpu-architecture=sm_", compute_capability);
  const std::array options = {architecture.c_str(), "--std=c++17", "--device-as-default-execution-space"};
  const nvrtcResult status = nvrtcCompileProgram(program, options.size(), options.data());
  size_t size = 0;
  if (status == NVRTC_ERROR_INVALID_OPTION)
    throw Error({}, absl::StrCat("this CUDA cannot compile for sm_", compute_capability));
  if (status == NVRTC_ERROR_COMPILATION) {
    CheckNvrtc(nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    CheckNvrtc(nvrtcGetProgramLog(program, log.data()));
    throw InternalError(absl::StrCat("a generated kernel does not compile:\n", log.c_str(), source));
  }
  CheckNvrtc(status);
  CheckNvrtc(nvrtcGetCUBINSize(program, &size));
  std::string cubin(size, '\0');
  CheckNvrtc(nvrtcGetCUBIN(program, cubin.data()));
  return cubin;
}

}  // namespace

bool HasNvrtc() { return true; }

std::vector<std::string> CompileKernels(const std::vector<std::string>& sources, int compute_capability, int threads,
                                        const DiskCache& cache) {
  int major = 0, minor = 0;
  CheckNvrtc(nvrtcVersion(&major, &minor));
  std::vector<std::string> cubins(sources.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < sources.size(); i = next++) {
      const std::string key = absl::StrCat("NVRTC ", major, ".", minor, " sm_", compute_capability, "\n", sources[i]);
      const std::optional<std::string> kept = cache.Find(key);
      cubins[i] = kept ? *kept : CompileKernel(sources[i], compute_capability);
      if (!kept) cache.Keep(key, cubins[i]);
    }
  };
  std::vector<std::future<void>> workers(std::min<size_t>(threads, sources.size()));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
  return cubins;
}

}  // namespace weft::runtime
