#pragma once

#include <cstdint>
#include <functional>
#include <string>

// What the process is waiting for. The runtime only keeps the note; ending a job that stalls is up to the program.
namespace weft::runtime {

// Records what the process waits for, while it is in scope. `what` must outlive it.
class Waiting {
 public:
  enum Kind {
    kForRanks,
    kForItself,
    kForTuning,  // Autotuning, which may be slow and is safe to interrupt.
    kForKernel,  // One GPU kernel launch, which may hang.
  };
  // Is called on another thread if the job is ended during the wait. Returns a hint for the user.
  using OnGivingUp = std::function<std::string()>;

  explicit Waiting(const char* what, Kind kind = kForRanks, OnGivingUp on_giving_up = {});
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting();

  struct Report {
    std::string what{};  // Empty while it is not waiting.
    Kind kind = kForItself;
    uint64_t serial = 0;         // Changes whenever a wait begins or ends.
    const char* mode = nullptr;  // Of the latest step; null before the first.
    int64_t step = 0;
  };

  // These two may be called from any thread.
  static Report Current();
  // Calls the wait's `OnGivingUp`, if it has one and has not ended. Otherwise the hint is empty.
  static std::string GiveUp(const Report& wait);

 private:
  const char* what_;
  Kind kind_;
  OnGivingUp on_giving_up_;
};

// `mode` must be a literal.
void NoteStep(const char* mode, int64_t step);

}  // namespace weft::runtime
