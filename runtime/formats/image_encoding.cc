#include <jpeglib.h>
#include <png.h>

#include <cstdio>  // Before jpeglib.h, which uses FILE without declaring it.
#include <cstdlib>
#include <memory>

#include "base/check.h"
#include "runtime/formats/image.h"

namespace weft::runtime {
namespace {

std::string EncodeJpeg(const Image& image) {
  constexpr int kQuality = 95;  // OpenCV's default, which LBANN uses.
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  // The default handler ends the process. With a valid image, only memory can fail.
  errors.error_exit = [](j_common_ptr) { throw std::bad_alloc(); };
  jpeg_create_compress(&jpeg);
  const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> closer(&jpeg, jpeg_destroy_compress);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_width = image.width;
  jpeg.image_height = image.height;
  jpeg.input_components = image.channels;
  jpeg.in_color_space = image.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, kQuality, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  for (size_t start = 0; start < image.pixels.size(); start += image.pixels.size() / image.height) {
    auto* row = const_cast<uint8_t*>(&image.pixels[start]);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  const std::unique_ptr<unsigned char, void (*)(void*)> owner(bytes, std::free);
  return {bytes, bytes + size};
}

std::string EncodePng(const Image& image) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = image.width;
  png.height = image.height;
  png.format = image.channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.pixels.data(), 0, nullptr) == 0)
    throw InternalError(png.message);
  bytes.resize(size);
  return bytes;
}

}  // namespace

std::string EncodeImage(const Image& image, const std::string& format) {
  return format == "png" ? EncodePng(image) : EncodeJpeg(image);
}

}  // namespace weft::runtime
