#include "runtime/training/output_files.h"

#include <absl/strings/str_cat.h>

#include "base/files.h"
#include "base/spelling.h"
#include "compiler/model/structure/callback_effects.h"
#include "proto/document.h"
#include "runtime/engine/stored_weights.h"
#include "runtime/training/destinations.h"

namespace weft::runtime {
namespace {

void MakeDirectoryOf(const std::filesystem::path& path, const SourcePosition& position) {
  const std::filesystem::path directory = path.has_parent_path() ? path.parent_path() : ".";
  CheckFolder({directory, position});
  std::error_code failure;
  std::filesystem::create_directories(directory, failure);
  if (failure) throw Error(position, absl::StrCat("cannot write into ", Quoted(directory), ": ", failure.message()));
}

}  // namespace

void OutputFiles::Prepare(Job& job) const {
  if (job.engine().communicator().rank() == 0) MakeDirectoryOf(prefix_, position_);
}

void OutputFiles::PrepareFile(Job& job) const {
  if (job.engine().communicator().rank() == 0) CheckFiles({{prefix_, position_}}, job.document());
  Prepare(job);
}

void OutputFiles::PrepareFolder(Job& job, const std::string& rest) const {
  if (job.engine().communicator().rank() == 0) RefuseInputInside({prefix_ + rest, position_}, job.document());
  Prepare(job);
}

void OutputFiles::RefuseReplacingByInitialWeights(Job& job, const std::string& rest) const {
  std::error_code absent;
  if (job.workload().Trains() || job.resumes ||
      std::ranges::any_of(compiler::ListCallbacks(job.document()), LoadsWeights) ||
      !std::filesystem::is_regular_file(prefix_ + rest, absent))
    return;
  throw Error(position_, "the run neither trains nor loads weights, so it would replace " + Quoted(prefix_ + rest) +
                             " by initial ones")
      .Hint("to test a saved model, pass --load_model_weights_dir");
}

void OutputFiles::Write(Job& job, const std::string& rest, absl::FunctionRef<std::string()> content) const {
  const Communicator& ranks = job.engine().communicator();
  ranks.Agree([&] {
    if (ranks.rank() == 0) WriteHere(rest, content());
  });
}

void OutputFiles::WriteHere(const std::string& rest, const std::string& content) const {
  const std::string path = prefix_ + rest;
  MakeDirectoryOf(path, position_);
  try {
    ReplaceFile(path, content);
  } catch (const Error& error) {
    throw Error(position_, absl::StrCat(Quoted(path), ": ", error.message()));
  }
}

}  // namespace weft::runtime
