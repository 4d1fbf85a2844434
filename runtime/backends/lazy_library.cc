#include "runtime/backends/lazy_library.h"

#include <absl/strings/str_cat.h>
#include <dlfcn.h>

#include "weft/error.h"

namespace weft::runtime {

LazyLibrary::LazyLibrary(const std::string& file, const std::string& advice)
    : handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw Error({}, absl::StrCat("cannot load a library: ", dlerror())).Hint(advice);
}

void* LazyLibrary::AddressOf(const char* name, bool is_needed) const {
  void* address = dlsym(handle_ == nullptr ? RTLD_DEFAULT : handle_, name);
  if (address == nullptr && is_needed) throw Error({}, absl::StrCat("a library lacks the function ", name));
  return address;
}

}  // namespace weft::runtime
