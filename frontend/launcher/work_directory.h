#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "frontend/launcher/placement.h"
#include "weft/launch.h"

namespace weft::launcher {

// Absolute. Without `options.work_dir` it is named after the time, and need not be free yet.
std::filesystem::path ProposeWorkDirectory(const JobOptions& options, const Placement& placement);

// Throws `Error` if the directory holds one of these files, unless the options allow that.
void RefuseOverwriting(const JobOptions& options, const Words& names, const SourcePosition& at);

// A directory that is being filled. Unless `Keep` is called, every change is undone when this object ends.
class WorkDirectory {
 public:
  WorkDirectory(const JobOptions& options, const Placement& placement, SourcePosition at);
  WorkDirectory(const WorkDirectory&) = delete;
  WorkDirectory& operator=(const WorkDirectory&) = delete;
  ~WorkDirectory() { Undo(); }

  const std::filesystem::path& path() const { return path_; }

  void Write(const std::string& name, const std::string& content, bool is_executable = false);
  // Makes an empty file if there is none.
  void Touch(const std::string& name);
  void Keep();

 private:
  struct Change {
    std::filesystem::path path;
    std::filesystem::path backup{};  // Where the replaced file was moved, if there was one.
  };

  // Returns false if the directory already exists.
  bool MakeDirectory(const std::filesystem::path& path);
  void Undo() noexcept;

  SourcePosition at_;
  std::filesystem::path path_;
  std::vector<Change> changes_;
};

}  // namespace weft::launcher
