#pragma once

#include "runtime/cli/selftest/model_cases.h"
#include "tests/runtime/cli/command_line.h"
#include "tests/support/backends.h"

namespace weft::testing {

// Runs the program on the simulated GPU, with a cache that is the test's own.
class GpuCommandLine : public CommandLine {
 protected:
  // Writes "model", which makes three steps on random samples.
  void UseModel(const selftest::ModelCase& model, const std::string& precision) {
    precision_ = precision;
    folder().Write("model",
                   absl::StrCat(model.experiment.ToText(), R"(data_reader { reader {
        name: "synthetic" role: "train" fraction_of_data_to_use: 1 num_labels: 2 num_samples: )",
                                3 * model.batch_size, " synth_dimensions: '", absl::StrJoin(model.dims, " "), "' } }"));
    flags_ = absl::StrCat("model --num_epochs=1 --mini_batch_size=", model.batch_size,
                          " --set optimizer.sgd.learn_rate=0.1 --threads=1 ");
    const Outcome on_cpu = Shell("$weft train --device=cpu --save_weights=cpu.safetensors " + flags_);
    ASSERT_EQ(on_cpu.status, 0) << on_cpu.err;
  }

  // `settings` are assignments for env. `of_last_rank` are more of them, for that rank alone.
  static std::string OnGpu(const std::string& settings, const std::string& words, int ranks = 1,
                           const std::string& of_last_rank = "") {
    const std::string start = "env WEFT_CACHE_DIR=cache " + settings + " '" WEFT_WITH_SIMULATED_GPU "' ";
    const std::string program = "\"$weft\" " + words;
    if (ranks == 1) return start + program;
    return absl::StrCat(start, "\"$mpiexec\" -n ", ranks - 1, " ", program, " : -n 1 env ", of_last_rank, " ", program);
  }

  std::string Training(const std::string& more = "") const {
    return absl::StrCat("train --device=cuda --save_weights=gpu.safetensors --precision=", precision_, " ", flags_,
                        more);
  }

  // Biases start at zero, so they hold nothing but gradients.
  void ExpectTheWeightsOfTheCpu() const {
    const double tolerance = precision_ == "fp32" ? 1e-4 : (precision_ == "tf32" ? 5e-3 : 5e-2);
    const WeightsSet got = WeightsSet::Load(folder() / "gpu.safetensors");
    for (const auto& [name, tensor] : WeightsSet::Load(folder() / "cpu.safetensors").tensors)
      EXPECT_THAT(got.tensors.at(name).values, ArrayNearAtScale(tensor.values, tolerance, 1e-3)) << name;
    std::filesystem::remove(folder() / "gpu.safetensors");
  }

 private:
  std::string precision_, flags_;
};

}  // namespace weft::testing
