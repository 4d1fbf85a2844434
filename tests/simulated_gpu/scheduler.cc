#include "tests/simulated_gpu/scheduler.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <utility>
#include <vector>

#include "tests/simulated_gpu/fiber.h"
#include "tests/simulated_gpu/status.h"
#include "tests/simulated_gpu/traps.h"

namespace weft::simulated_gpu {
namespace {

constexpr unsigned kLanes = 32;

struct Warp {
  template <size_t kRows, size_t kColumns>
  using Matrix = std::array<std::array<float, kColumns>, kRows>;

  std::vector<Fiber*> waiting;
  void (*instruction)(Warp&) = nullptr;  // That they wait at.
  // Results are apart from operands, because a lane may reach its next instruction before others have left this one.
  std::array<uint64_t, kLanes> offered{}, received{};
  std::array<unsigned, kLanes> source{};
  Matrix<16, 16> a{};
  Matrix<16, 8> b{}, c{}, d{};
  std::array<const void*, kLanes> row_addresses{};
  std::array<std::array<uint16_t, 8>, kLanes> rows{};  // Of ldmatrix's four matrices.
};

// The cp.async instructions of a thread that it has not yet waited for.
struct Copies {
  static constexpr unsigned kBytes = 16;
  struct Copy {
    void* to;
    const void* from;
    unsigned bytes, group;
  };

  std::vector<Copy> pending;
  unsigned groups = 0;  // Committed.
};

// A fiber runs threads in turn until one must wait. So a kernel without barriers needs only one, and never switches.
struct Block {
  // Not a power of two, or the tops of all stacks would share a few cache sets.
  static constexpr size_t kStackBytes = (128 << 10) + 4096 + 320, kAllStacks = kStackBytes * kMostThreadsPerBlock;

  Block()
      : stacks(static_cast<std::byte*>(
            mmap(nullptr, kAllStacks, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    if (stacks == MAP_FAILED) throw DeviceFault{cudaErrorLaunchFailure, "the host has no room for a block's stacks"};
    madvise(stacks, kAllStacks, MADV_NOHUGEPAGE);
  }

  void Reset(unsigned new_index) {
    index = new_index;
    started = ended = fibers_used = 0;
    counter = nullptr;
    for (auto* list : {&ready, &at_barrier, &polling}) list->clear();
    for (Warp& warp : warps) warp.waiting.clear();
    for (Copies& own : copies) own.pending.clear();
  }

  std::byte* stacks;
  unsigned index = 0, started = 0, ended = 0, fibers_used = 0;
  std::array<Fiber, kMostThreadsPerBlock> fibers;
  std::vector<Fiber*> ready;  // Last in, first out, so a warp runs as far ahead of the others as it can.
  std::vector<Fiber*> at_barrier, polling;
  const int* counter = nullptr;  // The last that it has polled.
  std::array<Warp, kMostThreadsPerBlock / kLanes> warps;
  std::array<Copies, kMostThreadsPerBlock> copies;
  std::vector<char> shared;  // While another block runs.
};

struct Running {
  const KernelImage* kernel;
  KernelState* state;
  void* const* arguments;
  Grid grid;
  Block* block;
  Fiber* fiber;
  Fiber scheduler;
  uint64_t progress;  // Stands still in a deadlock.
  const char* misuse;
} running;

void RunThreads();

Fiber& NextFiber() {
  Block& block = *running.block;
  if (!block.ready.empty()) {
    Fiber* next = block.ready.back();
    block.ready.pop_back();
    return *next;
  }
  if (block.started == running.grid.threads) return running.scheduler;
  Fiber& fresh = block.fibers[block.fibers_used++];
  fresh.Start({block.stacks + Block::kAllStacks - block.fibers_used * Block::kStackBytes, Block::kStackBytes},
              RunThreads);
  return fresh;
}

void Suspend() {
  const Coordinate own = running.state->thread_index;
  Fiber& self = *running.fiber;
  running.fiber = &NextFiber();
  if (running.fiber != &self) self.SwitchTo(*running.fiber);
  running.state->thread_index = own;
}

void RunThreads() {
  Block& block = *running.block;
  while (block.started < running.grid.threads) {
    const unsigned turn = block.started++;
    running.state->thread_index.x = running.grid.is_reversed ? running.grid.threads - 1 - turn : turn;
    running.kernel->run_thread(running.arguments);
    ++block.ended;
    ++running.progress;
  }
  Suspend();
}

void Wake(std::vector<Fiber*>& waiting) {
  running.block->ready.insert(running.block->ready.end(), waiting.rbegin(), waiting.rend());
  waiting.clear();
}

// Returns whether the caller is the last of `count` to come, and so has not waited.
bool Meet(std::vector<Fiber*>& waiting, unsigned count) {
  if (waiting.size() + 1 == count) {
    Wake(waiting);
    return true;
  }
  waiting.push_back(running.fiber);
  Suspend();
  return false;
}

void StopForMisuse(const char* misuse) {
  running.misuse = misuse;
  running.fiber->SwitchTo(running.scheduler);
}

unsigned OwnLane() { return running.state->thread_index.x % kLanes; }
Warp& OwnWarp() { return running.block->warps[running.state->thread_index.x / kLanes]; }

// The last lane to come does the whole warp's work.
void ExecuteTogether(Warp& warp, unsigned mask, void (*instruction)(Warp&)) {
  if (mask != ~0U) StopForMisuse("a kernel uses part of a warp, which is not simulated");
  if (!warp.waiting.empty() && warp.instruction != instruction)
    StopForMisuse("the lanes of a warp meet at different instructions");
  warp.instruction = instruction;
  if (Meet(warp.waiting, kLanes)) instruction(warp);
}

// The last thread waits its turn too, or it would always be the first to go on.
void SyncThreads() {
  Block& block = *running.block;
  block.at_barrier.push_back(running.fiber);
  if (block.at_barrier.size() == running.grid.threads) Wake(block.at_barrier);
  Suspend();
}

unsigned long long ShuffleXor(unsigned mask, unsigned long long value, int bits) {
  Warp& own = OwnWarp();
  const unsigned lane = OwnLane();
  own.offered[lane] = value;
  own.source[lane] = (lane ^ bits) % kLanes;
  ExecuteTogether(own, mask, [](Warp& warp) {
    for (unsigned i = 0; i < kLanes; ++i) warp.received[i] = warp.offered[warp.source[i]];
  });
  return own.received[lane];
}

unsigned Ballot(unsigned mask, bool vote) {
  Warp& own = OwnWarp();
  own.offered[OwnLane()] = vote ? 1 : 0;
  ExecuteTogether(own, mask, [](Warp& warp) {
    warp.received[0] = 0;
    for (unsigned i = 0; i < kLanes; ++i) warp.received[0] |= warp.offered[i] << i;
  });
  return own.received[0];
}

// Tensor cores ignore the last 13 bits.
float TruncatedToTf32(float x) { return std::bit_cast<float>(std::bit_cast<uint32_t>(x) & ~0x1FFFU); }

template <int kDepth>
void MultiplyFragments(Warp& warp) {
  for (int row = 0; row < 16; ++row) {
    std::array<float, 8> sums = warp.c[row];
    for (int k = 0; k < kDepth; ++k) {
#pragma GCC unroll 8
      for (int column = 0; column < 8; ++column) sums[column] += warp.a[row][k] * warp.b[k][column];
    }
    warp.d[row] = sums;
  }
}

// The fragments are those of "Matrix Fragments for mma.m16n8k8" in the PTX manual, for .tf32.
void Mma(float& c0, float& c1, float& c2, float& c3, float a0, float a1, float a2, float a3, float b0, float b1) {
  Warp& warp = OwnWarp();
  const size_t g = OwnLane() / 4, t = OwnLane() % 4;
  warp.a[g][t] = TruncatedToTf32(a0);
  warp.a[g + 8][t] = TruncatedToTf32(a1);
  warp.a[g][t + 4] = TruncatedToTf32(a2);
  warp.a[g + 8][t + 4] = TruncatedToTf32(a3);
  warp.b[t][g] = TruncatedToTf32(b0);
  warp.b[t + 4][g] = TruncatedToTf32(b1);
  warp.c[g][2 * t] = c0;
  warp.c[g][2 * t + 1] = c1;
  warp.c[g + 8][2 * t] = c2;
  warp.c[g + 8][2 * t + 1] = c3;
  ExecuteTogether(warp, ~0U, MultiplyFragments<8>);
  c0 = warp.d[g][2 * t];
  c1 = warp.d[g][2 * t + 1];
  c2 = warp.d[g + 8][2 * t];
  c3 = warp.d[g + 8][2 * t + 1];
}

// The fragments are those of "Matrix Fragments for mma.m16n8k16 with floating point type". Element i of one is in
// register i / 2, the low half first.
void MmaBf16(float* c, const unsigned* a, unsigned b0, unsigned b1) {
  Warp& warp = OwnWarp();
  const size_t g = OwnLane() / 4, t = OwnLane() % 4;
  const auto element = [](unsigned pair, size_t i) { return std::bit_cast<float>(pair >> (i % 2 * 16) << 16); };
  for (size_t i = 0; i < 8; ++i) warp.a[i % 4 < 2 ? g : g + 8][2 * t + i % 2 + (i < 4 ? 0 : 8)] = element(a[i / 2], i);
  for (size_t i = 0; i < 4; ++i) {
    warp.b[2 * t + i % 2 + (i < 2 ? 0 : 8)][g] = element(i < 2 ? b0 : b1, i);
    warp.c[i < 2 ? g : g + 8][2 * t + i % 2] = c[i];
  }
  ExecuteTogether(warp, ~0U, MultiplyFragments<16>);
  for (size_t i = 0; i < 4; ++i) c[i] = warp.d[i < 2 ? g : g + 8][2 * t + i % 2];
}

bool IsAlignedTo16(const void* address) { return reinterpret_cast<uintptr_t>(address) % 16 == 0; }

void CheckSharedVector(const void* address) {
  const auto* first = static_cast<const char*>(address);
  if (!IsAlignedTo16(first) || first < running.kernel->shared_begin || first + 16 > running.kernel->shared_end)
    StopForMisuse("an instruction needs 16 aligned bytes of shared memory, and gets another address");
}

// ldmatrix.m8n8.x4: lane 8m + r names row r of matrix m. In register m, lane 4g + t gets the entries 2t and 2t + 1 of
// that matrix's row g, or with .trans of its column g.
void LoadMatrices(unsigned* registers, const void* row, bool transposes) {
  Warp& own = OwnWarp();
  const size_t g = OwnLane() / 4, t = OwnLane() % 4;
  CheckSharedVector(row);
  own.row_addresses[OwnLane()] = row;
  ExecuteTogether(own, ~0U, [](Warp& warp) {
    for (unsigned i = 0; i < kLanes; ++i) std::memcpy(&warp.rows[i], warp.row_addresses[i], sizeof(warp.rows[i]));
  });
  for (size_t m = 0; m < 4; ++m) {
    const auto entry = [&](size_t i) -> unsigned {
      return transposes ? own.rows[8 * m + i][g] : own.rows[8 * m + g][i];
    };
    registers[m] = entry(2 * t) | entry(2 * t + 1) << 16;
  }
}

Copies& OwnCopies() { return running.block->copies[running.state->thread_index.x]; }

// A copy spoils its destination as early as it may, and arrives as late as it may.
void StartCopy(void* to, const void* from, unsigned bytes) {
  CheckSharedVector(to);
  if (!IsAlignedTo16(from) || bytes > Copies::kBytes) StopForMisuse("cp.async has a misaligned or oversized source");
  std::memset(to, 0xFF, Copies::kBytes);
  OwnCopies().pending.push_back({to, from, bytes, OwnCopies().groups});
}

void CommitCopies() { ++OwnCopies().groups; }

void WaitForCopies(unsigned pending_groups) {
  Copies& own = OwnCopies();
  const auto stays = std::ranges::find_if(
      own.pending, [&](const Copies::Copy& copy) { return own.groups - copy.group <= pending_groups; });
  for (const Copies::Copy& copy : std::span(own.pending.begin(), stays)) {
    std::memset(copy.to, 0, Copies::kBytes);
    std::memcpy(copy.to, copy.from, copy.bytes);
  }
  own.pending.erase(own.pending.begin(), stays);
}

unsigned AddAndRelease(int* counter, unsigned amount) {
  ++running.progress;
  return std::exchange(*counter, static_cast<int>(*counter + amount));
}

// Lets the other blocks run first.
unsigned LoadAndAcquire(const int* counter) {
  running.block->counter = counter;
  running.block->polling.push_back(running.fiber);
  Suspend();
  return *counter;
}

// Until each of its threads has ended or waits. Returns whether all have ended.
bool Advance(Block& block, bool takes_turns) {
  if (block.ended == running.grid.threads) return true;
  const std::span shared(running.kernel->shared_begin, running.kernel->shared_end);
  if (block.started == 0) {
    std::memset(shared.data(), 0xFF, shared.size());
  } else if (takes_turns) {
    std::ranges::copy(block.shared, shared.begin());
  }
  running.block = &block;
  running.state->block_index.x = block.index;
  Wake(block.polling);
  running.fiber = &NextFiber();
  if (running.fiber != &running.scheduler) CatchTraps([] { running.scheduler.SwitchTo(*running.fiber); });
  if (running.misuse != nullptr) throw DeviceFault{cudaErrorIllegalInstruction, running.misuse};
  if (takes_turns) block.shared.assign(shared.begin(), shared.end());
  return block.ended == running.grid.threads;
}

}  // namespace

void RunBlocks(const KernelImage& kernel, void* const* arguments, const Grid& grid, std::span<const unsigned> indices) {
  constexpr int kMostIdleRounds = 100;
  static auto& blocks = *new std::deque<Block>;
  while (blocks.size() < indices.size()) blocks.emplace_back();
  for (size_t i = 0; i < indices.size(); ++i) blocks[i].Reset(indices[i]);
  running = {&kernel, kernel.state, arguments, grid, nullptr, nullptr, {}, 0, nullptr};
  kernel.state->block_size.x = grid.threads;
  kernel.state->grid_size.x = grid.blocks;
  kernel.state->instructions = {SyncThreads, ShuffleXor,   Ballot,        Mma,           MmaBf16,       LoadMatrices,
                                StartCopy,   CommitCopies, WaitForCopies, AddAndRelease, LoadAndAcquire};

  for (int idle_rounds = 0; idle_rounds < kMostIdleRounds;) {
    const uint64_t before = running.progress;
    // The blocks that share a counter run as far ahead of the others as they can, in case they needed them after all.
    const Block* leader = nullptr;
    for (size_t i = 0; i < indices.size(); ++i) {
      Block& block = blocks[i];
      if (leader != nullptr && idle_rounds == 0 && block.started > 0 && block.counter != leader->counter) continue;
      if (!Advance(block, indices.size() > 1) && leader == nullptr) leader = &block;
    }
    if (leader == nullptr) return;
    idle_rounds = running.progress == before ? idle_rounds + 1 : 0;
  }
  Report("a kernel is deadlocked: some of its threads wait for others that will not come");
  throw Stuck();
}

}  // namespace weft::simulated_gpu
