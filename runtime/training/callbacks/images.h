#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft::runtime {

// Rows from the top, of grey or of red, green and blue pixels.
struct Image {
  int channels, height, width;
  std::vector<uint8_t> pixels{};
};

inline constexpr int kLongestImageSide = 65500;  // JPEG's limit.

// `format` is "png", "jpg" or "jpeg". The library that this build lacks for it, if any.
std::optional<std::string> MissingImageLibrary(const std::string& format);
std::string EncodeImage(const Image& image, const std::string& format);

}  // namespace weft::runtime
