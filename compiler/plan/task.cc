#include "compiler/plan/task.h"

#include <algorithm>

#include "compiler/plan/fft.h"

namespace weft::compiler {
namespace {

bool HasOnlySmallFactors(int64_t length) {
  for (const int prime : {2, 3, 5, 7}) {
    while (length % prime == 0) length /= prime;
  }
  return length == 1;
}

// cuFFT's guide gives one to eight complex numbers for each point. An operand that cuFFT would overwrite is copied.
int64_t NumbersOfFftWorkspace(const FftGeometry& fft) {
  const int64_t per_point = std::ranges::all_of(fft.lengths, HasOnlySmallFactors) ? 1 : 8;
  return fft.count * (2 * per_point * ir::ElementCount(fft.lengths) + (fft.GivesRealNumbers() ? fft.operand_size : 0));
}

// Room for cuBLASLt to split the inner dimension, or for cuDNN to transform its operands or to sum gradients in f32.
int64_t WorkspaceBytes(const Call& call) {
  constexpr int64_t kMiB = 1 << 20;
  const auto bytes = [](const View& view) { return view.size() * ir::SizeOf(view.dtype); };
  if (call.opcode == ir::Opcode::kDot) return std::clamp(8 * bytes(call.results[0]), kMiB, 32 * kMiB);
  if (call.opcode == ir::Opcode::kFft)
    return kMiB + NumbersOfFftWorkspace(FftGeometry::Of(call)) * ir::SizeOf(call.results[0].dtype);
  if (call.opcode == ir::Opcode::kInverse) return bytes(call.results[0]);  // For the Cholesky factors.
  const int64_t tensors = bytes(call.operands[0]) + bytes(call.operands[1]) + bytes(call.results[0]);
  if (ir::IsAttention(call.opcode)) return kMiB + (call.opcode == ir::Opcode::kAttention ? 0 : 2 * tensors);
  // Channels-last tensors are used as they are.
  return call.channels_last ? std::clamp(2 * tensors, 16 * kMiB, 256 * kMiB)
                            : std::clamp(8 * tensors, kMiB, 512 * kMiB);
}

}  // namespace

std::vector<Task> Reordered(std::vector<Task> tasks, const std::vector<int>& order) {
  std::vector<int> place(tasks.size(), -1);
  for (int i = 0; i < std::ssize(order); ++i) place[order[i]] = i;
  for (Task& task : tasks) {
    for (Dependence& dependence : task.dependences) dependence.task = place[dependence.task];
    ir::EraseIf(task.dependences, [](const Dependence& dependence) { return dependence.task < 0; });
  }
  // In place, since the list may take much of the memory. Those left out go to the end.
  auto next = static_cast<int>(order.size());
  for (int& to : place) to = to < 0 ? next++ : to;
  for (int i = 0; i < std::ssize(tasks); ++i) {
    while (place[i] != i) {
      std::swap(tasks[i], tasks[place[i]]);
      std::swap(place[i], place[place[i]]);
    }
  }
  tasks.resize(order.size());
  return tasks;
}

View NewBuffer(std::vector<Buffer>& buffers, const ir::Type& type, bool channels_last) {
  const auto buffer = static_cast<int>(buffers.size());
  buffers.push_back({.type = type});
  return channels_last ? View::Dense(buffer, type, AxisOrder(type.rank(), true)) : View::RowMajor(buffer, type);
}

void AddWorkspace(Call& call, std::vector<Buffer>& buffers) {
  call.workspace = NewBuffer(buffers, {ir::DType::kBool, {WorkspaceBytes(call)}}).buffer;
}

}  // namespace weft::compiler
