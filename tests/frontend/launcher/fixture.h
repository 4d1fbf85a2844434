#pragma once

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <sstream>

#include "base/files.h"
#include "tests/support/experiments.h"
#include "weft/launch.h"

namespace weft::testing {

namespace fs = std::filesystem;

// Means something to bash, and to each scheduler's directives.
inline const std::string kAwkward = R"(a b $HOME `id` "q" ''' \ # ; * ~ %j é)";

// Each test runs in a folder of its own, on a machine with no site and no allocation. Stand-ins come first on PATH.
class Launching : public ::testing::Test {
 protected:
  Launching() {
    fs::current_path(folder_ / "");
    fs::create_directory(tools_ / "bin");
    for (const char* name : {"bsub", "jsrun", "flux", "nsys"})
      fs::create_symlink(WEFT_STAND_IN, tools_ / "bin/" + name);
    SetVariable("PATH", absl::StrCat(tools_ / "bin", ":", std::getenv("PATH")));
    SetVariable("STAND_IN_LOG", tools_.Write("log", ""));
    SetVariable("WEFT_SITE", "none");
    SetVariable("XDG_CONFIG_HOME", tools_ / "config");
    for (const char* name : {"WEFT_EXPERIMENT_DIR", "LBANN_EXPERIMENT_DIR", "WEFT_SITE_PATH", "SLURM_JOB_ID",
                             "LSB_JOBID", "FLUX_URI", "OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES"}) {
      SetVariable(name, std::nullopt);
    }
  }

  ~Launching() override {
    std::error_code ignored;
    fs::current_path(origin_, ignored);
    for (const auto& [name, value] : originals_) Set(name, value);
  }

  void SetVariable(const std::string& name, const std::optional<std::string>& value) {
    const char* original = std::getenv(name.c_str());
    originals_.emplace(name, original == nullptr ? std::nullopt : std::optional<std::string>(original));
    Set(name, value);
  }

  // Puts a shell script on PATH.
  void AddProgram(const std::string& name, const std::string& code) const {
    fs::remove(tools_ / "bin/" + name);
    fs::permissions(tools_.Write("bin/" + name, "#!/bin/sh\n" + code + "\n"), fs::perms::owner_all);
  }

  Streams streams() { return {&out_, &err_}; }
  std::string out() const { return out_.str(); }
  std::string err() const { return err_.str(); }
  const ScratchFolder& folder() const { return folder_; }
  const ScratchFolder& tools() const { return tools_; }

  static std::vector<std::string> Lines(const fs::path& file) {
    return absl::StrSplit(ReadFile(file), '\n', absl::SkipEmpty());
  }
  std::vector<std::string> StandInLog() const { return Lines(tools_ / "log"); }

  // The script of a job with one parallel command.
  std::string ScriptOf(const JobOptions& options) {
    BatchScript script(options);
    script.AddParallelCommand({"true"});
    return ReadFile(script.Launch(LaunchMode::kSetupOnly, streams()).work_dir / "batch.sh");
  }

  // Everything under the current directory.
  static std::map<fs::path, std::string> Disk() {
    std::map<fs::path, std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator(".")) {
      files[entry] = entry.is_regular_file() ? ReadFile(entry) : "";
    }
    return files;
  }

 private:
  static void Set(const std::string& name, const std::optional<std::string>& value) {
    if (value) {
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }

  fs::path origin_ = fs::current_path();
  ScratchFolder folder_, tools_;
  std::map<std::string, std::optional<std::string>> originals_;
  std::ostringstream out_, err_;
};

}  // namespace weft::testing
