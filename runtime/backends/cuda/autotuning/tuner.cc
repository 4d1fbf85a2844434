#include "runtime/backends/cuda/autotuning/tuner.h"

#include <absl/strings/str_cat.h>

#include "base/counter_random.h"
#include "runtime/backends/cuda/autotuning/candidates.h"
#include "runtime/comm/waiting.h"

namespace weft::runtime {

Tuner::Tuner(const compiler::Plan& plan, Addresses& addresses, CudaContext& context)
    : bench_{plan, addresses, context, {addresses.arena, static_cast<size_t>(plan.arena_bytes)}} {
  const Waiting waiting("the compilation and tuning of GPU kernels", Waiting::kForTuning);
  for (const std::string& source : plan.kernel_sources) source_digests_.push_back(MixName(0, source));
  context.kernels.Compile(SourcesToCompile(bench_));
  Choose(plan.steps);
}

Supervisor Tuner::SupervisorFor(const compiler::Step& step) const {
  return SupervisorOf(ChoiceFor(step), PlaceOf(step, bench_.plan), bench_.context);
}

void Tuner::Choose(const std::vector<compiler::Step>& steps) {
  for (const compiler::Step& step : steps) {
    if (step.IsCollective() || choices_.contains(&step)) continue;
    if (const std::vector<compiler::Step>* inner = step.InnerSteps()) Choose(*inner);
    Choice choice = HoldContest(step, KeyOf(step), bench_, [&](const Candidate& joint) { return Join(joint, step); });
    // The steps of a loop or a chain may need the host, yet not the whole: it is unrolled.
    if (step.InnerSteps() != nullptr && !choice.key) choice.dispatch = compiler::Dispatch::kUnrolled;
    choices_.emplace(&step, std::move(choice));
  }
}

Choice Tuner::Join(const Candidate& candidate, const compiler::Step& whole) {
  Choose(*candidate.parts);
  compiler::Dispatch dispatch = candidate.dispatch;
  std::vector<const Choice*> parts;
  for (const compiler::Step& part : *candidate.parts) {
    if (part.IsCollective()) continue;  // Such a loop has no other candidate, so it is never run as a whole.
    if (parts.emplace_back(&ChoiceFor(part))->dispatch == compiler::Dispatch::kOnHost)
      dispatch = parts.back()->dispatch;
  }
  const auto* loop = std::get_if<compiler::Loop>(&whole.work);
  const auto operation = [parts, loop](int64_t iteration) {
    for (int64_t turn = 0; turn < (loop == nullptr ? 1 : loop->count); ++turn) {
      for (const Choice* part : parts) part->operation(loop == nullptr ? iteration : turn);
    }
  };
  return {candidate.name, operation, dispatch};
}

std::string Tuner::KeyOf(const compiler::Step& step) const {
  std::string key = "step";
  if (step.launch) {
    absl::StrAppend(&key, " kernel ", absl::Hex(source_digests_[step.launch->source]), " ", step.launch->blocks);
  } else if (const auto* call = std::get_if<compiler::Call>(&step.work)) {
    absl::StrAppend(&key, " ", runtime::KeyOf(*call, bench_.plan.buffers[call->workspace].type.bytes()));
  } else if (const auto* chain = std::get_if<compiler::Chain>(&step.work)) {
    for (const compiler::Step& part : chain->steps) absl::StrAppend(&key, " [", KeyOf(part), "]");
  }
  if (step.second_launch) absl::StrAppend(&key, " against ", absl::Hex(source_digests_[step.second_launch->source]));
  if (step.plain_launch) absl::StrAppend(&key, " or ", absl::Hex(source_digests_[step.plain_launch->source]));
  for (const compiler::Step& part : step.alternative) absl::StrAppend(&key, " (", KeyOf(part), ")");
  return key;
}

}  // namespace weft::runtime
