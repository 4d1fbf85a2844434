#include <numeric>

#include "base/counter_random.h"
#include "compiler/model/structure/callback_effects.h"
#include "runtime/data/selection.h"
#include "runtime/training/callbacks/registry.h"

namespace weft::runtime {
namespace {

// The logarithm of a Gamma(shape, 1) draw, which stays finite for the smallest shapes. Marsaglia and Tsang's method
// gives a draw for shape + 1, and a power of a uniform number takes that down to `shape`.
double LogOfGammaDraw(double shape, uint64_t key) {
  const double d = shape + 2.0 / 3;
  for (uint64_t attempt = 0;; ++attempt) {
    const double z = RandomNormal(Mix(key, 0), attempt);
    const double v = std::pow(1 + z / std::sqrt(9 * d), 3);
    const double u = 1 - RandomUniform(Mix(key, 1), attempt);
    if (v > 0 && std::log(u) < z * z / 2 + d * (1 - v + std::log(v)))
      return std::log(d * v) + std::log(1 - RandomUniform(Mix(key, 2), 0)) / shape;
  }
}

// Draws each sample's partner and share, and sends them with the mini-batch. The step does the mixing.
class Mixup final : public Callback {
 public:
  Mixup(Job& job, int index, uint64_t key, double alpha)
      : Callback(job), index_(index), alpha_(alpha), key_(Mix(job.engine().seed(), key)) {}

  void OnStepBegin(const Pass& pass) override {
    if (pass.mode != Mode::kTraining) return;
    const uint64_t key = Mix(key_, pass.steps_in_all());
    std::vector<int64_t> order(job_.workload().BatchingOf(pass.mode)->SizeOf(pass.step));
    std::iota(order.begin(), order.end(), 0);
    Shuffle(order, MixName(key, "partners"));

    const compiler::Mesh& mesh = job_.engine().mesh();
    std::vector<float> partners, shares;
    for (size_t position = mesh.FirstSampleOf(mesh.rank); position < order.size(); position += mesh.ranks) {
      partners.push_back(static_cast<float>(order[position]));
      // Of two Gamma(alpha) draws x and y, x / (x + y) is Beta(alpha, alpha). The partner gets the smaller part.
      const double log_ratio =
          LogOfGammaDraw(alpha_, Mix(key, 2 * position)) - LogOfGammaDraw(alpha_, Mix(key, 2 * position + 1));
      shares.push_back(static_cast<float>(1 / (1 + std::exp(std::abs(log_ratio)))));
    }
    Send(compiler::variable::MixupPartners(index_), partners);
    Send(compiler::variable::MixupShares(index_), shares);
    job_.engine().backend().AwaitFeeds();
  }

 private:
  void Send(Variable variable, const std::vector<float>& values) const {
    variable.type.dims = {std::ssize(values)};
    if (!values.empty()) job_.engine().backend().Feed(variable, values);
  }

  int index_;
  double alpha_;
  uint64_t key_;
};

WEFT_CALLBACK(Mixup) {
  const double alpha = context.InRange(
      settings, "alpha", {std::numeric_limits<float>::denorm_min(), proto::kLargest, "finite and above 0"});
  if (proto::SplitList(settings.layers()).empty())
    throw Error(context.At(settings, "layers"), "mixup lists no layers, so it would mix nothing");
  return FactoryOf<Mixup>(context.index, context.key, alpha);
}

}  // namespace
}  // namespace weft::runtime
