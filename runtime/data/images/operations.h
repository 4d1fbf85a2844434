#pragma once

#include <algorithm>
#include <array>

#include "runtime/formats/image.h"

// Work on the pixels of an image. Three channels are taken as blue, green and red.
namespace weft::runtime {

struct Rectangle {
  int top, left, height, width;
};

inline Rectangle AllOf(const Image& image) { return {0, 0, image.height, image.width}; }

inline uint8_t Level(float value) {
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative, and lround does not vectorize.
  return static_cast<uint8_t>(static_cast<int>(std::min(std::max(value, 0.0F), 255.0F) + 0.5F));
}

Image Cropped(const Image& image, const Rectangle& part);
// Bilinear, with pixel centres at the halves and no smoothing, as in OpenCV.
Image Resampled(const Image& image, const Rectangle& part, int height, int width);
// The result's pixel (x, y) is the image's at `to_source` * (x, y, 1): bilinear, with the border repeated.
Image Warped(const Image& image, const std::array<double, 6>& to_source);
Image Padded(const Image& image, int border);
Image Greyed(const Image& image);
Image Coloured(const Image& image);

void FlipHorizontally(Image& image);
void FlipVertically(Image& image);
void Blacken(Image& image, const Rectangle& part);

// Each moves the pixels away, by this factor, from black, from the mean grey, or from their own grey.
void AdjustBrightness(Image& image, float factor);
void AdjustContrast(Image& image, float factor);
void AdjustSaturation(Image& image, float factor);

}  // namespace weft::runtime
