#pragma once

#include <absl/functional/function_ref.h>

#include "runtime/data/reader.h"

namespace weft::runtime {

struct Classes {
  int64_t count;
  std::vector<std::string> names;  // Empty where they are only numbered.
  std::vector<int64_t> numbers;    // For each name that was found.
};

// Numbers the distinct names that a reader found: as the first reader did, or else in their order, which is that of
// their values if all are whole numbers. With num_labels, whole numbers stand for themselves. Names that look alike
// are one class. `describe` gives one of them and its place, and `fail` an error about the file.
Classes NumberClasses(const ReaderSpec& spec, const std::vector<std::string>& found,
                      absl::FunctionRef<std::string(size_t name)> describe,
                      absl::FunctionRef<Error(const std::string& predicate)> fail);

}  // namespace weft::runtime
