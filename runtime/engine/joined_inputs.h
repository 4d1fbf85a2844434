#pragma once

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>

#include "base/dims.h"
#include "base/spelling.h"
#include "proto/named_inputs.h"

namespace weft::runtime {

// The samples that a buffer for each of a model's inputs makes; none without buffers. Throws `Error` for a misfit.
template <class Number>
std::vector<Number> JoinedInputs(const std::vector<NamedInput>& inputs,
                                 const std::map<std::string, std::span<const Number>>& buffers, int64_t batch_size) {
  if (buffers.empty()) return {};
  const auto fail = [&](const std::string& complaint) {
    return Error({}, complaint).Hint(inputs.empty() ? "give samples" : "it takes " + proto::DescribeInputs(inputs));
  };
  for (const auto& [name, buffer] : buffers) {
    if (std::ranges::count(inputs, name, &NamedInput::name) == 0) throw fail("the model has no input " + Quoted(name));
  }
  const int64_t width = EntryCount(proto::SampleDimsOf(inputs));
  std::vector<Number> samples(batch_size * width);
  int64_t start = 0;
  for (const NamedInput& input : inputs) {
    const auto found = buffers.find(input.name);
    if (found == buffers.end()) throw fail("the model needs the input " + Quoted(input.name));
    const int64_t size = EntryCount(input.dims);
    if (std::ssize(found->second) != batch_size * size) {
      throw fail(absl::StrCat("a batch of ", batch_size, " gives the model ", batch_size * size, " values of ",
                              Quoted(input.name), ", but the buffer has ", found->second.size()));
    }
    for (int64_t sample = 0; sample < batch_size; ++sample)
      std::ranges::copy(found->second.subspan(sample * size, size), samples.begin() + sample * width + start);
    start += size;
  }
  return samples;
}

}  // namespace weft::runtime
