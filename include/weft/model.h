#pragma once

#include <cstdint>
#include <optional>
#include <source_location>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "weft/experiment.h"
#include "weft/generated/averaging.h"
#include "weft/generated/callbacks.h"
#include "weft/generated/lbfgs.h"
#include "weft/generated/mesh.h"
#include "weft/generated/optimizers.h"
#include "weft/kfac.h"
#include "weft/layer.h"
#include "weft/readers.h"
#include "weft/tournaments.h"

namespace weft {

/// A term of the objective: `scale` times the sum of the layer's entries, averaged over the mini-batch.
struct LayerTerm {
  LayerTerm(Layer layer, double scale = 1, std::source_location at = std::source_location::current())
      : layer(std::move(layer)), scale(scale), at(at) {}

  Layer layer;
  double scale;
  std::source_location at;
};

/// A term of the objective: `scale` times half the sum of the squares of `weights`, or by default of all trained ones.
struct L2Term {
  explicit L2Term(double scale, std::vector<Weights> weights = {},
                  std::source_location at = std::source_location::current())
      : scale(scale), weights(std::move(weights)), at(at) {}

  double scale;
  std::vector<Weights> weights;
  std::source_location at;
};

/// The sum of the layer's entries, averaged over each pass. The unit "%" multiplies it by 100.
struct Metric {
  Metric(Layer layer, std::string name = "", std::string unit = "",
         std::source_location at = std::source_location::current())
      : layer(std::move(layer)), name(std::move(name)), unit(std::move(unit)), at(at) {}

  Layer layer;
  std::string name;  ///< Empty: the layer's.
  std::string unit;
  std::source_location at;
};

/// What `function(path, rank)` of a Python module returns after each step, averaged over each pass. `path` is
/// "TRAINER/MODEL". Every rank calls it, in a process of its own, and the first rank's value counts.
struct PythonMetric {
  std::string name;
  std::string module;
  std::string module_dir{};
  std::string function = "evaluate";
  std::source_location at = std::source_location::current();
};

/// What is trained: everything in one graph that is connected to the objective, the metrics or `layers`.
struct Model {
  std::vector<Layer> layers{};     ///< Needed only for parts that no term or metric leads to.
  std::vector<Weights> weights{};  ///< Needed only for those that no layer or term uses.
  std::vector<LayerTerm> objective{};
  std::vector<L2Term> regularization{};
  std::vector<Metric> metrics{};
  std::vector<PythonMetric> python_metrics{};
  std::vector<Callback> callbacks{};
  int64_t num_epochs = 1;  ///< 0 only tests.
  std::string name{};
  std::string summary_directory{};  ///< For TensorBoard's events, and the metrics as JSON lines.
  DataType datatype{};              ///< `DataType::kDouble` makes all layers, weights and data float64.
  std::vector<WeightsGroup> weights_groups{};
  /// Evaluates and saves an exponential moving average of the weights, with this decay for each step. 0 is none.
  double moving_average_decay = 0;
  /// Matrices and kernels that would start He normal, and their biases of 0, start as in PyTorch instead.
  bool pytorch_initialization = false;
};

struct Trainer {
  int64_t mini_batch_size = 64;  ///< Over all ranks.
  int64_t random_seed = 42;      ///< Not 0, which an experiment file cannot express.
  std::vector<Callback> callbacks{};
  std::string name{};
  /// In place of summing their gradients, the ranks train replicas of the model and average those.
  std::variant<std::monostate, NeighborAveraging, PeriodicAveraging> averaging{};
  std::optional<Ltfb> ltfb{};
  /// Gives all trainers the same seed, and so the same initial weights and the same order of samples.
  bool random_init_trainers_identically = false;
  /// Follows the model's epochs. With 0 epochs it runs alone, and needs no optimizer.
  std::optional<Lbfgs> lbfgs{};
  /// Preconditions the optimizer's steps, also in the rounds of `ltfb`.
  std::optional<Kfac> kfac{};
  /// Splits samples and weights over the ranks.
  std::optional<RankMesh> mesh{};
};

/// Checks the model and makes an experiment of it, which later changes to the graph do not affect. Errors, now or when
/// it is trained, point at the C++ line that made the part at fault. `optimizer` serves the weights that have none.
Experiment Export(const Model& model, const Trainer& trainer = {}, const Optimizer& optimizer = {},
                  const std::vector<Reader>& readers = {}, std::source_location at = std::source_location::current());

}  // namespace weft
