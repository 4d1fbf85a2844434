#include "runtime/training/checkpoints/state_in_parts.h"

#include <absl/strings/str_cat.h>

#include <random>

#include "base/block.h"
#include "compiler/ir/tiling.h"
#include "runtime/engine/device_state.h"
#include "runtime/engine/shards.h"
#include "runtime/engine/weights_layout.h"

namespace weft::runtime {
namespace {

constexpr const char* kWaitForParts = "the allgather that follows the ranks' work on their parts of a checkpoint";

// What one rank writes, and where all ranks' blocks lie.
struct Snapshot {
  Engine& engine;
  PartsIndex index{};
  std::vector<TensorSource> own{};

  // Of several ranks with the same block, the first writes it.
  void Add(const std::string& name, const Variable& variable, bool is_transposed,
           std::function<std::vector<double>()> values) {
    const compiler::Mesh& mesh = engine.mesh();
    const compiler::Tiling tiling(mesh, variable.type.dims, variable.layout);
    if (tiling.IsFirstCopy(mesh.rank))
      own.push_back({name, StoredType(engine, {variable.type.dtype, SizesOf(tiling.own())}), std::move(values)});
    if (mesh.rank != 0) return;
    PartsIndex::Tiling blocks = {{tiling.dims().begin(), tiling.dims().end()}, {}};
    for (const int rank : tiling.Holders())
      blocks.parts.push_back({rank, tiling.BlockOf(rank).start, tiling.BlockOf(rank).size});
    index.Add(name, {variable.type.dims.begin(), variable.type.dims.end()}, is_transposed, std::move(blocks));
  }

  void Add(const Variable& variable, bool is_transposed = false) {
    Add(variable.name, variable, is_transposed,
        [this, variable] { return engine.backend().Read(PartOf(variable, engine.mesh())); });
  }
};

}  // namespace

// A node's own disk may hold a folder of the same name, so the ranks look for a file that is new.
bool CanWriteInParts(const Engine& engine, const std::filesystem::path& directory) {
  const Communicator& ranks = engine.communicator();
  const auto is_sharded = [](const compiler::WeightsInfo& weights) { return weights.layout.IsSharded(); };
  if (ranks.size() == 1 || std::ranges::none_of(engine.weights(), is_sharded)) return false;
  const auto leave_token = [&] {
    const std::string name = absl::StrCat("token-", std::random_device()());
    return WriteNewFile(directory / name, ""), name;
  };
  const std::filesystem::path token = directory / ranks.FromFirstRank(leave_token, kWaitForParts);
  std::error_code ignored;
  const bool is_hidden = ranks.Any(!std::filesystem::exists(token, ignored), kWaitForParts);
  if (ranks.rank() == 0) std::filesystem::remove(token, ignored);
  return !is_hidden;
}

PartsWriter::PartsWriter(Engine& engine, absl::FunctionRef<void(const StateVisitor&)> host,
                         const std::string& preprocessing, const std::filesystem::path& directory) {
  Snapshot snapshot = {engine};
  snapshot.index.preprocessing = preprocessing;
  for (TensorSource& tensor : HostTensors(host))
    snapshot.Add(tensor.name, {"", tensor.type}, false, std::move(tensor.values));
  for (const compiler::WeightsInfo& weights : engine.weights()) snapshot.Add(weights.variable(), IsTransposed(weights));
  for (const auto& [name, variable] : engine.carried()) snapshot.Add(variable);
  std::vector<std::string> pieces;
  WriteSafetensors(std::move(snapshot.own), [&](std::string_view piece) { pieces.emplace_back(piece); });
  auto write = [pieces = std::move(pieces), index = std::move(snapshot.index), directory,
                rank = engine.mesh().rank]() mutable {
    NewFile file(directory / PartFileOf(rank));
    for (std::string& piece : pieces) file.Write(std::exchange(piece, {}));
    return std::array{file.Finish(), rank == 0 ? WriteNewFile(directory / kPartsIndexFile, index.ToText()) : FileSum()};
  };
  written_ = std::async(std::launch::async, std::move(write));
}

std::map<std::string, FileSum> PartsWriter::Finish(const Communicator& ranks) {
  std::array<FileSum, 2> own;
  ranks.Agree([&] { own = written_.get(); }, kWaitForParts);
  std::vector<double> sums(2 * static_cast<size_t>(ranks.size()));
  const auto place_of = [](int rank) { return 2 * static_cast<size_t>(rank); };
  sums[place_of(ranks.rank())] = static_cast<double>(own[0].bytes);
  sums[place_of(ranks.rank()) + 1] = own[0].crc32;
  ranks.Sum(sums, kWaitForParts);
  std::map<std::string, FileSum> files = {{kPartsIndexFile, own[1]}};
  for (int rank = 0; rank < ranks.size(); ++rank)
    files[PartFileOf(rank)] = {static_cast<int64_t>(sums[place_of(rank)]),
                               static_cast<uint32_t>(sums[place_of(rank) + 1])};
  return files;
}

std::vector<std::string> RestoreParts(Engine& engine, CheckpointParts& parts) {
  const auto own_block = [&](const std::string& name, const Variable& variable) -> std::optional<std::vector<double>> {
    const PartsIndex::Entry* entry = parts.Find(name);
    if (entry == nullptr || !std::ranges::equal(entry->dims, variable.type.dims)) return std::nullopt;
    return parts.ReadBlock(name, OwnBlock(variable, engine.mesh()));
  };
  std::vector<std::string> left;
  for (const compiler::WeightsInfo& weights : engine.weights()) {
    const std::optional<std::vector<double>> values =
        own_block(compiler::variable::Weights(weights.name), weights.variable());
    values ? engine.WriteOwnWeights(weights, *values) : left.push_back(weights.name);
  }
  for (const auto& [name, variable] : engine.carried()) {
    if (const auto values = own_block(name, variable)) engine.backend().Write(PartOf(variable, engine.mesh()), *values);
  }
  return left;
}

}  // namespace weft::runtime
