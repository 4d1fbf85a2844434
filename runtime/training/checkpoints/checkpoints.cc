#include "runtime/training/checkpoints/checkpoints.h"

#include <absl/strings/str_cat.h>

#include "base/file_names.h"
#include "base/files.h"
#include "base/spelling.h"
#include "proto/document.h"
#include "runtime/engine/device_state.h"
#include "runtime/formats/preprocessing_json.h"
#include "runtime/training/checkpoints/changes.h"
#include "runtime/training/checkpoints/shared_files.h"
#include "runtime/training/destinations.h"
#include "runtime/training/tournaments/heredity.h"

namespace weft::runtime {
namespace {

// Used if the experiment names no directory. Each experiment gets a subfolder named by its fingerprint.
constexpr const char* kStoppedRuns = "weft-stopped";
constexpr const char* kWaitForDisk = "the allgather that follows the first rank's work on a checkpoint";

}  // namespace

Checkpoints::Checkpoints(Job& job, bool can_be_stopped) : job_(job), ranks_(job.engine().communicator()) {
  job.trainers().world().Agree([&] { settings_ = ReadCheckpointSettings(job.document()); });
  FindWithAllTrainers(can_be_stopped);
  job.trainers().Agree([&] {
    FollowPreprocessing();
    ranks_.OnFirstRank(
        [&] {
          if (start_) CheckUnchanged();
        },
        kWaitForDisk);
  });
  resumes_ = ranks_.Any(start_.has_value(), kWaitForDisk);
}

// A kill can leave some trainers one checkpoint ahead. Checkpoints match if they follow the same tournament.
void Checkpoints::FindWithAllTrainers(bool can_be_stopped) {
  const Trainers& trainers = job_.trainers();
  CheckpointSearch search = {.damaged_parts = std::map<std::filesystem::path, std::string>()};
  for (int64_t& most = search.most_tournaments;;) {
    trainers.Agree([&] {
      const bool had_several = start_ && start_->manifest.serial > 1;
      FindWhole(can_be_stopped, search);
      ranks_.OnFirstRank(
          [&] {
            if (start_ && start_->manifest.trainers != trainers.count()) {
              throw Error(
                  settings_.position,
                  absl::StrCat("the checkpoint ", Quoted(start_->path), " is of a job with ",
                               Counted(start_->manifest.trainers, "trainer"), ", but this one has ", trainers.count()));
            }
            if (had_several && !start_) {
              throw Error(
                  settings_.position,
                  absl::StrCat(
                      "the trainers have no checkpoints from the same time: another one's latest is from after ",
                      Counted(most, "tournament"), ", and all in ", Quoted(Directory()), " are later"));
            }
          },
          kWaitForDisk);
    });
    std::vector<double> held =
        trainers.Gather(start_ ? static_cast<double>(start_->manifest.moment.tournaments) : 0, kWaitForDisk);
    ranks_.Broadcast(std::as_writable_bytes(std::span(held)), 0, kWaitForDisk);
    if (std::ranges::min(held) == std::ranges::max(held)) return;
    most = static_cast<int64_t>(std::ranges::min(held));
  }
}

// The ranks share the verification of a checkpoint in parts. If it fails, the search goes on to an earlier one.
void Checkpoints::FindWhole(bool can_be_stopped, CheckpointSearch& search) {
  const auto find = [&]() -> std::string {
    try {
      Find(can_be_stopped, search);
    } catch (const Error& error) {
      throw error.position().file.empty() ? Retold(error, settings_.position) : error;
    }
    return start_ && start_->manifest.IsInParts() ? std::filesystem::absolute(start_->path) : "";
  };
  while (!(start_in_parts_ = ranks_.FromFirstRank(find, kWaitForDisk)).empty()) {
    Manifest manifest;
    ranks_.Agree([&] {
      if (Exists(start_in_parts_)) return void(manifest = ReadManifest(start_in_parts_));
      throw Error(settings_.position,
                  absl::StrCat("the checkpoint ", Quoted(start_in_parts_), " is out of a rank's reach"))
          .Hint("each rank reads its own part, so put it on a file system that all nodes share");
    });
    try {
      return ranks_.Agree([&] { VerifyFiles(start_in_parts_, manifest, ranks_.rank(), ranks_.size()); }, kWaitForDisk);
    } catch (const SharedError& damage) {
      if (start_) (*search.damaged_parts)[start_->path] = damage.message();
    }
  }
}

std::filesystem::path Checkpoints::Directory() const {
  const std::filesystem::path all = settings_.directory.empty()
                                        ? std::filesystem::path(kStoppedRuns) / Fingerprint(job_.document())
                                        : std::filesystem::path(settings_.directory);
  return all / InFileName(job_.TrainerName());
}

CheckpointStore& Checkpoints::Store() { return store_ ? *store_ : store_.emplace(Directory(), settings_.keep); }

const DataSignatures& Checkpoints::Signatures() {
  if (!signatures_) signatures_ = SignData(job_.document(), job_.workload().data());
  return *signatures_;
}

void Checkpoints::Find(bool can_be_stopped, const CheckpointSearch& search) {
  start_.reset();
  latest_.reset();
  if (can_be_stopped && job_.workload().Trains()) {
    try {
      CheckFolder({Directory(), settings_.position});
    } catch (const Error& error) {
      throw Error(error).Hint("a run that is told to stop saves itself there; checkpoint_dir names another place");
    }
  }
  std::error_code ignored;
  const bool may_exist =
      !settings_.directory.empty() || (can_be_stopped && std::filesystem::exists(kStoppedRuns, ignored));
  if (settings_.HasInterval() || (may_exist && std::filesystem::exists(Directory(), ignored))) {
    Signatures();  // Compute them now, before the data files can change.
    start_ = Store().Recover(job_.warnings(), search);
  }
  // A rerun of a job that began from restart_dir continues from its own checkpoints, not from restart_dir.
  const std::string& restart = settings_.restart_directory;
  const bool is_same_directory = std::filesystem::equivalent(restart, settings_.directory, ignored);
  origin_ = start_ ? start_->manifest.restart_dir : "";
  if (restart.empty() || is_same_directory || restart == origin_ ||
      std::filesystem::equivalent(restart, origin_, ignored)) {
    if (start_) latest_ = start_->manifest.moment;
    if (!start_ && may_exist) MentionOthers();
    return;
  }
  if (auto found = FindCheckpoint(restart, InFileName(job_.TrainerName()), job_.warnings(), search)) {
    if (start_)
      job_.warnings() << "warning: restart_dir is new, so the run does not continue from " << Quoted(start_->path)
                      << ", which stays\n";
    start_ = std::move(found);
    origin_ = restart;
  } else if (start_) {
    job_.warnings() << "warning: there is no checkpoint in the restart_dir " << Quoted(restart) << "\n";
  } else {
    throw Error(settings_.position, "there is no checkpoint in the restart_dir " + Quoted(restart))
        .Hint("to start afresh, leave it out; a run continues from its checkpoint_dir without it");
  }
}

// Points out other checkpoints nearby, in case the user meant to continue from one of them.
void Checkpoints::MentionOthers() const {
  if (job_.trainers().count() > 1) return;
  const std::filesystem::path own = settings_.directory.empty() ? Directory().parent_path() : Directory();
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(own.parent_path(), ignored)) {
    if (entry.path() == own || (!settings_.directory.empty() && !HoldsStore(entry.path()))) continue;
    job_.warnings() << "notice: this run starts afresh; " << Quoted(entry.path()) << " is of another "
                    << (settings_.directory.empty() ? "experiment" : "trainer") << "\n";
    return;
  }
}

// Keep the statistics and classes that the checkpoint's weights were trained with, even if the data has grown.
void Checkpoints::FollowPreprocessing() {
  const auto read = [&]() -> std::string {
    if (!start_in_parts_.empty()) return CheckpointParts(start_in_parts_).preprocessing();
    return start_ ? SafetensorsFile(start_->path / kWeightsFile).preprocessing() : "";
  };
  if (job_.Follow(ranks_.FromFirstRank(read, kWaitForDisk))) signatures_.reset();
}

void Checkpoints::CheckUnchanged() {
  constexpr size_t kMostShown = 10;
  const proto::Document& document = job_.document();
  std::vector<Change> changes = ChangedSettings(DocumentOf(Experiment::Load(start_->path / kExperimentFile)), document);
  std::ranges::move(ChangedData(start_->manifest.data, Signatures(), document), std::back_inserter(changes));
  if (changes.empty()) return;
  latest_.reset();

  const std::string since = "since the checkpoint " + Quoted(start_->path);
  const size_t count = changes.size();
  changes.resize(std::min(count, kMostShown));
  if (count > kMostShown) changes.push_back({{}, absl::StrCat("and there are ", count - kMostShown, " more changes")});
  if (settings_.allows_changes) {
    if (start_->manifest.files.contains(kEvolvedFile))
      job_.warnings()
          << "warning: tournaments have given trainer " << job_.trainer()
          << " its layers, weights, objective, metrics and optimizers, so changes to those have no effect\n";
    for (const auto& [position, description] : changes)
      job_.warnings() << position.ToString() << (position.file.empty() ? "" : ": ") << "warning: " << since << ", "
                      << description << "\n";
    return;
  }
  Error refusal(changes[0].position, absl::StrCat("the experiment has changed ", since, ": ", changes[0].description));
  for (size_t i = 1; i < changes.size(); ++i)
    refusal = std::move(refusal).Note(changes[i].position, changes[i].description);
  throw std::move(refusal).Hint(
      "to continue from it all the same, pass --allow_changes or set the callback's allow_changes; "
      "to start afresh, move it away or use another checkpoint_dir");
}

bool Checkpoints::IsOverdue() const {
  return settings_.seconds > 0 &&
         std::chrono::duration<double>(std::chrono::steady_clock::now() - last_saved_).count() >= settings_.seconds;
}

std::optional<Experiment> Checkpoints::Evolved() {
  const auto read = [&] {
    return start_ && start_->manifest.files.contains(kEvolvedFile) ? ReadFile(start_->path / kEvolvedFile) : "";
  };
  const std::string text = ranks_.FromFirstRank(read, kWaitForDisk);
  if (text.empty()) return std::nullopt;
  return WithModelOf(job_.experiment(), Experiment::FromText(text, kEvolvedFile), Rates::kCount);
}

void Checkpoints::Restore(HostState host) {
  const std::filesystem::path path = start_ ? start_->path : "";
  std::vector<std::string> left;
  if (start_in_parts_.empty()) {
    SharedTensors weights(ranks_, path / kWeightsFile), state(ranks_, path / kStateFile);
    left = RestoreTensors(
        job_.engine(), [&](const std::string& name) { return weights.Read(name); },
        [&](const std::string& name) { return state.Read(name); });
    host(RestoringVisitor([&](const std::string& name) { return state.Read(name); }));
  } else {
    std::optional<CheckpointParts> parts;
    ranks_.Agree([&] { left = RestoreParts(job_.engine(), parts.emplace(start_in_parts_)); }, kWaitForDisk);
    host(RestoringVisitor([&](const std::string& name) { return parts->Read(name); }));
  }
  last_saved_ = std::chrono::steady_clock::now();
  if (!start_) return;
  for (const std::string& name : left)
    job_.warnings() << "warning: weights " << Quoted(name)
                    << " start afresh: the checkpoint has none of this name and shape\n";
  job_.warnings() << "weft: continuing from the checkpoint " << Quoted(path) << "\n";
}

void Checkpoints::Save(const Moment& moment, HostState host, bool goes_on) {
  Complete();
  const bool writes = CanSave() && !ranks_.Any(latest_ == moment, kWaitForDisk);
  WithNewCheckpoint([&] {
    if (writes) Write(moment, host);
    if (unfinished_ && goes_on && job_.trainers().count() == 1) return false;
    if (unfinished_) CommitParts();
    return writes;
  });
  last_saved_ = std::chrono::steady_clock::now();
}

void Checkpoints::CompleteIfWritten() {
  if (unfinished_ && !ranks_.Any(!unfinished_->parts.IsDone(), kWaitForDisk)) Complete();
}

void Checkpoints::Complete() {
  if (unfinished_) WithNewCheckpoint([&] { return CommitParts(), true; });
}

void Checkpoints::WithNewCheckpoint(absl::FunctionRef<bool()> completed) {
  const Trainers& trainers = job_.trainers();
  bool has_completed = false;
  trainers.Agree([&] {
    try {
      has_completed = completed();
    } catch (const SharedError& error) {
      if (store_) store_->Abandon();
      throw SharedError(
          Retold(error, settings_.position, "no checkpoint was written: ")
              .Hint("the earlier checkpoints are intact, and the same command continues from the last one"));
    }
  });
  // Drop old checkpoints only after every trainer has written its new one.
  trainers.world().Agree(
      [&] {
        if (has_completed && store_) store_->DropOldest();
      },
      kWaitForDisk);
}

void Checkpoints::Write(const Moment& moment, HostState host) {
  Engine& engine = job_.engine();
  Manifest manifest = {.moment = moment,
                       .ranks = ranks_.size(),
                       .trainers = job_.trainers().count(),
                       .device = engine.backend().Description(),
                       .restart_dir = origin_,
                       .data = {}};
  const auto begin = [&]() -> std::string {
    manifest.data = Signatures();
    const std::filesystem::path path = Store().Begin();
    manifest.files[kExperimentFile] = WriteNewFile(path / kExperimentFile, job_.experiment().ToText());
    if (job_.HasEvolved())
      manifest.files[kEvolvedFile] = WriteNewFile(path / kEvolvedFile, engine.experiment().ToText());
    return path;
  };
  const std::filesystem::path path = ranks_.FromFirstRank(begin, kWaitForDisk);
  const std::string preprocessing = ToJson(job_.workload().data().preprocessing);
  if (CanWriteInParts(engine, path)) {
    unfinished_.emplace(std::move(manifest), PartsWriter(engine, host, preprocessing, path));
    return;
  }
  std::vector<TensorSource> state = StateTensors(engine, host);
  manifest.files[kWeightsFile] = WriteTensors(ranks_, path / kWeightsFile, WeightsTensors(engine), preprocessing);
  manifest.files[kStateFile] = WriteTensors(ranks_, path / kStateFile, std::move(state));
  Commit(std::move(manifest));
}

void Checkpoints::CommitParts() {
  Unfinished unfinished = *std::exchange(unfinished_, {});
  unfinished.manifest.files.merge(unfinished.parts.Finish(ranks_));
  Commit(std::move(unfinished.manifest));
}

void Checkpoints::Commit(Manifest manifest) {
  std::filesystem::path path;
  ranks_.OnFirstRank(
      [&] {
        const Moment moment = manifest.moment;
        path = Store().Commit(std::move(manifest));
        latest_ = moment;
      },
      kWaitForDisk);
  job_.warnings() << "weft: wrote the checkpoint " << Quoted(path) << "\n" << std::flush;
}

void Checkpoints::CleanUp() {
  if (!settings_.directory.empty()) return;
  ranks_.OnFirstRank(
      [&] {
        if (!store_) return;
        store_->Remove();
        std::error_code if_not_empty;
        for (std::filesystem::path path = Directory().parent_path(); !path.empty(); path = path.parent_path())
          std::filesystem::remove(path, if_not_empty);
      },
      kWaitForDisk);
}

}  // namespace weft::runtime
