#include "base/unicode.h"

#include <unicode/normalizer2.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>

#include "weft/error.h"

namespace weft {
namespace {

bool IsUtf8(std::string_view bytes) {
  UChar32 code = 0;
  for (int64_t next = 0; next < std::ssize(bytes) && code >= 0;) {
    U8_NEXT(bytes.data(), next, std::ssize(bytes), code);  // NOLINT(bugprone-inc-dec-in-conditions)
  }
  return code >= 0;
}

icu::UnicodeString Decoded(std::string_view bytes, const char* encoding = "UTF-8") {
  if (bytes.size() > INT32_MAX) throw Error({}, "text of more than 2 GiB must be UTF-8");
  return {bytes.data(), static_cast<int32_t>(bytes.size()), encoding};
}

std::string AsUtf8(const icu::UnicodeString& text) {
  std::string bytes;
  return text.toUTF8String(bytes);
}

}  // namespace

// ICU's charset detector misjudges short files, so only the byte-order mark and UTF-8 validity decide.
std::string DecodeText(std::string bytes) {
  UErrorCode status = U_ZERO_ERROR;
  int32_t mark = 0;
  const char* marked = ucnv_detectUnicodeSignature(
      bytes.data(), static_cast<int32_t>(std::min<size_t>(bytes.size(), 8)), &mark, &status);
  bytes.erase(0, mark);
  if (marked == nullptr ? IsUtf8(bytes) : marked == std::string_view("UTF-8")) return bytes;
  return AsUtf8(Decoded(bytes, marked == nullptr ? "windows-1252" : marked));
}

std::string Normalized(std::string_view name) {
  UErrorCode status = U_ZERO_ERROR;
  return AsUtf8(icu::Normalizer2::getNFCInstance(status)->normalize(
      Decoded(name).findAndReplace(u"\u00A0", u" ").trim(), status));
}

std::string Folded(std::string_view name) { return Normalized(AsUtf8(Decoded(name).foldCase())); }

}  // namespace weft
