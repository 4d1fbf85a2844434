#include "weft/train.h"

#include <absl/strings/str_cat.h>

#include <chrono>

#include "base/spelling.h"
#include "runtime/formats/preprocessing_json.h"
#include "runtime/training/callbacks/summary_files.h"
#include "runtime/training/checkpoints/checkpoints.h"
#include "runtime/training/loop/callback_runner.h"
#include "runtime/training/loop/lbfgs_epochs.h"
#include "runtime/training/loop/progress.h"
#include "runtime/training/loop/stopping.h"
#include "runtime/training/loop/train.h"
#include "runtime/training/tournaments/tournaments.h"

namespace weft {
namespace runtime {
namespace {

using Clock = std::chrono::steady_clock;
using Need = Ballot::Need;

// Methods that return a bool return false if the run was stopped.
class TrainingLoop {
 public:
  TrainingLoop(Job& job, const Stopping& stopping, KeepWeightsHook keep_weights = {})
      : job_(job),
        keep_weights_(std::move(keep_weights)),
        workload_(job.workload()),
        ballot_(job.trainers(), stopping),
        checkpoints_(job, ballot_.SavesOnStop()),
        tournaments_(
            Tournaments::Open(job, {job, HostState(), [this](const Experiment& experiment) { Rebuild(experiment); }})) {
    job.resumes = checkpoints_.resumes();
    job.trainers().Agree([&] {
      if (const std::optional<Experiment> evolved = checkpoints_.Evolved()) job.ReplaceEngine(*evolved);
      ranks().Agree([&] {
        runner_.emplace(job);
        if (workload_.lbfgs()) lbfgs_.emplace(job);
      });
      if (job.resumes) checkpoints_.Restore(HostState());
      if (lbfgs_ && progress_.HasBegunLbfgs()) progress_.result.lbfgs = lbfgs_->minimizer().result();
      RefuseGoingBack();
      job.engine().AgreeOnKernels();
    });
    job.ReportReaderWarning();
    job.run_extra_pass = [this](Mode mode) {
      Pass pass = {.mode = mode, .is_extra = true};
      return *RunPass(pass);
    };
  }
  TrainingLoop(const TrainingLoop&) = delete;
  TrainingLoop& operator=(const TrainingLoop&) = delete;
  ~TrainingLoop() { job_.run_extra_pass = nullptr; }

  TrainingResult Run() try {
    // A run that only tests appends to the existing summaries instead of setting them aside.
    if (job_.summary_files && (job_.resumes || workload_.Trains())) {
      const auto step = job_.resumes ? std::optional(job_.engine().training_steps()) : std::nullopt;
      ranks().Agree([&] { job_.summary_files->GoOnFrom(step); });
    }
    if (!job_.resumes) runner_->Each(&Callback::OnTrainingBegin);
    if (TrainInRounds() && Minimize() && Test() && Meet(Need::kEnd, progress_.test)) {
      runner_->Each(&Callback::OnRunEnd, progress_.result);
      checkpoints_.CleanUp();
    }
    return std::move(progress_.result);
  } catch (const SharedError& error) {
    try {
      checkpoints_.Complete();  // It is from before the failure.
    } catch (const SharedError& second) {
      throw SharedError(Error(error).Note({}, second.message()));
    }
    throw;
  }

 private:
  const Communicator& ranks() const { return *job_.trainers().own(); }

  Contestant::HostState HostState() {
    return [this](const StateVisitor& visit) {
      progress_.VisitState(visit, job_.engine().summary().metrics);
      runner_->VisitState(visit);
      if (lbfgs_) lbfgs_->VisitState(visit.Within("lbfgs"));
    };
  }

  void Rebuild(const Experiment& experiment) {
    runner_.reset();
    job_.resumes = has_rebuilt_ = true;
    job_.ReplaceEngine(experiment);
    ranks().Agree([&] { runner_.emplace(job_); });
  }

  bool TrainInRounds() {
    while (Train()) {
      if (!tournaments_ || progress_.tournaments >= tournaments_->settings().count) return true;
      if (!Meet(Need::kTournament, progress_.training)) break;
      progress_.BeginRound();
      job_.engine().RestartKfac();
      job_.stops_early = false;
    }
    return false;
  }

  bool Train() {
    counted_until_ = Clock::now();
    if (!Validate()) return false;
    while (HasEpochsLeft() && !TimeIsUp()) {
      DiscardPartialTest();
      if (!RunPass(progress_.training, progress_.result.training)) return false;
      progress_.validation_is_due = true;
      if (!Validate()) return false;
    }
    return true;
  }

  // One may come from a checkpoint, and further training makes it stale.
  void DiscardPartialTest() {
    if (std::exchange(progress_.test, {Mode::kTest}).steps > 0) job_.engine().FinishPass(Mode::kTest);
  }

  bool Minimize() {
    if (!lbfgs_) return true;
    while (HasIterationsLeft()) {
      DiscardPartialTest();
      if (!RunLbfgsEpoch(progress_.training)) return false;
      progress_.validation_is_due = true;
      if (!Validate()) return false;
    }
    lbfgs_->Report();
    return true;
  }

  bool RunLbfgsEpoch(Pass& pass) {
    lbfgs_->Place(pass);
    if (!Approach(pass, /*is_first_step=*/true)) return false;
    while (lbfgs_->Step(pass, *runner_)) {
      progress_.result.lbfgs = pass.lbfgs;
      ++pass.steps, ++progress_.lbfgs_steps;
      if (++pass.step == pass.length || !HasIterationsLeft()) break;
      if (!Approach(pass, /*is_first_step=*/false)) return false;
    }
    progress_.result.lbfgs = pass.lbfgs;
    job_.ReportReaderWarning();
    ++pass.epochs, ++progress_.lbfgs_epochs;
    runner_->EachInPass(&Callback::OnPassEnd, pass,
                        progress_.result.training.emplace_back(lbfgs_->minimizer().pass_result()));
    return true;
  }

  bool HasIterationsLeft() const { return lbfgs_ && !job_.stops_early && !lbfgs_->minimizer().HasEnded(); }

  bool HasEpochsLeft() const {
    const TrainingLimits& limits = workload_.limits();
    return workload_.HasEpochs() && !progress_.HasBegunLbfgs() && !job_.stops_early &&
           progress_.training.epochs < limits.epochs && progress_.training.steps < limits.steps;
  }

  bool Validate() try {
    if (!progress_.validation_is_due) return true;
    if (workload_.data().validation && !RunPass(progress_.validation, progress_.result.validation)) return false;
    progress_.validation_is_due = false;
    return true;
  } catch (const SharedError&) {
    // If the last validation fails, save the trained weights first. Skip that if other trainers would have to take
    // part.
    if (!HasEpochsLeft() && !HasIterationsLeft() && !tournaments_ && job_.trainers().count() == 1)
      KeepWeights(/*has_test_begun=*/false);
    throw;
  }

  bool Test() {
    const CheckpointSettings& settings = checkpoints_.settings();
    const bool has_begun = progress_.test.steps > 0;
    if (!Meet(Need::kEnd, progress_.test)) return false;
    const bool saves =
        !has_begun && (settings.HasInterval() || (checkpoints_.resumes() && !settings.directory.empty()));
    if (job_.trainers().world().Any(saves, "the allreduce that ends the training")) Save(progress_.test);
    KeepWeights(has_begun);
    if (!workload_.data().test) return true;
    progress_.result.test = RunPass(progress_.test);
    return progress_.result.test.has_value();
  }

  void KeepWeights(bool has_test_begun) {
    try {
      runner_->Each(&Callback::ChooseFinalWeights);
      if (keep_weights_) keep_weights_(progress_.result);
      job_.trainers().Agree([&] {
        if (!has_test_begun) runner_->Each(&Callback::OnTrainingEnd);
      });
    } catch (const SharedError& error) {
      if (!ballot_.SavesOnStop() || !checkpoints_.CanSave() || !workload_.Trains()) throw;
      try {
        Save(progress_.test);
      } catch (const SharedError& second) {
        throw SharedError(Error(error).Note({}, second.message()));
      }
      throw SharedError(Error(error).Hint("the training is safe in a checkpoint, from which the command continues"));
    }
  }

  // Rejects a checkpoint past this run's end, whose weights would be reported as those of the shorter run.
  void RefuseGoingBack() {
    if (!workload_.Trains()) return;
    const TrainingLimits& limits = workload_.limits();
    const int64_t steps = progress_.training.steps - progress_.lbfgs_steps;
    const int64_t epochs = progress_.training.epochs - progress_.lbfgs_epochs +
                           (job_.engine().samples_in_pass(Mode::kTraining) > 0 ? 1 : 0);
    const auto refuse_beyond = [&](const char* place, int64_t count, int64_t limit) {
      if (count <= limit) return;
      throw SharedError(Error(checkpoints_.settings().position, absl::StrCat("the checkpoint is ", place, " ", count,
                                                                             ", but this run ends after ", limit))
                            .Hint("ask for more; or to start afresh, move it away or use another checkpoint_dir"));
    };
    refuse_beyond("in epoch", epochs, limits.epochs);
    refuse_beyond("at step", steps, limits.steps);
    refuse_beyond("at L-BFGS iteration", progress_.lbfgs_steps, lbfgs_ ? workload_.lbfgs()->max_iterations : 0);
    if (!progress_.HasBegunLbfgs() || epochs == limits.epochs || steps == limits.steps || limits.seconds) return;
    throw SharedError(
        Error(checkpoints_.settings().position, absl::StrCat("the checkpoint has gone on to L-BFGS after ",
                                                             Counted(epochs, "epoch"), ", but this run has more"))
            .Hint("ask for as many as it had; or to start afresh, move it away or use another checkpoint_dir"));
  }

  // Collective: if one rank's time is up, so is everyone's.
  bool TimeIsUp() {
    if (!workload_.limits().seconds) return false;
    const Clock::time_point now = Clock::now();
    progress_.seconds += std::chrono::duration<double>(now - std::exchange(counted_until_, now)).count();
    return ranks().Any(progress_.seconds >= *workload_.limits().seconds,
                       "the allreduce that asks whether the time is up");
  }

  bool RunPass(Pass& pass, std::vector<PassResult>& results) {
    const std::optional<PassResult> result = RunPass(pass);
    if (result) results.push_back(*result);
    return result.has_value();
  }

  std::optional<PassResult> RunPass(Pass& pass) {
    runner_->Place(pass);
    job_.batches(pass.mode).Start(pass.readings, pass.step);
    if (!Approach(pass, /*is_first_step=*/true)) return std::nullopt;
    while (true) {
      runner_->Step(pass);
      ++pass.steps;
      if (++pass.step == pass.length || (pass.is_timed && job_.engine().RanksMayMeet() && TimeIsUp())) break;
      if (!Approach(pass, /*is_first_step=*/false)) return std::nullopt;
    }
    runner_->CheckHealth();
    pass.samples_taken += job_.engine().samples_in_pass(pass.mode);
    if (pass.step == workload_.BatchingOf(pass.mode)->steps()) {
      ++pass.readings;
      pass.samples_taken = 0;
    }
    PassResult result = job_.engine().FinishPass(pass.mode);
    job_.ReportReaderWarning();
    ++pass.epochs;
    runner_->Each(&Callback::OnPassEnd, pass, result);
    return result;
  }

  // What comes before a step: a checkpoint, a stop or the ltfb callback's tournament, and the beginning of the pass.
  bool Approach(Pass& pass, bool is_first_step) {
    if (!pass.is_extra) {
      const auto is_multiple = [&](int64_t count, int64_t interval) {
        return pass.mode == Mode::kTraining && count > 0 && interval > 0 && count % interval == 0;
      };
      const CheckpointSettings& settings = checkpoints_.settings();
      const bool is_due =
          is_multiple(pass.steps_in_all(), settings.steps) ||
          (is_first_step && !pass.is_resumed && is_multiple(pass.earlier_epochs + pass.epochs, settings.epochs));
      const bool plays = tournaments_ && is_multiple(pass.steps, tournaments_->settings().interval);
      const bool may_meet = is_first_step || pass.mode != Mode::kTraining || job_.engine().RanksMayMeet();
      if (!may_meet && !is_due && !plays) return true;
      has_rebuilt_ = false;
      if (!Meet(plays ? Need::kTournament : Need::kStep, pass, is_due)) return false;
      // Callbacks that a tournament has rebuilt have not seen this pass begin.
      if (!is_first_step && has_rebuilt_) is_first_step = pass.is_resumed = true;
    }
    if (is_first_step) runner_->EachInPass(&Callback::OnPassBegin, pass);
    return true;
  }

  // Votes with all ranks until this trainer may do what it needs, saving checkpoints and playing tournaments on the
  // way.
  bool Meet(Need need, const Pass& next, bool is_checkpoint_due = false) {
    std::optional<GlobalStatistics>& statistics = job_.global_statistics;
    while (true) {
      const bool wants_checkpoint =
          std::exchange(is_checkpoint_due, false) || (need != Need::kEnd && checkpoints_.IsOverdue());
      const Ballot::Outcome outcome =
          ballot_.Hold({need, wants_checkpoint, statistics && statistics->HasNews(), job_.engine().MayHaveFault()});
      if (outcome.may_have_fault || outcome.wants_checkpoint || outcome.stop || outcome.next == Need::kTournament)
        runner_->CheckHealth();
      if (outcome.has_statistics) statistics->Publish(job_.log());
      const bool saves = outcome.wants_checkpoint || (outcome.stop && SavesThisStop());
      const bool goes_on = !outcome.stop && need == Need::kStep;
      goes_on ? checkpoints_.CompleteIfWritten() : checkpoints_.Complete();
      if (saves) Save(next, goes_on);
      if (outcome.stop) {
        Stop(*outcome.stop, saves);
        return false;
      }
      if (outcome.next == Need::kTournament) {
        const int64_t number = progress_.tournaments++;
        if (need == Need::kTournament)
          tournaments_->Play(number, tournaments_->settings().IsCallback() ? next.steps : number, outcome.players);
      }
      if (outcome.next == need) return true;
    }
  }

  // Collective, since trainers may have different experiments.
  bool SavesThisStop() const {
    return ballot_.SavesOnStop() || job_.trainers().world().Any(!checkpoints_.settings().directory.empty(),
                                                                "the allreduce that asks whether a stop is saved");
  }

  void Stop(Ending ending, bool is_saved) {
    progress_.result.ending = ending;
    if (ending == Ending::kStopFile) ballot_.RemoveStopFile(job_.warnings());
    if (!checkpoints_.CanSave()) {
      job_.notices() << "weft: stopped; a run without training data writes no checkpoint, so its work is lost\n";
      return;
    }
    job_.notices() << "weft: stopped after " << progress_.training.steps_in_all() << " training steps"
                   << (is_saved ? "; the same command continues\n" : "\n");
  }

  void Save(const Pass& next, bool goes_on = false) {
    checkpoints_.Save(progress_.MomentBefore(next), HostState(), goes_on);
  }

  Job& job_;
  KeepWeightsHook keep_weights_;
  const Workload& workload_;
  Ballot ballot_;
  Checkpoints checkpoints_;
  std::optional<Tournaments> tournaments_;
  std::optional<CallbackRunner> runner_;
  std::optional<LbfgsEpochs> lbfgs_;
  Progress progress_;
  Clock::time_point counted_until_;
  bool has_rebuilt_ = false;
};

// Tournaments move weights between trainers, so all must use the first trainer's preprocessing statistics.
void ShareFirstTrainersPreprocessing(Job& job) {
  if (job.trainers().count() == 1) return;
  const std::string first = job.trainers().world().AllGather(ToJson(job.workload().data().preprocessing))[0];
  job.trainers().Agree([&] {
    if (ReadTournamentSettings(job.document(), job.engine().summary(), job.workload())) job.Follow(first);
  });
}

}  // namespace

void SetUpTraining(Job& job) { const TrainingLoop loop(job, {}); }

TrainingResult RunTraining(Job& job, const Stopping& stopping, const KeepWeightsHook& keep_weights) {
  ShareFirstTrainersPreprocessing(job);
  TrainingLoop loop(job, stopping, keep_weights);
  try {
    return loop.Run();
  } catch (const SharedError& error) {
    if (job.trainers().count() == 1) throw;
    throw TrainerError(Error(error).Note({}, absl::StrCat("this is trainer ", job.trainer())),
                       job.trainers().own()->rank() == 0);
  }
}

}  // namespace runtime

TrainingResult Train(const Experiment& experiment, const RunOptions& options, const Streams& streams,
                     const Stopping& stopping) {
  runtime::Job job(experiment, options, streams);
  const auto with_weights = [&](TrainingResult result) {
    result.weights = job.engine().ReadAllWeights();
    result.preprocessing = runtime::ToJson(job.workload().data().preprocessing);
    return result;
  };
  std::shared_ptr<TrainingResult> trained;
  try {
    TrainingResult result = runtime::RunTraining(job, stopping, [&](const TrainingResult& so_far) {
      if (job.workload().Trains()) trained = std::make_shared<TrainingResult>(with_weights(so_far));
    });
    trained.reset();
    return with_weights(std::move(result));
  } catch (const Error& error) {
    if (trained) throw ErrorAfterTraining(error, std::move(trained));
    throw;
  }
}

}  // namespace weft
