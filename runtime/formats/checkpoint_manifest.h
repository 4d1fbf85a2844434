#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/formats/durable_files.h"
#include "weft/error.h"

namespace weft::runtime {

// The newest version of the checkpoint format, which is that of a checkpoint in parts. Any other has version 1.
inline constexpr int kCheckpointVersion = 2;

inline constexpr const char* kManifestFile = "manifest.json";
inline constexpr const char* kExperimentFile = "experiment.prototext";
// Only if tournaments have left the trainer with another model than the experiment's.
inline constexpr const char* kEvolvedFile = "evolved.prototext";
inline constexpr const char* kWeightsFile = "weights.safetensors";
inline constexpr const char* kStateFile = "state.safetensors";
// In place of those two, a checkpoint in parts has a file for each rank, and an index.
inline constexpr const char* kPartsIndexFile = "parts.json";
std::string PartFileOf(int rank);

// Identifies a reader's data by its content, wherever the files lie.
struct DataSignature {
  int64_t samples = 0;
  std::string dims;
  std::map<std::string, FileSum> files{};  // By the field that names each.
  std::vector<double> probes{};            // For a Python reader, two sums for each of a few samples.
  double rounding = 0;                     // The float32 rounding that `probes` may have. Not stored.
};

using DataSignatures = std::map<std::string, DataSignature>;  // By role.

// The point in a run at which a checkpoint was taken, named as in LBANN.
struct Moment {
  std::string hook;
  int64_t epoch = 0, step = 0;
  int64_t batch = 0;  // Within a validation or test.
  int64_t tournaments = 0;

  std::string DirectoryName() const;
  bool operator==(const Moment&) const = default;
};

struct Manifest {
  int64_t serial = 0;  // Higher for each checkpoint that is added to a directory.
  Moment moment;
  int ranks = 1, trainers = 1;
  std::string device;
  std::string restart_dir;  // The restart_dir of the run that wrote it.
  DataSignatures data;
  std::map<std::string, FileSum> files{};

  bool IsInParts() const { return files.contains(kPartsIndexFile); }
};

// A checkpoint that is whole, but that only a later release can read.
class NewerFormat : public Error {
 public:
  explicit NewerFormat(const Error& error) : Error(error) {}
};

// Writes the manifest into a checkpoint's directory, with its own checksum.
void WriteManifest(const std::filesystem::path& directory, const Manifest& manifest);
// These throw `Error` if the checkpoint is damaged.
Manifest ReadManifest(const std::filesystem::path& directory);
// It takes those of the files that are `share`, `share` + `shares`, ... in the order of their names.
void VerifyFiles(const std::filesystem::path& directory, const Manifest& manifest, int share = 0, int shares = 1);

}  // namespace weft::runtime
