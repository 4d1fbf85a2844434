#include "runtime/backends/cuda/autotuning/contest.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <limits>

#include "runtime/backends/cuda/autotuning/candidates.h"
#include "runtime/backends/cuda/autotuning/host_step.h"
#include "runtime/backends/cuda/autotuning/verification.h"

namespace weft::runtime {
namespace {

class Contest {
 public:
  Contest(const compiler::Step& step, const std::string& key, Workbench& bench,
          absl::FunctionRef<Choice(const Candidate&)> join)
      : step_(step),
        key_(key),
        bench_(bench),
        context_(bench.context),
        join_(join),
        place_(PlaceOf(step, bench.plan)),
        record_(context_.records.Of(key)) {
    for (Candidate& candidate : CandidatesFor(step, bench)) {
      if (context_.rejections.Bans(candidate.name, place_)) {
        has_rejected_ = true;
      } else if (!HasCrashed(candidate.relative)) {
        entrants_.push_back({std::move(candidate)});
      }
    }
  }

  Choice Hold() {
    const Entrant* winner = FindWinner();
    sandbox_.reset();
    for (const Entrant& entrant : entrants_) ReportRejection(entrant.candidate);
    if (winner == nullptr) return LastResort();
    if (has_news_) context_.records.Save(key_);
    return *winner->choice;
  }

 private:
  using Kind = Verdict::Kind;

  struct Entrant {
    Candidate candidate;
    std::optional<Choice> choice{};  // Set once it has been prepared.
  };
  using Entrants = std::vector<Entrant*>;

  // What is made of steps is as right as they are.
  std::optional<Kind> KindOf(const Candidate& candidate) const {
    const auto found = record_.verdicts.find(candidate.name);
    if (found != record_.verdicts.end()) return found->second.kind;
    return candidate.parts == nullptr ? std::nullopt : std::optional(Kind::kRight);
  }

  // In this step, or in one that was tuned before it.
  bool HasCrashed(const std::string& name) const {
    return KindOf({name}) == Kind::kCrashes || context_.rejections.BansForAllLayers(name);
  }

  void Judge(const Entrant& entrant, Kind kind, const std::string& detail = "") {
    record_.verdicts.insert_or_assign(entrant.candidate.name, Verdict{kind, detail});
    has_news_ = true;
  }

  Sandbox& OpenSandbox() { return sandbox_ ? *sandbox_ : sandbox_.emplace(step_, bench_); }

  // Turns what `work` throws into a verdict, unless the GPU is lost. Returns whether it threw nothing.
  bool Attempt(const Entrant& entrant, absl::FunctionRef<void()> work) {
    try {
      work();
      return true;
    } catch (const GpuLost&) {
      throw;
    } catch (const Unsupported& refusal) {
      Judge(entrant, Kind::kUnsupported, refusal.message());
    } catch (const Error& error) {
      Judge(entrant, Kind::kFails, error.message());
    }
    cudaGetLastError();
    return false;
  }

  bool Prepare(Entrant& entrant) {
    const Candidate& candidate = entrant.candidate;
    if (!entrant.choice && candidate.parts != nullptr) entrant.choice = join_(candidate);
    return entrant.choice ||
           Attempt(entrant, [&] { entrant.choice = {candidate.name, candidate.prepare(), candidate.dispatch, key_}; });
  }

  Trial TrialOf(const Entrant& entrant) const {
    return
        [this, &choice = *entrant.choice] { SupervisorOf(choice, place_, context_).Run([&] { choice.operation(0); }); };
  }

  // Runs it once, since a library reports an unsupported algorithm only when it is called.
  bool Starts(Entrant& entrant) {
    if (!Prepare(entrant)) return false;
    OpenSandbox();
    return Attempt(entrant, TrialOf(entrant));
  }

  const Entrant* FindWinner() {
    while (true) {
      const Entrants right = Admit();
      if (right.empty()) return nullptr;
      Entrant* winner = Fastest(right);
      if (winner != nullptr && Prepare(*winner)) return winner;
    }
  }

  // The candidates that are right and within their quota.
  Entrants Admit() {
    while (true) {
      Entrants right, unverified;
      for (Entrant& entrant : entrants_) {
        if (right.size() + unverified.size() >= entrant.candidate.quota) continue;
        const std::optional<Kind> kind = KindOf(entrant.candidate);
        if (kind == Kind::kRight) right.push_back(&entrant);
        if (!kind && Starts(entrant)) unverified.push_back(&entrant);
      }
      if (unverified.empty()) return right;
      Verify(std::move(unverified));
    }
  }

  // Finds a witness, a plain candidate to compare the others with, and adds it to `tried` if it is missing.
  std::optional<size_t> AddWitness(Entrants& tried) {
    const auto is_plain = [](const Entrant* entrant) { return entrant->candidate.is_plain; };
    if (tried.size() == 1 || std::ranges::none_of(tried, is_plain)) {
      const auto other = std::ranges::find_if(entrants_, [&](Entrant& entrant) {
        return is_plain(&entrant) && std::ranges::count(tried, &entrant) == 0 &&
               KindOf(entrant.candidate).value_or(Kind::kRight) == Kind::kRight && Starts(entrant);
      });
      if (other != entrants_.end()) tried.push_back(&*other);
    }
    const auto witness = std::ranges::find_if(tried, is_plain);
    return witness == tried.end() ? std::nullopt : std::optional<size_t>(witness - tried.begin());
  }

  void Verify(Entrants tried) {
    const bool has_parts = step_.InnerSteps() != nullptr;
    const std::optional<size_t> witness = has_parts || IsLarge(sandbox_->regions()) ? AddWitness(tried) : std::nullopt;
    std::vector<Trial> trials;
    for (const Entrant* entrant : tried) trials.push_back(TrialOf(*entrant));
    const std::vector<std::string> errors = FindErrors(*sandbox_, trials, witness);
    for (size_t i = 0; i < tried.size(); ++i)
      Judge(*tried[i], errors[i].empty() ? Kind::kRight : Kind::kWrong, errors[i]);
  }

  // Null if all of them fail while being timed.
  Entrant* Fastest(const Entrants& right) {
    if (right.size() == 1) return right[0];
    std::string field;
    for (const Entrant* entrant : right) absl::StrAppend(&field, entrant->candidate.name, ";");
    if (const auto known = record_.fastest.find(field); known != record_.fastest.end())
      return *std::ranges::find(right, known->second, [](const Entrant* entrant) { return entrant->candidate.name; });

    if (OpenSandbox().has_spilled()) return right[0];
    Entrant* fastest = nullptr;
    double best = 0;
    for (Entrant* entrant : right) {
      const std::optional<double> seconds = Time(*entrant);
      if (seconds && (fastest == nullptr || *seconds < best)) fastest = entrant, best = *seconds;
    }
    if (fastest != nullptr) record_.fastest[field] = fastest->candidate.name;
    has_news_ = true;
    return fastest;
  }

  // Nothing if the candidate cannot be captured in a CUDA graph.
  std::optional<double> Time(Entrant& entrant) {
    if (!Prepare(entrant)) return std::nullopt;
    const Choice& choice = *entrant.choice;
    if (choice.dispatch == compiler::Dispatch::kOnHost) return std::numeric_limits<double>::infinity();
    std::optional<double> seconds;
    Attempt(entrant, [&] { seconds = SupervisorOf(choice, place_, context_).Seconds([&] { choice.operation(0); }); });
    return seconds;
  }

  void ReportRejection(const Candidate& candidate) {
    const Kind kind = KindOf(candidate).value_or(Kind::kRight);
    const bool is_attention = candidate.name == kFusedAttention;
    if (kind == Kind::kRight || (kind == Kind::kUnsupported && !is_attention)) return;
    const char* reason = kind == Kind::kWrong     ? "it gives wrong results"
                         : kind == Kind::kCrashes ? "it ended an earlier run"
                         : kind == Kind::kFails   ? "it cannot run"
                                                  : "it is not available";
    // After a crash, ban the whole kernel family, since each further crash would cost a run. Plain kernels are exempt,
    // because most steps have no other candidate.
    const bool condemns_kin =
        kind == Kind::kCrashes && candidate.name != NameOf(compiler::KernelLaunch::Family::kPlain);
    context_.rejections.Add({candidate.name, place_, reason, record_.verdicts.at(candidate.name).detail,
                             kind != Kind::kUnsupported, condemns_kin || is_attention});
    has_rejected_ = true;
  }

  Choice LastResort() {
    // A library may have declined for lack of memory, so the next run asks again.
    std::string refusal = "it offers no algorithm";
    std::erase_if(record_.verdicts, [&](const auto& entry) {
      if (entry.second.kind == Kind::kUnsupported) refusal = entry.second.detail;
      return entry.second.kind == Kind::kUnsupported;
    });
    if (has_news_) context_.records.Save(key_);
    const auto* call = std::get_if<compiler::Call>(&step_.work);
    if (call != nullptr && ir::IsAttention(call->opcode)) {
      context_.rejections.Add({kFusedAttention, place_, "it is not available", "", false, /*is_for_all_layers=*/true});
      throw NoFusedAttention();
    }
    if (!has_rejected_) {
      throw Error({}, absl::StrCat("NVIDIA's library cannot do ", Summary(step_), " for ", place_,
                                   context_.options.deterministic ? " deterministically: " : ": ", refusal));
    }
    context_.rejections.Add({kWholeGpu, place_, "with no other way left, the CPU does this step, much more slowly"});
    return {"the CPU", PrepareOnHost(step_, bench_.plan, bench_.addresses, context_), compiler::Dispatch::kOnHost};
  }

  const compiler::Step& step_;
  const std::string& key_;
  Workbench& bench_;
  CudaContext& context_;
  absl::FunctionRef<Choice(const Candidate&)> join_;
  std::string place_;
  Record& record_;
  std::vector<Entrant> entrants_;
  std::optional<Sandbox> sandbox_;
  bool has_rejected_ = false, has_news_ = false;
};

}  // namespace

std::string PlaceOf(const compiler::Step& step, const compiler::Plan& plan) {
  return step.origins.empty() ? Summary(step) : LayerNames(step, plan);
}

Supervisor SupervisorOf(const Choice& choice, const std::string& place, CudaContext& context) {
  return {context, absl::StrCat(choice.name, " for ", place),
          choice.key ? std::optional(Supervisor::Suspect{*choice.key, choice.name}) : std::nullopt};
}

Choice HoldContest(const compiler::Step& step, const std::string& key, Workbench& bench,
                   absl::FunctionRef<Choice(const Candidate&)> join) {
  return Contest(step, key, bench, join).Hold();
}

}  // namespace weft::runtime
