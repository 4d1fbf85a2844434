#pragma once

#include "runtime/cli/selftest/checks.h"

namespace weft::selftest {

struct Result {
  enum class Kind { kPassed, kFailed, kSkipped };

  Kind kind = Kind::kPassed;
  std::string detail{};
};

// Runs checks on a device, verifying every kernel afresh instead of trusting the cache. All methods are collective.
class Examiner {
 public:
  Examiner(RunOptions options, const runtime::Communicator& ranks);

  const runtime::Backend& backend() const { return *backend_; }
  // The worst result of any rank. A candidate that the GPU rejects as faulty fails the check, even if the step works.
  Result Run(const Check& check);

 private:
  Result Compare(const Check& check);
  Result WorstOfRanks(const Result& own) const;

  RunOptions options_;
  const runtime::Communicator& ranks_;
  std::unique_ptr<runtime::Backend> backend_;
  bool has_lost_gpu_ = false;
  bool has_rejections_ = false;  // If so, the backend is replaced, as it would skip candidates silently.
};

}  // namespace weft::selftest
