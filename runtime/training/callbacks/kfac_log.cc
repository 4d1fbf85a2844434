// What print_matrix and print_matrix_summary of the training algorithm KFAC print.

#include <absl/strings/str_format.h>

#include <cmath>
#include <numeric>

#include "runtime/formats/matrices.h"
#include "runtime/training/callbacks/registry.h"

namespace weft::runtime {
namespace {

class KfacLog final : public Callback {
 public:
  using Callback::Callback;

  void OnStepBegin(const Pass& pass) override {
    if (pass.mode == Mode::kTraining) is_due_ = job_.engine().kfac_phase().updates_factors;
  }

  void OnStepEnd(const Pass& pass) override {
    if (pass.mode != Mode::kTraining || !is_due_) return;
    // LBANN's names for the factors.
    constexpr std::array kLabels = {"Aave", "Gave", "Fave"};
    const std::map<std::string, Variable>& state = job_.engine().carried();
    for (const compiler::WeightsInfo& weights : job_.engine().weights()) {
      for (size_t i = 0; i < kLabels.size(); ++i) {
        const auto found =
            state.find(compiler::variable::KfacFactor(weights.name, compiler::variable::kKfacFactors[i]));
        if (found != state.end()) PrintFactor(weights.name, kLabels[i], found->second);
      }
    }
  }

 private:
  // The matrices of several groups or gates come one below the other.
  void PrintFactor(const std::string& weights, const char* label, const Variable& factor) {
    Engine& engine = job_.engine();
    const ir::Dims& dims = factor.type.dims;
    const Tensor matrix = {{dims[0] * dims[1], dims[2]}, engine.ReadWhole(factor)};
    const double norm =
        std::sqrt(std::inner_product(matrix.values.begin(), matrix.values.end(), matrix.values.begin(), 0.0));
    job_.log() << absl::StrFormat("K-FAC: L2 norm @ %s: %s(%dx%d)=%.2e\n", weights, label, matrix.dims[0], dims[2],
                                  norm);
    if (engine.kfac().value().prints_matrices) job_.log() << Delimited(matrix, ' ');
  }

  bool is_due_ = false;
};

}  // namespace

std::unique_ptr<Callback> MakeKfacLog(Job& job) { return std::make_unique<KfacLog>(job); }

}  // namespace weft::runtime
