#include "base/process.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>

namespace weft {
namespace {

void CheckCall(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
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

std::pair<Descriptor, Descriptor> Pipe() {
  std::array<int, 2> ends{};
  CheckCall(pipe2(ends.data(), O_CLOEXEC) == 0);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Descriptor FileHolding(std::string_view content) {
  Descriptor file(memfd_create("weft", MFD_CLOEXEC));
  CheckCall(pwrite(file.get(), content.data(), content.size(), 0) == std::ssize(content));
  return file;
}

pid_t Spawn(ChildProcess child) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  // Duplicate each descriptor above all targets first, so that dup2 cannot overwrite one that is still needed.
  const int end = static_cast<int>(child.descriptors.size());
  std::vector<Descriptor> copies;
  for (int target = 0; target < end; ++target) {
    copies.emplace_back(fcntl(child.descriptors[target], F_DUPFD_CLOEXEC, end));
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), target);
  }
  if (child.is_isolated) CloseFrom(end, actions);

  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  // bash cannot trap a signal that it inherits as ignored.
  for (const int signal : {SIGUSR1, SIGTERM, SIGPIPE}) sigaddset(&signals, signal);
  if (child.is_isolated) sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(
      &attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | (child.is_isolated ? POSIX_SPAWN_SETPGROUP : 0));

  std::vector<std::string> environment = EnvironmentWith(child.defaults);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, child.arguments[0].c_str(), &actions, &attributes,
                                 NullTerminated(child.arguments).data(), NullTerminated(environment).data());
  if (error != 0) throw std::system_error(error, std::generic_category());
  return pid;
}

}  // namespace weft
