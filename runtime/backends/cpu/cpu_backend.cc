#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <omp.h>
#include <sys/mman.h>

#include "runtime/backends/devices.h"
#ifdef __SSE2__
#include <xmmintrin.h>
#endif

#include <chrono>
#include <cstring>
#include <map>
#include <new>

#include "base/spelling.h"
#include "runtime/backends/cpu/lanes.h"

namespace weft::runtime {
namespace {

using compiler::Call;
using compiler::Step;

// Sets the calling thread's mode, and returns the one it had.
bool FlushSubnormals([[maybe_unused]] bool flush) {
#ifdef __SSE2__
  constexpr unsigned kFlushBits = 0x8040;
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(flush ? mode | kFlushBits : mode & ~kFlushBits);
  return (mode & kFlushBits) != 0;
#else
  return false;
#endif
}

// Gradients fade to subnormal numbers over a long sequence, and arithmetic on those is up to a hundred times slower.
// Only loops flush them: an optimizer that divides by a tiny moment must see it.
[[nodiscard]] auto FlushSubnormalsOnAllThreads() {
  const bool previous = FlushSubnormals(true);
#pragma omp parallel
  FlushSubnormals(true);
  return absl::MakeCleanup([previous] {
#pragma omp parallel
    FlushSubnormals(previous);
  });
}

// Runs the steps in order. Only collectives overlap with them.
class CpuExecutable final : public Executable {
 public:
  CpuExecutable(compiler::Plan plan, Addresses addresses, int threads, const Communicator& communicator,
                CpuScratch& scratch)
      : plan_(std::move(plan)),
        addresses_(std::move(addresses)),
        threads_(threads),
        communicator_(communicator),
        scratch_(scratch) {
    const ThreadCount thread_count(threads_);
    PrepareAll(plan_.steps, nullptr);
  }

  void Run() override {
    const ThreadCount thread_count(threads_);
    RunSteps(plan_.steps, 0);
  }

  std::vector<StepTime> Profile() override {
    constexpr int kRuns = 5;
    std::array<Times, kRuns> of_runs;
    for (Times& times : of_runs) {
      times_ = &times;
      Run();
    }
    times_ = nullptr;
    std::vector<StepTime> profile;
    compiler::ForEachLeaf(plan_.steps, [&](const Step& step) {
      // The median, since another process may take the cores for a while.
      std::array<Times::mapped_type, kRuns> times;
      std::ranges::transform(of_runs, times.begin(), [&](Times& of_run) { return of_run[&step]; });
      std::ranges::sort(times);
      const auto [runs, seconds] = times[kRuns / 2];
      if (runs > 0)
        profile.push_back({Summary(step), LayerNames(step, plan_), runs, seconds, BytesMoved(step), Flops(step)});
    });
    return profile;
  }

 private:
  using Times = absl::flat_hash_map<const Step*, std::pair<int64_t /*runs*/, double /*seconds*/>>;

  void PrepareAll(const std::vector<Step>& steps, const compiler::Loop* loop) {
    for (const Step& step : steps) {
      const auto* inner = std::get_if<compiler::Loop>(&step.work);
      if (inner != nullptr && inner->lanes.count > 0) {
        lane_loops_.try_emplace(inner, *inner, addresses_);
      } else if (inner != nullptr) {
        PrepareAll(inner->body, inner);
      } else if (!step.IsCollective()) {
        operations_[&step] = PrepareStep(step, addresses_, scratch_, loop);
      }
    }
  }

  void RunStep(const Step& step, int64_t iteration) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = times_ != nullptr ? Clock::now() : Clock::time_point();
    operations_.at (&step)(iteration);
    if (times_ == nullptr) return;
    auto& [runs, seconds] = (*times_)[&step];
    ++runs;
    seconds += std::chrono::duration<double>(Clock::now() - start).count();
  }

  void RunLanes(const compiler::Loop& loop) {
    std::vector<double> seconds(times_ != nullptr ? loop.body.size() : 0);
    lane_loops_.at(&loop).Run(seconds);
    for (size_t step = 0; step < seconds.size(); ++step) {
      auto& [runs, total] = (*times_)[&loop.body[step]];
      runs += loop.count;
      total += seconds[step];
    }
  }

  void RunLoop(const compiler::Loop& loop) {
    if (loop.lanes.count > 0) return RunLanes(loop);
    const auto restore = FlushSubnormalsOnAllThreads();
    const auto is_done = [&](int64_t t) {
      return !loop.carried.empty() && *reinterpret_cast<const double*>(addresses_(loop.carried[0], t)) != 0;
    };
    int64_t t = 0;
    while (t < loop.count && !is_done(t)) RunSteps(loop.body, t++);
    for (const compiler::View& view : loop.carried)
      std::memmove(addresses_(view, loop.count), addresses_(view, t), view.size() * ir::SizeOf(view.dtype));
  }

  void RunSteps(const std::vector<Step>& steps, int64_t iteration) {
    std::map<int, int> ticket_of_step;
    const auto wait = [&](int step, int ticket) {
      communicator_.Wait(ticket, CollectiveOf(std::get<Call>(steps[step].work)).Description());
    };
    for (int index = 0; index < std::ssize(steps); ++index) {
      const Step& step = steps[index];
      for (const int earlier : step.after) {
        if (const auto running = ticket_of_step.extract(earlier)) wait(earlier, running.mapped());
      }
      if (const auto* loop = std::get_if<compiler::Loop>(&step.work)) {
        RunLoop(*loop);
      } else if (step.IsCollective()) {
        const Call& call = std::get<Call>(step.work);
        ticket_of_step[index] = communicator_.Start(CollectiveOf(call), addresses_(call.operands[0], iteration),
                                                    addresses_(call.results[0], iteration));
      } else {
        RunStep(step, iteration);
      }
      communicator_.Poll();
    }
    for (const auto& [step, ticket] : ticket_of_step) wait(step, ticket);
  }

  compiler::Plan plan_;
  Addresses addresses_;
  int threads_;
  const Communicator& communicator_;
  CpuScratch& scratch_;
  absl::flat_hash_map<const Step*, CpuOperation> operations_;
  std::map<const compiler::Loop*, LaneLoop> lane_loops_;
  Times* times_ = nullptr;  // While it is profiled.
};

class CpuBackend final : public MemoryBackend {
 public:
  CpuBackend(int threads, Precision precision, const Communicator& communicator)
      : threads_(threads), precision_(precision), communicator_(communicator) {}

  std::string Description() const override { return absl::StrCat("cpu (", Counted(threads_, "thread"), ")"); }
  compiler::Target target() const override {
    return {.backend = compiler::Backend::kCpu, .precision = precision_, .threads = threads_};
  }

  int threads() const override { return threads_; }

  std::unique_ptr<Executable> Load(compiler::Plan plan) override {
    Addresses addresses = Place(plan);
    return std::make_unique<CpuExecutable>(std::move(plan), std::move(addresses), threads_, communicator_, scratch_);
  }

 private:
  void FeedBytes(const Variable& variable, std::span<const std::byte> bytes) override {
    constexpr int64_t kPart = kLeastParallelWork * int64_t{sizeof(float)};
    std::byte* to = AddressOf(variable);
    const auto count = std::ssize(bytes);
#pragma omp parallel for num_threads(threads_) if (count > kPart)
    for (int64_t first = 0; first < count; first += kPart)
      std::copy_n(bytes.data() + first, std::min(count - first, int64_t{kPart}), to + first);
  }

  std::shared_ptr<std::byte> Allocate(int64_t bytes) override {
    static constexpr std::align_val_t kAlignment{256};
    auto* memory = static_cast<std::byte*>(::operator new(bytes, kAlignment));
    // Huge pages spare the products most misses of the TLB. It is only advice, so a failure does not matter.
    constexpr int64_t kHugePage = 2 << 20;
    const auto lead = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(memory) % kHugePage);
    if (bytes >= lead + kHugePage) madvise(memory + lead, (bytes - lead) / kHugePage * kHugePage, MADV_HUGEPAGE);
    std::memset(memory, 0, bytes);
    return {memory, [](std::byte* owned) { ::operator delete(owned, kAlignment); }};
  }
  void Upload(std::span<const std::byte> from, std::byte* to) override { std::ranges::copy(from, to); }
  void Download(const std::byte* from, std::span<std::byte> to) override { std::copy_n(from, to.size(), to.data()); }

  int threads_;
  Precision precision_;
  const Communicator& communicator_;
  CpuScratch scratch_;  // For all plans, which never run at once.
};

}  // namespace

std::unique_ptr<Backend> MakeCpuBackend(int threads, Precision precision, const Communicator& communicator) {
  return std::make_unique<CpuBackend>(std::min(threads, omp_get_thread_limit()), precision, communicator);
}

}  // namespace weft::runtime
