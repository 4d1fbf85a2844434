// The log lines match LBANN's, because users' scripts parse them.

#include "runtime/training/tournaments/tournaments.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <cmath>

#include "base/counter_random.h"
#include "base/files.h"
#include "base/spelling.h"
#include "runtime/data/selection.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/formats/checkpoint_manifest.h"
#include "runtime/training/tournaments/heredity.h"

namespace weft::runtime {
namespace {

using Strategy = TournamentSettings::Strategy;

constexpr const char* kExchange = "the exchange of models in a tournament";
constexpr const char* kScores = "the allreduce of a tournament's scores";

// Any number beats a NaN.
bool Beats(double score, double other, const Score& rule) {
  if (std::isnan(other)) return !std::isnan(score);
  return rule.higher_is_better ? score > other : score < other;
}

// The settings that must match on all trainers, or they would deadlock or misread each other's models.
std::map<std::string, std::string> Rules(const std::optional<TournamentSettings>& settings, const Engine& engine) {
  std::string tournaments, metrics, weights;
  if (settings) {
    tournaments =
        absl::StrJoin(std::tuple(static_cast<int>(settings->strategy), static_cast<int>(settings->exchange),
                                 settings->count, settings->interval, settings->selection, settings->directory),
                      " ");
    for (const Score& score : settings->scores)
      absl::StrAppend(&tournaments, " ", score.metric, score.higher_is_better ? "+" : "-");
    for (const compiler::MetricInfo& metric : engine.summary().metrics) absl::StrAppend(&metrics, Quoted(metric.name));
    for (const size_t i : compiler::SelectWeights(engine.weights(), settings->weights, {})) {
      if (!settings->MovesWholeModel())
        absl::StrAppend(&weights, engine.weights()[i].name, ir::ToString(UserDims(engine.weights()[i])));
    }
  }
  return {{"LTFB's settings", tournaments},
          {"their metrics", metrics},
          {"the names or shapes of the weights that they exchange", weights}};
}

// Whether `name` is `prefix` and then a number. Another model's name may begin in the same way.
bool IsNumbered(const std::string& name, const std::string& prefix) {
  return name.size() > prefix.size() && name.starts_with(prefix) &&
         name.find_first_not_of("0123456789", prefix.size()) == std::string::npos;
}

bool LeavesStateBehind(const TournamentSettings& settings, const Engine& engine) {
  return settings.exchange == Exchange::kSendRecvWeights &&
         std::ranges::any_of(compiler::SelectWeights(engine.weights(), settings.weights, {}), [&](size_t i) {
           const compiler::WeightsInfo& weights = engine.weights()[i];
           return weights.IsTrained() && !weights.optimizer->has_sgd() && !weights.optimizer->has_adam();
         });
}

}  // namespace

std::optional<Tournaments> Tournaments::Open(Job& job, const Contestant& contestant) {
  const Trainers& trainers = job.trainers();
  const Engine& engine = job.engine();
  std::optional<TournamentSettings> settings;
  trainers.world().Agree([&] { settings = ReadTournamentSettings(job.document(), engine.summary(), job.workload()); });
  const SourcePosition position = settings ? settings->position : SourcePosition();
  for (const auto& [subject, own] : Rules(settings, engine)) {
    const std::vector<std::string> all = trainers.peers().AllGather(own);
    if (const auto odd = std::ranges::find_if(all, [&](const std::string& rule) { return rule != all[0]; });
        odd != all.end())
      throw SharedError(Error(position, absl::StrCat("trainers 0 and ", odd - all.begin(), " differ in ", subject)));
  }
  if (!settings) return std::nullopt;
  if (settings->strategy == Strategy::kEvolution && settings->selection > trainers.count()) {
    throw SharedError(Error(position, absl::StrCat("sample_size is ", settings->selection, ", but the job has ",
                                                   Counted(trainers.count(), "trainer")))
                          .Hint("--procs_per_trainer divides the ranks into trainers"));
  }
  if (trainers.count() == 1)
    job.notices() << position.ToString()
                  << ": warning: the only trainer meets itself; --procs_per_trainer makes several\n";
  if (LeavesStateBehind(*settings, engine))
    job.notices()
        << position.ToString()
        << ": warning: only SGD and Adam send all their state along, unless exchange_hyperparameters is set\n";

  std::array key = {MixName(engine.seed(), "tournaments")};
  trainers.world().Broadcast(std::as_writable_bytes(std::span(key)), 0, "the broadcast of the tournaments' seed");
  Tournaments tournaments(job, contestant, *settings, key[0]);
  trainers.world().Agree([&] {
    if (settings->exchange == Exchange::kCheckpointFile) tournaments.files_.Prepare(job);
  });
  return tournaments;
}

Tournaments::Tournaments(Job& job, Contestant contestant, TournamentSettings settings, uint64_t key)
    : job_(job),
      contestant_(std::move(contestant)),
      settings_(std::move(settings)),
      key_(key),
      model_(ModelName(job.document())),
      files_(AsDirectory(settings_.directory), settings_.position) {}

void Tournaments::Play(int64_t number, int64_t step, const std::vector<int>& players) const {
  std::vector<int64_t> order(players.begin(), players.end());
  Shuffle(order, Mix(key_, number));
  const Round round = {number, step, {order.begin(), order.end()}};
  if (settings_.strategy == Strategy::kPairs) PlayInPairs(round);
  if (settings_.strategy == Strategy::kTruncation) Truncate(round);
  if (settings_.strategy == Strategy::kEvolution) Evolve(round);
  job_.log().flush();
}

void Tournaments::PlayInPairs(const Round& round) const {
  const int own = job_.trainer();
  const size_t place = std::ranges::find(round.order, own) - round.order.begin();
  const int partner = round.order[std::min(place ^ 1, round.order.size() - 1)];
  const std::vector<double> scores = Evaluate();
  Snapshot before = contestant_.Offer(settings_);
  Snapshot offer = Trade(round, before, {partner}, partner);
  const bool adopted = contestant_.Try(std::move(offer), std::move(before), settings_, [&] {
    const std::vector<double> others = Evaluate();
    // Under the algorithm the partner must win by every metric. Under the callback a tie is enough.
    bool adopts = true;
    for (size_t i = 0; i < scores.size(); ++i) {
      const Score& rule = settings_.scores[i];
      if (!settings_.IsCallback()) {
        adopts = adopts && Beats(others[i], scores[i], rule);
      } else {
        adopts = !std::isnan(others[i]) &&
                 (!Beats(scores[i], others[i], rule) || (!std::isfinite(scores[i]) && std::isfinite(others[i])));
      }
    }
    job_.log() << absl::StrCat("LTFB (model \"", model_, "\", step ", round.step, "): trainer ", own,
                               " selected model from trainer ", adopts ? partner : own, " (trainer ", own,
                               " score = ", Describe(scores), ", trainer ", partner, " score = ", Describe(others),
                               ")\n");
    return adopts;
  });
  if (adopted && partner != own) MutateModel(round);
}

void Tournaments::Truncate(const Round& round) const {
  const int own = job_.trainer();
  const std::vector<double> scores = job_.trainers().Gather(Evaluate()[0], kScores);
  std::vector<int> ranking = round.order, receivers;
  const auto beats = [&](int a, int b) { return Beats(scores[a], scores[b], settings_.scores[0]); };
  std::ranges::sort(ranking, [&](int a, int b) { return beats(a, b) || (!beats(b, a) && a < b); });
  const std::string subject =
      absl::StrCat("In LTFB TSE step ", round.step, ", trainer ", own, " with score ", scores[own]);
  std::optional<int> sender;
  for (int64_t place = settings_.selection; place < std::ssize(ranking); ++place) {
    const int winner = ranking[place % settings_.selection], loser = ranking[place];
    if (own == winner) {
      receivers.push_back(loser);
      job_.log() << absl::StrCat(subject, " sends model to trainer  ", loser, " with score ", scores[loser], "\n");
    } else if (own == loser) {
      sender = winner;
      job_.log() << absl::StrCat(subject, " receives model from trainer ", winner, " with score ", scores[winner],
                                 "\n");
    }
  }
  Snapshot offer = Trade(round, receivers.empty() ? Snapshot() : contestant_.Offer(settings_), receivers, sender);
  if (sender) contestant_.Adopt(std::move(offer), settings_);
}

void Tournaments::Evolve(const Round& round) const {
  const int own = job_.trainer();
  const std::vector<double> scores = job_.trainers().Gather(Evaluate()[0], kScores);
  const std::span sample = std::span(round.order).first(settings_.selection);
  const int winner =
      std::ranges::min(sample, [&](int a, int b) { return Beats(scores[a], scores[b], settings_.scores[0]); });
  const auto oldest = static_cast<int>(round.number % job_.trainers().count());
  if (own == 0) {
    job_.log() << absl::StrCat("Trainers in sample at step ", round.step, " - ", absl::StrJoin(sample, " "),
                               "\nWinner - ", winner, ", Oldest - ", oldest, "\n");
  }
  const std::string subject = absl::StrCat("In Reg Evo step ", round.step, ", trainer ", own);
  if (own == winner && own != oldest) {
    Trade(round, contestant_.Offer(settings_), {oldest}, std::nullopt);
    job_.log() << absl::StrCat(subject, " with score ", scores[own], " sends model to trainer ", oldest, "\n");
  } else if (own == oldest && own != winner) {
    contestant_.Adopt(Trade(round, Snapshot(), {}, winner), settings_);
    job_.log() << absl::StrCat(subject, " receives model from trainer ", winner, "\n");
  }
  if (own == oldest) MutateModel(round);
}

std::vector<double> Tournaments::Evaluate() const {
  const PassResult result = job_.run_extra_pass(Mode::kTournament);
  std::vector<double> scores(settings_.scores.size());
  std::ranges::transform(settings_.scores, scores.begin(),
                         [&](const Score& score) { return result.metric(score.metric); });
  return scores;
}

std::string Tournaments::Describe(const std::vector<double>& scores) const {
  if (settings_.IsCallback()) return absl::StrCat(scores[0]);
  std::string text = "{";
  for (size_t i = 0; i < scores.size(); ++i)
    absl::StrAppend(&text, " \"", settings_.scores[i].metric, "\": ", scores[i], ",");
  return text + " }";
}

Snapshot Tournaments::Trade(const Round& round, const Snapshot& offer, const std::vector<int>& receivers,
                            std::optional<int> sender) const {
  if (settings_.exchange == Exchange::kCheckpointFile) return TradeThroughFiles(round, offer, *sender);
  const Communicator& peers = job_.trainers().peers();
  return {peers.Pass(offer.experiment, receivers, sender, kExchange),
          peers.Pass(offer.tensors, receivers, sender, kExchange)};
}

Snapshot Tournaments::TradeThroughFiles(const Round& round, const Snapshot& offer, int partner) const {
  const Communicator& ranks = *job_.trainers().own();
  const std::string directory = AsDirectory(settings_.directory);
  const std::string prefix = absl::StrCat(InFileName(model_), "_trainer", job_.trainer(), "_step"),
                    name = absl::StrCat(prefix, round.step, "/");
  // Remove this trainer's earlier files. They have been read, since every trainer has reached this tournament.
  ranks.OnFirstRank(
      [&] {
        std::error_code ignored;
        for (const auto& entry : std::filesystem::directory_iterator(directory.empty() ? "." : directory, ignored)) {
          if (IsNumbered(entry.path().filename(), prefix)) std::filesystem::remove_all(entry.path(), ignored);
        }
        files_.WriteHere(name + kExperimentFile, offer.experiment);
        files_.WriteHere(name + kStateFile, offer.tensors);
      },
      kExchange);
  const std::string theirs = directory + job_.trainers().peers().Pass(name, {partner}, partner, kExchange);
  Snapshot received;
  ranks.Agree([&] { received = {ReadFile(theirs + kExperimentFile), ReadFile(theirs + kStateFile)}; }, kExchange);
  return received;
}

void Tournaments::MutateModel(const Round& round) const {
  if (settings_.mutation == Mutation::kNone) return;
  const uint64_t key = Mix(Mix(MixName(key_, "mutation"), round.number), job_.trainer());
  const Mutant mutant = Mutate(job_.engine().experiment(), settings_.mutation, key);
  if (!mutant.description.empty()) job_.log() << mutant.description << "\n";
  contestant_.Become(mutant.experiment);
}

}  // namespace weft::runtime
