#include "runtime/formats/checkpoint_store.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "base/spelling.h"

namespace weft::runtime {
namespace {

namespace fs = std::filesystem;

// None of these is ever taken for a checkpoint.
constexpr const char* kIncoming = ".incoming";
constexpr const char* kOutgoing = ".outgoing";
constexpr const char* kNextMarker = ".marker";
constexpr const char* kLock = ".lock";

// dump_weights may share the directory, with hooks of its own.
bool NamesCheckpoint(const std::string& name) {
  return name.starts_with("sgd.shared.") && !name.starts_with("sgd.shared.training_begin.") &&
         !name.starts_with("sgd.shared.epoch_end.");
}

void Require(const std::error_code& failure, const char* verb, const fs::path& path) {
  if (failure) throw Error({}, absl::StrCat("cannot ", verb, " ", Quoted(path), ": ", failure.message()));
}

void Rename(const fs::path& from, const fs::path& to) {
  std::error_code failure;
  fs::rename(from, to, failure);
  Require(failure, "rename", from);
}

struct Survey {
  std::vector<StoredCheckpoint> readable;  // The latest first. Only their manifests have been checked.
  std::map<fs::path, std::string> damaged;

  // Runs `check`, and notes the damage that it finds.
  bool Passes(const fs::path& checkpoint, const auto& check) {
    try {
      check();
      return true;
    } catch (const NewerFormat&) {
      throw;
    } catch (const Error& error) {
      damaged[checkpoint] = error.message();
      return false;
    }
  }

  void Add(const fs::path& checkpoint) {
    Passes(checkpoint, [&] { readable.push_back({checkpoint, ReadManifest(checkpoint)}); });
  }

  std::optional<StoredCheckpoint> LatestWhole(std::ostream& warnings, const CheckpointSearch& search) {
    const auto whole = std::ranges::find_if(readable, [&](const StoredCheckpoint& stored) {
      const auto verify = [&] {
        if (!search.damaged_parts || !stored.manifest.IsInParts()) return VerifyFiles(stored.path, stored.manifest);
        if (search.damaged_parts->contains(stored.path)) throw Error({}, search.damaged_parts->at(stored.path));
      };
      return stored.manifest.moment.tournaments <= search.most_tournaments && Passes(stored.path, verify);
    });
    const auto describe = [](const auto& damage) {
      return absl::StrCat("the checkpoint ", Quoted(damage.first), " is damaged: ", damage.second);
    };
    if (whole != readable.end()) {
      for (const auto& damage : damaged) warnings << "warning: " << describe(damage) << "\n";
      return *whole;
    }
    if (damaged.empty()) return std::nullopt;
    Error error({}, "no checkpoint can be read");
    for (const auto& damage : damaged) error = std::move(error).Note({}, describe(damage));
    throw std::move(error).Hint(
        "to start afresh, move them away. LBANN's own checkpoints cannot be read, but what its save_model wrote can");
  }
};

Survey SurveyOf(const fs::path& directory) {
  Survey survey;
  if (!Exists(directory)) return survey;
  std::error_code failure;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, failure)) {
    if (NamesCheckpoint(entry.path().filename())) survey.Add(entry.path());
  }
  Require(failure, "read", directory);
  std::ranges::sort(survey.readable, std::greater(), [](const auto& stored) { return stored.manifest.serial; });
  return survey;
}

}  // namespace

std::string LatestMarkerText(const Moment& moment) {
  return absl::StrCat("hook=", moment.hook, " epoch=", moment.epoch, " step=", moment.step, "\n");
}

std::optional<StoredCheckpoint> FindCheckpoint(const fs::path& path, const std::string& trainer, std::ostream& warnings,
                                               const CheckpointSearch& search) {
  if (!Exists(path / kManifestFile))
    return SurveyOf(Exists(path / trainer) ? path / trainer : path).LatestWhole(warnings, search);
  Survey survey;
  survey.Add(path);
  return survey.LatestWhole(warnings, search);
}

bool HoldsStore(const fs::path& directory) {
  std::error_code ignored;
  return fs::exists(directory / kLock, ignored);
}

CheckpointStore::CheckpointStore(fs::path directory, int64_t keep) : directory_(std::move(directory)), keep_(keep) {
  std::error_code failure;
  fs::path existing = fs::absolute(directory_, failure);
  std::vector<fs::path> parents;  // Of the directories that are new.
  while (!fs::exists(existing, failure) && existing.has_relative_path())
    parents.push_back(existing = existing.parent_path());
  fs::create_directories(directory_, failure);
  Require(failure, "write into", directory_);
  for (const fs::path& parent : parents) SyncDirectory(parent);
  lock_.emplace(directory_ / kLock);
  Abandon();
}

std::optional<StoredCheckpoint> CheckpointStore::Recover(std::ostream& warnings, const CheckpointSearch& search) {
  held_.reset();
  Survey survey = SurveyOf(directory_);
  std::optional<StoredCheckpoint> latest = survey.LatestWhole(warnings, search);
  for (const auto& [path, damage] : survey.damaged) {
    fs::path aside = path;
    while (Exists(aside)) aside.replace_filename("damaged." + aside.filename().string());
    Rename(path, aside);
  }
  return latest;
}

fs::path CheckpointStore::Begin() const {
  std::error_code failure;
  fs::create_directory(directory_ / kIncoming, failure);
  Require(failure, "write into", directory_);
  return directory_ / kIncoming;
}

std::deque<StoredCheckpoint>& CheckpointStore::Held() {
  if (held_) return *held_;
  const std::vector<StoredCheckpoint> found = SurveyOf(directory_).readable;
  return held_.emplace(found.begin(), found.end());
}

fs::path CheckpointStore::Commit(Manifest manifest) {
  std::deque<StoredCheckpoint>& earlier = Held();
  manifest.serial = earlier.empty() ? 1 : earlier[0].manifest.serial + 1;
  WriteManifest(directory_ / kIncoming, manifest);
  SyncDirectory(directory_ / kIncoming);
  WriteNewFile(directory_ / kNextMarker, LatestMarkerText(manifest.moment));

  fs::path path = directory_ / manifest.moment.DirectoryName();
  // A run that restarted from an earlier checkpoint reaches the same moments again, so make the name unique.
  if (Exists(path)) path += absl::StrCat(".", manifest.serial);
  Rename(directory_ / kIncoming, path);
  earlier.push_front({path, std::move(manifest)});
  Rename(directory_ / kNextMarker, directory_ / kLatestMarker);
  SyncDirectory(directory_);
  return path;
}

void CheckpointStore::Abandon() const {
  std::error_code ignored;
  for (const char* name : {kIncoming, kOutgoing, kNextMarker}) fs::remove_all(directory_ / name, ignored);
}

void CheckpointStore::DropOldest() {
  std::deque<StoredCheckpoint>& all = Held();
  if (std::ssize(all) <= keep_) return;
  const std::string origin = all[0].manifest.restart_dir;
  int64_t count = 0;
  std::erase_if(all, [&](const StoredCheckpoint& stored) {
    if (stored.manifest.restart_dir != origin || ++count <= keep_) return false;
    if (Exists(stored.path)) Discard(stored.path);  // The user may have moved it away.
    return true;
  });
}

void CheckpointStore::Remove() const {
  for (const StoredCheckpoint& stored : SurveyOf(directory_).readable) Discard(stored.path);
  std::error_code ignored;
  for (const fs::path& path : {directory_ / kLatestMarker, directory_ / kLock, directory_}) fs::remove(path, ignored);
}

// Renames before removing, so that a kill cannot leave a partly deleted checkpoint.
void CheckpointStore::Discard(const fs::path& checkpoint) const {
  Rename(checkpoint, directory_ / kOutgoing);
  std::error_code failure;
  fs::remove_all(directory_ / kOutgoing, failure);
  Require(failure, "remove", directory_ / kOutgoing);
}

}  // namespace weft::runtime
