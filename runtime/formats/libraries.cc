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
  const auto dotted = [](int number) {
    return absl::StrCat(number / 1'000'000, ".", number / 1000 % 1000, ".", number % 1000);
  };
  return absl::StrCat("Protocol Buffers ", dotted(GOOGLE_PROTOBUF_VERSION), ", zlib ", zlibVersion(), ", libzip ",
                      zip_libzip_version(), ", libjpeg-turbo ", dotted(LIBJPEG_TURBO_VERSION_NUMBER), ", libpng ",
                      png_get_libpng_ver(nullptr), ", HDF5 ", H5_VERS_MAJOR, ".", H5_VERS_MINOR, ".", H5_VERS_RELEASE);
}

}  // namespace weft::runtime
