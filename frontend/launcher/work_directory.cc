#include "frontend/launcher/work_directory.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <absl/time/time.h>
#include <unistd.h>

#include <ranges>

#include "base/files.h"
#include "base/spelling.h"
#include "frontend/launcher/system.h"

namespace weft::launcher {
namespace {

namespace fs = std::filesystem;

bool Exists(const fs::path& path) {
  std::error_code absent;
  return fs::exists(fs::symlink_status(path, absent));
}

}  // namespace

fs::path ProposeWorkDirectory(const JobOptions& options, const Placement& placement) {
  fs::path path = options.work_dir;
  if (path.empty()) {
    path = Variable("WEFT_EXPERIMENT_DIR");
    if (path.empty()) path = Variable("LBANN_EXPERIMENT_DIR");
    path /= absl::StrCat(absl::FormatTime("%Y%m%d_%H%M%S_", absl::Now(), absl::LocalTimeZone()),
                         ForFileName(options.job_name), "_n", placement.nodes, "_ppn", placement.procs_per_node);
  }
  // Drop "." but keep "..", which cannot be resolved lexically after a symlink.
  fs::path tidy;
  for (const fs::path& part : fs::absolute(path)) {
    if (!part.empty() && part != ".") tidy /= part;
  }
  return tidy;
}

void RefuseOverwriting(const JobOptions& options, const Words& names, const SourcePosition& at) {
  if (options.work_dir.empty() || options.overwrite) return;
  for (const std::string& name : names) {
    if (!Exists(options.work_dir / name)) continue;
    throw Error(at, absl::StrCat("the work directory ", Quoted(options.work_dir), " already holds ", name))
        .Hint("choose another, or ask to overwrite; the job then continues from any checkpoint that is there");
  }
}

WorkDirectory::WorkDirectory(const JobOptions& options, const Placement& placement, SourcePosition at)
    : at_(std::move(at)), path_(ProposeWorkDirectory(options, placement)) {
  try {
    fs::path parent;
    for (const fs::path& part : path_.parent_path()) MakeDirectory(parent /= part);
    // Add a number if the name is taken, as when two jobs are launched in the same second.
    const std::string name = path_;
    for (int number = 2; !MakeDirectory(path_) && options.work_dir.empty(); ++number) {
      path_ = absl::StrCat(name, "_", number);
    }
  } catch (...) {
    Undo();
    throw;
  }
}

bool WorkDirectory::MakeDirectory(const fs::path& path) {
  std::error_code failure;
  if (fs::is_directory(path, failure)) return false;
  if (fs::create_directory(path, failure)) {
    changes_.push_back({path});
    return true;
  }
  if (!failure) return false;
  throw Error(at_, absl::StrCat("cannot make the directory ", Quoted(path), ": ", failure.message()));
}

void WorkDirectory::Write(const std::string& name, const std::string& content, bool is_executable) {
  Change change = {path_ / name};
  std::error_code failure;
  if (Exists(change.path)) {
    if (fs::is_directory(change.path, failure)) throw Error({change.path}, "this is a directory, not a file");
    change.backup = absl::StrCat(change.path.string(), ".", getpid(), ".old");
    fs::rename(change.path, change.backup, failure);
    if (failure) throw Error({change.path}, "cannot replace the file: " + failure.message());
  }
  changes_.push_back(change);
  ReplaceFile(change.path, content);
  if (!is_executable) return;
  // Some file systems have no such permission, and the script is handed to bash or to the scheduler anyway.
  fs::permissions(change.path, fs::perms::owner_exec | fs::perms::group_exec | fs::perms::others_exec,
                  fs::perm_options::add, failure);
}

void WorkDirectory::Touch(const std::string& name) {
  const fs::path file = path_ / name;
  if (!Exists(file)) return Write(name, "");
  std::error_code ignored;
  if (access(file.c_str(), W_OK) != 0 || fs::is_directory(file, ignored)) throw Error({file}, "cannot write the file");
}

void WorkDirectory::Keep() {
  std::error_code ignored;
  for (const Change& change : changes_) {
    if (!change.backup.empty()) fs::remove(change.backup, ignored);
  }
  changes_.clear();
}

void WorkDirectory::Undo() noexcept {
  std::error_code ignored;
  for (const Change& change : std::views::reverse(changes_)) {
    if (change.backup.empty()) {
      fs::remove(change.path, ignored);
    } else {
      fs::rename(change.backup, change.path, ignored);
    }
  }
  changes_.clear();
}

}  // namespace weft::launcher
