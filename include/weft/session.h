#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/data.h"
#include "weft/experiment.h"
#include "weft/lbfgs.h"
#include "weft/precision.h"
#include "weft/weights_set.h"

namespace weft {

namespace runtime {
class Communicator;
}  // namespace runtime

enum class Device {
  kAuto,  ///< A GPU if every rank has one, else the CPU.
  kCpu,
  kCuda,       ///< Never falls back.
  kReference,  ///< Unoptimized loops in float64: slow, and the oracle for the others.
};

/// Holds an `MPI_Comm`, so that programs that use no MPI need no `<mpi.h>`. Write `.comm = MpiComm(my_comm)`.
class MpiComm {
 public:
  explicit MpiComm(const void* handle) : bits_(reinterpret_cast<std::intptr_t>(handle)) {}  ///< Open MPI
  explicit MpiComm(int handle) : bits_(handle) {}                                           ///< MPICH

 private:
  friend runtime::Communicator;
  std::intptr_t bits() const { return bits_; }

  std::intptr_t bits_;
};

/// Where a model runs.
struct RunOptions {
  Device device = Device::kAuto;
  /// The ranks that train together, all of which must make the same calls. Without it weft makes no MPI call.
  std::optional<MpiComm> comm{};
  /// By default the ranks of a node take its GPUs in turn.
  std::optional<int> gpu{};
  /// By default `OMP_NUM_THREADS`, or else this rank's share of the cores that it may run on.
  std::optional<int> threads{};
  /// On a GPU, picks algorithms by rule instead of by timing, so that a rerun is bit-identical. A CPU's always is.
  bool deterministic = false;
  /// The threads in which each rank decodes images and HDF5, or the processes of its Python readers. No result depends
  /// on it.
  int reader_workers = 4;
  /// By default fp32, or bf16 for a model with `amp` or `FP16` datatypes. A float64 model refuses tf32 and bf16.
  std::optional<Precision> precision{};
  /// For `Train`: divides the ranks into trainers of this many, each with a model of its own. 0 makes them one trainer.
  int procs_per_trainer = 0;
  /// With several trainers, `print` also shows the mean, the extremes and the deviation over them.
  bool global_statistics = false;
  /// Keeps samples in memory, which are otherwise read from their files in each pass.
  bool use_data_store = false;
  /// For `Train`: a reader that has one of these names takes its samples from that source.
  std::map<std::string, std::shared_ptr<const DataSource>> sources{};
  /// On a GPU, uses only NVIDIA's basic library calls and weft's simplest kernels. It is slower, and helps to isolate
  /// a fault in the other kernels.
  bool plain_kernels = false;
  /// On a GPU, the seconds that a kernel may take when it first runs, before it counts as hung. 0 is no limit.
  double kernel_time_limit = 60;
  /// The bytes that each rank may use for weights, optimizer state and a step. To stay within them, a step takes its
  /// samples in parts, or computes activations again. By default 15/16 of the rank's share of the device.
  std::optional<int64_t> memory_limit{};
};

/// This rank's part of a mini-batch: of P ranks, rank r holds the positions r, r + P, ... Samples are row-major.
struct Batch {
  int64_t size = 0;  ///< Over all ranks.
  std::span<const float> samples{}, labels{}, responses{}, lengths{};
  /// Each in place of its floats. A float64 model keeps all their digits, and any other rounds them.
  std::span<const double> wide_samples{}, wide_labels{}, wide_responses{};
  /// It holds what `Session::part` describes instead, so that no rank ever needs a whole sample.
  bool is_in_blocks = false;
};

/// What one rank works on when the ranks split their samples. Otherwise it is what a `Batch` holds anyway.
struct BatchPart {
  std::vector<int64_t> positions;  ///< In the mini-batch, in the order in which the rank gives them.
  Block samples, responses;        ///< Of each of those. Labels and lengths are whole.
};

/// The samples that one rank has, of which there may be any number, or none. They are row-major.
struct OwnSamples {
  int64_t count = 0;
  std::span<const float> samples{}, labels{}, responses{}, lengths{};
  std::span<const double> wide_samples{}, wide_labels{}, wide_responses{};  ///< As in `Batch`.
};

struct MetricValue {
  std::string name, unit;
  double value = 0;  ///< Already multiplied by 100 if the unit is "%".
};

/// How well a layer that is parallel in time was solved in one direction, at its worst in a pass.
struct Convergence {
  std::string layer;
  bool is_adjoint = false;
  double residual = 0;
  int64_t cycles = 0;
  double tolerance = 0;  ///< Its `abs_tol`.

  bool MissedTolerance() const { return tolerance > 0 && !(residual < tolerance); }
};

/// Means over all samples of a pass, on all ranks.
struct PassResult {
  double objective = 0;
  std::vector<MetricValue> metrics;
  std::vector<Convergence> convergence{};  ///< Of the steps since the last restart; checkpoints do not keep it.

  /// The last metric of this name. Throws `Error` if there is none.
  double metric(const std::string& name) const;
};

/// A compiled model with its weights and optimizer state, for callers that bring their own data and loop. It ignores
/// the experiment's readers, epochs and callbacks, except for gradient clipping, which is part of a step.
///
/// A step whose objective, gradients or weights are not finite is an error that names it, and until that is thrown
/// later steps change nothing. One rank may get it from any call; several from `FinishPass` or `all_weights`.
///
/// It throws on error, and never exits, finalizes MPI or installs a signal handler. The constructor throws on all
/// ranks or on none. After an exception from a later call other ranks may be waiting, so end the job.
class Session {
 public:
  Session(const Experiment& experiment, const DataDims& data, const RunOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Runs one mini-batch; in training, that updates the weights. The first step of each mode and size compiles a plan.
  /// It does not wait for a GPU, but the batch's memory is free for reuse when it returns.
  void Step(Mode mode, const Batch& batch);
  /// For a `Batch` of this size that `is_in_blocks`.
  BatchPart part(int64_t batch_size) const;
  /// One mini-batch of all ranks' own samples, which are first evened out among them. Each new total compiles a plan,
  /// and a total of 0 does nothing.
  void StepOnOwn(Mode mode, const OwnSamples& own);
  /// The first half of a training step: adds the mini-batch's gradients to those since the last `Update`, and counts
  /// towards the training pass. Batch normalization sees each mini-batch by itself.
  void Accumulate(const Batch& batch);
  /// The mean over all accumulated samples, before clipping and L2 terms. All ranks must ask together.
  Tensor gradient(const std::string& weights_name) const;
  /// The second half: one step of the optimizer by those means, which are then forgotten.
  void Update();
  /// The means over the steps of this mode since the last call.
  PassResult FinishPass(Mode mode);
  /// Runs the trainer's `lbfgs` on the mean objective of these mini-batches, between two training passes. Its limits
  /// hold for each call. The next call keeps the history, unless something else has changed the weights.
  LbfgsResult Minimize(std::span<const Batch> batches);

  std::vector<std::string> weights_names() const;
  /// Sharded weights come whole, so all ranks must ask for them together.
  Tensor weights(const std::string& name) const;
  void set_weights(const std::string& name, const Tensor& tensor);
  /// All ranks must ask together.
  WeightsSet all_weights() const;
  /// Takes each tensor whose name and shape fit, and the preprocessing that goes with them: from then on batches hold
  /// raw numbers, as a `Predictor` takes them. All ranks must give the same.
  LoadReport LoadWeights(const WeightsSet& weights);
  /// Sets the rate of the experiment's optimizer. Weights with one of their own keep their proportion to it.
  void set_learning_rate(double rate);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace weft
