#pragma once

#include <string>

#include "proto/experiment_parts.h"
#include "weft/error.h"
#include "weft/experiment.h"

namespace weft::runtime {

// What the checkpoint callback asks for. Without one, only a stop writes a checkpoint.
struct CheckpointSettings {
  SourcePosition position;
  std::string directory{};  // Empty if the experiment names none.
  std::string restart_directory{};
  int64_t epochs = 0, steps = 0;  // Between checkpoints; 0 for never.
  double seconds = 0;
  int64_t keep = 3;
  bool allows_changes = false;

  bool HasInterval() const { return epochs > 0 || steps > 0 || seconds > 0; }
};

// Throws `Error` for bad settings.
CheckpointSettings ReadCheckpointSettings(const proto::Document& document);

}  // namespace weft::runtime
