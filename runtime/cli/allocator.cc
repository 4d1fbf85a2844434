// The compiler allocates millions of small objects. mimalloc, on huge pages, halves its time on a deep model.

#include <mimalloc.h>

#include <new>

namespace {

[[gnu::constructor]] void UseHugePages() { mi_option_enable(mi_option_large_os_pages); }

void* OrThrow(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace

// mimalloc's own versions of these abort when memory runs out, if it was built as C.
// NOLINTBEGIN(misc-new-delete-overloads, cert-dcl54-cpp)
void* operator new(size_t bytes) { return OrThrow(mi_malloc(bytes)); }
void* operator new[](size_t bytes) { return OrThrow(mi_malloc(bytes)); }
void* operator new(size_t bytes, std::align_val_t to) {
  return OrThrow(mi_malloc_aligned(bytes, static_cast<size_t>(to)));
}
// NOLINTEND(misc-new-delete-overloads, cert-dcl54-cpp)
