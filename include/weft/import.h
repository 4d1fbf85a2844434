#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <source_location>
#include <string>
#include <vector>

#include "weft/data.h"
#include "weft/experiment.h"
#include "weft/layer.h"
#include "weft/weights_set.h"

// Networks from ONNX files. See importing.md.
namespace weft {

struct ImportOptions {
  /// Sizes for the dims that the file leaves open, other than the batch: by their names, or as "input.axis".
  std::map<std::string, int64_t> dims{};
  /// Any values of the graph. By default its outputs.
  std::vector<std::string> outputs{};
  /// Goes before the name of each weights object, so that two networks can be in one model.
  std::string prefix{};
};

/// The samples, cut into these inputs, by name.
std::map<std::string, Layer> NamedInputs(const Graph& graph, const std::vector<NamedInput>& inputs,
                                         std::source_location at = std::source_location::current());

struct ImportedModel {
  Experiment experiment;  ///< It has no reader, objective or optimizer.
  WeightsSet weights;
  std::vector<NamedInput> inputs;
  std::vector<std::string> outputs;  ///< The names of their layers.
  std::vector<std::string> notices;  ///< Where it differs from the original.

  /// Applies the network to a layer for each of `inputs`, and returns its outputs. Calls in one graph share the
  /// weights, which are NaN until the run loads `weights`.
  std::vector<Layer> operator()(const std::map<std::string, Layer>& layers, const LayerAttributes& attributes = {},
                                std::source_location at = std::source_location::current()) const;

  /// Writes weights.safetensors, and an experiment.prototext that loads it. Throws `Error` if either is there.
  void Save(const std::filesystem::path& directory) const;
};

/// Throws `Error`, which lists all nodes that cannot be imported. Link `weft::runtime`.
ImportedModel ImportOnnx(const std::filesystem::path& path, const ImportOptions& options = {});

}  // namespace weft
