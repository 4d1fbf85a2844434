#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "proto/experiment_parts.h"
#include "proto/schema/experiment.pb.h"
#include "proto/source_map.h"

namespace weft::proto {

// The version of the experiment format that this release writes, and the newest that it reads.
inline constexpr unsigned kFormatVersion = 1;

// LBANN's procs_per_trainer, which is a flag and was a field up to v0.101.
struct TrainerSize {
  int64_t ranks;  // Below 1 means all ranks.
  SourcePosition position;
};

// Whether a reader of this name finds its data_filename under its data_filedir.
inline bool LooksInFiledir(const std::string& reader) {
  return reader != "numpy" && reader != "numpy_npz" && reader != "imagenet";
}

// What an `Experiment` holds. It is filled in place and never copied, because `sources` knows messages by address.
struct Document {
  Document() = default;
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  lbann_data::LbannPB root;
  SourceMap sources;
  std::vector<std::filesystem::path> files;  // The files that it was read from.
  // A line for each field or flag that was given and has no effect.
  std::vector<std::string> notices;
  std::optional<TrainerSize> trainer_size;
};

}  // namespace weft::proto
