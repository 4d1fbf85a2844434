// Arrays as the source of a reader. Its threads read them in place, without the GIL.

#include <algorithm>
#include <memory>
#include <utility>

#include "bindings.h"
#include "runtime/data/summed_source.h"
#include "weft/session.h"

namespace weft::python {
namespace {

template <class Number>
void CopyRow(const FloatsOrDoubles& array, int64_t index, std::span<Number> into) {
  const auto copy = [&](const auto* values) {
    std::ranges::transform(std::span(values + index * into.size(), into.size()), into.begin(),
                           [](auto value) { return static_cast<Number>(value); });
  };
  HoldsDoubles(array) ? copy(static_cast<const double*>(array.data())) : copy(static_cast<const float*>(array.data()));
}

class ArraySource final : public runtime::SummedSource {
 public:
  ArraySource(DataDims dims, FloatsOrDoubles samples, FloatsOrDoubles labels, FloatsOrDoubles responses,
              FloatsOrDoubles lengths)
      : dims_(std::move(dims)),
        samples_(std::move(samples)),
        labels_(std::move(labels)),
        responses_(std::move(responses)),
        lengths_(std::move(lengths)),
        size_(static_cast<int64_t>(samples_.shape(0))) {}

  int64_t size() const override { return size_; }
  DataDims dims() const override { return dims_; }
  bool has_doubles() const override { return HoldsDoubles(samples_) || HoldsDoubles(responses_); }
  bool has_double_labels() const override { return HoldsDoubles(labels_); }

  void Read(int64_t index, const SampleBuffers& into) const override {
    CopyRow(samples_, index, into.samples);
    CopyRow(samples_, index, into.wide_samples);
    CopyRow(labels_, index, into.labels);
    CopyRow(labels_, index, into.wide_labels);
    CopyRow(responses_, index, into.responses);
    CopyRow(responses_, index, into.wide_responses);
    CopyRow(lengths_, index, into.lengths);
  }

  // As for a file: of evenly spread blocks, if an array is larger than 1 GiB.
  runtime::FileSum Sum() const override {
    constexpr size_t kBlock = 1 << 20, kMostBytes = 1 << 30;
    runtime::FileSum sum;
    for (const FloatsOrDoubles* array : {&samples_, &labels_, &responses_, &lengths_}) {
      if (!array->is_valid()) continue;
      const std::string_view bytes(static_cast<const char*>(array->data()), array->nbytes());
      const size_t stride = kBlock * (1 + bytes.size() / kMostBytes);
      for (size_t start = 0; start < bytes.size(); start += stride) sum.Add(bytes.substr(start, kBlock));
    }
    return sum;
  }

 private:
  DataDims dims_;
  FloatsOrDoubles samples_, labels_, responses_, lengths_;
  int64_t size_;
};

}  // namespace

void BindArraySource(nb::module_& module) {
  module.def(
      "add_source",
      [](RunOptions& options, const std::string& name, const DataDims& dims, const FloatsOrDoubles& samples,
         const FloatsOrDoubles& labels, const FloatsOrDoubles& responses, const FloatsOrDoubles& lengths) {
        options.sources[name] = std::make_shared<ArraySource>(dims, samples, labels, responses, lengths);
      },
      nb::arg("options"), nb::arg("name"), nb::arg("dims"), nb::arg("samples").noconvert(), ArrayArgument("labels"),
      ArrayArgument("responses"), ArrayArgument("lengths"));
}

}  // namespace weft::python
