// The samples of a `DataSource`, which a program supplies.

#include "base/dims.h"
#include "base/spelling.h"
#include "runtime/data/reader.h"
#include "runtime/data/summed_source.h"

namespace weft::runtime {
namespace {

class SourceDataset final : public Dataset {
 public:
  explicit SourceDataset(std::shared_ptr<const DataSource> source)
      : Dataset(source->dims()), source_(std::move(source)), size_(source_->size()) {
    facts.is_slow = true;
    facts.has_doubles = source_->has_doubles();
    facts.has_double_labels = source_->has_double_labels();
    if (const auto* summed = dynamic_cast<const SummedSource*>(source_.get())) facts.sums["name"] = summed->Sum();
  }

  int64_t size() const override { return size_; }
  void Read(int64_t index, uint64_t /*draw*/, const SampleBuffers& into) const override { source_->Read(index, into); }

 private:
  std::shared_ptr<const DataSource> source_;
  int64_t size_;
};

}  // namespace

std::unique_ptr<Dataset> OpenSource(const ReaderSpec& spec) {
  const auto fail = [&](const std::string& predicate) {
    return Error(spec.At("name"), "the source " + Quoted(spec.params.name()) + " " + predicate);
  };
  const std::shared_ptr<const DataSource>& source = spec.context.settings.sources.at(spec.params.name());
  if (!source) throw fail("is null");
  auto dataset = std::make_unique<SourceDataset>(source);
  if (dataset->size() < 1 || !dataset->dims().samples) throw fail("has no samples");
  for (const auto& dims : {dataset->dims().samples, dataset->dims().labels, dataset->dims().responses}) {
    if (dims && !ArePossibleDims(*dims)) throw fail("has a field of the impossible dims " + DescribeDims(*dims));
  }
  return dataset;
}

}  // namespace weft::runtime
