#pragma once

#include <set>
#include <string>
#include <vector>

#include "runtime/comm/communicator.h"

namespace weft::runtime {

// Stands in for the candidate's name when a step has no GPU candidate left.
inline constexpr const char* kWholeGpu = "the GPU";

// A candidate implementation of a step that the GPU backend has ruled out.
struct Rejection {
  std::string candidate;  // As in "the persistent kernel".
  std::string layers;
  std::string reason, detail{};
  bool is_fault = true;  // False if it is merely unsupported.
  bool is_for_all_layers = false;
};

// A warning for each candidate and reason. Empty if there are none.
std::string WarningsFor(const std::vector<Rejection>& rejections);

// What one rank has rejected, and what it must leave out because others have. Ranks may have kernels of different
// shapes, so they know a candidate by its name and layers.
class Rejections {
 public:
  void Add(const Rejection& rejection);
  bool Bans(const std::string& candidate, const std::string& layers) const;
  bool BansForAllLayers(const std::string& candidate) const { return for_all_layers_.contains(candidate); }

  // Collective. Returns the rejections of all ranks that it has not returned before.
  std::vector<Rejection> Share(const Communicator& communicator);
  // It grows on all ranks at once, when plans must choose their candidates again.
  int revision() const { return revision_; }

 private:
  using Subject = std::pair<std::string /*candidate*/, std::string /*layers*/>;

  std::vector<Rejection> unshared_;
  std::set<Subject> own_, shared_;
  std::set<std::string> for_all_layers_;
  int revision_ = 0;
};

}  // namespace weft::runtime
