#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <jpeglib.h>

#include <array>
#include <cstdio>  // Before jpeglib.h, which uses FILE without declaring it.
#include <cstring>

#include "runtime/formats/image.h"
// Must come after jpeglib.h.
#include <jerror.h>
#include <libexif/exif-data.h>
#include <png.h>

namespace weft::runtime {
namespace {

[[maybe_unused]] Image RoomFor(int channels, int64_t height, int64_t width) {
  if (std::max(height, width) > kLongestImageSide || height * width > kMostPixels)
    throw BadImage(absl::StrCat("has ", height, " x ", width, " pixels, which is more than weft decodes"));
  return Image::Blank(channels, static_cast<int>(height), static_cast<int>(width));
}

[[noreturn]] void FailOnJpeg(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  throw BadImage(absl::StrCat("is damaged: ", message.data()));
}

// libjpeg only warns of missing or garbled data, and fills in grey.
void JudgeJpegMessage(j_common_ptr jpeg, int level) {
  constexpr int kUsualPadding = 8;
  const int code = jpeg->err->msg_code;
  // Leftover bytes are often the only sign of damage, but some cameras also write a few as padding.
  if (const int left = jpeg->err->msg_parm.i[0]; code == JWRN_EXTRANEOUS_DATA && left > kUsualPadding)
    *static_cast<std::string*>(jpeg->client_data) =
        absl::StrCat("may be damaged: ", left, " of its bytes belong to nothing");
  if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM)
    FailOnJpeg(jpeg);
}

// Converts from CMYK, whose values Adobe stores inverted.
Image FromInks(const Image& inks) {
  Image image = Image::Blank(3, inks.height, inks.width);
  for (size_t pixel = 0; pixel < image.pixels.size() / 3; ++pixel) {
    const uint8_t* ink = &inks.pixels[4 * pixel];
    for (size_t channel = 0; channel < 3; ++channel)
      image.pixels[3 * pixel + 2 - channel] = (ink[channel] * ink[3] + 127) / 255;
  }
  return image;
}

// The EXIF orientation, from 1 (upright) to 8.
int OrientationOf(const jpeg_decompress_struct& jpeg) {
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
        exif_data_new_from_data(marker->data, marker->data_length), exif_data_unref);
    const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
    if (entry != nullptr && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort))
      return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  }
  return 1;
}

Image Upright(Image stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool transposes = orientation >= 5;
  const bool mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const size_t channels = stored.channels;
  Image image = transposes ? Image::Blank(stored.channels, stored.width, stored.height) : stored;
  for (int y = 0; y < stored.height; ++y) {
    for (int x = 0; x < stored.width; ++x) {
      const int row = mirrors_y ? stored.height - 1 - y : y, column = mirrors_x ? stored.width - 1 - x : x;
      std::copy_n(stored.row(y) + x * channels, channels,
                  transposes ? image.row(column) + row * channels : image.row(row) + column * channels);
    }
  }
  return image;
}

Image DecodeJpeg(std::string_view content, std::string& doubt) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = FailOnJpeg;
  errors.emit_message = JudgeJpegMessage;
  jpeg_create_decompress(&jpeg);
  jpeg.client_data = &doubt;
  const absl::Cleanup closer = [&] { jpeg_destroy_decompress(&jpeg); };
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(content.data()), content.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(&jpeg, TRUE);
  const int orientation = OrientationOf(jpeg);
  if (jpeg.out_color_space == JCS_RGB) jpeg.out_color_space = JCS_EXT_BGR;
  if (jpeg.out_color_space == JCS_UNKNOWN) throw BadImage("has an unknown colour space");
  Image image = RoomFor(jpeg.num_components, jpeg.image_height, jpeg.image_width);
  jpeg_start_decompress(&jpeg);
  while (jpeg.output_scanline < jpeg.output_height) {
    uint8_t* row = image.row(jpeg.output_scanline);
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_decompress(&jpeg);
  return Upright(image.channels == 4 ? FromInks(image) : std::move(image), orientation);
}

void ReadPngBytes(png_structp png, png_bytep into, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) throw BadImage("is cut short");
  std::memcpy(into, rest.data(), count);
  rest.remove_prefix(count);
}

// libpng's simplified interface would apply gamma, which neither LBANN nor Pillow does.
Image DecodePng(std::string_view content, std::string& doubt) {
  const auto fail = [](png_structp, const char* message) { throw BadImage(absl::StrCat("is damaged: ", message)); };
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup closer = [&] { png_destroy_read_struct(&png, &info, nullptr); };
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &content, ReadPngBytes);
  png_read_info(png, info);
  if (png_get_bit_depth(png, info) == 16) {
    // Grey ones are measurements or masks, which may have nothing in their upper bits.
    if ((png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR) == 0)
      throw BadImage("has 16-bit grey values, but images have 8 bits; scale it to 8, or store it in NumPy or HDF5");
    doubt = "has 16 bits for each colour, of which only the upper 8 are read";
  }
  png_set_expand(png);
  png_set_strip_16(png);
  png_set_strip_alpha(png);
  png_set_bgr(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  Image image = RoomFor(png_get_channels(png, info), png_get_image_height(png, info), png_get_image_width(png, info));
  for (int row = 0; row < passes * image.height; ++row) png_read_row(png, image.row(row % image.height), nullptr);
  png_read_end(png, nullptr);
  return image;
}

}  // namespace

Image DecodeImage(std::string_view content, std::string& doubt) {
  if (content.starts_with("\xFF\xD8")) return DecodeJpeg(content, doubt);
  if (content.starts_with("\x89PNG")) return DecodePng(content, doubt);
  throw BadImage(content.empty() ? "is empty" : "is neither JPEG nor PNG");
}

bool HasImageName(const std::filesystem::path& path) {
  const std::string ending = absl::AsciiStrToLower(path.extension().string());
  return ending == ".jpg" || ending == ".jpeg" || ending == ".png";
}

}  // namespace weft::runtime
