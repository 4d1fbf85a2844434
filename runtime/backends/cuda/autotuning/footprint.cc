#include "runtime/backends/cuda/autotuning/footprint.h"

#include <algorithm>

namespace weft::runtime {
namespace {

constexpr int64_t kImageAlignment = 256;

void ForEachView(const compiler::Step& step, absl::FunctionRef<void(const compiler::View&, bool is_written)> visit) {
  if (const auto* call = std::get_if<compiler::Call>(&step.work)) {
    for (const compiler::View& view : call->operands) visit(view, false);
    for (const compiler::View& view : call->results) visit(view, true);
    return;
  }
  for (const compiler::Nest& nest : std::get<compiler::Kernel>(step.work).nests) {
    for (const auto& [lhs, rhs] : nest.products) visit(lhs, false), visit(rhs, false);
    for (const compiler::Node& node : nest.nodes) {
      if (node.view.buffer >= 0) visit(node.view, node.IsWritten());
    }
  }
}

bool IsUsedBy(const std::vector<compiler::Step>& steps, const Region& region) {
  bool is_used = false;
  for (const compiler::Step& step : steps)
    compiler::ForEachBuffer(step, [&](int buffer, bool) { is_used |= region.Holds(buffer); });
  return is_used;
}

}  // namespace

Region Region::Of(const compiler::View& view, int64_t iteration) {
  const int64_t first = view.ByteOffsetAt(iteration) / ir::SizeOf(view.dtype);
  Region region = {{view.buffer}, view.dtype, first, first};
  if (view.size() == 0) return region;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t reach = (view.dims[axis] - 1) * view.strides[axis];
    (reach < 0 ? region.begin : region.end) += reach;
  }
  ++region.end;
  return region;
}

bool Region::Holds(int buffer) const { return std::ranges::count(buffers, buffer) > 0; }

int64_t Region::margin_bytes() const { return kImageAlignment + begin * ir::SizeOf(dtype) % kImageAlignment; }

int64_t Region::image_bytes() const { return ((margin_bytes() + bytes()) / kImageAlignment + 2) * kImageAlignment; }

void ForEachPart(const compiler::Step& step, absl::FunctionRef<void(const compiler::Step&)> visit) {
  const std::vector<compiler::Step>* inner = step.InnerSteps();
  inner == nullptr ? visit(step) : compiler::ForEachLeaf(*inner, visit);
}

std::vector<Region> FootprintOf(const compiler::Step& step, const compiler::Plan& plan, int64_t iteration) {
  // A view either moves evenly or alternates, so these iterations show how far it gets.
  std::vector<int64_t> iterations = {iteration};
  if (const auto* loop = std::get_if<compiler::Loop>(&step.work))
    iterations = {0, std::min<int64_t>(1, loop->count - 1), loop->count - 1};

  std::vector<Region> regions;
  const auto add = [&](const Region& used, bool is_written) {
    const int buffer = used.buffers[0];
    const auto same = std::ranges::find_if(regions, [&](const Region& region) {
      return compiler::MayOverlap(plan.buffers[region.buffers[0]], plan.buffers[buffer]);
    });
    Region& region = same == regions.end() ? regions.emplace_back(used) : *same;
    if (!region.Holds(buffer)) region.buffers.push_back(buffer);
    region.begin = std::min(region.begin, used.begin);
    region.end = std::max(region.end, used.end);
    (is_written ? region.is_written : region.is_read) = true;
  };
  ForEachPart(step, [&](const compiler::Step& part) {
    ForEachView(part, [&](const compiler::View& view, bool is_written) {
      for (const int64_t at : iterations) add(Region::Of(view, at), is_written);
    });
  });
  if (std::holds_alternative<compiler::Chain>(step.work))
    std::erase_if(regions, [&](const Region& region) { return !IsUsedBy(step.alternative, region); });
  return regions;
}

int64_t CountEntries(const std::vector<Region>& regions) {
  int64_t entries = 0;
  for (const Region& region : regions) entries += region.size();
  return entries;
}

}  // namespace weft::runtime
