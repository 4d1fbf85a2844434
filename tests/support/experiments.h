#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>
#include <string>

#include "weft/error.h"
#include "weft/experiment.h"

namespace weft::testing {

// What `action` throws, or "no error".
std::string ErrorOf(const std::function<void()>& action);

// An operator layer's type, in prototext.
std::string Operator(const std::string& name, const std::string& parameters = "");

// A folder that lasts as long as this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string operator/(const std::string& name) const { return path_ / name; }
  // Returns the file's path.
  std::string Write(const std::string& name, const std::string& content) const;
  std::string WriteNpy(const std::string& name, int64_t rows, const std::vector<float>& values) const;

 private:
  std::filesystem::path path_;
};

}  // namespace weft::testing
