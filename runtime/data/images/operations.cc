#include "runtime/data/images/operations.h"

#include <algorithm>
#include <numeric>

namespace weft::runtime {
namespace {

// Linear interpolation along one axis: two neighbouring pixels, and the weight of the second.
struct Tap {
  int first, second;
  float share;
};

Tap TapAt(double position, int size) {
  const double inside = std::clamp(position, 0.0, size - 1.0);
  const auto first = static_cast<int>(inside);
  return {first, std::min(first + 1, size - 1), static_cast<float>(inside - first)};
}

Tap ResamplingTap(int index, int from, int to) { return TapAt((index + 0.5) * from / to - 0.5, from); }

float Between(float a, float b, float share) { return a + (b - a) * share; }

template <size_t kChannels>
void ResampleRow(const std::vector<float>& line, const std::vector<Tap>& taps, std::vector<float>& into) {
  for (size_t x = 0; x < taps.size(); ++x) {
    const float *a = &line[taps[x].first * kChannels], *b = &line[taps[x].second * kChannels];
    for (size_t channel = 0; channel < kChannels; ++channel)
      into[x * kChannels + channel] = Between(a[channel], b[channel], taps[x].share);
  }
}

}  // namespace

Image Cropped(const Image& image, const Rectangle& part) {
  Image result = Image::Blank(image.channels, part.height, part.width);
  for (int y = 0; y < part.height; ++y)
    std::copy_n(image.row(part.top + y) + ptrdiff_t{part.left} * image.channels, result.row_size(), result.row(y));
  return result;
}

Image Resampled(const Image& image, const Rectangle& part, int height, int width) {
  Image result = Image::Blank(image.channels, height, width);
  std::vector<Tap> taps(width);
  for (int x = 0; x < width; ++x) taps[x] = ResamplingTap(x, part.width, width);
  std::vector<float> line(static_cast<size_t>(part.width) * image.channels), row(result.row_size());
  for (int y = 0; y < height; ++y) {
    const auto [first, second, share] = ResamplingTap(y, part.height, height);
    const uint8_t* above = image.row(part.top + first) + ptrdiff_t{part.left} * image.channels;
    const uint8_t* below = image.row(part.top + second) + ptrdiff_t{part.left} * image.channels;
    for (size_t i = 0; i < line.size(); ++i) line[i] = Between(above[i], below[i], share);
    (image.channels == 1 ? ResampleRow<1> : ResampleRow<3>)(line, taps, row);
    std::ranges::transform(row, result.row(y), Level);
  }
  return result;
}

Image Warped(const Image& image, const std::array<double, 6>& to_source) {
  Image result = image;
  uint8_t* out = result.pixels.data();
  for (int y = 0; y < image.height; ++y) {
    for (int x = 0; x < image.width; ++x) {
      const Tap across = TapAt(to_source[0] * x + to_source[1] * y + to_source[2], image.width);
      const Tap down = TapAt(to_source[3] * x + to_source[4] * y + to_source[5], image.height);
      for (int channel = 0; channel < image.channels; ++channel) {
        const auto in_row = [&](const uint8_t* row) {
          return Between(row[across.first * image.channels + channel], row[across.second * image.channels + channel],
                         across.share);
        };
        *out++ = Level(Between(in_row(image.row(down.first)), in_row(image.row(down.second)), down.share));
      }
    }
  }
  return result;
}

Image Padded(const Image& image, int border) {
  Image result = Image::Blank(image.channels, image.height + 2 * border, image.width + 2 * border);
  for (int y = 0; y < image.height; ++y)
    std::copy_n(image.row(y), image.row_size(), result.row(y + border) + ptrdiff_t{border} * image.channels);
  return result;
}

Image Greyed(const Image& image) {
  if (image.channels == 1) return image;
  Image grey = Image::Blank(1, image.height, image.width);
  for (size_t i = 0; i < grey.pixels.size(); ++i) {
    const auto level = [&](size_t channel) { return static_cast<float>(image.pixels[3 * i + channel]); };
    grey.pixels[i] = Level(0.114F * level(0) + 0.587F * level(1) + 0.299F * level(2));
  }
  return grey;
}

Image Coloured(const Image& image) {
  if (image.channels == 3) return image;
  Image coloured = Image::Blank(3, image.height, image.width);
  for (size_t i = 0; i < coloured.pixels.size(); ++i) coloured.pixels[i] = image.pixels[i / 3];
  return coloured;
}

void FlipHorizontally(Image& image) {
  for (int y = 0; y < image.height; ++y) {
    uint8_t *left = image.row(y), *right = image.row(y + 1) - image.channels;
    for (; left < right; left += image.channels, right -= image.channels)
      std::swap_ranges(left, left + image.channels, right);
  }
}

void FlipVertically(Image& image) {
  for (int y = 0; y < image.height / 2; ++y)
    std::swap_ranges(image.row(y), image.row(y + 1), image.row(image.height - 1 - y));
}

void Blacken(Image& image, const Rectangle& part) {
  for (int y = part.top; y < part.top + part.height; ++y)
    std::fill_n(image.row(y) + ptrdiff_t{part.left} * image.channels, part.width * image.channels, 0);
}

void AdjustBrightness(Image& image, float factor) {
  for (uint8_t& level : image.pixels) level = Level(Between(0, level, factor));
}

void AdjustContrast(Image& image, float factor) {
  const std::vector<uint8_t> grey = Greyed(image).pixels;
  const float mean =
      Level(static_cast<float>(std::accumulate(grey.begin(), grey.end(), 0.0) / static_cast<double>(grey.size())));
  for (uint8_t& level : image.pixels) level = Level(Between(mean, level, factor));
}

void AdjustSaturation(Image& image, float factor) {
  const std::vector<uint8_t> grey = Greyed(image).pixels;
  for (size_t i = 0; i < image.pixels.size(); ++i)
    image.pixels[i] = Level(Between(grey[i / image.channels], image.pixels[i], factor));
}

}  // namespace weft::runtime
