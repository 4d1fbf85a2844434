#include "runtime/data/images/image_dataset.h"

#include <absl/strings/str_cat.h>

#include "base/dims.h"
#include "base/spelling.h"

namespace weft::runtime {
namespace {

template <size_t kChannels>
void CopyPlane(const Image& image, size_t channel, bool transposes, float* plane) {
  const uint8_t* from = image.pixels.data() + channel;
  const size_t height = image.height, width = image.width;
  for (size_t i = 0; !transposes && i < height * width; ++i) plane[i] = from[i * kChannels];
  for (size_t x = 0; transposes && x < width; ++x) {
    for (size_t y = 0; y < height; ++y) plane[x * height + y] = from[(y * width + x) * kChannels];
  }
}

}  // namespace

ImageDataset::ImageDataset(const ReaderSpec& spec, bool has_blue_first)
    : position_(spec.At()),
      transforms_(ReadImageTransforms(spec, spec.context.wants_targets || spec.params.role() != "train")),
      steady_transforms_(ReadImageTransforms(spec, /*augment=*/false)),
      gives_rgb_(std::ranges::any_of(spec.params.transforms(), &lbann_data::Transform::has_to_rgb)) {
  facts.images = {.is_transposed = !gives_rgb_, .has_blue_first = has_blue_first && !gives_rgb_};
  facts.first_steps = {PixelScaling()};
  facts.is_slow = facts.augments = facts.is_finite = true;
}

void ImageDataset::SetSamples(const ReaderSpec& spec, std::vector<int64_t> labels, int64_t classes) {
  labels_ = std::move(labels);
  dims_.samples = DimsOf(Transformed(0, 0));
  if (classes > 0) dims_.labels = std::vector{classes};
  dims_.integer_labels = classes > 0 && spec.params.integer_labels();
}

void ImageDataset::Read(int64_t index, uint64_t draw, const SampleBuffers& into) const {
  if (dims_.labels) WriteLabel(labels_[index], dims_, into.labels);
  if (into.samples.empty()) return;
  const Image image = Transformed(index, draw);
  const std::vector<int64_t> dims = DimsOf(image);
  if (dims != dims_.samples) {
    throw Fault(index, absl::StrCat("gives dims ", DescribeDims(dims), ", but the first image gives ",
                                    DescribeDims(*dims_.samples)))
        .Hint(dims[0] != dims_.samples->front() ? "add the transform colorize"
                                                : "add a transform that resizes or crops");
  }
  for (int64_t plane = 0; plane < dims[0]; ++plane) {
    const size_t channel = image.channels == 1 ? 0 : (facts.images->has_blue_first ? plane : 2 - plane);
    // LBANN stores each plane column by column.
    (image.channels == 1 ? CopyPlane<1> : CopyPlane<3>)(image, channel, facts.images->is_transposed,
                                                        &into.samples[plane * dims[1] * dims[2]]);
  }
}

Image ImageDataset::Transformed(int64_t index, uint64_t draw) const try {
  Image image = Load(index);
  Draws draws(Mix(draw, index));
  for (const ImageTransform& transform : draw == kWithoutAugmentation ? steady_transforms_ : transforms_)
    transform(image, draws);
  return image;
} catch (const BadImage& fault) {
  throw Fault(index, fault.what());
}

std::vector<int64_t> ImageDataset::DimsOf(const Image& image) const {
  return {gives_rgb_ ? 3 : image.channels, image.height, image.width};
}

Error ImageDataset::Fault(int64_t index, const std::string& predicate) const {
  const std::string name = NameOf(index);
  return Error(position_,
               absl::StrCat("the image ", name.empty() ? absl::StrCat(index) : Quoted(name), " ", predicate));
}

}  // namespace weft::runtime
