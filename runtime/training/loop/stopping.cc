#include "runtime/training/loop/stopping.h"

#include "base/spelling.h"

namespace weft::runtime {

Ballot::Outcome Ballot::Hold(const Vote& own) {
  const auto vote = [](bool is_for) { return is_for ? 1.0 : 0.0; };
  // A lone trainer that has finished ignores stop requests.
  const bool asks = own.need != Need::kEnd || trainers_.count() > 1;
  std::array votes = {vote(asks && SeesStopFile()),  vote(asks && stopping_.is_requested && stopping_.is_requested()),
                      vote(own.wants_checkpoint),    vote(own.has_statistics),
                      vote(own.need == Need::kStep), vote(own.need == Need::kTournament),
                      vote(own.may_have_fault)};
  trainers_.world().Sum(votes, "the allreduce before a step, which asks whether to stop");
  const auto [stop_file, request, checkpoint, statistics, step, tournament, fault] = votes;
  Outcome outcome = {std::nullopt,
                     checkpoint > 0,
                     statistics > 0,
                     fault > 0,
                     step > 0         ? Need::kStep
                     : tournament > 0 ? Need::kTournament
                                      : Need::kEnd,
                     {}};
  if (stop_file + request > 0 && outcome.next != Need::kEnd)
    outcome.stop = stop_file > 0 ? Ending::kStopFile : Ending::kRequest;
  if (outcome.next != Need::kTournament) return outcome;
  const std::vector<double> plays =
      trainers_.Gather(vote(own.need == Need::kTournament), "the allreduce that starts a tournament");
  for (int trainer = 0; trainer < trainers_.count(); ++trainer) {
    if (plays[trainer] > 0) outcome.players.push_back(trainer);
  }
  return outcome;
}

bool Ballot::SeesStopFile() {
  // Poll rarely, since on a parallel file system each check loads a shared metadata server.
  constexpr std::chrono::milliseconds kPeriod(250);
  const auto now = std::chrono::steady_clock::now();
  if (trainers_.world().rank() != 0 || stopping_.file.empty() || now < next_look_) return false;
  next_look_ = now + kPeriod;
  std::error_code ignored;
  return std::filesystem::is_regular_file(stopping_.file, ignored);
}

void Ballot::RemoveStopFile(std::ostream& warnings) const {
  std::error_code failure;
  if (trainers_.world().rank() == 0) std::filesystem::remove(stopping_.file, failure);
  if (failure)
    warnings << "warning: cannot remove the stop file " << Quoted(stopping_.file) << ": " << failure.message() << "\n";
}

}  // namespace weft::runtime
