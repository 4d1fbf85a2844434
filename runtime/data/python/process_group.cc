#include "runtime/data/python/process_group.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <thread>

namespace weft::runtime::python {

ProcessGroup::ProcessGroup(Command command, std::pair<Descriptor, Descriptor> lifeline)
    : lifeline_(std::move(lifeline.second)) {
  const int read_end = command.descriptors.emplace_back(std::move(lifeline.first)).get();
  const Descriptor input = FileHolding(command.input);
  std::vector descriptors = {input.get(), STDERR_FILENO, STDERR_FILENO};
  for (const Descriptor& descriptor : command.descriptors) descriptors.push_back(descriptor.get());
  pid_ = Spawn({command.arguments, descriptors, command.defaults, /*is_isolated=*/true});
  // When the pipe's only writer closes, as it does even if this process is killed, the kernel sends SIGKILL to the
  // group. That needs no handler here and no cooperation there.
  fcntl(read_end, F_SETOWN, -pid_);
  fcntl(read_end, F_SETSIG, SIGKILL);
  fcntl(read_end, F_SETFL, O_ASYNC);
}

ProcessGroup::~ProcessGroup() {
  AwaitEnd();
  // Signal the group only while its leader is unreaped: after that, its id may be reused.
  if (siginfo_t info{}; waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return;
  kill(-pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<std::string> ProcessGroup::AwaitEnd() const {
  using namespace std::chrono_literals;
  for (const auto deadline = std::chrono::steady_clock::now() + 2s; std::chrono::steady_clock::now() < deadline;) {
    siginfo_t info{};
    if (waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return "ended";  // Reaped elsewhere.
    if (info.si_pid != 0) {
      return info.si_code == CLD_EXITED ? absl::StrCat("exited with status ", info.si_status)
                                        : absl::StrCat("was killed by a signal (", strsignal(info.si_status), ")");
    }
    std::this_thread::sleep_for(1ms);
  }
  return std::nullopt;
}

}  // namespace weft::runtime::python
