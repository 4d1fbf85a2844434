#include "compiler/codegen/persistent.h"

#include <algorithm>

#include "compiler/codegen/prelude.h"

namespace weft::compiler {
namespace {

// Each band polls a cache line of its own.
constexpr int64_t kCounterStride = 32;

// The number of nests with products, if the body has only nests and each product has weights that stay put; else 0.
int64_t CountResidentNests(const Loop& loop) {
  int64_t count = 0;
  for (const Step& step : loop.body) {
    if (!std::holds_alternative<Kernel>(step.work)) return 0;
    for (const Nest& nest : std::get<Kernel>(step.work).nests) {
      if (!std::ranges::all_of(nest.products, [&](const Product& product) { return loop.LeavesAlone(product.rhs); }))
        return 0;
      count += nest.products.empty() ? 0 : 1;
    }
  }
  return count;
}

}  // namespace

Buffer BarrierCounters(const std::optional<Bands>& bands) {
  const int64_t entries = bands ? bands->count() * kCounterStride : 1;
  return {.kind = Buffer::Kind::kTable, .type = {ir::DType::kI32, {entries}}, .values = std::vector<double>(entries)};
}

std::optional<int64_t> WritePersistentKernel(const Loop& loop, const View& counters, KernelWriter& out) {
  constexpr int64_t kRegistersForWeights = 128;
  const int64_t resident_nests = CountResidentNests(loop), bands = out.bands() ? out.bands()->count() : 1;
  const int64_t most_members = out.target().multiprocessors / bands;
  if (resident_nests == 0) return std::nullopt;
  if (out.bands()) out.Line("const unsigned band = blockIdx.x % ", bands, ", member = blockIdx.x / ", bands, ";");
  std::vector<NestWriters> phases;
  int64_t members = 0;
  for (const Step& step : loop.body) {
    const std::vector<Nest>& nests = std::get<Kernel>(step.work).nests;
    const PersistentBudget budget = {most_members / std::ssize(nests), kRegistersForWeights / resident_nests};
    int64_t blocks = 0;
    NestWriters& writers = phases.emplace_back();
    for (const Nest& nest : nests) {
      writers.push_back(nest.products.empty() ? PlainNestWriter(nest, out) : ProductNestWriter(nest, out, budget));
      if (!writers.back() || blocks + writers.back()->blocks() > most_members) return std::nullopt;
      writers.back()->WritePrologue(blocks);
      blocks += writers.back()->blocks();
    }
    members = std::max(members, blocks);
  }
  out.Include(kBarrierPrelude);
  const std::string counter =
      absl::StrCat(out.Argument(counters, true), out.bands() ? absl::StrCat(" + band * ", kCounterStride) : "");
  out.Line("#pragma unroll 1");
  out.Line("for (int iteration = 0; iteration < ", loop.count, "; ++iteration) {");
  for (const NestWriters& phase : phases) {
    WriteSideBySide(phase, out);
    out.Line("wait_for_blocks<", members, ">(", counter, ", ", out.block(), ");");
  }
  out.Line("}");
  return bands * members;
}

}  // namespace weft::compiler
