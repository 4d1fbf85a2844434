#include "runtime/cli/signals.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <iostream>
#include <string_view>

namespace weft::runtime {
namespace {

constexpr std::array kStopSignals = {SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGINT, SIGHUP, SIGPIPE};

std::atomic<int> noted = 0;
std::array<struct sigaction, kStopSignals.size()> inherited;

void Note(int signal) {
  if (signal == SIGPIPE) return;  // Caught, not ignored: child processes would inherit SIG_IGN.
  noted = signal;
  if (signal != SIGINT) return;
  constexpr std::string_view kNotice = "\nweft: stopping after a checkpoint; a second Ctrl-C ends it at once\n";
  const int code = errno;
  [[maybe_unused]] const ssize_t ignored = write(STDERR_FILENO, kNotice.data(), kNotice.size());
  errno = code;
}

}  // namespace

void CatchStopSignals() {
  for (size_t i = 0; i < kStopSignals.size(); ++i) {
    struct sigaction action = {};
    action.sa_handler = Note;
    action.sa_flags = static_cast<int>(SA_RESTART | (kStopSignals[i] == SIGINT ? SA_RESETHAND : 0));
    sigaction(kStopSignals[i], &action, &inherited[i]);
    // Under nohup, a run is meant to outlive its terminal.
    if (kStopSignals[i] == SIGHUP && inherited[i].sa_handler == SIG_IGN) sigaction(SIGHUP, &inherited[i], nullptr);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // Exceeding the file size limit then fails like a full disk.
}

bool HasStopSignal() { return noted != 0; }

bool HasLostReader() {
  pollfd output = {STDOUT_FILENO, 0, 0};
  return !std::cout && poll(&output, 1, 0) > 0 && (output.revents & (POLLERR | POLLHUP)) != 0;
}

void ReleaseStopSignals() {
  for (size_t i = 0; i < kStopSignals.size(); ++i) sigaction(kStopSignals[i], &inherited[i], nullptr);
  if (noted != 0) std::raise(noted);
}

}  // namespace weft::runtime
