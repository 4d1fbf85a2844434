#include "runtime/data/transforms.h"

#include <absl/strings/str_cat.h>

#include <cmath>
#include <utility>

#include "proto/reflection.h"

namespace weft::runtime {
namespace {

void Apply(const std::vector<Transform>& transforms, const SampleBuffers& to) {
  if (to.samples.empty()) return;
  for (const Transform& transform : transforms) transform(to.samples);
}

class TransformedStream final : public SampleStream {
 public:
  TransformedStream(std::unique_ptr<SampleStream> source, const std::vector<Transform>& transforms)
      : source_(std::move(source)), transforms_(transforms) {}

  bool Next(const SampleBuffers& into, const std::stop_token& stop) override {
    if (!source_->Next(into, stop)) return false;
    Apply(transforms_, into);
    return true;
  }

 private:
  std::unique_ptr<SampleStream> source_;
  const std::vector<Transform>& transforms_;
};

class TransformedDataset final : public Dataset {
 public:
  TransformedDataset(std::unique_ptr<Dataset> source, std::vector<Transform> transforms)
      : source_(std::move(source)), transforms_(std::move(transforms)) {}

  int64_t size() const override { return source_->size(); }
  const DataDims& dims() const override { return source_->dims(); }
  bool HasWorkers() const override { return source_->HasWorkers(); }

  void Read(int64_t index, uint64_t draw, const SampleBuffers& into) const override {
    source_->Read(index, draw, into);
    Apply(transforms_, into);
  }

  std::unique_ptr<SampleStream> Stream(std::vector<int64_t> indices, uint64_t draw, int64_t batch_size) const override {
    return std::make_unique<TransformedStream>(source_->Stream(std::move(indices), draw, batch_size), transforms_);
  }

 private:
  std::unique_ptr<Dataset> source_;
  std::vector<Transform> transforms_;
};

Transform Scale(const lbann_data::Transform::Scale& params, const proto::SourceMap& sources) {
  const float factor = params.scale();
  if (!std::isfinite(factor)) {
    throw Error(sources.Of(params, "scale"), absl::StrCat("scale must be finite, but is ", factor));
  }
  return [factor](std::span<float> sample) {
    for (float& value : sample) value *= factor;
  };
}

Transform MakeTransform(const lbann_data::Transform& params, const proto::SourceMap& sources) {
  if (params.has_scale()) return Scale(params.scale(), sources);
  const proto::Field* type = proto::ChosenField(params);
  if (type == nullptr) throw Error(sources.Of(params), "the transform has no type").Hint("weft supports scale");
  const std::string name(type->name());
  throw Error(sources.Of(params, name), absl::StrCat("the transform ", name, " is not supported"))
      .Hint("weft supports scale");
}

}  // namespace

std::vector<Transform> MakeTransforms(const ReaderSpec& spec) {
  std::vector<Transform> transforms;
  for (const auto& params : spec.params.transforms()) transforms.push_back(MakeTransform(params, spec.sources));
  return transforms;
}

std::unique_ptr<Dataset> WithTransforms(std::unique_ptr<Dataset> source, std::vector<Transform> transforms) {
  if (transforms.empty()) return source;
  return std::make_unique<TransformedDataset>(std::move(source), std::move(transforms));
}

}  // namespace weft::runtime
