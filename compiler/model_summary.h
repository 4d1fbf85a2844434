#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/program.h"
#include "weft/error.h"
#include "weft/experiment.h"

namespace lbann_data {
class Initializer;
class Optimizer;
}  // namespace lbann_data

namespace weft::compiler {

struct Fans {
  double in, out;
};

// A weights object that some layer uses.
struct WeightsInfo {
  std::string name;
  // LBANN's H x W matrix is column-major, so a true matrix has the dims [W, H] here.
  ir::Type type;
  bool is_matrix = false;
  std::optional<Fans> fans;
  std::shared_ptr<const lbann_data::Initializer> initializer;
  const lbann_data::Optimizer* optimizer = nullptr;  // Null if it has none.
  bool frozen = false;
  SourcePosition position;                // Of its declaration, or of the layer that created it.
  std::vector<int64_t> zeroed_columns{};  // Of the matrix, after any initializer: an embedding's padding vectors.
  // In place of an optimizer: plain gradient steps at this rate, which no callback or L2 term affects.
  std::optional<double> own_rate{};

  Variable variable() const { return {variable::Weights(name), type}; }
  bool IsTrained() const { return optimizer != nullptr && !frozen; }
};

struct LayerInfo {
  std::string name, type;
  std::vector<ir::Dims> outputs;  // The dims of one sample; none where the data's dims are unknown.
};

struct MetricInfo {
  std::string name, unit;
};

// What lowering finds out about a model. It points into the experiment, which must outlive it.
struct ModelSummary {
  std::vector<LayerInfo> layers;  // In file order.
  std::vector<WeightsInfo> weights;
  std::vector<MetricInfo> metrics;
  std::vector<std::string> warnings;
};

// The indices of the named weights in the order given, or, as in LBANN, of all by name if none is named. Throws `Error`
// at `position` for an unknown name.
std::vector<size_t> SelectWeights(const std::vector<WeightsInfo>& weights, const std::vector<std::string>& names,
                                  const SourcePosition& position);

// Splits a callback's space-separated list.
std::vector<std::string> SplitNames(const std::string& list);

}  // namespace weft::compiler
