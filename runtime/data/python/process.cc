#include "runtime/data/python/process.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <thread>

namespace weft::runtime::python {
namespace {

constexpr int kFirstFreeDescriptor = 3;

void CheckCall(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

Descriptor FileHolding(std::string_view content) {
  Descriptor file(memfd_create("weft", MFD_CLOEXEC));
  CheckCall(pwrite(file.get(), content.data(), content.size(), 0) == std::ssize(content));
  return file;
}

std::vector<std::string> EnvironmentWith(const std::vector<std::string>& defaults) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  for (const std::string& variable : defaults) {
    if (std::getenv(variable.substr(0, variable.find('=')).c_str()) == nullptr) variables.push_back(variable);
  }
  return variables;
}

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// MPI and device drivers open descriptors that a child would inherit, and keep alive.
void CloseFrom(int first, posix_spawn_file_actions_t& actions) {
  std::error_code without_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", without_proc)) {
    const int number = std::stoi(entry.path().filename());
    if (number >= first) posix_spawn_file_actions_addclose(&actions, number);
  }
}

pid_t Spawn(Command& command) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  // Each is copied above all the targets first, so that placing one overwrites no other.
  const int end = kFirstFreeDescriptor + static_cast<int>(command.descriptors.size());
  std::vector<Descriptor> copies;
  const auto place = [&](const Descriptor& descriptor, int target) {
    copies.emplace_back(fcntl(descriptor.get(), F_DUPFD_CLOEXEC, end));
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), target);
  };
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  place(FileHolding(command.input), STDIN_FILENO);
  for (int target = kFirstFreeDescriptor; const Descriptor& descriptor : command.descriptors) {
    place(descriptor, target++);
  }
  CloseFrom(end, actions);

  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  std::vector<std::string> environment = EnvironmentWith(command.defaults);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, command.arguments[0].c_str(), &actions, &attributes,
                                 NullTerminated(command.arguments).data(), NullTerminated(environment).data());
  if (error != 0) throw std::system_error(error, std::generic_category());
  return pid;
}

}  // namespace

Descriptor::Descriptor(int number) : number_(number) { CheckCall(number >= 0); }

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::pair<Descriptor, Descriptor> SocketPair() {
  std::array<int, 2> ends{};
  CheckCall(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::pair<Descriptor, Descriptor> ProcessGroup::Pipe() {
  std::array<int, 2> ends{};
  CheckCall(pipe2(ends.data(), O_CLOEXEC) == 0);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

ProcessGroup::ProcessGroup(Command command, std::pair<Descriptor, Descriptor> lifeline)
    : lifeline_(std::move(lifeline.second)) {
  const int read_end = command.descriptors.emplace_back(std::move(lifeline.first)).get();
  pid_ = Spawn(command);
  // When the pipe's only writer closes, as it does even if this process is killed, the kernel sends SIGKILL to the
  // group. That needs no handler here and no cooperation there.
  fcntl(read_end, F_SETOWN, -pid_);
  fcntl(read_end, F_SETSIG, SIGKILL);
  fcntl(read_end, F_SETFL, O_ASYNC);
}

ProcessGroup::~ProcessGroup() {
  AwaitEnd();
  // Until the program is reaped, no other group can have its number.
  if (siginfo_t info{}; waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return;
  kill(-pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<std::string> ProcessGroup::AwaitEnd() const {
  using namespace std::chrono_literals;
  for (const auto deadline = std::chrono::steady_clock::now() + 2s; std::chrono::steady_clock::now() < deadline;) {
    siginfo_t info{};
    if (waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return "ended";  // The caller reaps children.
    if (info.si_pid != 0) {
      return info.si_code == CLD_EXITED ? absl::StrCat("exited with status ", info.si_status)
                                        : absl::StrCat("was killed by a signal (", strsignal(info.si_status), ")");
    }
    std::this_thread::sleep_for(1ms);
  }
  return std::nullopt;
}

}  // namespace weft::runtime::python
