#include "compiler/codegen/kernel_form.h"

#include <algorithm>
#include <bit>

namespace weft::compiler {

KernelForm::KernelForm(const Kernel& kernel, const std::vector<Buffer>& buffers) {
  const auto add = [&](auto... numbers) { key.insert(key.end(), {static_cast<int64_t>(numbers)...}); };
  const auto add_list = [&](const auto& list) {
    key.push_back(std::ssize(list));
    for (const int64_t number : list) key.push_back(number);
  };
  const auto add_view = [&](const View& view) {
    add(view.source, view.dtype, std::bit_cast<int64_t>(view.constant));
    add_list(view.strides);
    if (view.buffer < 0) return add(view.offset);
    views.push_back(&view);
    const auto first = [&](auto is_like) { return std::ranges::find_if(views, is_like) - views.begin(); };
    constexpr int kWidestLoad = 16;
    add(std::min(view.Alignment(), kWidestLoad),
        first([&](const View* other) { return other->buffer == view.buffer && *other == view; }),
        first([&](const View* other) { return MayOverlap(buffers[other->buffer], buffers[view.buffer]); }));
  };
  constexpr size_t kUsualKey = 512, kUsualViews = 32;
  key.reserve(kUsualKey), views.reserve(kUsualViews);
  for (const Nest& nest : kernel.nests) {
    add(nest.nodes.size(), nest.products.size());
    add_list(nest.rows), add_list(nest.columns);
    for (const Node& node : nest.nodes) {
      add(node.kind, node.dtype, node.op, node.reduction, node.per_row, node.product);
      add_list(node.arguments);
      if (node.HasView()) add_view(node.view);
    }
    for (const auto& [lhs, rhs] : nest.products) add_list(lhs.dims), add_view(lhs), add_view(rhs);
  }
}

}  // namespace weft::compiler
