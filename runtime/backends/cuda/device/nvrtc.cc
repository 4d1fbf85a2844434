#include "runtime/backends/cuda/device/nvrtc.h"

#include <absl/strings/str_cat.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <future>

#include "weft/error.h"

namespace weft::runtime {
namespace {

void CheckNvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) throw Error({}, absl::StrCat("NVRTC failed: ", nvrtcGetErrorString(status)));
}

struct DestroyProgram {
  void operator()(nvrtcProgram program) const { nvrtcDestroyProgram(&program); }
};

CompiledKernel CompileKernel(const std::string& source, int compute_capability) {
  nvrtcProgram program = nullptr;
  CheckNvrtc(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, DestroyProgram> owner(program);
  const std::string architecture = absl::StrCat("--gpu-architecture=sm_", compute_capability);
  const std::array options = {architecture.c_str(), "--std=c++17", "--device-as-default-execution-space"};
  const nvrtcResult status = nvrtcCompileProgram(program, options.size(), options.data());
  size_t size = 0;
  if (status == NVRTC_ERROR_COMPILATION) {
    CheckNvrtc(nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    CheckNvrtc(nvrtcGetProgramLog(program, log.data()));
    const size_t complaint = log.find("error"), begin = complaint == std::string::npos ? 0 : complaint;
    return {.error = log.substr(begin, log.find_first_of(std::string_view("\n\0", 2), begin) - begin)};
  }
  CheckNvrtc(status);
  CheckNvrtc(nvrtcGetCUBINSize(program, &size));
  std::string cubin(size, '\0');
  CheckNvrtc(nvrtcGetCUBIN(program, cubin.data()));
  return {cubin};
}

}  // namespace

bool HasNvrtc() { return true; }

std::optional<std::string> WhyNoKernelsFor(int compute_capability) {
  constexpr int kV100 = 70;
  if (compute_capability < kV100)
    return absl::StrCat("weft cannot compile for sm_", compute_capability, ", nor for any GPU before the V100");
  int count = 0;
  CheckNvrtc(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  CheckNvrtc(nvrtcGetSupportedArchs(known.data()));
  if (std::ranges::count(known, compute_capability) > 0) return std::nullopt;
  return absl::StrCat(
      "this weft was built against a CUDA that cannot compile for sm_", compute_capability,
      compute_capability < std::ranges::min(known) ? "; build it against CUDA 12" : "; use a newer one");
}

std::vector<CompiledKernel> CompileKernels(const std::vector<std::string>& sources, int compute_capability, int threads,
                                           const DiskCache& cache) {
  if (const std::optional<std::string> why = WhyNoKernelsFor(compute_capability)) throw Error({}, *why);
  int major = 0, minor = 0;
  CheckNvrtc(nvrtcVersion(&major, &minor));
  std::vector<CompiledKernel> kernels(sources.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < sources.size(); i = next++) {
      const std::string key = absl::StrCat("NVRTC ", major, ".", minor, " sm_", compute_capability, "\n", sources[i]);
      const std::optional<std::string> kept = cache.Find(key);
      kernels[i] = kept ? CompiledKernel{*kept} : CompileKernel(sources[i], compute_capability);
      if (!kept && !kernels[i].cubin.empty()) cache.Keep(key, kernels[i].cubin);
    }
  };
  std::vector<std::future<void>> workers(std::min<size_t>(threads, sources.size()));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
  return kernels;
}

}  // namespace weft::runtime
