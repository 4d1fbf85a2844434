// Lets a host compiler build a CUDA kernel. It follows kernel_interface.h, and includes nothing, to compile quickly.

#define __device__
#define __global__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
// Nothing else is in .bss, so the library takes that section for a block's shared memory.
#define __shared__ static
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];
__attribute__((section(".data"))) static weft::simulated_gpu::KernelState weft_state;

#define threadIdx weft_state.thread_index
#define blockIdx weft_state.block_index
#define blockDim weft_state.block_size
#define gridDim weft_state.grid_size
#define __syncthreads weft_state.instructions.sync_threads
#define __ballot_sync weft_state.instructions.ballot
#define mma_m16n8k8 weft_state.instructions.mma
#define mma_m16n8k16 weft_state.instructions.mma_bf16
#define start_copy weft_state.instructions.start_copy
#define end_group_of_copies weft_state.instructions.commit_copies
#define add_and_release weft_state.instructions.add_and_release
#define load_and_acquire weft_state.instructions.load_and_acquire
#define memcpy __builtin_memcpy

template <class T>
T __shfl_xor_sync(unsigned mask, T x, int bits) {
  union {
    unsigned long long word;
    T value;
  } both = {};
  both.value = x;
  both.word = weft_state.instructions.shuffle_xor(mask, both.word, bits);
  return both.value;
}

template <bool kTransposes>
void load_four_matrices(unsigned* registers, const void* row) {
  weft_state.instructions.load_matrices(registers, row, kTransposes);
}

template <int kGroups>
void wait_for_copies_except_last() { weft_state.instructions.wait_for_copies(kGroups); }

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

// The optimizer does not know these for the math library's, so it cannot change a result by folding one.
#define WEFT_UNARY(name) float name(float) asm(#name "f"); double name(double) asm(#name);
#define WEFT_BINARY(name) float name(float, float) asm(#name "f"); double name(double, double) asm(#name);
namespace weft_math {
WEFT_UNARY(floor) WEFT_UNARY(ceil) WEFT_UNARY(round) WEFT_UNARY(sqrt) WEFT_UNARY(erf) WEFT_UNARY(erfc)
WEFT_UNARY(exp) WEFT_UNARY(expm1) WEFT_UNARY(log) WEFT_UNARY(log1p)
WEFT_UNARY(sin) WEFT_UNARY(cos) WEFT_UNARY(tan) WEFT_UNARY(asin) WEFT_UNARY(acos) WEFT_UNARY(atan)
WEFT_UNARY(sinh) WEFT_UNARY(cosh) WEFT_UNARY(tanh) WEFT_UNARY(asinh) WEFT_UNARY(acosh) WEFT_UNARY(atanh)
WEFT_BINARY(pow) WEFT_BINARY(fmod) WEFT_BINARY(fmin) WEFT_BINARY(fmax) WEFT_BINARY(copysign)
inline float fabs(float x) { return __builtin_fabsf(x); }
inline double fabs(double x) { return __builtin_fabs(x); }
}
using namespace weft_math;

// Under -fsanitize=thread, the compiler calls these at each access. That is how a wrong kernel's results are found.
#ifdef WEFT_NOTE_STORES
#define WEFT_HOOK extern "C" __attribute__((no_sanitize("thread"))) void
#define WEFT_HOOKS(bytes) \
  WEFT_HOOK __tsan_read##bytes(void*) {} \
  WEFT_HOOK __tsan_unaligned_read##bytes(void*) {} \
  WEFT_HOOK __tsan_write##bytes(void* address) { weft_state.note_store(address, bytes); } \
  WEFT_HOOK __tsan_unaligned_write##bytes(void* address) { weft_state.note_store(address, bytes); }
WEFT_HOOKS(1) WEFT_HOOKS(2) WEFT_HOOKS(4) WEFT_HOOKS(8) WEFT_HOOKS(16)
WEFT_HOOK __tsan_read_range(void*, long) {}
WEFT_HOOK __tsan_write_range(void* address, long bytes) { weft_state.note_store(address, bytes); }
WEFT_HOOK __tsan_init() {}
WEFT_HOOK __tsan_func_entry(void*) {}
WEFT_HOOK __tsan_func_exit(void*) {}
#endif

struct bf16;

namespace weft::simulated_gpu {

template <class T> constexpr Parameter::Kind kKindOf = Parameter::kValue;
template <class T> constexpr Parameter::Kind kKindOf<T*> = Parameter::kOtherPointer;
template <class T> constexpr Parameter::Kind kKindOf<const T*> = Parameter::kReadPointer;
template <> constexpr Parameter::Kind kKindOf<bf16*> = Parameter::kBf16Pointer;
template <> constexpr Parameter::Kind kKindOf<float*> = Parameter::kFloatPointer;
template <> constexpr Parameter::Kind kKindOf<double*> = Parameter::kDoublePointer;

template <auto kKernel> struct Entry;

template <class... Types, void (*kKernel)(Types...)>
struct Entry<kKernel> {
  Entry(Types... values) { kKernel(values...); }
  // Braces evaluate from left to right.
  __attribute__((no_sanitize("alignment"))) static void RunThread(void* const* arguments) {
    Entry{*static_cast<Types*>(*arguments++)...};
  }
  static constexpr Parameter kParameters[] = {{kKindOf<Types>, sizeof(Types)}..., {}};
};

}

// Follows the kernel.
#define WEFT_EXPORT_KERNEL \
  extern "C" __attribute__((visibility("default"))) const weft::simulated_gpu::KernelImage weft_image = { \
      &weft_state, weft::simulated_gpu::Entry<weft_kernel>::RunThread, \
      weft::simulated_gpu::Entry<weft_kernel>::kParameters, __bss_start, _end};
