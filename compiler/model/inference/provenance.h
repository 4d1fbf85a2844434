#pragma once

#include "compiler/model/structure/model_summary.h"

namespace weft::compiler {

// What a model compares a layer's output with.
struct Counterpart {
  enum class Field { kNone, kLabels, kResponses };

  Field field = Field::kNone;
  // For each of the output's entries, that of the field. Empty if what it meets is computed from the field.
  std::vector<int64_t> entries{};
};

// Which fields of the data each layer depends on, and what that tells of its meaning.
class Provenance {
 public:
  explicit Provenance(const ModelSummary& summary);

  Counterpart CounterpartOf(int layer) const;
  // The layers that meet labels or responses, or else the last ones. A model of points that meets no responses gives
  // the layers that it differentiates.
  std::vector<std::string> DefaultOutputs() const;
  // The layers with weights that the samples reach first. Here and below, the search goes on past one that only
  // rescales.
  std::vector<int> FirstLayers() const;
  // Those that come last before the output that meets this field.
  std::vector<int> Heads(Counterpart::Field field) const;

 private:
  struct Sources {
    bool samples = false, weights = false, labels = false, responses = false, derivatives = false;
    bool HasTargets() const { return labels || responses; }
  };

  bool IsPrediction(int layer) const { return of_layer_[layer].samples && !of_layer_[layer].HasTargets(); }
  // Whether the model takes derivatives of it, as of the solution of a differential equation.
  bool IsSolution(int layer) const;
  Counterpart SiblingOf(int layer) const;
  std::vector<int> NearestWithWeights(std::vector<int> pending, std::vector<int> LayerInfo::* next) const;
  std::vector<int64_t> EntriesGiven(int layer, int child) const;

  const ModelSummary& summary_;
  std::vector<Sources> of_layer_;
};

}  // namespace weft::compiler
