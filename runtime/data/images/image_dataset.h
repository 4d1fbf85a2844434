#pragma once

#include "runtime/data/images/image_transforms.h"

namespace weft::runtime {

// Transforms images, and lays each out in planes of floats from 0 to 255. All must then have the dims of the first.
class ImageDataset : public Dataset {
 public:
  int64_t size() const final { return std::ssize(labels_); }
  void Read(int64_t index, uint64_t draw, const SampleBuffers& into) const final;

 protected:
  // `has_blue_first` is the order of this reader's channels in LBANN's layout.
  ImageDataset(const ReaderSpec& spec, bool has_blue_first);

  // Ends the construction. Without classes, the labels only count the images.
  void SetSamples(const ReaderSpec& spec, std::vector<int64_t> labels, int64_t classes);

 private:
  // Returns a greyscale or BGR image. May throw `BadImage`.
  virtual Image Load(int64_t index) const = 0;

  Image Transformed(int64_t index, uint64_t draw) const;
  std::vector<int64_t> DimsOf(const Image& image) const;
  Error Fault(int64_t index, const std::string& predicate) const;

  SourcePosition position_;
  std::vector<ImageTransform> transforms_, steady_transforms_;
  bool gives_rgb_;
  std::vector<int64_t> labels_;
};

}  // namespace weft::runtime
