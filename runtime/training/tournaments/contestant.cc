#include "runtime/training/tournaments/contestant.h"

#include <absl/strings/str_split.h>

#include "runtime/engine/device_state.h"
#include "runtime/training/tournaments/heredity.h"

namespace weft::runtime {
namespace {

constexpr const char* kWeightsPrefix = "weights/";

// Whether the checkpoint tensor `name` is sent to the other trainer in an exchange.
bool Travels(const std::string& name, const TournamentSettings& settings) {
  const bool with_optimizers = settings.exchange != Exchange::kSendRecvWeights;
  const auto moves = [&](const std::string& weights) {
    return settings.weights.empty() || std::ranges::count(settings.weights, weights) > 0;
  };
  const auto split = [](const std::string& text) -> std::pair<std::string, std::string> {
    return absl::StrSplit(text, absl::MaxSplits('/', 1));
  };
  const auto [kind, rest] = split(name);
  if (kind.starts_with(kRankPrefix)) return Travels(rest, settings);
  if (kind == "weights" || kind == "replica" || kind == "trained") return moves(rest);
  if (kind == "optimizer") {
    const std::string part = rest.substr(rest.rfind('/') + 1);
    return moves(rest.substr(0, rest.rfind('/'))) &&
           (with_optimizers || part == "velocity" || part.starts_with("moment"));
  }
  if (kind == "perturbation") return settings.MovesWholeModel();
  if (kind != "host" || !with_optimizers) return false;
  const auto [owner, subject] = split(rest);
  if (owner == "learning_rate" || owner.starts_with("adam_shift")) return moves(subject);
  // Send the schedules' state too, or they would restore the receiver's old learning rate.
  return owner == "callback" && split(subject).first.ends_with("_learning_rate") && settings.weights.empty();
}

}  // namespace

Snapshot Contestant::Offer(const TournamentSettings& settings) const {
  return {settings.exchange == Exchange::kSendRecvWeights ? "" : job_.engine().experiment().ToText(),
          Capture([&](const std::string& name) { return Travels(name, settings); })};
}

void Contestant::Adopt(Snapshot offer, const TournamentSettings& settings) const {
  const Experiment own = job_.engine().experiment();
  if (!offer.experiment.empty() && offer.experiment != own.ToText()) {
    const Experiment other = Experiment::FromText(offer.experiment);
    Become(settings.MovesWholeModel() ? WithModelOf(own, other) : WithOptimizersOf(own, other, settings.weights));
  }
  Restore(std::move(offer.tensors));
}

bool Contestant::Try(Snapshot offer, Snapshot before, const TournamentSettings& settings,
                     absl::FunctionRef<bool()> keeps) const {
  const Experiment own = job_.engine().experiment();
  Adopt(std::move(offer), settings);
  if (keeps()) return true;
  Become(own);
  Restore(std::move(before.tensors));
  return false;
}

void Contestant::Become(const Experiment& experiment) const {
  if (job_.engine().Runs(experiment)) return;
  std::string state = Capture([](const std::string&) { return true; });
  rebuild_(experiment);
  Restore(std::move(state));
}

std::string Contestant::Capture(Filter takes) const {
  std::vector<TensorSource> tensors = WeightsTensors(job_.engine());
  for (TensorSource& weights : tensors) weights.name.insert(0, kWeightsPrefix);
  std::ranges::move(StateTensors(job_.engine(), host_), std::back_inserter(tensors));
  std::erase_if(tensors, [&](const TensorSource& tensor) { return !takes(tensor.name); });
  std::string content;
  WriteSafetensors(std::move(tensors), [&](std::string_view piece) { content += piece; });
  return content;
}

void Contestant::Restore(std::string tensors) const {
  SafetensorsFile file(std::move(tensors), "a trainer's model");
  RestoreTensors(
      job_.engine(), [&](const std::string& name) { return file.Read(kWeightsPrefix + name); },
      [&](const std::string& name) { return file.Read(name); });
  host_(RestoringVisitor([&](const std::string& name) { return file.Read(name); }, /*is_foreign=*/true));
}

}  // namespace weft::runtime
