#include "runtime/cli/selftest/selftest.h"

#include <absl/strings/str_cat.h>

#include "compiler/model/compile.h"
#include "runtime/backends/devices.h"

namespace weft::selftest {
namespace {

using Kind = Result::Kind;

Result ResultOf(const std::vector<runtime::Rejection>& rejections) {
  const auto fault = std::ranges::find_if(rejections, &runtime::Rejection::is_fault);
  const runtime::Rejection& shown = fault == rejections.end() ? rejections[0] : *fault;
  return {shown.is_fault ? Kind::kFailed : Kind::kSkipped,
          absl::StrCat(shown.candidate, " for ", shown.layers, ": ", shown.reason,
                       shown.detail.empty() ? "" : " (" + shown.detail + ")")};
}

// Keeps only the error's first line, without the hints.
Result ResultOf(const Error& error) { return {Kind::kFailed, error.message().substr(0, error.message().find('\n'))}; }

}  // namespace

Examiner::Examiner(RunOptions options, const runtime::Communicator& ranks)
    : options_(std::move(options)), ranks_(ranks) {
  options_.precision = Precision::kFp32;
  backend_ = runtime::MakeBackend(options_, ranks_, runtime::Verification::kFresh);
}

Result Examiner::Run(const Check& check) {
  if (!check.obstacle.empty()) return {Kind::kSkipped, check.obstacle};
  if (has_lost_gpu_) return {Kind::kSkipped, "the GPU is lost; another run goes on without the kernel at fault"};
  try {
    compiler::Target target = backend_->target();
    target.precision = check.precision;
    ranks_.Agree([&] { compiler::CheckPrecision(target); });
  } catch (const Error& lack) {
    return {Kind::kSkipped, ResultOf(lack).detail};
  }
  if (std::exchange(has_rejections_, false) || check.precision != options_.precision ||
      check.plain_kernels != options_.plain_kernels) {
    options_.precision = check.precision;
    options_.plain_kernels = check.plain_kernels;
    backend_.reset();
    backend_ = runtime::MakeBackend(options_, ranks_, runtime::Verification::kFresh);
  }
  Result own;
  try {
    own = Compare(check);
  } catch (const Error& error) {
    // The other ranks may be waiting for this one.
    if (ranks_.size() > 1 && dynamic_cast<const runtime::SharedError*>(&error) == nullptr) throw;
    own = ResultOf(error);
  }
  has_lost_gpu_ = ranks_.Any(runtime::IsGpuAbandoned(), "the allreduce that ends a check");
  return WorstOfRanks(own);
}

Result Examiner::Compare(const Check& check) {
  StepCheck step = {.name = check.name,
                    .plan = {},
                    .reads = {},
                    .tolerance = check.tolerance,
                    .measures_changes = check.measures_changes};
  compiler::Plan exact;
  std::unique_ptr<runtime::Executable> executable;
  ranks_.Agree([&] {
    exact = check.compile({compiler::Backend::kReference});
    step.reads = check.reads(exact.program);
    step.plan = check.compile(backend_->target());
    try {
      executable = backend_->Load(step.plan);
    } catch (const runtime::NoFusedAttention&) {
      executable = nullptr;  // The rejection gives the reason.
    }
  });
  const std::vector<runtime::Rejection> rejections = backend_->ShareRejections();
  has_rejections_ = !rejections.empty();
  if (ranks_.Any(executable == nullptr, "the allreduce that starts a check")) return ResultOf(rejections);
  step.want = RunOnReference(exact, step.reads, ranks_);
  const std::vector<std::string> mismatches = Mismatches(step, *backend_, *executable);
  if (!mismatches.empty()) return {Kind::kFailed, mismatches[0]};
  return rejections.empty() ? Result() : ResultOf(rejections);
}

Result Examiner::WorstOfRanks(const Result& own) const {
  const std::vector<std::string> failures =
      ranks_.AllGather(own.kind == Kind::kFailed ? own.detail : "", "the allgather of a check's results");
  const auto first = std::ranges::find_if(failures, [](const std::string& failure) { return !failure.empty(); });
  if (first == failures.end()) return own;
  const bool is_common = std::ranges::count(failures, *first) == ranks_.size();
  return {Kind::kFailed, is_common ? *first : absl::StrCat("on rank ", first - failures.begin(), ": ", *first)};
}

}  // namespace weft::selftest
