#include "runtime/data/images/antialiasing.h"

#include <cmath>

namespace weft::runtime {
namespace {

// The cubic is Keys's (1981), with a = -1/2.
double ResponseOf(Filter filter, double distance) {
  if (filter == Filter::kBilinear) return std::max(0.0, 1 - distance);
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? ((-0.5 * distance + 2.5) * distance - 4) * distance + 2 : 0;
}

// What one pixel of the result takes from a run of the image's, along one axis.
struct Taps {
  int first;
  std::vector<float> shares;
};

std::vector<Taps> TapsOf(int from, int to, int begin, int count, Filter filter) {
  const double scale = 1.0 * from / to, spread = std::max(1.0, scale);
  const double reach = spread * (filter == Filter::kBilinear ? 1 : 2);
  std::vector<Taps> all(count);
  for (int i = 0; i < count; ++i) {
    const double centre = (begin + i + 0.5) * scale;
    auto& [first, shares] = all[i];
    first = std::max(0, static_cast<int>(std::lround(centre - reach)));
    double sum = 0;
    for (int place = first; place < std::min<int64_t>(from, std::lround(centre + reach)); ++place)
      sum += shares.emplace_back(static_cast<float>(ResponseOf(filter, std::abs(place + 0.5 - centre) / spread)));
    for (float& share : shares) share /= static_cast<float>(sum);
  }
  return all;
}

void FilterRow(const uint8_t* row, int channels, const std::vector<Taps>& across, uint8_t* into) {
  for (const auto& [first, shares] : across) {
    for (int channel = 0; channel < channels; ++channel) {
      const uint8_t* levels = row + ptrdiff_t{first} * channels + channel;
      float sum = 0;
      for (size_t tap = 0; tap < shares.size(); ++tap) sum += shares[tap] * static_cast<float>(levels[tap * channels]);
      *into++ = Level(sum);
    }
  }
}

}  // namespace

// Along the rows first, and rounded in between, to give the levels that Pillow does.
Image Antialiased(const Image& image, int height, int width, const Rectangle& window, Filter filter) {
  const std::vector<Taps> across = TapsOf(image.width, width, window.left, window.width, filter);
  const std::vector<Taps> down = TapsOf(image.height, height, window.top, window.height, filter);
  const int top = down.front().first, bottom = down.back().first + static_cast<int>(down.back().shares.size());
  Image narrow = Image::Blank(image.channels, bottom - top, window.width);
  for (int y = top; y < bottom; ++y) FilterRow(image.row(y), image.channels, across, narrow.row(y - top));

  Image result = Image::Blank(image.channels, window.height, window.width);
  std::vector<float> sums(result.row_size());
  for (int y = 0; y < window.height; ++y) {
    std::ranges::fill(sums, 0);
    int source = down[y].first - top;
    for (const float share : down[y].shares) {
      const uint8_t* levels = narrow.row(source++);
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += share * static_cast<float>(levels[i]);
    }
    std::ranges::transform(sums, result.row(y), Level);
  }
  return result;
}

}  // namespace weft::runtime
