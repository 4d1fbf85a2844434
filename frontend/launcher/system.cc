#include "frontend/launcher/system.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/process.h"
#include "weft/error.h"

namespace weft::launcher {
namespace {

namespace fs = std::filesystem;

Error SystemError(const std::string& action, int code = errno) {
  return Error({}, absl::StrCat("cannot ", action, ": ", std::generic_category().message(code)));
}

// An open file that a child process reads or writes.
class SharedFile {
 public:
  // Creates a temporary file in memory.
  explicit SharedFile(const std::string& content = "") try : descriptor_(FileHolding(content)) {
  } catch (const std::system_error& failure) {
    throw SystemError("make a temporary file", failure.code().value());
  }
  // Opens a file for appending.
  explicit SharedFile(const fs::path& path) try
      : descriptor_(open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666)),
        offset_(lseek(descriptor(), 0, SEEK_END)) {
  } catch (const std::system_error& failure) {
    throw SystemError("write " + path.string(), failure.code().value());
  }

  int descriptor() const { return descriptor_.get(); }

  // What was written since the last call.
  std::string ReadNews() {
    std::string news;
    std::array<char, 1 << 16> block{};
    for (ssize_t count = 0; (count = pread(descriptor(), block.data(), block.size(), offset_)) > 0; offset_ += count) {
      news.append(block.data(), count);
    }
    return news;
  }

 private:
  Descriptor descriptor_;
  off_t offset_ = 0;
};

pid_t SpawnIn(const fs::path& directory, const Words& command, std::vector<int> streams) try {
  // posix_spawn cannot change the directory before glibc 2.29, which many clusters lack.
  Words words = {"/bin/sh", "-c", R"(cd -P -- "$1" && shift && exec "$@")", "sh", fs::absolute(directory)};
  words.insert(words.end(), command.begin(), command.end());
  return Spawn({std::move(words), std::move(streams)});
} catch (const std::system_error& failure) {
  throw SystemError("start " + command[0], failure.code().value());
}

// Returns the exit status as a shell reports it, or nothing if the child is still running.
std::optional<int> Wait(pid_t child, int options) {
  int status = 0;
  pid_t ended = 0;
  while ((ended = waitpid(child, &status, options)) < 0) {
    if (errno != EINTR) throw SystemError("wait for a child process");
  }
  if (ended == 0) return std::nullopt;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void CopyNews(SharedFile& log, std::ostream* stream) {
  if (stream != nullptr) *stream << log.ReadNews() << std::flush;
}

}  // namespace

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<fs::path> FindProgram(const fs::path& name) {
  const Words folders = name.has_parent_path() ? Words{""} : Words(absl::StrSplit(Variable("PATH"), ':'));
  for (const std::string& folder : folders) {
    const fs::path path = folder / name;
    std::error_code absent;
    if (fs::is_regular_file(path, absent) && access(path.c_str(), X_OK) == 0) return fs::absolute(path);
  }
  return std::nullopt;
}

Reply Ask(const Words& command, const fs::path& directory, const std::string& input) {
  const SharedFile in(input);
  SharedFile out, err;
  const int status = *Wait(SpawnIn(directory, command, {in.descriptor(), out.descriptor(), err.descriptor()}), 0);
  return {status, out.ReadNews(), err.ReadNews()};
}

int RunScript(const fs::path& work_dir, const Streams& streams, StopRequest stop) {
  constexpr std::chrono::milliseconds kPause(20);
  const SharedFile in;
  SharedFile out(work_dir / kOutputLog), err(work_dir / kErrorLog);
  const pid_t script =
      SpawnIn(work_dir, {"/bin/bash", work_dir / kScriptName}, {in.descriptor(), out.descriptor(), err.descriptor()});
  while (true) {
    const std::optional<int> status = Wait(script, WNOHANG);
    CopyNews(out, streams.log);
    CopyNews(err, streams.warnings);
    if (status) return *status;
    if (stop && stop()) {
      kill(script, SIGUSR1);
      stop = nullptr;
    }
    std::this_thread::sleep_for(kPause);
  }
}

}  // namespace weft::launcher
