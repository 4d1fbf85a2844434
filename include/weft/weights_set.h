#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace weft {

/// Row-major. Weights have PyTorch's layouts: [outputs, inputs] for a fully connected layer, [entries, size] for an
/// embedding.
struct Tensor {
  std::vector<int64_t> dims;
  std::vector<double> values;
};

/// Replaces the text `from` wherever it occurs in a tensor's name. With `skip`, it leaves out such tensors instead.
struct RenameRule {
  std::string from, to{};
  bool skip = false;
};

/// A model's weights by name, as a safetensors file holds them. Link `weft::runtime`.
struct WeightsSet {
  std::map<std::string, Tensor> tensors{};
  /// How training prepared its data, so that predictions can take raw input: JSON, or empty.
  std::string preprocessing{};

  /// These throw `Error`. A tensor of a rare type, such as a complex one, is loaded without values. An existing file is
  /// replaced whole or not at all.
  static WeightsSet Load(const std::filesystem::path& path);
  void Save(const std::filesystem::path& path) const;
  /// A copy with each rule applied in turn. Throws `Error` if two tensors get one name.
  WeightsSet Renamed(const std::vector<RenameRule>& rules) const;
};

/// What became of each of a model's weights, by name. All but the loaded ones keep their values.
struct LoadReport {
  std::vector<std::string> loaded, missing, wrong_shape;
  std::vector<std::string> unused;  ///< Tensors whose names match no weights.
};

}  // namespace weft
