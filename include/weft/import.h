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
};

/// Adds the layers and weights that `outputs` need from an experiment to the graph of `inputs`, and returns those
/// layers. Each of `inputs` takes the place of the layer of that name. A second call in one graph shares the weights.
std::vector<Layer> AddLayersOf(const Experiment& experiment, const std::map<std::string, Layer>& inputs,
                               const std::vector<std::string>& outputs,
                               std::source_location at = std::source_location::current());

/// The samples, cut into these inputs, by name.
std::map<std::string, Layer> NamedInputs(const Graph& graph, const std::vector<NamedInput>& inputs,
                                         std::source_location at = std::source_location::current());

struct ImportedModel {
  Experiment experiment;  ///< It has no reader, objective or optimizer.
  WeightsSet weights;
  std::vector<NamedInput> inputs;
  std::vector<std::string> outputs;  ///< The names of their layers.
  std::vector<std::string> notices;  ///< Where it differs from the original.

  /// Applies the network to layers of a program's own, and returns its outputs. The run must load `weights`.
  std::vector<Layer> operator()(const std::map<std::string, Layer>& layers,
                                std::source_location at = std::source_location::current()) const {
    return AddLayersOf(experiment, layers, outputs, at);
  }

  /// Writes weights.safetensors, and an experiment.prototext that loads it. Throws `Error` if either is there.
  void Save(const std::filesystem::path& directory) const;
};

/// Throws `Error`, which lists all nodes that cannot be imported. Link `weft::runtime`.
ImportedModel ImportOnnx(const std::filesystem::path& path, const ImportOptions& options = {});

}  // namespace weft
