#include "compiler/training/optimizers.h"

#include <absl/strings/str_cat.h>

#include "compiler/ir/ops.h"
#include "proto/check.h"
#include "proto/ranges.h"
#include "proto/reflection.h"
#include "proto/schema/optimizers.pb.h"

namespace weft::compiler {
namespace {

using namespace ir;
using Optimizer = lbann_data::Optimizer;

// The formulas are LBANN's. Each returns the new weights.
struct Update {
  const WeightsInfo& weights;
  ProgramBuilder& program;
  Value w, g, rate;

  Variable State(const char* name) const { return {absl::StrCat("optimizer/", weights.name, "/", name), weights.type}; }

  // state = keep * state + increment.
  Value Accumulate(const char* name, double keep, Value increment) const {
    const Value next = keep * program.Read(State(name)) + increment;
    program.Write(State(name), next);
    return next;
  }

  Value operator()(const Optimizer::SGD& sgd) const {
    if (sgd.momentum() == 0) return w - rate * g;
    const Value velocity = Accumulate("velocity", sgd.momentum(), g);
    return w - rate * (sgd.nesterov() ? sgd.momentum() * velocity + g : velocity);
  }

  Value operator()(const Optimizer::AdaGrad& adagrad) const {
    return w - rate * g / (Sqrt(Accumulate("squares", 1, g * g)) + adagrad.eps());
  }

  Value operator()(const Optimizer::RMSprop& rmsprop) const {
    const double decay = rmsprop.decay_rate();
    return w - rate * g / (Sqrt(Accumulate("squares", decay, (1 - decay) * (g * g))) + rmsprop.eps());
  }

  Value operator()(const Optimizer::Adam& adam) const {
    const Value t = Cast(program.Read(variable::Step()), DType::kF64) + 1;
    const Value correction = Cast(Sqrt(1 - Pow(adam.beta2(), t)) / (1 - Pow(adam.beta1(), t)), w.dtype());
    const Value is_usable = Apply(ScalarOp::kIsFinite, {g});  // Other entries are skipped, moments and all.
    const auto moment = [&](const char* name, double beta, Value sample) {
      const Value old = program.Read(State(name));
      const Value next = Select(is_usable, beta * old + (1 - beta) * sample, old);
      program.Write(State(name), next);
      return next;
    };
    const Value first = moment("moment1", adam.beta1(), g);
    const Value second = moment("moment2", adam.beta2(), g * g);
    Value direction = correction * first / (Sqrt(second) + adam.eps());
    if (adam.adamw_weight_decay() != 0) direction = direction + adam.adamw_weight_decay() * w;
    return Select(is_usable, w - rate * direction, w);
  }
};

template <class Use>
auto WithParameters(const Optimizer& optimizer, Use use) {
  if (optimizer.has_sgd()) return use(optimizer.sgd());
  if (optimizer.has_adagrad()) return use(optimizer.adagrad());
  if (optimizer.has_rmsprop()) return use(optimizer.rmsprop());
  Check(optimizer.has_adam(), "an unsupported optimizer was let through");
  return use(optimizer.adam());
}

}  // namespace

void EmitUpdate(const WeightsInfo& weights, Value gradient, Value learning_rate, ProgramBuilder& program) {
  const Update update = {weights, program, program.Current(weights.variable()), gradient,
                         Cast(learning_rate, weights.type.dtype)};
  program.Write(weights.variable(), WithParameters(*weights.optimizer, update));
}

double InitialLearningRate(const Optimizer& optimizer, const proto::SourceMap& sources) {
  if (optimizer.has_hypergradient_adam()) throw Error(sources.Of(optimizer), "hypergradient_adam is not supported");
  return WithParameters(optimizer, [&](const auto& parameters) {
    constexpr proto::Range kBeta = {0, 1 - 0x1p-53, "from 0 to below 1"};
    for (const std::string& field : proto::FieldNames(*parameters.GetDescriptor())) {
      if (field == "nesterov") continue;
      proto::Range range = field == "learn_rate" || field == "momentum" ? proto::kFinite : proto::kNotNegative;
      if (field == "decay_rate") range = proto::kFraction;
      proto::InRange(parameters, field, field.starts_with("beta") ? kBeta : range, sources);
    }
    return parameters.learn_rate();
  });
}

}  // namespace weft::compiler
