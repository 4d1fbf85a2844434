#pragma once

#include <map>
#include <string>
#include <vector>

#include "proto/document.h"
#include "runtime/cli/process.h"
#include "weft/session.h"

namespace weft::runtime {

// The flags of LBANN's executable, except those that name input files. Each works, or has no effect and gets a notice,
// or is refused.
class LbannFlags {
 public:
  // Takes its flags out of `words`, and reads the variables of the environment that stand for them.
  // Throws `UsageError` for a bad value and for a flag that is refused.
  static LbannFlags Take(std::vector<std::string>& words);

  static std::vector<std::string> Names();
  static std::string Help();

  // Applies the overrides, and adds the notices.
  void ApplyTo(proto::Document& document) const;
  void ApplyTo(RunOptions& options) const;

  // With --generate_multi_proto, the index of this rank's trainer.
  std::optional<int> OwnFileIndex(int rank) const;
  bool exits_after_setup() const;
  // As they were written, the flags that set how a job runs and leave the experiment as it is.
  std::vector<std::string> RunFlags() const;

 private:
  struct Given {
    std::string value;
    std::string written;  // For messages.
  };

  void Add(size_t row, const std::string& name, const std::string& value, const std::string& written);
  const Given* Find(const std::string& name) const;

  // By row in the table of flags, which is the order of applying. A flag's last value counts.
  std::map<size_t, Given> given_;
  std::map<size_t, std::vector<std::string>> ignored_;
};

}  // namespace weft::runtime
