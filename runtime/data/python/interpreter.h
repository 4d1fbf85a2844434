#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "runtime/data/python/channel.h"
#include "weft/error.h"

namespace weft::runtime::python {

// The content of a `kFailure`.
struct Failure {
  std::string field, cause, traceback, hint;

  explicit Failure(const Message& message);
  Error At(const SourcePosition& position) const;
};

// The user's Python, running worker.py: one process that loads data sets, and workers, forked from it when the first
// sample is wanted. The readers of an experiment share it, so a module that they share is imported once.
class Interpreter {
 public:
  // A `kRead`, and what came of it.
  struct Task {
    std::string request;
    std::optional<Message> reply{};
    std::string warning{};
  };

  // $WEFT_PYTHON, or python3.
  static std::string Program();

  // If the program cannot be started, throws an `Error` at `position` that names the `user`, as "the python reader".
  static std::shared_ptr<Interpreter> Start(const std::string& module_dir, uint64_t seed, int workers,
                                            const SourcePosition& position, const std::string& user);

  // Throws `std::system_error` if the program cannot be started.
  Interpreter(const std::string& module_dir, uint64_t seed, int workers);
  ~Interpreter();

  int workers() const { return static_cast<int>(channels_.size()) - 1; }

  // Every data set is opened before the first `Submit`. The reply is a `kDone` or a `kFailure`.
  Message Open(Kind kind, const std::vector<std::string>& texts);

  // These may be called from any thread. Workers take tasks in order, and skip those that nobody holds any more.
  std::shared_ptr<Task> Submit(std::string request);
  // Waits for the task's reply, which is a `kFailure` as soon as any worker has died. False if stopped first.
  bool Await(Task& task, const std::stop_token& stop);

 private:
  const Channel& control() const { return channels_.front(); }
  Message ReceiveFromFirstProcess() const;
  void StartWorkers();
  // Hands tasks to one worker, on a thread of its own.
  void Serve(const std::stop_token& stop, const Channel& worker);

  std::vector<Channel> channels_;  // To the first process, then to each worker.
  std::optional<ProcessGroup> processes_;
  std::once_flag started_, mourned_;

  std::mutex mutex_;
  std::condition_variable_any submitted_, answered_;
  std::deque<std::weak_ptr<Task>> waiting_;
  std::optional<Message> death_;
  std::vector<std::jthread> threads_;
};

}  // namespace weft::runtime::python
