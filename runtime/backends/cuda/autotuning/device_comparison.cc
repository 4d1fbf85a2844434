#include "runtime/backends/cuda/autotuning/device_comparison.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "base/counter_random.h"
#include "compiler/codegen/cuda.h"
#include "runtime/backends/cuda/autotuning/comparison.h"
#include "runtime/backends/cuda/autotuning/seeded_inputs.h"
#include "runtime/backends/cuda/autotuning/supervisor.h"

namespace weft::runtime {
namespace {

// These two kernels are written by hand, so that they share no fault with the generated ones.
constexpr const char* kCheckingPrelude = R"cuda(enum DType { kBool, kI32, kI64, kBF16, kF32, kF64 };
#define EACH_ENTRY \
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += (long long)gridDim.x * blockDim.x)
)cuda";

constexpr const char* kFillKernel = R"cuda(
extern "C" __global__ void weft_kernel(void* to, long long count, int dtype, unsigned long long key, int is_positive,
                                       double scale, long long bound) {
  EACH_ENTRY {
    unsigned long long bits = key + (i + 1) * 0x9E3779B97F4A7C15ULL;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL;
    const float u = (float(bits >> 56) + 0.5F) / 128 - 1, value = float(scale) * (is_positive && u < 0 ? -u : u);
    const unsigned whole = unsigned(bits >> 32) % unsigned(bound);
    if (dtype == kBool) ((unsigned char*)to)[i] = whole;
    if (dtype == kI32) ((int*)to)[i] = whole;
    if (dtype == kI64) ((long long*)to)[i] = whole;
    if (dtype == kBF16) ((unsigned short*)to)[i] = __float_as_uint(value) >> 16;
    if (dtype == kF32) ((float*)to)[i] = value;
    if (dtype == kF64) ((double*)to)[i] = value;
  }
}
)cuda";

constexpr const char* kCompareKernel = R"cuda(
__device__ double entry(const void* from, long long i, int dtype) {
  if (dtype == kBool) return ((const unsigned char*)from)[i];
  if (dtype == kI32) return ((const int*)from)[i];
  if (dtype == kI64) return ((const long long*)from)[i];
  if (dtype == kBF16) return __uint_as_float(unsigned(((const unsigned short*)from)[i]) << 16);
  return dtype == kF32 ? ((const float*)from)[i] : ((const double*)from)[i];
}

extern "C" __global__ void weft_kernel(const void* got, const void* want, long long count, int dtype, double tolerance,
                                       double typical, int* differs) {
  EACH_ENTRY {
    const double is = entry(got, i, dtype), ought = entry(want, i, dtype);
    const bool is_finite = ought - ought == 0;
    if (is == ought || (is_finite ? fabs(is - ought) <= tolerance * (fabs(ought) + typical) : is != is && ought != ought))
      continue;
    *differs = 1;
  }
}
)cuda";

class DeviceComparison {
 public:
  explicit DeviceComparison(Sandbox& sandbox)
      : sandbox_(sandbox),
        regions_(sandbox.regions()),
        context_(sandbox.bench().context),
        fill_(context_.kernels.Load(absl::StrCat(kCheckingPrelude, kFillKernel))),
        compare_(context_.kernels.Load(absl::StrCat(kCheckingPrelude, kCompareKernel))),
        differs_(sandbox.Reserve(sizeof(int))) {
    for (const Region& region : regions_)
      wanted_.push_back({region.is_written ? sandbox.Reserve(region.image_bytes()) : nullptr});
  }

  // Returns false if a candidate that does nothing would agree with it.
  bool TakeAsWanted(const Trial& witness, const Seed& seed) {
    seed_ = seed;
    Fill(/*only_written=*/false);
    witness();
    bool has_numbers = false;
    for (size_t i = 0; i < regions_.size(); ++i) {
      if (!regions_[i].is_written) continue;
      CopyAndWait(wanted_[i].image, sandbox_.image(i), regions_[i].image_bytes(), context_.stream());
      wanted_[i].typical = TypicalSizeOfExcerpt(i);
      has_numbers |= wanted_[i].typical > 0;
    }
    return has_numbers && !Agrees([] {});
  }

  bool Agrees(const Trial& trial) {
    Fill(/*only_written=*/true);
    trial();
    const double tolerance = ToleranceOf(sandbox_.step(), context_.precision());
    supervisor_.Run([&] {
      CheckCuda(cudaMemsetAsync(differs_, 0, sizeof(int), context_.stream()));
      for (size_t i = 0; i < regions_.size(); ++i) {
        const Region& region = regions_[i];
        if (!region.is_written) continue;
        Launch(compare_, region.image_size(), sandbox_.image(i), wanted_[i].image, region.image_size(),
               static_cast<int>(region.dtype), ir::IsFloat(region.dtype) ? tolerance : 0.0, wanted_[i].typical,
               differs_);
      }
    });
    int differs = 0;
    CopyAndWait(&differs, differs_, sizeof differs, context_.stream());
    return differs == 0;
  }

 private:
  struct Wanted {
    std::byte* image;
    double typical = 0;
  };

  void Launch(cudaKernel_t kernel, int64_t entries, auto... arguments) const {
    constexpr int64_t kEntriesPerBlock = int64_t{32} * compiler::kThreadsPerBlock;
    std::array<void*, sizeof...(arguments)> addresses = {static_cast<void*>(&arguments)...};
    LaunchKernel(kernel, entries / kEntriesPerBlock + 1, addresses, context_.stream());
  }

  void Fill(bool only_written) const {
    supervisor_.Run([&] {
      for (size_t i = 0; i < regions_.size(); ++i) {
        const Region& region = regions_[i];
        if (only_written && !region.is_written) continue;
        CheckCuda(
            cudaMemsetAsync(sandbox_.image(i), static_cast<int>(kPoison), region.image_bytes(), context_.stream()));
        if (!region.is_read) continue;
        const Distribution distribution = DistributionOf(region, sandbox_.step(), seed_);
        Launch(fill_, region.size(), sandbox_.image(i) + region.margin_bytes(), region.size(),
               static_cast<int>(region.dtype), Mix(seed_.key, i), static_cast<int>(distribution.is_positive),
               distribution.scale, distribution.bound);
      }
    });
  }

  double TypicalSizeOfExcerpt(size_t index) const {
    constexpr int64_t kExcerptBytes = 1 << 18;
    const Region& region = regions_[index];
    std::vector<std::byte> excerpt(std::min(kExcerptBytes, region.bytes()));
    CopyAndWait(excerpt.data(), sandbox_.image(index) + region.margin_bytes(), std::ssize(excerpt), context_.stream());
    return TypicalSize(excerpt, region.dtype);
  }

  Sandbox& sandbox_;
  const std::vector<Region>& regions_;
  CudaContext& context_;
  Supervisor supervisor_{context_, "the kernel that checks others"};
  cudaKernel_t fill_, compare_;
  std::byte* differs_;
  std::vector<Wanted> wanted_;
  Seed seed_;
};

}  // namespace

std::vector<bool> AgreeOnDevice(Sandbox& sandbox, std::span<const Trial> trials, const Trial& witness) try {
  DeviceComparison comparison(sandbox);
  std::vector<bool> agrees(trials.size(), true);
  for (const Seed& seed : SeedsFor(sandbox.step())) {
    if (!comparison.TakeAsWanted(witness, seed)) return std::vector<bool>(trials.size());
    for (size_t i = 0; i < trials.size(); ++i) agrees[i] = agrees[i] && comparison.Agrees(trials[i]);
  }
  return agrees;
} catch (const GpuLost&) {
  throw;
} catch (const Error&) {
  return std::vector<bool>(trials.size());  // One of its own kernels does not compile.
}

}  // namespace weft::runtime
