#pragma once

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <sys/wait.h>

#include <cstdlib>

#include "base/files.h"
#include "tests/support/experiments.h"

namespace weft::testing {

inline constexpr const char* kExperiment = R"(model {
  num_epochs: 1
  layer { name: "x" input { data_field: "samples" } }
  layer { name: "hidden" parents: "x" fully_connected { num_neurons: 2 has_bias: true } }
  layer { name: "loss" parents: ["hidden", "x"] mean_squared_error {} }
  objective_function { layer_term { layer: "loss" } }
  callback { print {} }
}
data_reader { reader { name: "numpy" role: "train" data_filename: "x.npy" fraction_of_data_to_use: 1
                       disable_labels: true disable_responses: true } }
trainer { mini_batch_size: 2 }
optimizer { sgd { learn_rate: 0.01 } }
)";

struct Outcome {
  int status;
  std::string out, err;
};

inline size_t Occurrences(const std::string& text, const std::string& part) {
  return std::vector<std::string>(absl::StrSplit(text, part)).size() - 1;
}

class CommandLine : public ::testing::Test {
 protected:
  CommandLine() {
    folder_.Write("good", kExperiment);
    folder_.WriteNpy("x.npy", 3, {1, 2, 3, 4, 5, 6});
  }

  // In the command, $weft is the program and $mpiexec the launcher.
  Outcome Shell(const std::string& command) const {
    const std::string script = absl::StrCat(
        "cd '", folder_ / "", "' && weft='" WEFT_PROGRAM "' mpiexec='" WEFT_MPIEXEC "' && ", command, " >out 2>err");
    const int status = std::system(script.c_str());  // NOLINT(bugprone-command-processor)
    return {WEXITSTATUS(status), ReadFile(folder_ / "out"), ReadFile(folder_ / "err")};
  }

  // Starts the job, and runs `action` once its output has `count` lines with the cue. The status is the job's.
  Outcome Meanwhile(const std::string& job, const std::string& cue, const std::string& action, int count = 1) const {
    return Shell(
        absl::StrFormat("{ : >log; %s >log 2>&1 & job=$!; "
                        "while [ $(grep -c '%s' log) -lt %d ] && kill -0 $job 2>/dev/null; do sleep 0.002; done; "
                        "%s; wait $job; status=$?; cat log; exit $status; }",
                        job, cue, count, action));
  }

  void WriteVariant(const std::string& from, const std::string& to) const {
    folder_.Write("bad", absl::StrReplaceAll(kExperiment, {{from, to}}));
  }
  const ScratchFolder& folder() const { return folder_; }
  std::string Read(const std::string& name) const { return ReadFile(folder() / name); }
  bool Has(const std::string& name) const { return std::filesystem::exists(folder() / name); }

 private:
  ScratchFolder folder_;
};

}  // namespace weft::testing
