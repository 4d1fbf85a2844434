#include "compiler/model/training/optimizers.h"

#include <absl/strings/str_cat.h>

#include "base/check.h"
#include "compiler/ir/ops.h"
#include "compiler/model/structure/callback_effects.h"
#include "proto/ranges.h"
#include "proto/reflection.h"
#include "proto/schema/optimizers.pb.h"

namespace weft::compiler {
namespace {

using namespace ir;
using Optimizer = lbann_data::Optimizer;

// A file cannot tell an unset field from 0, and these make no sense as 0. A `beta1` of 0 does, as GANs use it.
double EpsilonOf(const auto& settings) { return settings.eps() == 0 ? 1e-8 : settings.eps(); }
double Beta1Of(const auto& adam) { return adam.beta1() == 0 && adam.beta2() == 0 ? 0.9 : adam.beta1(); }
double Beta2Of(const auto& adam) { return adam.beta2() == 0 ? 0.999 : adam.beta2(); }

// The formulas are LBANN's. Each returns the new weights.
struct Update {
  const WeightsInfo& weights;
  ProgramBuilder& program;
  Value w, g, rate;
  Value is_free{};      // Absent for weights that are never frozen.
  Value adam_shifts{};  // This optimizer's row of `variable::AdamShifts`; absent if it is not perturbed.

  Value UnlessFrozen(Value next, Value old) const { return is_free ? Select(is_free, next, old) : next; }

  // Replaces a part of the optimizer's state by a function of it, and returns that.
  Value Advance(const char* name, const Type& type, absl::FunctionRef<Value(Value)> rule) const {
    const Variable state = {absl::StrCat(std::string(variable::kOptimizerState), weights.name, "/", name), type,
                            type == weights.type ? weights.layout : Layout{}};
    const Value next = rule(program.Read(state));
    program.Write(state, UnlessFrozen(next, program.Read(state)));
    return next;
  }

  // state = keep * state + increment.
  Value Accumulate(const char* name, double keep, Value increment) const {
    return Advance(name, weights.type, [&](Value old) { return keep * old + increment; });
  }

  Value Number(double value) const { return program.builder().Constant({DType::kF64, {}}, value); }

  // sqrt(1 - beta2^t) / (1 - beta1^t). If steps are skipped or the betas change, those differences become state.
  Value BiasCorrection(Value beta1, Value beta2) const {
    const auto difference = [&](const char* name, Value beta) {
      if (!is_free && !adam_shifts) return 1 - Pow(beta, Cast(program.Read(variable::Step()), DType::kF64) + 1);
      return Advance(name, beta.type(), [&](Value old) { return beta * old + (1 - beta); });
    };
    // Checkpoints know 1 - beta1^t and 1 - beta2^t by these names.
    const Value first = difference("warmth1", beta1), second = difference("warmth2", beta2);
    return Cast(Sqrt(second) / first, w.dtype());
  }

  Value operator()(const Optimizer::SGD& sgd) const {
    if (sgd.momentum() == 0) return w - rate * g;
    const Value velocity = Accumulate("velocity", sgd.momentum(), g);
    return w - rate * (sgd.nesterov() ? sgd.momentum() * velocity + g : velocity);
  }

  Value operator()(const Optimizer::AdaGrad& adagrad) const {
    return w - rate * g / (Sqrt(Accumulate("squares", 1, g * g)) + EpsilonOf(adagrad));
  }

  Value operator()(const Optimizer::RMSprop& rmsprop) const {
    const double decay = rmsprop.decay_rate();
    return w - rate * g / (Sqrt(Accumulate("squares", decay, (1 - decay) * (g * g))) + EpsilonOf(rmsprop));
  }

  Value operator()(const Optimizer::Adam& adam) const {
    Value beta1 = Number(Beta1Of(adam)), beta2 = Number(Beta2Of(adam)), eps = Number(EpsilonOf(adam));
    if (adam_shifts) {
      const auto factor = [&](int column) { return Exp(Reshape(Slice(adam_shifts, 1, column, column + 1), {})); };
      beta1 = 1 - (1 - beta1) * factor(0);
      beta2 = 1 - (1 - beta2) * factor(1);
      eps = eps * factor(2);
    }
    const Value correction = BiasCorrection(beta1, beta2);
    const auto moment = [&](const char* name, Value beta, Value sample) {
      return Advance(name, weights.type,
                     [&](Value old) { return Cast(beta, w.dtype()) * old + Cast(1 - beta, w.dtype()) * sample; });
    };
    const Value first = moment("moment1", beta1, g);
    const Value second = moment("moment2", beta2, g * g);
    Value direction = correction * first / (Sqrt(second) + Cast(eps, w.dtype()));
    if (const double decay = weights.weight_decay.value_or(adam.adamw_weight_decay()); decay != 0)
      direction = direction + decay * w;
    return w - rate * direction;
  }

  Value operator()(const Optimizer::HypergradientAdam& adam) {
    const Value shifted = g + EpsilonOf(adam);
    const Value first = Accumulate("moment1", Beta1Of(adam), (1 - Beta1Of(adam)) * shifted);
    const Value second = Accumulate("moment2", Beta2Of(adam), (1 - Beta2Of(adam)) * (shifted * shifted));
    const Value correction = BiasCorrection(Number(Beta1Of(adam)), Number(Beta2Of(adam)));
    const Value direction = Advance("direction", weights.type, [&](Value previous) {
      rate = UnlessFrozen(rate + adam.hyper_learning_rate() * SumAll(g * previous), rate);
      return correction * first / (Sqrt(second) + EpsilonOf(adam));
    });
    return w - rate * direction;
  }
};

template <class Use>
auto WithParameters(const Optimizer& optimizer, Use&& use) {
  if (optimizer.has_sgd()) return use(optimizer.sgd());
  if (optimizer.has_adagrad()) return use(optimizer.adagrad());
  if (optimizer.has_rmsprop()) return use(optimizer.rmsprop());
  if (optimizer.has_hypergradient_adam()) return use(optimizer.hypergradient_adam());
  Check(optimizer.has_adam(), "an optimizer has no type");
  return use(optimizer.adam());
}

proto::Range RangeOf(const std::string& field) {
  if (field.starts_with("beta")) return {0, 1 - 0x1p-53, "from 0 to below 1"};
  if (field == "decay_rate") return proto::kFraction;
  return field.ends_with("_rate") || field == "momentum" ? proto::kFinite : proto::kNotNegative;
}

}  // namespace

Value EmitUpdate(const std::vector<WeightsInfo>& all_weights, size_t index, Value gradient, Value learning_rate,
                 ProgramBuilder& program) {
  const WeightsInfo& weights = all_weights[index];
  const Value rate = Cast(learning_rate, weights.type.dtype);
  Update update = {weights, program, program.Current(weights.variable()), gradient, rate};
  if (weights.weight_decay.value_or(0) != 0 && !weights.optimizer->has_adam())
    update.g = gradient + *weights.weight_decay * update.w;
  if (weights.turns) update.is_free = IsFree(*weights.turns, program.Read(variable::Step()));
  if (weights.is_perturbed && weights.optimizer->has_adam())
    update.adam_shifts =
        Split(program.Read(variable::AdamShifts(all_weights.size())), 0, Dims(all_weights.size(), 1))[index];
  program.Write(weights.variable(), update.UnlessFrozen(WithParameters(*weights.optimizer, update), update.w));
  return update.rate == rate ? learning_rate : Cast(update.rate, learning_rate.dtype());
}

double InitialLearningRate(const WeightsInfo& weights, const proto::SourceMap& sources) {
  if (weights.optimizer == nullptr) return 0;
  const Optimizer& optimizer = *weights.optimizer;
  const proto::Message& parameters = proto::Child(optimizer, *proto::ChosenField(optimizer));
  for (const std::string& field : proto::FieldNames(*parameters.GetDescriptor())) {
    if (field != "nesterov") proto::InRange(parameters, field, RangeOf(field), sources);
  }
  const char* field = optimizer.has_hypergradient_adam() ? "init_learning_rate" : "learn_rate";
  return weights.learn_rate.value_or(weights.rate_factor * proto::InRange(parameters, field, proto::kFinite, sources));
}

}  // namespace weft::compiler
