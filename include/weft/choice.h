#pragma once

#include <memory>
#include <utility>

namespace weft::internal {

class Draft;

/// The base of `Initializer`, `Optimizer`, `Callback` and `Transform`. Each converts from the structs of its family,
/// and remembers the line where it did.
class Choice {
 public:
  /// Null if nothing was chosen.
  const Draft* draft() const { return draft_.get(); }

 protected:
  Choice() = default;
  explicit Choice(std::shared_ptr<const Draft> draft) : draft_(std::move(draft)) {}

 private:
  std::shared_ptr<const Draft> draft_;
};

}  // namespace weft::internal
