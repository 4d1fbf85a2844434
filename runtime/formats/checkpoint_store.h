#pragma once

#include <deque>
#include <optional>
#include <ostream>

#include "runtime/formats/checkpoint_manifest.h"

// Checkpoints on disk. One rank does all of this; each function throws `Error`.
namespace weft::runtime {

// The file that names the latest moment in a trainer's directory. weft does not read it, but users' scripts do.
inline constexpr const char* kLatestMarker = "sgd.last.shared.checkpoint";
std::string LatestMarkerText(const Moment& moment);

struct StoredCheckpoint {
  std::filesystem::path path;
  Manifest manifest;
};

struct CheckpointSearch {
  int64_t most_tournaments = INT64_MAX;  // Checkpoints from after more do not count.
  // If set, the caller verifies the files of a checkpoint in parts, and lists here what it has found wrong.
  std::optional<std::map<std::filesystem::path, std::string>> damaged_parts{};
};

// The latest checkpoint that is whole, given its own directory, the one that holds it, or the one that holds the
// `trainer`'s. Nothing if there is none at all. Warns of damaged ones, and throws if there are no others.
std::optional<StoredCheckpoint> FindCheckpoint(const std::filesystem::path& path, const std::string& trainer,
                                               std::ostream& warnings, const CheckpointSearch& search = {});

// Whether a `CheckpointStore` has written to the directory.
bool HoldsStore(const std::filesystem::path& directory);

// A trainer's directory, which this job alone writes to.
class CheckpointStore {
 public:
  // Makes the directory, and clears away what a killed job left half done.
  CheckpointStore(std::filesystem::path directory, int64_t keep);

  // As `FindCheckpoint`, but it also renames the damaged ones, so that they are neither met again nor overwritten.
  std::optional<StoredCheckpoint> Recover(std::ostream& warnings, const CheckpointSearch& search);

  // An empty directory for the next checkpoint's files.
  std::filesystem::path Begin() const;
  // Atomically turns the files written since `Begin` into a checkpoint. Returns its path.
  std::filesystem::path Commit(Manifest manifest);
  void Abandon() const;
  // Drops the oldest checkpoints among the runs with the latest one's restart_dir. Those of other runs stay.
  void DropOldest();

  // Removes all checkpoints, and the directory if nothing else is in it.
  void Remove() const;

 private:
  std::deque<StoredCheckpoint>& Held();
  void Discard(const std::filesystem::path& checkpoint) const;

  std::filesystem::path directory_;
  int64_t keep_;
  std::optional<FileLock> lock_;
  std::optional<std::deque<StoredCheckpoint>> held_;  // Latest first. The lock keeps it current.
};

}  // namespace weft::runtime
