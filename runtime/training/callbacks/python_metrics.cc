// Python metrics, whose values the host adds to the totals that the device keeps for every metric.

#include <absl/strings/str_cat.h>

#include "base/counter_random.h"
#include "runtime/comm/waiting.h"
#include "runtime/data/python/metric_functions.h"
#include "runtime/engine/stored_weights.h"
#include "runtime/training/callbacks/registry.h"

namespace weft::runtime {
namespace {

uint64_t KeyOfPythonMetrics(uint64_t seed) { return MixName(seed, "python metrics"); }

class PythonMetrics final : public Callback {
 public:
  explicit PythonMetrics(Job& job)
      : Callback(job),
        key_(KeyOfPythonMetrics(job.engine().seed())),
        functions_(DocumentOf(job.engine().experiment()),
                   absl::StrCat(job.TrainerName(), "/", ModelName(job.document())), job.engine().communicator().rank(),
                   key_) {}

  void OnStepEnd(const Pass& pass) override {
    Engine& engine = job_.engine();
    std::map<int, double> values;
    engine.communicator().Agree([&] {
      const Waiting waiting("a Python metric", Waiting::kForItself);
      values = functions_.Call(Mix(MixName(key_, NameOf(pass.mode)), pass.steps_in_all()));
    });
    // LBANN prints the first rank's value. Here all ranks get it, so that callbacks decide alike.
    if (engine.communicator().rank() != 0) return;
    const auto samples = static_cast<double>(job_.workload().BatchingOf(pass.mode)->SizeOf(pass.step));
    for (const auto& [place, value] : values) {
      const Variable total = compiler::variable::Total(pass.mode, place + 1);
      engine.backend().Write(total, std::vector{engine.backend().Read(total)[0] + value * samples});
    }
  }

 private:
  uint64_t key_;
  python::MetricFunctions functions_;
};

}  // namespace

std::unique_ptr<Callback> MakePythonMetrics(Job& job) {
  const auto& metrics = DocumentOf(job.engine().experiment()).root.model().metric();
  if (std::ranges::none_of(metrics, &lbann_data::Metric::has_python_metric)) return nullptr;
  return std::make_unique<PythonMetrics>(job);
}

void CheckPythonMetrics(const Experiment& experiment) {
  const python::MetricFunctions opened(DocumentOf(experiment), "", 0, KeyOfPythonMetrics(SeedOf(experiment)));
}

}  // namespace weft::runtime
