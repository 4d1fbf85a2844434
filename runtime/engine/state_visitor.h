#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

namespace weft::runtime {

// Visits the numbers that the host keeps between steps, so that one function both saves and restores them: saving reads
// each, and restoring replaces those that the checkpoint has. The numbers must be the same on all ranks, and all must
// visit the same names in the same order. The names are part of the checkpoint format.
class StateVisitor {
 public:
  using Visit = std::function<void(const std::string& name, std::vector<double>& values)>;

  // `is_foreign` means that the numbers come from another trainer, and replace a `Setting` whatever its first value.
  explicit StateVisitor(Visit visit, bool is_foreign = false) : visit_(std::move(visit)), is_foreign_(is_foreign) {}

  // Restoring may resize `values`.
  void operator()(const std::string& name, std::vector<double>& values) const { visit_(prefix_ + name, values); }

  template <class Number>
    requires std::is_arithmetic_v<Number>
  void operator()(const std::string& name, Number& number) const {
    std::vector values = {static_cast<double>(number)};
    (*this)(name, values);
    number = static_cast<Number>(values.at(0));
  }

  // For a setting that training has changed from `first` to `present`. If `first` differs from the checkpoint's, the
  // user has edited the setting, and the edit wins.
  void Setting(const std::string& name, double first, double& present) const {
    constexpr double kRounding = 1e-6;
    std::vector values = {first, present};
    (*this)(name, values);
    if (is_foreign_ || std::abs(values.at(0) - first) <= kRounding * std::abs(first)) present = values.at(1);
  }

  StateVisitor Within(const std::string& part) const {
    StateVisitor inner = *this;
    inner.prefix_ += part + "/";
    return inner;
  }

 private:
  Visit visit_;
  bool is_foreign_;
  std::string prefix_;
};

}  // namespace weft::runtime
