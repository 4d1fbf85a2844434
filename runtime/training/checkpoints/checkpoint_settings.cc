#include "runtime/training/checkpoints/checkpoint_settings.h"

#include "compiler/model/structure/callback_effects.h"
#include "proto/document.h"
#include "proto/ranges.h"

namespace weft::runtime {

CheckpointSettings ReadCheckpointSettings(const proto::Document& document) {
  const proto::SourceMap& sources = document.sources;
  const lbann_data::Callback::CallbackCheckpoint* given = nullptr;
  for (const lbann_data::Callback* callback : compiler::ListCallbacks(document)) {
    if (!callback->has_checkpoint()) continue;
    if (given != nullptr) {
      throw Error(sources.Of(*callback), "there are two checkpoint callbacks")
          .Note(sources.Of(*given), "the other one is here")
          .Hint("one can have checkpoint_epochs, checkpoint_steps and checkpoint_secs together");
    }
    given = &callback->checkpoint();
  }
  if (given == nullptr) return {};
  for (const char* field :
       {"checkpoint_epochs", "checkpoint_steps", "checkpoint_secs", "ckpt_dist_epochs", "ckpt_dist_steps", "keep"})
    proto::InRange(*given, field, proto::kNotNegative, sources);

  // LBANN's per-rank checkpoints map to the one shared checkpoint, at the shorter of the two intervals.
  const auto shorter = [](int64_t a, int64_t b) { return a == 0 || b == 0 ? a + b : std::min(a, b); };
  CheckpointSettings settings = {
      .position = sources.Of(*given, "checkpoint_dir"),
      .directory = given->checkpoint_dir().empty() ? given->per_rank_dir() : given->checkpoint_dir(),
      .restart_directory = given->restart_dir(),
      .epochs = shorter(given->checkpoint_epochs(), given->ckpt_dist_epochs()),
      .steps = shorter(given->checkpoint_steps(), given->ckpt_dist_steps()),
      .seconds = given->checkpoint_secs(),
      .allows_changes = given->allow_changes()};
  if (given->keep() > 0) settings.keep = given->keep();
  if (settings.directory.empty() && settings.HasInterval()) settings.directory.push_back('.');
  return settings;
}

}  // namespace weft::runtime
