#pragma once

// What the library and a kernel built for the host know of each other. Kernels include no header, so neither does this.
namespace weft::simulated_gpu {

struct Coordinate {
  unsigned x;
};

// The instructions with which threads meet. The library carries them out.
struct Instructions {
  void (*sync_threads)();
  unsigned long long (*shuffle_xor)(unsigned mask, unsigned long long value, int bits);
  unsigned (*ballot)(unsigned mask, bool vote);
  void (*mma)(float&, float&, float&, float&, float, float, float, float, float, float);
  void (*mma_bf16)(float* c, const unsigned* a, unsigned b0, unsigned b1);
  void (*load_matrices)(unsigned* registers, const void* row, bool transposes);
  void (*start_copy)(void* to, const void* from, unsigned bytes);
  void (*commit_copies)();
  void (*wait_for_copies)(unsigned pending_groups);
  unsigned (*add_and_release)(int* counter, unsigned amount);
  unsigned (*load_and_acquire)(const int* counter);
};

// A kernel's variables, which the library sets.
struct KernelState {
  Coordinate thread_index, block_index, block_size, grid_size;
  Instructions instructions;
  void (*note_store)(void* address, unsigned long bytes);  // Called only by a kernel that is built to.
};

struct Parameter {
  enum Kind { kValue, kReadPointer, kOtherPointer, kBf16Pointer, kFloatPointer, kDoublePointer };
  Kind kind;
  unsigned bytes;
};

struct KernelImage {
  KernelState* state;
  void (*run_thread)(void* const* arguments);
  const Parameter* parameters;  // Up to one of no bytes.
  char *shared_begin, *shared_end;
};

}  // namespace weft::simulated_gpu
