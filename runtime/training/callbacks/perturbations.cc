// The perturb_* family. Their random numbers depend on the seed, the callback and the step, so all ranks agree.

#include <absl/strings/str_cat.h>

#include <numbers>

#include "base/counter_random.h"
#include "base/spelling.h"
#include "compiler/ir/ops.h"
#include "compiler/model/structure/callback_effects.h"
#include "proto/document.h"
#include "runtime/training/callbacks/registry.h"

namespace weft::runtime {
namespace {

namespace variable = compiler::variable;

// Builds one perturbation as a program of its own, so that it runs on the device between two steps.
class Noise {
 public:
  explicit Noise(const CallbackContext& context) : key_(context.key) {}

  compiler::ProgramBuilder& program() { return program_; }

  // Each call draws new f64 numbers.
  ir::Value Uniform(const ir::Dims& dims) {
    const ir::Value entry =
        ir::Reshape(ir::Iota(program_.builder(), {ir::DType::kI64, {ir::ElementCount(dims)}}, 0), dims);
    const ir::Value step_key = program_.Read(variable::Seed()) + program_.Read(variable::Step());
    const auto stream = static_cast<double>(Mix(key_, draws_++) >> 12);
    return ir::Cast(ir::Apply(ir::ScalarOp::kRandom, {step_key, stream, entry}), ir::DType::kF64);
  }

  ir::Value Normal(const ir::Dims& dims) {
    const ir::Value radius = ir::Sqrt(-2 * ir::Log(1 - Uniform(dims)));
    return radius * ir::Cos(2 * std::numbers::pi * Uniform(dims));
  }

  ir::Value Table(const ir::Dims& dims, std::vector<double> values) {
    return program_.builder().Emit(ir::Opcode::kConstant, {}, ir::ConstantAttr{std::move(values)},
                                   {ir::DType::kF64, dims})[0];
  }

  void PerturbRates(const std::vector<size_t>& selected, const compiler::ModelSummary& model, double factor) {
    std::vector<double> factors(model.weights.size());
    for (const size_t i : selected) factors[i] = factor;
    const Variable rates = variable::LearningRates(model.weights.size(), model.dtype);
    const ir::Value z = Normal(rates.type.dims);
    program_.Write(rates,
                   program_.Read(rates) * ir::Cast(ir::Exp(Table(rates.type.dims, factors) * z), rates.type.dtype));
  }

 private:
  compiler::ProgramBuilder program_;
  uint64_t key_;
  uint64_t draws_ = 0;
};

class Perturbation final : public Callback {
 public:
  // A perturbation that runs at set-up is skipped before step 0.
  Perturbation(Job& job, compiler::Program program, bool at_set_up, std::optional<int64_t> interval)
      : Callback(job),
        program_(job.engine().Load(std::move(program))),
        first_step_(at_set_up ? 1 : 0),
        interval_(interval) {
    if (at_set_up) program_->Run();
  }

  void OnStepBegin(const Pass& pass) override {
    if (interval_ && pass.steps >= first_step_ && pass.TrainsAt(*interval_)) program_->Run();
  }

 private:
  std::unique_ptr<Executable> program_;
  int64_t first_step_;
  std::optional<int64_t> interval_;
};

class PerturbDropout final : public Callback {
 public:
  PerturbDropout(Job& job, uint64_t own_key, const std::string& layers, double factor) : Callback(job) {
    Engine& engine = job.engine();
    const uint64_t key = Mix(engine.seed(), own_key);
    for (const compiler::LayerInfo& layer : engine.summary().layers) {
      const double declared = layer.message->dropout().keep_prob();
      if (declared <= 0 || !compiler::Selects(layers, layer.name)) continue;
      const Variable change = variable::Perturbation(layer.name);
      const double old = declared + engine.backend().Read(change)[0];
      const double z = RandomNormal(MixName(key, layer.name), 0);
      const double keep = old < 1 ? std::max(0.5, 1 - (1 - old) * std::exp(factor * z)) : 1;
      engine.backend().Write(change, std::vector{keep - declared});
      if (!job.resumes)
        job.log() << absl::StrCat("Trainer [ ", job.trainer(), " ] keep prob changed from ", old, " to ", keep, "\n");
    }
  }
};

// The selected weights whose optimizer `suits`. Explicitly naming any others is an error.
std::vector<size_t> Optimizers(const auto& settings, const CallbackContext& context, const char* kind,
                               bool (*suits)(const lbann_data::Optimizer&)) {
  std::vector<size_t> selected = context.SelectedWeights(settings);
  std::erase_if(selected, [&](size_t i) {
    const compiler::WeightsInfo& weights = context.summary.weights[i];
    if (weights.optimizer != nullptr && suits(*weights.optimizer)) return false;
    if (proto::SplitList(settings.weights()).empty()) return true;
    throw Error(context.At(settings, "weights"),
                absl::StrCat("weights ", Quoted(weights.name), " have no ", kind, " to perturb"));
  });
  return selected;
}

CallbackFactory AtSetUpAndMaybeLater(const auto& settings, Noise& noise) {
  const std::optional<int64_t> interval =
      settings.perturb_during_training() ? std::optional(settings.batch_interval()) : std::nullopt;
  return FactoryOf<Perturbation>(noise.program().Finish(), /*at_set_up=*/true, interval);
}

WEFT_CALLBACK(PerturbLearningRate) {
  const double factor = context.InRange(settings, "learning_rate_factor", proto::kFinite);
  const std::vector<size_t> selected = Optimizers(settings, context, "optimizer", [](const auto&) { return true; });
  if (selected.empty()) return nullptr;
  Noise noise(context);
  noise.PerturbRates(selected, context.summary, factor);
  return AtSetUpAndMaybeLater(settings, noise);
}

WEFT_CALLBACK(PerturbAdam) {
  const double rate_factor = context.InRange(settings, "learning_rate_factor", proto::kFinite);
  const std::array own_factors = {context.InRange(settings, "beta1_factor", proto::kFinite),
                                  context.InRange(settings, "beta2_factor", proto::kFinite),
                                  context.InRange(settings, "eps_factor", proto::kFinite)};
  const std::vector<size_t> selected =
      Optimizers(settings, context, "Adam optimizer", [](const auto& optimizer) { return optimizer.has_adam(); });
  if (selected.empty()) return nullptr;

  const size_t count = context.summary.weights.size();
  const Variable shifts = variable::AdamShifts(count);
  constexpr double kUnlimited = std::numeric_limits<double>::max();
  std::vector<double> factors(3 * count), limits(3 * count, kUnlimited);
  for (const size_t i : selected) {
    const auto& adam = context.summary.weights[i].optimizer->adam();
    std::ranges::copy(own_factors, &factors[3 * i]);
    // Limit the shifts so that neither beta falls below 0.
    limits[3 * i] = -std::log1p(-adam.beta1());
    limits[3 * i + 1] = -std::log1p(-adam.beta2());
  }
  Noise noise(context);
  noise.PerturbRates(selected, context.summary, rate_factor);
  const ir::Value z = noise.Normal(shifts.type.dims);
  const ir::Value moved = noise.program().Read(shifts) + noise.Table(shifts.type.dims, factors) * z;
  noise.program().Write(shifts, ir::Min(moved, noise.Table(shifts.type.dims, limits)));
  return AtSetUpAndMaybeLater(settings, noise);
}

WEFT_CALLBACK(PerturbDropout) {
  std::vector<std::string> dropouts;
  for (const compiler::LayerInfo& layer : context.summary.layers) {
    if (layer.message->has_dropout()) dropouts.push_back(layer.name);
  }
  for (const std::string& name : proto::SplitList(settings.layers()))
    context.IsKnown(name, dropouts, "dropout layer", context.At(settings, "layers"));
  const double factor = context.InRange(settings, "keep_dropout_factor", proto::kFinite);
  return factor > 0 ? FactoryOf<PerturbDropout>(context.key, settings.layers(), factor) : nullptr;
}

WEFT_CALLBACK(PerturbWeights) {
  const Variable weights = context.Weights(settings.output_name(), context.At(settings, "output_name")).variable();
  const double chance = context.InRange(settings, "perturb_probability", proto::kFraction);
  const double scale = context.InRange(settings, "scale", proto::kFinite);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double lower = context.InRange(settings, "lower", {-kInfinity, kInfinity, "a number"});
  const double upper = context.InRange(settings, "upper", {lower, kInfinity, "at least lower"});

  Noise noise(context);
  const ir::Value w = noise.program().Read(weights);
  const ir::Value moved = w + ir::Cast(scale * noise.Normal(w.dims()), w.dtype());
  noise.program().Write(weights,
                        ir::Select(noise.Uniform(w.dims()) < chance, ir::Min(ir::Max(moved, lower), upper), w));
  return FactoryOf<Perturbation>(noise.program().Finish(), /*at_set_up=*/false,
                                 std::optional(settings.batch_interval()));
}

}  // namespace
}  // namespace weft::runtime
