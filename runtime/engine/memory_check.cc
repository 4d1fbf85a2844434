#include "runtime/engine/memory_check.h"

#include <absl/strings/str_cat.h>

#include "base/host_memory.h"
#include "base/spelling.h"
#include "proto/document.h"
#include "runtime/engine/shards.h"

namespace weft::runtime {
namespace {

struct LargeTensor {
  int64_t bytes;
  std::string description;
  SourcePosition position{};
};

int64_t MemoryLeft(const Backend& backend) {
  const std::optional<Backend::Memory> gpu = backend.GpuMemory();
  return gpu ? gpu->total - gpu->used : HostMemoryLeft();
}

Error DoesNotFit(const char* subject, int64_t needed, int64_t left, std::vector<LargeTensor> tensors) {
  constexpr size_t kListed = 5;
  std::ranges::sort(tensors, std::greater(),
                    [](const LargeTensor& tensor) { return std::tie(tensor.bytes, tensor.description); });
  tensors.resize(std::min(tensors.size(), kListed));
  Error error(tensors.empty() ? SourcePosition() : tensors[0].position,
              absl::StrCat(subject, " ", FormatBytes(needed), " of memory, but only ", FormatBytes(left), " are left"));
  for (const auto& [bytes, description, position] : tensors)
    error = std::move(error).Note(position, FormatBytes(bytes) + " for " + description);
  return error;
}

}  // namespace

MemoryLimit MemoryLimitOf(std::optional<int64_t> given, const Backend& backend, const compiler::Mesh& mesh) {
  if (given && *given < 1) throw Error({}, absl::StrCat("memory_limit is ", *given, ", below 1"));
  if (given) return {*given, true};
  const std::optional<Backend::Memory> gpu = backend.GpuMemory();
  const int64_t size = gpu ? gpu->total : HostMemorySize() / mesh.ranks_per_node;
  return {size - size / 16};  // The rest is for the libraries and the readers.
}

void CheckWeightsFit(const std::vector<compiler::WeightsInfo>& weights, const compiler::Mesh& mesh,
                     const Backend& backend) {
  std::vector<LargeTensor> tensors;
  int64_t total = 0, staged = 0;
  for (const compiler::WeightsInfo& info : weights) {
    const ir::Type part = PartOf(info.variable(), mesh).type;
    tensors.push_back({part.bytes(), "the weights " + Quoted(info.name), info.position});
    if (__builtin_add_overflow(total, part.bytes(), &total)) total = INT64_MAX;
    // Initial values are doubles on the host, and are converted there.
    staged = std::max(staged, ir::ElementCount(part.dims) * int64_t{sizeof(double)} + part.bytes());
  }
  if (const int64_t left = MemoryLeft(backend); total > left)
    throw DoesNotFit("the weights alone need", total, left, tensors)
        .Hint("more ranks help only if the weights are sharded");
  if (const int64_t left = HostMemoryLeft(); staged > left)
    throw DoesNotFit("initializing the weights needs", staged, left, tensors);
}

void CheckPlanFits(const compiler::Plan& plan, const compiler::ModelSummary& summary, const Experiment& experiment,
                   const Backend& backend) {
  const int64_t needed = backend.BytesToLoad(plan), left = MemoryLeft(backend);
  if (needed <= left) return;
  std::vector<int> writers(plan.buffers.size(), ir::kNoOrigin);
  compiler::ForEachLeaf(plan.steps, [&](const compiler::Step& step) {
    compiler::ForEachBuffer(step, [&](int buffer, bool is_written) {
      if (is_written && !step.origins.empty()) writers[buffer] = step.origins.back();
    });
  });
  std::vector<LargeTensor> tensors;
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const compiler::Buffer& buffer = plan.buffers[i];
    if (buffer.kind == compiler::Buffer::Kind::kVariable) {
      tensors.push_back({buffer.type.bytes(), Quoted(buffer.name)});
    } else if (buffer.arena_offset >= 0 && writers[i] != ir::kNoOrigin) {
      const compiler::LayerInfo& layer = summary.layers[writers[i]];
      tensors.push_back({buffer.type.bytes(),
                         absl::StrCat(ir::ToString(buffer.type.dims), " in the layer ", Quoted(layer.name)),
                         DocumentOf(experiment).sources.Of(*layer.message)});
    }
  }
  throw DoesNotFit("a step needs a further", needed, left, tensors)
      .Hint("a smaller mini-batch, more ranks or a lower --memory_limit need less on each");
}

}  // namespace weft::runtime
