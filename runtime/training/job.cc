#include "runtime/training/job.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <utility>

#include "base/dims.h"
#include "base/spelling.h"
#include "proto/document.h"
#include "runtime/comm/cores.h"
#include "runtime/formats/preprocessing_json.h"

namespace weft::runtime {

int TrainerSize(const proto::Document& document, int procs_per_trainer, int ranks) {
  proto::TrainerSize size = {procs_per_trainer, {}};
  if (procs_per_trainer < 1 && document.trainer_size) size = *document.trainer_size;
  if (size.ranks < 1 || size.ranks >= ranks) return ranks;
  if (ranks % size.ranks == 0) return static_cast<int>(size.ranks);
  throw Error(size.position,
              absl::StrCat("procs_per_trainer is ", size.ranks, ", which does not divide ", ranks, " ranks"))
      .Hint("--procs_per_trainer=0 makes all ranks one trainer");
}

Job::Job(const Experiment& experiment, const RunOptions& options, const Streams& streams)
    : experiment_(experiment), options_(options), streams_(streams) {
  FormTrainers();
  trainers_->Agree([&] {
    communicator_->Agree([&] { workload_.emplace(experiment, options, trainer(), TrainerName()); });
    CheckRanksSeeSameData();
    ReplaceEngine(experiment);
    communicator_->Agree([&] { OpenQueues(); });
  });

  notices() << "weft: running on " << engine_->backend().Description() << ", "
            << (trainers_->count() == 1 ? "" : absl::StrCat(trainers_->count(), " trainers of "))
            << Counted(communicator_->size(), "rank")
            << (engine_->mesh().IsNamed() ? " as " + engine_->mesh().ToString() : "") << "\n";
  for (const std::string& notice : DocumentOf(experiment).notices) notices() << notice << "\n";
  for (const std::string& notice : workload_->data().notices) notices() << notice << "\n";
  for (const std::string& warning : engine_->summary().warnings) notices() << warning << "\n";
  const compiler::ModelSummary& summary = engine_->summary();
  const int64_t batch_size = workload_->BatchingOf(workload_->FirstMode())->batch_size;
  const auto is_shared = [](const compiler::WeightsInfo& weights) { return weights.layout_in_use.IsSharded(); };
  const int64_t idle = communicator_->size() - batch_size * summary.ranks_per_sample;
  if (idle > 0 && std::ranges::none_of(summary.weights, is_shared)) {
    notices() << "warning: a mini-batch of " << batch_size << " leaves " << idle << " of " << communicator_->size()
              << " ranks idle\n";
  }
}

void Job::FormTrainers() {
  const auto world = std::make_shared<const Communicator>(options_.comm);
  int size = 0;
  world->Agree([&] { size = TrainerSize(document(), options_.procs_per_trainer, world->size()); });
  const std::vector<std::string> sizes = world->AllGather(absl::StrCat(size));
  if (std::ranges::count(sizes, sizes[0]) != world->size())
    throw SharedError(Error({}, "the ranks disagree on procs_per_trainer: " + absl::StrJoin(sizes, ", ")));
  communicator_ = trainers_.emplace(world, size).own();
  if (trainers_->count() == 1) return;
  // Divide the cores among the ranks of all trainers, not only this one's.
  options_.threads = options_.threads.value_or(DefaultThreadCount(*world));
  if (options_.global_statistics) global_statistics.emplace(*trainers_);
  // LBANN's users' scripts look for this line.
  if (trainer() == 0) log() << "Trainers              : " << trainers_->count() << "\n" << std::flush;
}

void Job::ReplaceEngine(const Experiment& experiment) {
  const BatchShare before = engine_ ? engine_->share() : BatchShare();
  engine_.emplace(experiment, workload_->dims(), options_, communicator_, /*follows_callbacks=*/true, trainer(),
                  streams_.warnings);
  if (const compiler::Preprocessing& steps = workload_->data().preprocessing; steps.of_responses) {
    const ir::Dims dims(steps.dims.responses->begin(), steps.dims.responses->end());
    engine_->backend().Write(compiler::variable::ResponseScales(dims, engine_->summary().dtype),
                             steps.ResponseScales());
  }
  if (queues_.empty() || engine_->share().IsLike(before)) return;
  const auto old = std::exchange(queues_, {});
  communicator_->Agree([&] { OpenQueues(); });
  for (const auto& [mode, queue] : old) queues_.at(mode).TakeOverFrom(queue);
}

bool Job::Follow(const std::string& preprocessing) {
  bool differs = false;
  const DataDims before = workload_->dims();
  communicator_->Agree([&] {
    const compiler::Preprocessing& own = workload_->data().preprocessing;
    const std::optional<compiler::Preprocessing> trained = ParsePreprocessing(preprocessing);
    // A table's new categories and gaps would only widen its samples.
    const bool has_same_columns =
        trained && !trained->columns.empty() && !own.features.empty() && trained->features == own.features &&
        trained->dims.samples->size() == own.dims.samples->size() &&
        std::equal(own.dims.samples->begin(), own.dims.samples->end() - 1, trained->dims.samples->begin());
    const auto is_alike = [&](const auto& field) {
      return trained->dims.*field.second == own.dims.*field.second ||
             (field.second == &DataDims::samples && has_same_columns);
    };
    // Different dims mean a different model, a change that the user has allowed, so keep the new preprocessing.
    differs = trained && ToJson(*trained) != ToJson(own) && std::ranges::all_of(kDataFields, is_alike);
    if (!differs) return;
    queues_.clear();
    workload_.emplace(experiment_, options_, trainer(), TrainerName(), trained);
  });
  if (!differs) return false;
  if (workload_->dims().samples != before.samples) ReplaceEngine(experiment_);
  communicator_->Agree([&] { OpenQueues(); });
  return true;
}

std::string Job::TrainerName() const {
  const std::string& name = document().root.trainer().name();
  if (name.empty()) return absl::StrCat("trainer", trainer());
  return trainers_->count() == 1 ? name : absl::StrCat(name, trainer());
}

void Job::ReportReaderWarning() {
  if (has_reported_reader_) return;
  for (const std::string& warning : communicator_->AllGather(workload_->data().warning->text())) {
    if (!warning.empty() && !std::exchange(has_reported_reader_, true)) warnings() << warning << "\n";
  }
}

void Job::SetBatchSize(int64_t size) {
  workload_->set_batch_size(size);
  OpenQueues();
}

void Job::OpenQueues() {
  queues_.clear();
  for (const Mode mode : kAllModes) {
    const std::optional<Split>& split = workload_->data()[mode];
    if (!split) continue;
    const int readers = split->dataset->facts.is_slow ? ReaderSettingsOf(experiment_, options_).workers
                                                      : engine_->backend().FeedingThreads();
    queues_.try_emplace(mode, *split, *workload_->BatchingOf(mode), engine_->share(), engine_->backend(), readers);
  }
}

// Ranks with different data would disagree on the number of steps, and deadlock.
void Job::CheckRanksSeeSameData() const {
  std::vector<int64_t> counts;
  counts.reserve(kAllModes.size());
  for (const Mode mode : kAllModes)
    counts.push_back(workload_->data()[mode] ? workload_->BatchingOf(mode)->samples : 0);
  const std::vector<std::string> views = communicator_->AllGather(
      absl::StrCat(absl::StrJoin(counts, "/"), " samples of dims [",
                   absl::StrJoin(workload_->dims().samples.value_or(std::vector<int64_t>()), ","), "]"));
  for (size_t rank = 1; rank < views.size(); ++rank) {
    if (views[rank] == views[0]) continue;
    throw SharedError(
        Error(workload_->data().First()->position,
              absl::StrCat("the ranks see different data for training/validation/test/tournament: rank 0 has ",
                           views[0], ", but rank ", rank, " has ", views[rank]))
            .Hint("give every node the same files"));
  }
}

}  // namespace weft::runtime
