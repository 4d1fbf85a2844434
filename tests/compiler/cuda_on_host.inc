// Lets a host compiler build generated CUDA kernels. A block's threads are coroutines that take turns at each barrier.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(threads)

constexpr unsigned kBlockThreads = 256;
struct {
  unsigned x;
} threadIdx, blockIdx;
ucontext_t scheduler, contexts[kBlockThreads];

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline double __longlong_as_double(unsigned long long x) { return __builtin_bit_cast(double, x); }
inline void __syncthreads() { swapcontext(&contexts[threadIdx.x], &scheduler); }

template <class T>
T __shfl_xor_sync(unsigned, T x, int bit) {
  static T offered[kBlockThreads];
  offered[threadIdx.x] = x;
  __syncthreads();
  x = offered[threadIdx.x ^ (bit % 32)];
  __syncthreads();
  return x;
}

template <class... Pointers>
void Launch(void (*kernel)(Pointers...), void** pointers, unsigned blocks) {
  static void (*running)(Pointers...);
  static void** arguments;
  static char stacks[kBlockThreads][1 << 16];
  static unsigned finished;
  running = kernel;
  arguments = pointers;
  void (*thread)() = [] {
    []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      running(static_cast<Pointers>(arguments[kIndex])...);
    }(std::index_sequence_for<Pointers...>());
    ++finished;
  };
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (unsigned i = 0; i < kBlockThreads; ++i) {
      getcontext(&contexts[i]);
      contexts[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
      contexts[i].uc_link = &scheduler;
      makecontext(&contexts[i], thread, 0);
    }
    for (finished = 0; finished == 0;) {
      for (threadIdx.x = 0; threadIdx.x < kBlockThreads; ++threadIdx.x) swapcontext(&scheduler, &contexts[threadIdx.x]);
    }
    if (finished != kBlockThreads) __builtin_trap();  // Some threads left while others wait at a barrier.
  }
}
