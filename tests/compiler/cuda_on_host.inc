// Lets a host compiler build generated CUDA kernels. Threads are coroutines that take turns whenever one must wait.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __device__
#define __global__
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)

constexpr unsigned kBlockThreads = 256, kMostBlocksAtOnce = 132, kStackBytes = 1 << 17;
struct {
  unsigned x;
} threadIdx, blockIdx, gridDim;

struct Barrier {
  unsigned arrived, generation;
};

struct Block {
  jmp_buf contexts[kBlockThreads];
  bool has_coroutines, is_running[kBlockThreads], waits_for_grid;
  Barrier of_block, of_warp[kBlockThreads / 32];
} blocks_at_once[kMostBlocksAtOnce], *block;

jmp_buf scheduler;
void (*run_kernel)();
unsigned long progress;  // Stands still in a deadlock.

// swapcontext would make two system calls.
inline void Switch(jmp_buf from, jmp_buf to) {
  if (_setjmp(from) == 0) _longjmp(to, 1);
}
inline void Yield() { Switch(block->contexts[threadIdx.x], scheduler); }

inline void WaitAt(Barrier& barrier, unsigned threads) {
  ++progress;
  const unsigned generation = barrier.generation;
  if (++barrier.arrived == threads) barrier = {0, generation + 1};
  while (barrier.generation == generation) Yield();
}

// Shows `use` what each lane of the warp offers.
template <class T, class Use>
auto Exchange(T x, Use use) {
  static T offered[kBlockThreads];
  offered[threadIdx.x] = x;
  WaitAt(block->of_warp[threadIdx.x / 32], 32);
  const auto result = use(offered + threadIdx.x / 32 * 32);
  WaitAt(block->of_warp[threadIdx.x / 32], 32);
  return result;
}

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline double __longlong_as_double(unsigned long long x) { return __builtin_bit_cast(double, x); }

inline void __syncthreads() { WaitAt(block->of_block, kBlockThreads); }

template <class T>
T __shfl_xor_sync(unsigned, T x, int bit) {
  return Exchange(x, [&](const T* lanes) { return lanes[(threadIdx.x ^ bit) % 32]; });
}

inline unsigned __ballot_sync(unsigned, bool vote) {
  return Exchange(vote, [](const bool* lanes) {
    unsigned votes = 0;
    for (int lane = 0; lane < 32; ++lane) votes |= unsigned{lanes[lane]} << lane;
    return votes;
  });
}

inline float Truncated(float x) { return isnan(x) ? x : __uint_as_float(__float_as_uint(x) & ~0x1FFFU); }

// The fragments are those of "Matrix Fragments for mma.m16n8k8" in the PTX manual, for .tf32.
inline void mma_m16n8k8(float& c0, float& c1, float& c2, float& c3, float a0, float a1, float a2, float a3, float b0,
                        float b1) {
  struct Lane {
    float a[4], b[2];
  };
  float* c[4] = {&c0, &c1, &c2, &c3};
  Exchange(Lane{{a0, a1, a2, a3}, {b0, b1}}, [&](const Lane* lanes) {
    for (int i = 0; i < 4; ++i) {
      const int row = threadIdx.x % 32 / 4 + 8 * (i / 2), column = 2 * (threadIdx.x % 4) + i % 2;
      for (int k = 0; k < 8; ++k)
        *c[i] += Truncated(lanes[row % 8 * 4 + k % 4].a[row / 8 + 2 * (k / 4)]) * Truncated(lanes[column * 4 + k % 4].b[k / 4]);
    }
    return 0;
  });
}

inline unsigned add_and_release(int* counter, unsigned amount) {
  ++progress;
  return std::exchange(*counter, static_cast<int>(*counter + amount));
}

// Blocks share their `__shared__` arrays here, so they take turns only while nothing is kept in those.
inline unsigned load_and_acquire(const int* counter) {
  block->waits_for_grid = true;
  Yield();
  return *counter;
}

inline void StartCoroutines() {
  for (threadIdx.x = 0; threadIdx.x < kBlockThreads; ++threadIdx.x) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(kStackBytes), 0, kStackBytes};
    void (*thread)() = [] {
      for (Yield();; Yield()) {
        run_kernel();
        block->is_running[threadIdx.x] = false;
        ++progress;
      }
    };
    makecontext(&context, thread, 0);
    if (_setjmp(scheduler) == 0) setcontext(&context);
  }
  block->has_coroutines = true;
}

// Until it ends or waits for other blocks. Returns whether it ended.
inline bool RunBlock() {
  block->waits_for_grid = false;
  while (!block->waits_for_grid) {
    const unsigned long before = progress;
    bool has_ended = true;
    for (threadIdx.x = 0; threadIdx.x < kBlockThreads; ++threadIdx.x) {
      if (block->is_running[threadIdx.x]) Switch(scheduler, block->contexts[threadIdx.x]);
      has_ended &= !block->is_running[threadIdx.x];
    }
    if (has_ended) return true;
    if (progress == before && !block->waits_for_grid) __builtin_trap();  // Some threads left while others wait for them.
  }
  return false;
}

template <class... Pointers>
void Launch(void (*kernel)(Pointers...), void** pointers, unsigned blocks, bool is_cooperative) {
  static void (*running)(Pointers...);
  static void** arguments;
  running = kernel;
  arguments = pointers;
  run_kernel = [] {
    []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      running(static_cast<Pointers>(arguments[kIndex])...);
    }(std::index_sequence_for<Pointers...>());
  };
  gridDim.x = blocks;
  const unsigned at_once = is_cooperative ? blocks : 1;
  if (at_once > kMostBlocksAtOnce) __builtin_trap();
  for (unsigned first = 0; first < blocks; first += at_once) {
    for (block = blocks_at_once; block < blocks_at_once + at_once; ++block) {
      if (!block->has_coroutines) StartCoroutines();
      memset(block->is_running, true, kBlockThreads);
    }
    for (unsigned ended = 0, idle_rounds = 0; ended < at_once;) {
      const unsigned long before = progress;
      ended = 0;
      for (unsigned i = 0; i < at_once; ++i) {
        block = blocks_at_once + i;
        blockIdx.x = first + i;
        ended += RunBlock();
      }
      idle_rounds = progress == before ? idle_rounds + 1 : 0;
      if (idle_rounds > 2) __builtin_trap();  // Some blocks wait for one that never comes.
    }
  }
}
