#pragma once

#include <string>

namespace weft::runtime {

// A shared library that few runs need, and whose loading would cost all others time, memory or idle threads. It stays
// loaded.
class LazyLibrary {
 public:
  // Throws `Error`, with `advice` as its hint, if the file cannot be loaded.
  LazyLibrary(const std::string& file, const std::string& advice);
  // What the process has already loaded for all to see.
  LazyLibrary() = default;

  // Null if it has no such function.
  template <class Function>
  Function* Find(const char* name) const {
    return reinterpret_cast<Function*>(AddressOf(name, /*is_needed=*/false));
  }
  // Throws `Error` if it has none.
  template <class Function>
  Function* Require(const char* name) const {
    return reinterpret_cast<Function*>(AddressOf(name, /*is_needed=*/true));
  }

 private:
  void* AddressOf(const char* name, bool is_needed) const;

  void* handle_ = nullptr;
};

}  // namespace weft::runtime
