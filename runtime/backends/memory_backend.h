#pragma once

#include "runtime/backends/backend.h"

namespace weft::runtime {

// The device addresses of a plan's buffers. Keeps the memory alive.
struct Addresses {
  std::vector<std::byte*> of_buffer;
  std::vector<std::shared_ptr<std::byte>> owned;
  std::byte* arena = nullptr;

  std::byte* operator()(const compiler::View& view, int64_t iteration) const {
    return of_buffer[view.buffer] + view.ByteOffsetAt(iteration);
  }
};

inline Collective CollectiveOf(const compiler::Call& call) {
  return {call.opcode, call.attributes, call.results[0].dtype, call.operands[0].size(), call.results[0].size()};
}

// What the backends that run a plan's steps share: variables, tables and the arena, as bytes on the device.
class MemoryBackend : public Backend {
 public:
  void Write(const Variable& variable, std::span<const double> values) final;
  std::vector<double> Read(const Variable& variable) final;
  void WriteFront(const Variable& variable, std::span<const float> values) final {
    Upload(std::as_bytes(values), AddressOf(variable));
  }
  void ReadFront(const Variable& variable, std::span<float> values) final {
    Download(AddressOf(variable), std::as_writable_bytes(values));
  }
  int64_t BytesToLoad(const compiler::Plan& plan) const final;
  // Plans never run at once, so they share an arena; place the largest first.
  Addresses Place(const compiler::Plan& plan);

 protected:
  std::byte* AddressOf(const Variable& variable);

 private:
  // Zeroed, and aligned to 256 bytes.
  virtual std::shared_ptr<std::byte> Allocate(int64_t bytes) = 0;
  virtual void Upload(std::span<const std::byte> from, std::byte* to) = 0;
  virtual void Download(const std::byte* from, std::span<std::byte> to) = 0;

  void Store(std::span<const double> values, ir::DType dtype, std::byte* to);

  absl::flat_hash_map<std::pair<std::string, int64_t>, std::shared_ptr<std::byte>> variables_;
  std::shared_ptr<std::byte> arena_;
  int64_t arena_bytes_ = 0;
};

}  // namespace weft::runtime
