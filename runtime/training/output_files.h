#pragma once

#include "base/file_names.h"
#include "runtime/training/job.h"

namespace weft::runtime {

// The files of one callback, whose paths all start alike. The first rank writes them.
class OutputFiles {
 public:
  // `prefix` is a directory with its slash, the start of a file name, or both. Errors point at `position`.
  OutputFiles(std::string prefix, SourcePosition position)
      : prefix_(std::move(prefix)), position_(std::move(position)) {}

  // Makes the prefix's directory and sees that it can be written, so that no result is lost to a bad one.
  void Prepare(Job& job) const;
  // Likewise where the prefix is a whole file's name, which must be no folder and no input.
  void PrepareFile(Job& job) const;
  // Likewise where the files of the folder `rest` are replaced, so that none of them may be an input.
  void PrepareFolder(Job& job, const std::string& rest = "") const;
  // For a file of weights. Throws `Error` if it exists, and the job neither trains nor loads any.
  void RefuseReplacingByInitialWeights(Job& job, const std::string& rest = "") const;
  // Collective; `content` runs on the first rank only. A failure leaves an earlier file as it was.
  void Write(Job& job, const std::string& rest, absl::FunctionRef<std::string()> content) const;
  // Not collective: writes a file from the calling rank.
  void WriteHere(const std::string& rest, const std::string& content) const;

 private:
  std::string prefix_;
  SourcePosition position_;
};

}  // namespace weft::runtime
