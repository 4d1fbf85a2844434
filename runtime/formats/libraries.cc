#include "runtime/formats/libraries.h"

#include <absl/strings/str_cat.h>
#include <google/protobuf/stubs/common.h>
#include <hdf5.h>
#include <jpeglib.h>
#include <png.h>
#include <zip.h>
#include <zlib.h>

#include <cstdio>  // Before jpeglib.h, which uses FILE without declaring it.

namespace weft::runtime {

std::string DescribeFileLibraries() {
  constexpr int kProtobuf = GOOGLE_PROTOBUF_VERSION;
  std::string text = absl::StrCat("Protocol Buffers ", kProtobuf / 1'000'000, ".", kProtobuf / 1000 % 1000, ".",
                                  kProtobuf % 1000, ", zlib ", zlibVersion(), ", libzip ", zip_libzip_version());
  constexpr int kJpeg = LIBJPEG_TURBO_VERSION_NUMBER;
  absl::StrAppend(&text, ", libjpeg-turbo ", kJpeg / 1'000'000, ".", kJpeg / 1000 % 1000, ".", kJpeg % 1000);
  absl::StrAppend(&text, ", libpng ", png_get_libpng_ver(nullptr));
  absl::StrAppend(&text, ", HDF5 ", H5_VERS_MAJOR, ".", H5_VERS_MINOR, ".", H5_VERS_RELEASE);
  return text;
}

}  // namespace weft::runtime
