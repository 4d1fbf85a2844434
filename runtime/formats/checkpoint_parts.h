#pragma once

#include "runtime/formats/checkpoint_manifest.h"
#include "runtime/formats/safetensors.h"

// The tensors of a checkpoint to which each rank has written a file of its own, with its block of each tensor.
namespace weft::runtime {

// Where the blocks of each tensor lie. The members' names are the stored format.
struct PartsIndex {
  struct Part {
    int rank = 0;
    std::vector<int64_t> start, size;
    bool operator==(const Part&) const = default;
  };
  // Blocks that make up a tensor, which they see as an array of the dims `whole`.
  struct Tiling {
    std::vector<int64_t> whole;
    std::vector<Part> parts;
    bool operator==(const Tiling&) const = default;
  };
  struct Entry {
    std::vector<int64_t> dims;
    bool is_transposed = false;  // A matrix that users know as its transpose.
    size_t tiling = 0;
  };

  std::vector<Tiling> tilings;
  std::map<std::string, Entry> tensors;
  std::string preprocessing;

  void Add(const std::string& name, std::vector<int64_t> dims, bool is_transposed, Tiling tiling);
  std::string ToText() const;
};

inline constexpr std::string_view kWeightsInParts = "weights/";

// Each function throws `Error`.
class CheckpointParts {
 public:
  explicit CheckpointParts(std::filesystem::path directory);

  const std::string& preprocessing() const { return index_.preprocessing; }
  // Null if there is no such tensor.
  const PartsIndex::Entry* Find(const std::string& name) const;
  // It opens only the files that hold some of the block.
  std::vector<double> ReadBlock(const std::string& name, const Block& wanted);
  std::optional<Tensor> Read(const std::string& name);
  // In the layout that users know.
  WeightsSet ReadWeights();

 private:
  Error Damage(const std::string& predicate) const;

  std::filesystem::path directory_;
  PartsIndex index_;
};

}  // namespace weft::runtime
