#pragma once

#include <future>

#include "runtime/engine/engine.h"
#include "runtime/formats/checkpoint_parts.h"

// An engine's state in a checkpoint of which each rank writes and reads its own part.
namespace weft::runtime {

// Collective. Whether the engine shards weights, and all its ranks see the first rank's `directory`.
bool CanWriteInParts(const Engine& engine, const std::filesystem::path& directory);

// Copies this rank's part to the host at once, and writes it on a thread of its own.
class PartsWriter {
 public:
  // Collective. All ranks give the same `directory`.
  PartsWriter(Engine& engine, absl::FunctionRef<void(const StateVisitor&)> host, const std::string& preprocessing,
              const std::filesystem::path& directory);

  bool IsDone() const { return written_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }
  // Collective; throws on all ranks or on none. Waits until every part is on the disk, and returns all files.
  std::map<std::string, FileSum> Finish(const Communicator& ranks);

 private:
  std::future<std::array<FileSum, 2>> written_;  // Of the part, and on the first rank of the index.
};

// As `RestoreTensors`. It does not communicate.
std::vector<std::string> RestoreParts(Engine& engine, CheckpointParts& parts);

}  // namespace weft::runtime
