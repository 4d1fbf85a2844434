#include <absl/strings/str_cat.h>

#include <numbers>

#include "compiler/ir/elements.h"
#include "compiler/model/structure/callback_effects.h"
#include "proto/document.h"
#include "runtime/engine/rate_group.h"
#include "runtime/training/callbacks/registry.h"

namespace weft::runtime {
namespace {

namespace variable = compiler::variable;

// Changes the selected weights' rates in proportion. Its settings speak of their leading rate; see `RateGroup`.
class Schedule : public Callback {
 public:
  Schedule(Job& job, const std::vector<size_t>& selected)
      : Callback(job), rates_(job.engine(), selected), first_rate_(rates_.first_rate()) {}

  void VisitState(const StateVisitor& visit) override {
    visit.Setting("first_rate", rates_.first_rate(), first_rate_);
    // A checkpoint of weft 0.1 has the first and the present value of one rate, which it had given to all weights.
    std::vector<double> shared;
    visit("rate", shared);
    if (shared.size() != 2) return;
    rates_.ResetTo(StoredRate(shared[0] == 0 ? shared[1] : first_rate_ * shared[1] / shared[0]));
  }

 protected:
  const RateGroup& rates() const { return rates_; }
  double first_rate() const { return rates_.Rounded(first_rate_); }

  void Announce(double rate, const Pass& pass) const {
    job_.log() << absl::StrCat("Model ", job_.trainer(), ": changing global learning rate to ", rate, " at epoch ",
                               pass.epochs, "\n");
  }

 private:
  // The value that the device stores when the schedule's rate is `rate`.
  virtual double StoredRate(double rate) const { return rate; }

  RateGroup rates_;
  double first_rate_;  // The initial rate. A tournament may replace it by another trainer's.
};

class EpochSchedule : public Schedule {
 public:
  using Schedule::Schedule;

  void OnPassEnd(const Pass& pass, const PassResult& result) final {
    if (pass.mode != Mode::kTraining || rates().empty()) return;
    const double old = rates().Rate(), rate = rates().Rounded(AfterEpoch(old, pass, result));
    if (rate == old) return;
    Announce(rate, pass);
    rates().ChangeTo(rate);
  }

 private:
  virtual double AfterEpoch(double rate, const Pass& pass, const PassResult& result) = 0;
};

class FixedSchedule final : public EpochSchedule {
 public:
  // The new rate, given the old one, the one at set-up and the number of epochs finished.
  using Rule = std::function<double(double rate, double first_rate, int64_t epochs)>;

  FixedSchedule(Job& job, const std::vector<size_t>& selected, Rule rule)
      : EpochSchedule(job, selected), rule_(std::move(rule)) {}

 private:
  double AfterEpoch(double rate, const Pass& pass, const PassResult&) override {
    return rule_(rate, first_rate(), pass.epochs);
  }

  Rule rule_;
};

// Sends each step a factor for its rates, as it sends its samples: without waiting for the step before.
class StepSchedule final : public Schedule {
 public:
  // The rate, given the one at set-up and the number of steps finished.
  using Rule = std::function<double(double first_rate, double steps)>;

  // `stand_in` replaces an initial rate of 0, which no factor could scale.
  StepSchedule(Job& job, const std::vector<size_t>& selected, int index, double stand_in, Rule rule)
      : Schedule(job, selected),
        variable_(variable::RateFactor(index, job.engine().summary().dtype)),
        stand_in_(stand_in == 0 ? 1 : rates().Rounded(stand_in)),
        rule_(std::move(rule)),
        announced_(first_rate()) {
    if (first_rate() == 0) rates().ResetTo(stand_in_);
  }

  void OnStepBegin(const Pass& pass) override {
    if (pass.mode != Mode::kTraining) return;
    const std::array factor = {RateAt(pass) / StoredRate(0)};
    job_.engine().backend().Feed(variable_, factor);
    job_.engine().backend().AwaitFeeds();
  }

  void OnPassEnd(const Pass& pass, const PassResult&) override {
    if (pass.mode != Mode::kTraining || rates().empty()) return;
    const double rate = rates().Rounded(RateAt(pass));
    if (rate != std::exchange(announced_, rate)) Announce(rate, pass);
  }

  void VisitState(const StateVisitor& visit) override {
    Schedule::VisitState(visit);
    visit("announced", announced_);
  }

 private:
  double RateAt(const Pass& pass) const { return rule_(first_rate(), static_cast<double>(pass.steps)); }
  double StoredRate(double /*rate*/) const override { return first_rate() == 0 ? stand_in_ : first_rate(); }

  Variable variable_;
  double stand_in_;
  Rule rule_;
  double announced_;
};

class AdaptiveSchedule final : public EpochSchedule {
 public:
  AdaptiveSchedule(Job& job, const std::vector<size_t>& selected, int64_t patience, double factor)
      : EpochSchedule(job, selected), patience_(patience), factor_(factor) {}

  void VisitState(const StateVisitor& visit) override {
    Schedule::VisitState(visit);
    visit("best", best_);
    visit("waited", waited_);
  }

 private:
  double AfterEpoch(double rate, const Pass&, const PassResult& result) override {
    const bool improves = result.objective < best_;
    if (!improves && waited_++ < patience_) return rate;
    best_ = result.objective;
    waited_ = 0;
    return improves ? rate : rate * factor_;
  }

  int64_t patience_;
  double factor_;
  double best_ = std::numeric_limits<double>::max();
  int64_t waited_ = 0;
};

// Changes the mini-batch size between epochs, and with it every optimizer's rate, at once or over `ramp` epochs.
class BatchSchedule final : public Callback {
 public:
  struct Change {
    int64_t size;
    double rate;  // 0 leaves the rate alone.
    int64_t ramp;
  };
  using Rule = std::function<std::optional<Change>(int64_t epochs, int64_t size, double rate)>;

  BatchSchedule(Job& job, int64_t first_size, Rule rule)
      : Callback(job), rates_(RateGroup::OfAll(job.engine())), size_(first_size), rule_(std::move(rule)) {
    job.SetBatchSize(size_);
  }

  void OnPassEnd(const Pass& pass, const PassResult&) override {
    if (pass.mode != Mode::kTraining) return;
    if (const std::optional<Change> change = rule_(pass.epochs, size_, Rate())) Apply(*change, pass.epochs);
    if (ramp_left_ == 0) return;
    --ramp_left_;
    SetRate(Rate() + increment_);
    job_.log() << absl::StrCat("Model ", job_.trainer(), ": Variable-size mini-batch ramping learning rate to ", Rate(),
                               "\n");
  }

  void VisitState(const StateVisitor& visit) override {
    const int64_t present = size_;
    visit("size", size_);
    visit("ramp_left", ramp_left_);
    visit("increment", increment_);
    size_ = std::min(size_, job_.document().root.trainer().mini_batch_size());
    if (size_ != present) job_.SetBatchSize(size_);
  }

 private:
  void Apply(const Change& change, int64_t epochs) {
    const int64_t largest = job_.document().root.trainer().mini_batch_size();
    if (change.size > largest) {
      job_.warnings() << "warning: the mini-batch stays at the trainer's " << largest << " instead of growing to "
                      << change.size << "\n";
    }
    size_ = std::min(change.size, largest);
    job_.SetBatchSize(size_);
    job_.log() << absl::StrCat("Model ", job_.trainer(), ": Changing mini-batch size to ", size_,
                               change.rate == 0 ? "" : absl::StrCat(" and learning rate to ", change.rate),
                               " at epoch ", epochs, "\n");
    ramp_left_ = change.rate == 0 ? 0 : change.ramp;
    if (ramp_left_ > 0) increment_ = (change.rate - Rate()) / static_cast<double>(ramp_left_);
    if (change.rate != 0 && change.ramp == 0) SetRate(change.rate);
  }

  double Rate() const { return rates_.Rate(); }
  void SetRate(double rate) const { rates_.ChangeTo(rate); }

  RateGroup rates_;
  int64_t size_;
  Rule rule_;
  int64_t ramp_left_ = 0;
  double increment_ = 0;
};

double Finite(const proto::Message& settings, const char* field, const CallbackContext& context) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return ir::RoundTo(context.summary.dtype, context.InRange(settings, field, {-kLargest, kLargest, "a finite number"}));
}

// An unset field reads as 0, which would stop the learning or have no effect, so require a positive value.
double Positive(const proto::Message& settings, const char* field, const CallbackContext& context) {
  using Limits = std::numeric_limits<float>;
  return ir::RoundTo(context.summary.dtype,
                     context.InRange(settings, field, {Limits::denorm_min(), Limits::max(), "set, and above 0"}));
}

CallbackFactory EveryEpoch(const auto& settings, const CallbackContext& context, const FixedSchedule::Rule& rule) {
  return FactoryOf<FixedSchedule>(context.SelectedWeights(settings), rule);
}

CallbackFactory EveryStep(const auto& settings, const CallbackContext& context, double stand_in,
                          const StepSchedule::Rule& rule) {
  return FactoryOf<StepSchedule>(context.SelectedWeights(settings), context.index, stand_in, rule);
}

CallbackFactory ResizeBatches(const auto& settings, const CallbackContext& context, const BatchSchedule::Rule& rule) {
  const auto largest = static_cast<double>(context.document.root.trainer().mini_batch_size());
  context.InRange(settings, "starting_mbsize", {1, largest, "from 1 to the trainer's mini_batch_size"});
  return FactoryOf<BatchSchedule>(settings.starting_mbsize(), rule);
}

WEFT_CALLBACK(StepLearningRate) {
  context.InRange(settings, "step", kAtLeastOne);
  const double factor = Positive(settings, "amt", context);
  return EveryEpoch(settings, context, [period = settings.step(), factor](double rate, double, int64_t epochs) {
    return epochs % period == 0 ? rate * factor : rate;
  });
}

WEFT_CALLBACK(SetLearningRate) {
  context.InRange(settings, "step", kAtLeastOne);
  const double value = Finite(settings, "val", context);
  return EveryEpoch(settings, context, [when = settings.step(), value](double rate, double, int64_t epochs) {
    return epochs == when ? value : rate;
  });
}

WEFT_CALLBACK(DropFixedLearningRate) {
  const double factor = Positive(settings, "amt", context);
  const std::set<int64_t> drops(settings.drop_epoch().begin(), settings.drop_epoch().end());
  return EveryEpoch(settings, context,
                    [=](double rate, double, int64_t epochs) { return drops.contains(epochs) ? rate * factor : rate; });
}

WEFT_CALLBACK(LinearGrowthLearningRate) {
  const double target = Finite(settings, "target", context);
  const double length = context.InRange(settings, "num_epochs", kAtLeastOne);
  const double delay = context.InRange(settings, "delay", proto::kNotNegative);
  return EveryEpoch(settings, context, [=](double rate, double first_rate, int64_t epochs) {
    const double share = (static_cast<double>(epochs) - delay) / length;
    return share < 0 || share > 1 ? rate : std::lerp(first_rate, target, share);
  });
}

WEFT_CALLBACK(AdaptiveLearningRate) {
  context.InRange(settings, "patience", proto::kNotNegative);
  return FactoryOf<AdaptiveSchedule>(context.SelectedWeights(settings), settings.patience(),
                                     Positive(settings, "amt", context));
}

WEFT_CALLBACK(PolyLearningRate) {
  if (settings.max_iter() == 0 && settings.num_epochs() == 0)
    throw Error(context.At(settings, "num_epochs"), "poly_learning_rate needs num_epochs or max_iter");
  Positive(settings, "power", context);
  const double power = settings.power();
  const double last_rate = Finite(settings, "end_lr", context);
  const std::optional<Batching> batching = context.workload.BatchingOf(Mode::kTraining);
  const double length = settings.max_iter() > 0 ? static_cast<double>(settings.max_iter())
                                                : static_cast<double>(settings.num_epochs()) *
                                                      static_cast<double>(batching ? batching->steps() : 1);
  return EveryStep(settings, context, last_rate, [=](double first_rate, double steps) {
    return std::lerp(last_rate, first_rate, std::pow(1 - std::min(steps, length) / length, power));
  });
}

WEFT_CALLBACK(CosineDecayLearningRate) {
  const double first = Finite(settings, "initial_warmup_learning_rate", context);
  const double peak = Finite(settings, "lr_max", context), low = Finite(settings, "lr_min", context);
  if (low == 0) Positive(settings, "decay_steps", context);
  const auto warmup = static_cast<double>(settings.warmup_steps()), decay = static_cast<double>(settings.decay_steps());
  return EveryStep(settings, context, peak, [=](double first_rate, double steps) {
    const double high = peak == 0 ? first_rate : peak;
    if (steps < warmup) return std::lerp(first, high, steps / warmup);
    if (steps >= warmup + decay) return low;
    return std::lerp(low, high, (1 + std::cos(std::numbers::pi * (steps - warmup) / decay)) / 2);
  });
}

// The compiled step scales each rate, so this callback only keeps the schedule's state.
WEFT_CALLBACK(OptimizerwiseAdaptiveLearningRate) {
  Positive(settings, "scale", context);
  return FactoryOf<Schedule>(context.SelectedWeights(settings));
}

WEFT_CALLBACK(StepMinibatch) {
  context.InRange(settings, "step", kAtLeastOne);
  context.InRange(settings, "ramp_time", proto::kNotNegative);
  return ResizeBatches(settings, context, [&settings](int64_t epochs, int64_t size, double rate) {
    const BatchSchedule::Change doubling = {2 * size, 2 * rate, settings.ramp_time()};
    return epochs % settings.step() == 0 ? std::optional(doubling) : std::nullopt;
  });
}

WEFT_CALLBACK(MinibatchSchedule) {
  std::map<int64_t, BatchSchedule::Change> changes;
  for (const auto& step : settings.step()) {
    context.InRange(step, "mbsize", kAtLeastOne);
    context.InRange(step, "ramp_time", proto::kNotNegative);
    changes[step.epoch()] = {step.mbsize(), Finite(step, "lr", context), step.ramp_time()};
  }
  return ResizeBatches(settings, context, [changes](int64_t epochs, int64_t, double) {
    return changes.contains(epochs) ? std::optional(changes.at(epochs)) : std::nullopt;
  });
}

}  // namespace
}  // namespace weft::runtime
