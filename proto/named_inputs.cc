#include "proto/named_inputs.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <ranges>

#include "base/dims.h"
#include "base/spelling.h"

namespace weft::proto {

std::vector<NamedInput> NamedInputsOf(const Document& document) {
  constexpr int64_t kMostEntries = int64_t{1} << 48;
  std::vector<NamedInput> inputs;
  for (const lbann_data::Layer& layer : document.root.model().layer()) {
    if (layer.input().part().empty()) continue;
    const auto fail = [&](const std::string& complaint) {
      return Error(document.sources.Of(layer), absl::StrCat("Input ", Quoted(layer.name()), " ", complaint));
    };
    if (layer.input().data_field() != "samples") throw fail("has parts, which only the samples can have");
    if (!inputs.empty()) throw fail("has parts, but so has an earlier layer").Hint("list all in one layer");
    absl::flat_hash_set<std::string> names;
    int64_t entries = 0;
    for (const lbann_data::InputPart& part : layer.input().part()) {
      inputs.push_back({part.name(), {part.dims().begin(), part.dims().end()}, part.is_integer()});
      if (part.name().empty() || !names.insert(part.name()).second) throw fail("needs a different name for each part");
      entries += ArePossibleDims(inputs.back().dims) ? EntryCount(inputs.back().dims) : kMostEntries + 1;
      if (entries <= kMostEntries) continue;
      throw fail(absl::StrCat("cannot have the dims ", DescribeDims(inputs.back().dims), " for ", Quoted(part.name())));
    }
  }
  return inputs;
}

void AddPart(const NamedInput& input, lbann_data::Layer::Input& layer) {
  lbann_data::InputPart& part = *layer.add_part();
  part.set_name(input.name);
  part.mutable_dims()->Assign(input.dims.begin(), input.dims.end());
  part.set_is_integer(input.is_integer);
}

std::vector<int64_t> SampleDimsOf(const std::vector<NamedInput>& inputs) {
  if (inputs.size() == 1) return inputs[0].dims;
  int64_t entries = 0;
  for (const NamedInput& input : inputs) entries += EntryCount(input.dims);
  return {entries};
}

bool FitsDims(const std::vector<int64_t>& dims, const std::vector<int64_t>& wanted) {
  const auto longer = std::views::filter([](int64_t dim) { return dim != 1; });
  return std::ranges::equal(dims | longer, wanted | longer);
}

std::string DescribeInputs(const std::vector<NamedInput>& inputs) {
  return absl::StrJoin(inputs, ", ", [](std::string* text, const NamedInput& input) {
    absl::StrAppend(text, Quoted(input.name), " ", DescribeDims(input.dims));
  });
}

}  // namespace weft::proto
