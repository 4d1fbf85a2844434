#pragma once

#include <map>
#include <string>

#include "runtime/backends/disk_cache.h"

namespace weft::runtime {

// The outcome of trying a candidate.
struct Verdict {
  enum class Kind : char {
    kRight = 'r',
    kUnsupported = 'u',
    kWrong = 'w',
    kCrashes = 'c',  // It hung, or it left the GPU unusable.
    kFails = 'f',    // It did not compile or launch. That may be transient, so it is not cached.
  };

  Kind kind;
  std::string detail{};
};

// What is known about the steps that have one key.
struct Record {
  std::map<std::string, Verdict> verdicts;     // By the candidate's name.
  std::map<std::string, std::string> fastest;  // The winner, keyed by the names of all timed candidates.
};

class Records {
 public:
  // Without `trusts_cache`, only crashes are remembered from earlier runs.
  Records(DiskCache cache, bool trusts_cache) : cache_(std::move(cache)), trusts_cache_(trusts_cache) {}

  // The reference stays valid.
  Record& Of(const std::string& key);
  // Keeps the record for later runs. Returns whether it could.
  bool Save(const std::string& key) const;

 private:
  DiskCache cache_;
  bool trusts_cache_;
  std::map<std::string, Record> records_;
};

}  // namespace weft::runtime
