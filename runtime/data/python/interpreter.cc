#include "runtime/data/python/interpreter.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <cstdlib>
#include <exception>
#include <system_error>
#include <utility>

#include "base/spelling.h"

namespace weft::runtime::python {
namespace {

constexpr std::string_view kWorkerSource =
#include "runtime/data/python/worker.inc"
    ;

// The working directory leaves the path first, so that no file in it hides a module that the worker imports.
constexpr const char* kRunStandardInput =
    "import sys; sys.path[:] = filter(None, sys.path); exec(compile(sys.stdin.read(), '<weft>', 'exec'))";

std::string JoinTexts(const std::vector<std::string>& texts) { return absl::StrJoin(texts, std::string(1, '\0')); }

Message FailureMessage(const std::string& cause, const std::string& hint = "") {
  return {Kind::kFailure, JoinTexts({"", cause, "", hint})};
}

}  // namespace

Failure::Failure(const Message& message) {
  const std::vector<std::string> texts = absl::StrSplit(message.payload, '\0');
  field = texts.at(0), cause = texts.at(1), traceback = texts.at(2), hint = texts.at(3);
}

Error Failure::At(const SourcePosition& position) const {
  if (traceback.empty()) return Error(position, cause).Hint(hint);
  return Error(position, cause).Note({}, absl::StrReplaceAll(traceback, {{"\n", "\n  "}})).Hint(hint);
}

std::shared_ptr<Interpreter> Interpreter::Start(const std::string& module_dir, uint64_t seed, int workers,
                                                const SourcePosition& position, const std::string& user) try {
  return std::make_shared<Interpreter>(module_dir, seed, workers);
} catch (const std::system_error& error) {
  throw Error(position, absl::StrCat(user, " cannot start ", Quoted(Program()), ": ", error.code().message()))
      .Hint("put python3 on PATH, or name a Python in WEFT_PYTHON");
}

std::string Interpreter::Program() {
  const char* chosen = std::getenv("WEFT_PYTHON");
  return chosen != nullptr && *chosen != '\0' ? chosen : "python3";
}

Interpreter::Interpreter(const std::string& module_dir, uint64_t seed, int workers) {
  Command command{
      .arguments = {Program(), "-c", kRunStandardInput, module_dir, absl::StrCat(seed), absl::StrCat(workers)},
      // Otherwise the order of a set of strings would differ between ranks, and each worker would use every core.
      .defaults = {"PYTHONHASHSEED=0", "OMP_NUM_THREADS=1"},
      .input = kWorkerSource,
      .descriptors = {}};
  for (int i = 0; i <= workers; ++i) {
    auto [ours, theirs] = SocketPair();
    channels_.emplace_back(std::move(ours));
    command.descriptors.push_back(std::move(theirs));
  }
  processes_.emplace(std::move(command));
}

Interpreter::~Interpreter() {
  for (std::jthread& thread : threads_) thread.request_stop();
  for (const Channel& channel : channels_) channel.Close();
}

Message Interpreter::Open(Kind kind, const std::vector<std::string>& texts) {
  control().Send(kind, JoinTexts(texts));
  return ReceiveFromFirstProcess();
}

Message Interpreter::ReceiveFromFirstProcess() const {
  if (std::optional<Message> message = control().Receive()) return *std::move(message);
  return FailureMessage(
      absl::StrCat(Program(), " ", processes_->AwaitEnd().value_or("stopped answering")),
      "see what it printed above; weft needs Python 3.7 or later, and WEFT_PYTHON names the one to run");
}

void Interpreter::StartWorkers() {
  control().Send(Kind::kFork, "");
  if (Message reply = ReceiveFromFirstProcess(); reply.kind == Kind::kFailure) {
    const std::scoped_lock lock(mutex_);
    death_ = std::move(reply);
    return;
  }
  for (size_t i = 1; i < channels_.size(); ++i) {
    threads_.emplace_back([this, i](const std::stop_token& stop) { Serve(stop, channels_[i]); });
  }
}

std::shared_ptr<Interpreter::Task> Interpreter::Submit(std::string request) {
  std::call_once(started_, [&] { StartWorkers(); });
  auto task = std::make_shared<Task>(Task{std::move(request)});
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(task);
  submitted_.notify_one();
  return task;
}

bool Interpreter::Await(Task& task, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!answered_.wait(lock, stop, [&] { return task.reply || death_; })) return false;
  if (!task.reply) task.reply = death_;
  return true;
}

void Interpreter::Serve(const std::stop_token& stop, const Channel& worker) {
  std::unique_lock lock(mutex_);
  while (submitted_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !death_) {
    const std::shared_ptr<Task> task = waiting_.front().lock();
    waiting_.pop_front();
    if (!task) continue;
    lock.unlock();

    std::optional<Message> reply, death;
    std::string warning;
    try {
      worker.Send(Kind::kRead, task->request);
      while ((reply = worker.Receive()) && reply->kind == Kind::kWarning) warning = reply->payload;
      // The parent Python process reports how the worker died. Only one thread reads that report.
      if (!reply && !stop.stop_requested()) std::call_once(mourned_, [&] { death = ReceiveFromFirstProcess(); });
    } catch (const std::exception& exception) {
      death = FailureMessage(absl::StrCat("cannot take samples from a Python worker: ", exception.what()));
    }

    lock.lock();
    if (!death_) {
      task->warning = std::move(warning);
      task->reply = std::move(reply);
      death_ = std::move(death);
    }
    answered_.notify_all();
  }
}

}  // namespace weft::runtime::python
