#pragma once

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

// Starting other programs. Everything here throws `std::system_error`.
namespace weft {

class Descriptor {
 public:
  // Takes ownership of a system call's result. A negative number throws with `errno`.
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

std::pair<Descriptor, Descriptor> SocketPair();

std::pair<Descriptor, Descriptor> Pipe();
// A file in memory.
Descriptor FileHolding(std::string_view content);

struct ChildProcess {
  std::vector<std::string> arguments;   // The first is looked up on PATH.
  std::vector<int> descriptors;         // They become its descriptors 0, 1, 2, ...
  std::vector<std::string> defaults{};  // NAME=value, for the variables that the environment lacks.
  // It leads a process group of its own, and inherits no other descriptor and no ignored signal.
  bool is_isolated = false;
};

// Copies no memory and runs no fork handler, so it is safe beside threads, MPI and CUDA.
pid_t Spawn(ChildProcess child);

}  // namespace weft
