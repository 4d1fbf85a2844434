#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/derivative_kind.h"
#include "weft/session.h"

// Using a trained model. It takes raw samples, and gives responses in their own units: whatever float transforms and
// statistics its weights were saved with are part of it. Link `weft::runtime`.
namespace weft {

/// Selects what a trained model computes.
struct Prediction {
  /// The output layers. By default those that the model compares with its labels or responses.
  std::vector<std::string> layers{};
  /// By default the dims that `Train` or `weft train` stored with the weights. Other dims of the samples, such as a
  /// finer grid or a longer series, need a model whose weights and layers do not depend on them.
  std::optional<DataDims> data{};
  /// Takes samples and gives outputs as doubles: for a float64 model, and for numbers such as times and energies, whose
  /// digits a float would lose before they are centred. The layers compute as usual.
  bool in_double = false;
  /// For each of these in turn, every layer gives an output, such as "u_jacobian". By default only their values.
  std::vector<DerivativeKind> derivatives{};
};

struct PredictorOptions {
  Prediction prediction{};
  int64_t max_batch_size = 1;
  Device device = Device::kAuto;
  std::optional<int> gpu{}, threads{};  ///< As in `RunOptions`.
  Precision precision = Precision::kFp32;
  bool deterministic = false, plain_kernels = false;  ///< As in `RunOptions`.
  double kernel_time_limit = RunOptions().kernel_time_limit;
  std::optional<int64_t> memory_limit{};  ///< As in `RunOptions`.
  /// The ranks that share the samples and the weights, as the experiment says. All must make the same calls with the
  /// same batch sizes, and each gives and gets its own block of every sample.
  std::optional<MpiComm> comm{};
};

/// Row-major. On a GPU the buffers may be in host or device memory, and all pending work on them must have finished.
struct PredictorInput {
  int64_t batch_size = 1;
  std::span<const float> samples{};
  std::span<const float> lengths{};  ///< One for each sample, if the data has them.
  /// In place of `samples`, a buffer in the memory of the host for each of `Predictor::inputs`.
  std::map<std::string, std::span<const float>> named{};
};

/// For `Prediction::in_double`. Row-major, and in the memory of the host.
struct DoubleInput {
  int64_t batch_size = 1;
  std::span<const double> samples{};
  std::span<const float> lengths{};
  std::map<std::string, std::span<const double>> named{};
};

/// Compiles in its constructor, and uses no files, and without a `comm` no MPI. Use each from one thread at a time. It
/// throws `Error`.
class Predictor {
 public:
  struct Output {
    std::string layer;
    std::vector<int64_t> dims;  ///< Of one sample.
    /// The names of the classes or responses that its entries stand for, if they have any.
    std::vector<std::string> names;
    bool is_class_scores = false;
    Block block{};  ///< What this rank's buffer holds of each sample.
  };

  /// All weights that the outputs need must be there, except those that an initializer fixes for good, and the
  /// model must have weights for every tensor.
  Predictor(const Experiment& experiment, const WeightsSet& weights, const PredictorOptions& options = {});
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  const DataDims& data() const;
  /// Those that the model declares, if any.
  const std::vector<NamedInput>& inputs() const;
  const std::vector<Output>& outputs() const;
  /// What this rank gives of each sample.
  const Block& input_block() const;

  /// If it was trained on a table with a header, the names of the columns that it reads.
  std::vector<std::string> columns() const;
  /// The raw sample, or step of a series, that the reader makes of a row with these cells: one for each of `columns`.
  std::vector<double> Encode(const std::vector<std::string>& cells) const;

  /// Fills one buffer for each output, and returns when they are complete.
  void Predict(const PredictorInput& input, const std::vector<std::span<float>>& outputs);
  void PredictInDouble(const DoubleInput& input, const std::vector<std::span<double>>& outputs);
  /// For adjoint solvers: the derivative by the samples of the sum of all outputs' entries, each times its entry in
  /// `factors`, which has one buffer for each output. The first call compiles.
  void VectorJacobianProduct(const PredictorInput& input, const std::vector<std::span<const float>>& factors,
                             std::span<float> product);
  void VectorJacobianProductInDouble(const DoubleInput& input, const std::vector<std::span<const double>>& factors,
                                     std::span<double> product);
  /// Takes newer values of the same weights. It compiles again only if they bring other preprocessing.
  void set_weights(const WeightsSet& weights);

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Writes the same function as an ONNX file, with the model's named inputs or else "samples", "lengths" if it needs
/// them, and a batch axis of any size. That of a float64 model is always `in_double`.
void ExportOnnx(const Experiment& experiment, const WeightsSet& weights, const std::filesystem::path& path,
                const Prediction& prediction = {});

}  // namespace weft
