#include "runtime/data/named_arrays.h"

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "proto/named_inputs.h"

namespace weft::runtime {
namespace {

// Arrays side by side.
class JoinedArray final : public Array {
 public:
  JoinedArray(std::vector<Columns> parts, int64_t width)
      : parts_(std::move(parts)), dims_{parts_[0].array->dims()[0], width} {}

  const std::vector<int64_t>& dims() const override { return dims_; }
  const EntryType& type() const override { return *EntryType::Of("f8"); }
  void ReadRow(int64_t row, int64_t first, std::span<float> into) const override { Read(row, first, into); }
  void ReadRow(int64_t row, int64_t first, std::span<double> into) const override { Read(row, first, into); }
  Error Fault(const std::string& predicate) const override {
    return parts_[0].array->Fault("joined with the model's other inputs " + predicate);
  }

 private:
  void Read(int64_t row, int64_t first, auto into) const {
    for (const Columns& part : parts_) {
      const int64_t size = EntryCount(part.dims), count = std::clamp<int64_t>(size - first, 0, std::ssize(into));
      if (count > 0) part.array->ReadRow(row, first, into.first(count));
      into = into.subspan(count);
      first = std::max<int64_t>(first - size, 0);
    }
  }

  std::vector<Columns> parts_;
  std::vector<int64_t> dims_;
};

}  // namespace

Columns JoinNamedArrays(const std::vector<NamedInput>& inputs, absl::FunctionRef<Columns(const std::string&)> open) {
  std::vector<Columns> parts;
  for (const NamedInput& input : inputs) {
    const Columns& part = parts.emplace_back(open(input.name));
    if (!proto::FitsDims(part.dims, input.dims)) {
      throw part.array->Fault(absl::StrCat("has ", DescribeDims(part.dims), " for each sample, but the model takes ",
                                           DescribeDims(input.dims)));
    }
    if (const int64_t rows = part.array->dims()[0], samples = parts[0].array->dims()[0]; rows != samples)
      throw part.array->Fault(absl::StrCat("has ", Counted(rows, "row"), " for ", Counted(samples, "sample")));
  }
  if (parts.size() == 1) return {parts[0].array, 0, inputs[0].dims};
  return Columns::All(std::make_shared<JoinedArray>(std::move(parts), proto::SampleDimsOf(inputs)[0]));
}

}  // namespace weft::runtime
