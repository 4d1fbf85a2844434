#include "runtime/backends/memory_backend.h"

#include <algorithm>

#include "base/check.h"
#include "compiler/ir/elements.h"

namespace weft::runtime {

void MemoryBackend::Store(std::span<const double> values, ir::DType dtype, std::byte* to) {
  std::vector<std::byte> bytes(values.size() * ir::SizeOf(dtype));
  ir::WithElementType(dtype, [&]<class T>(T) {
    std::ranges::transform(values, reinterpret_cast<T*>(bytes.data()),
                           [](double value) { return static_cast<T>(value); });
  });
  Upload(bytes, to);
}

void MemoryBackend::Write(const Variable& variable, std::span<const double> values) {
  Check(std::ssize(values) == ir::ElementCount(variable.type.dims), "a variable is written with the wrong size");
  Store(values, variable.type.dtype, AddressOf(variable));
}

std::vector<double> MemoryBackend::Read(const Variable& variable) {
  std::vector<std::byte> bytes(variable.type.bytes());
  Download(AddressOf(variable), bytes);
  std::vector<double> values(ir::ElementCount(variable.type.dims));
  ir::WithElementType(variable.type.dtype, [&]<class T>(T) {
    std::copy_n(reinterpret_cast<const T*>(bytes.data()), values.size(), values.begin());
  });
  return values;
}

std::byte* MemoryBackend::AddressOf(const Variable& variable) {
  Check(!variable.layout.IsSharded(), "a backend holds only a part of a sharded variable");
  std::shared_ptr<std::byte>& storage = variables_[{variable.name, variable.type.bytes()}];
  if (!storage) storage = Allocate(std::max<int64_t>(1, variable.type.bytes()));
  return storage.get();
}

int64_t MemoryBackend::BytesToLoad(const compiler::Plan& plan) const {
  using Kind = compiler::Buffer::Kind;
  const int64_t freed = arena_.use_count() == 1 ? arena_bytes_ : 0;
  int64_t bytes = plan.arena_bytes > arena_bytes_ ? plan.arena_bytes - freed : 0;
  for (const compiler::Buffer& buffer : plan.buffers) {
    const bool is_new =
        buffer.kind == Kind::kVariable && !variables_.contains(std::pair(buffer.name, buffer.type.bytes()));
    if (is_new || buffer.kind == Kind::kTable) bytes += buffer.type.bytes();
  }
  return bytes;
}

Addresses MemoryBackend::Place(const compiler::Plan& plan) {
  using Kind = compiler::Buffer::Kind;
  if (plan.arena_bytes > arena_bytes_) {
    arena_.reset(), arena_bytes_ = 0;  // First, so that the two need not fit side by side.
    arena_ = Allocate(plan.arena_bytes);
    arena_bytes_ = plan.arena_bytes;
  }
  Addresses addresses = {{}, {arena_}, arena_.get()};
  for (const compiler::Buffer& buffer : plan.buffers) {
    std::byte*& address = addresses.of_buffer.emplace_back();
    if (buffer.kind == Kind::kVariable) {
      address = AddressOf({buffer.name, buffer.type});
    } else if (buffer.kind == Kind::kTable) {
      address = addresses.owned.emplace_back(Allocate(buffer.type.bytes())).get();
      Store(buffer.values, buffer.type.dtype, address);
    } else if (buffer.arena_offset >= 0) {
      address = arena_.get() + buffer.arena_offset;
    }
  }
  return addresses;
}

}  // namespace weft::runtime
