#include "runtime/backends/cuda/autotuning/verification.h"

#include <list>
#include <numeric>

#include "base/counter_random.h"
#include "runtime/backends/cuda/autotuning/attention_check.h"
#include "runtime/backends/cuda/autotuning/comparison.h"
#include "runtime/backends/cuda/autotuning/host_step.h"
#include "runtime/backends/cuda/autotuning/seeded_inputs.h"

namespace weft::runtime {
namespace {

// A step's expected results, as an oracle computes them.
struct Answer {
  Images values, magnitudes{};
};
using Oracle = std::function<Answer(const Images& inputs, bool with_magnitudes)>;

Oracle HostOracle(const Sandbox& sandbox) {
  return [&sandbox](const Images& inputs, bool with_magnitudes) {
    const auto compute = [&](HostStep::Result result) {
      Images images = inputs;
      HostStep(sandbox.step(), sandbox.bench().plan, sandbox.bench().context.threads, result)
          .Run(sandbox.regions(), images);
      return images;
    };
    const bool has_nests = std::holds_alternative<compiler::Kernel>(sandbox.step().work);
    return Answer{compute(HostStep::Result::kValues),
                  with_magnitudes && has_nests ? compute(HostStep::Result::kMagnitudes) : Images()};
  };
}

Images ResultsOf(const Trial& trial, const Images& inputs, const Sandbox& sandbox) {
  sandbox.Upload(inputs);
  trial();
  return sandbox.DownloadWritten();
}

// Fills in `errors` for the trials that are `doubtful`.
void Examine(const Sandbox& sandbox, const Oracle& oracle, const std::vector<Trial>& trials,
             const std::vector<size_t>& doubtful, std::vector<std::string>& errors) {
  const CudaContext& context = sandbox.bench().context;
  const double tolerance = ToleranceOf(sandbox.step(), context.precision());
  for (Seed seed : SeedsFor(sandbox.step())) {
    std::list<std::pair<size_t, Evidence>> open;
    for (const size_t i : doubtful) {
      if (errors[i].empty()) open.emplace_back(i, Evidence(sandbox.regions(), tolerance));
    }
    for (int round = 0; round < Evidence::kMostSeeds && !open.empty(); ++round) {
      seed.key = Mix(seed.key, round);
      const Images inputs = SeededImages(sandbox.regions(), sandbox.step(), seed, context.threads);
      const Answer answer = oracle(inputs, /*with_magnitudes=*/round > 0);
      open.remove_if([&](auto& trial) {
        return trial.second.Add(ResultsOf(trials[trial.first], inputs, sandbox), answer.values, answer.magnitudes);
      });
    }
    for (const auto& [i, evidence] : open) errors[i] = evidence.example();
  }
}

// The trials that the witness does not clear, and the witness itself if none agrees with it.
std::vector<size_t> NotClearedOnDevice(Sandbox& sandbox, std::vector<Trial> others, size_t witness) {
  const Trial by_witness = others[witness];
  others.erase(others.begin() + static_cast<int64_t>(witness));
  const std::vector<bool> agrees = AgreeOnDevice(sandbox, others, by_witness);
  std::vector<size_t> doubtful;
  for (size_t i = 0; i < others.size(); ++i) {
    if (!agrees[i]) doubtful.push_back(i < witness ? i : i + 1);
  }
  if (doubtful.size() == others.size()) doubtful.push_back(witness);
  return doubtful;
}

}  // namespace

bool IsLarge(const std::vector<Region>& footprint) { return CountEntries(footprint) > (int64_t{1} << 21); }

std::vector<std::string> FindErrors(Sandbox& sandbox, const std::vector<Trial>& trials, std::optional<size_t> witness) {
  constexpr int64_t kMostEntriesOnHost = int64_t{1} << 28;
  const auto* call = std::get_if<compiler::Call>(&sandbox.step().work);
  if (call != nullptr && ir::IsAttention(call->opcode)) return {FindErrorInAttention(sandbox, trials.at(0))};

  std::vector<size_t> doubtful(trials.size());
  std::iota(doubtful.begin(), doubtful.end(), 0);
  if (witness && trials.size() > 1 && IsLarge(sandbox.regions()))
    doubtful = NotClearedOnDevice(sandbox, trials, *witness);

  std::vector<std::string> errors(trials.size());
  if (CountEntries(sandbox.regions()) > kMostEntriesOnHost) {
    for (const size_t i : doubtful) {
      if (i != witness) errors[i] = "no plain way confirms them";
    }
  } else if (sandbox.step().InnerSteps() != nullptr) {
    std::erase(doubtful, witness.value());
    const Oracle by_parts = [&](const Images& inputs, bool) {
      return Answer{ResultsOf(trials[*witness], inputs, sandbox)};
    };
    Examine(sandbox, by_parts, trials, doubtful, errors);
  } else {
    Examine(sandbox, HostOracle(sandbox), trials, doubtful, errors);
  }
  return errors;
}

}  // namespace weft::runtime
