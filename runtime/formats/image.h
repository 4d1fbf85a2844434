#pragma once

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace weft::runtime {

// Rows from the top, of pixels with one or three channels. The encoders take those as red, green and blue.
struct Image {
  int channels, height, width;
  std::vector<uint8_t> pixels{};

  static Image Blank(int channels, int height, int width) {
    return {channels, height, width, std::vector<uint8_t>(static_cast<size_t>(channels) * height * width)};
  }
  size_t row_size() const { return static_cast<size_t>(channels) * width; }
  const uint8_t* row(int64_t y) const { return pixels.data() + y * row_size(); }
  uint8_t* row(int64_t y) { return pixels.data() + y * row_size(); }
};

inline constexpr int kLongestImageSide = 65500;  // JPEG's limit.
inline constexpr int64_t kMostPixels = int64_t{1} << 28;

// What is wrong with one image, as words that follow its name.
class BadImage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Decodes a JPEG or PNG file to greyscale or BGR, which is LBANN's order. Drops transparency and applies a JPEG's EXIF
// orientation. If the pixels may be damaged, `doubt` gets a warning phrased like that of `BadImage`.
Image DecodeImage(std::string_view content, std::string& doubt);
bool HasImageName(const std::filesystem::path& path);

// `format` is "png", "jpg" or "jpeg".
std::string EncodeImage(const Image& image, const std::string& format);

}  // namespace weft::runtime
