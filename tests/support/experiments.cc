#include "tests/support/experiments.h"

#include <absl/strings/str_cat.h>

#include <cstdlib>

#include "base/check.h"
#include "base/files.h"

namespace weft::testing {

std::string ErrorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string Operator(const std::string& name, const std::string& parameters) {
  return absl::StrCat("operator_layer { ops { parameters { [type.googleapis.com/lbann_data.", name, "Operator] { ",
                      parameters, " } } } }");
}

ScratchFolder::ScratchFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "weft-test-XXXXXX";
  Check(mkdtemp(pattern.data()) != nullptr, "cannot make a scratch folder");
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::Write(const std::string& name, const std::string& content) const {
  ReplaceFile(*this / name, content);
  return *this / name;
}

std::string ScratchFolder::WriteNpy(const std::string& name, int64_t rows, const std::vector<float>& values) const {
  constexpr char kHeaderSize = 118;
  std::string header = absl::StrCat("{'descr': '<f4', 'fortran_order': False, 'shape': (", rows, ", ",
                                    std::ssize(values) / rows, "), }");
  header.resize(kHeaderSize - 1, ' ');
  return Write(name, "\x93NUMPY" + std::string{1, 0, kHeaderSize, 0} + header + "\n" +
                         std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)));
}

}  // namespace weft::testing
