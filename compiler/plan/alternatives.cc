#include <algorithm>

#include "base/division.h"
#include "compiler/plan/passes.h"
#include "compiler/simplify/gpu_strategy.h"

namespace weft::compiler {
namespace {

using Kind = Node::Kind;

Step LibraryProduct(const Product& product, const View& result, std::vector<Buffer>& buffers) {
  constexpr int64_t kTooSmallToSplit = 256;
  Call call = {ir::Opcode::kDot, ir::NoAttr{}, {product.lhs, product.rhs}, {result}};
  AddWorkspace(call, buffers);
  if (std::max(result.size(), product.depth()) <= kTooSmallToSplit) buffers[call.workspace].type.dims = {0};
  return {call};
}

// Whether `next` has the columns that follow those of `product`, as a cell's next gate has.
bool Continues(const Product& product, const Product& next) {
  View following = product.rhs;
  following.offset += following.dims[2] * following.strides[2];
  following.dims[2] = next.rhs.dims[2];
  return product.lhs == next.lhs && following == next.rhs && next.rhs.dims[2] > 1 && next.depth() > 1;
}

// A view over a nest's rows and columns, as the matrices of its product.
std::optional<View> AsResultOf(const Product& product, const View& view) {
  const std::optional<View> matrices = view.Reshape({product.matrices(), product.rows(), product.rhs.dims[2]});
  return matrices ? matrices->AsMatrices({0}, {1}, {2}) : std::nullopt;
}

// Where a nest does nothing but store one product, that place as the library takes it.
std::optional<View> SoleResult(const Nest& nest) {
  if (nest.nodes.size() != 2) return std::nullopt;
  const std::optional<View> matrix = AsResultOf(nest.products[0], nest.nodes[1].view);
  return matrix && matrix->strides[2] == 1 ? matrix : std::nullopt;
}

// Appends calls for the nest's products, and returns a nest that reads their results.
Nest WithoutProducts(Nest nest, std::vector<Step>& calls, std::vector<Buffer>& buffers) {
  std::vector<Node*> pending;
  for (Node& node : nest.nodes) {
    if (node.kind == Kind::kProduct) pending.push_back(&node);
  }
  const auto of = [&](const Node* node) -> const Product& { return nest.products[node->product]; };
  std::ranges::sort(pending, {},
                    [&](const Node* node) { return std::tuple(of(node).rhs.buffer, of(node).rhs.offset, node); });
  const ir::Dims dims = ir::Joined(nest.rows, nest.columns);
  const int64_t width = nest.ColumnCount();
  for (size_t first = 0, end = 1; first < pending.size(); first = end++) {
    Product joint = of(pending[first]);
    const ir::DType dtype = pending[first]->dtype;
    for (; end < pending.size() && pending[end]->dtype == dtype && Continues(joint, of(pending[end])); ++end)
      joint.rhs.dims[2] += width;
    const View result = NewBuffer(buffers, {dtype, {nest.RowCount(), joint.rhs.dims[2]}});
    calls.push_back(LibraryProduct(joint, *AsResultOf(joint, result), buffers));
    for (size_t i = first; i < end; ++i) {
      *pending[i] = {.kind = Kind::kRead,
                     .dtype = dtype,
                     .view = *result.Slice(1, static_cast<int64_t>(i - first) * width, width).Reshape(dims)};
    }
  }
  for (Node& node : nest.nodes) node.per_row = true;
  return {dims, {}, std::move(nest.nodes)};
}

std::vector<Step> ByLibrary(const Kernel& kernel, std::vector<Buffer>& buffers) {
  if (!kernel.HasProducts()) return {};
  std::vector<Step> steps;
  Kernel rest;
  for (const Nest& nest : kernel.nests) {
    if (nest.products.empty()) {
      rest.nests.push_back(nest);
    } else if (const std::optional<View> result = SoleResult(nest)) {
      steps.push_back(LibraryProduct(nest.products[0], *result, buffers));
    } else {
      rest.nests.push_back(WithoutProducts(nest, steps, buffers));
    }
  }
  if (!rest.nests.empty()) steps.push_back({std::move(rest)});
  return steps;
}

// A kernel's gradient is summed in two stages: over each of some groups of samples, and then over the groups.
std::vector<Step> Direct(Call call, std::vector<Buffer>& buffers) {
  constexpr int64_t kPixelsPerGroup = 512, kLargestTensor = 1 << 30;
  if (!ir::IsConvolution(call.opcode) || call.channels_last || call.results[0].dtype == ir::DType::kF64) return {};
  const auto [x, kernel, y] = ConvolutionRoles(call);
  if (!HasFewChannels(call.attributes.As<ir::ConvolutionAttr>(), kernel.dims) ||
      std::max(x.size(), y.size()) > kLargestTensor)
    return {};
  call.workspace = -1;
  if (call.opcode != ir::Opcode::kConvolutionToKernel) return {{std::move(call)}};

  const int64_t samples = y.dims[0], per_group = std::max<int64_t>(1, kPixelsPerGroup / (y.dims[2] * y.dims[3]));
  const int64_t groups = DivideUp(samples, per_group), entries = kernel.size();
  const View total = kernel.Reshape({entries})->Broadcast({entries, groups}, {0});
  call.results[0] = NewBuffer(buffers, {ir::DType::kF32, ir::Joined({groups}, kernel.dims)});
  const Nest sum = {{entries},
                    {groups},
                    {{.kind = Kind::kRead,
                      .dtype = ir::DType::kF32,
                      .view = call.results[0].Reshape({groups, entries})->Transpose({1, 0})},
                     {.kind = Kind::kReduce, .dtype = ir::DType::kF32, .arguments = {0}, .per_row = true},
                     {.kind = Kind::kWrite, .dtype = total.dtype, .arguments = {1}, .view = total, .per_row = true}}};
  return {{std::move(call)}, {Kernel{{sum}}}};
}

}  // namespace

void AddAlternatives(std::vector<Step>& steps, std::vector<Buffer>& buffers) {
  for (Step& step : steps) {
    if (auto* loop = std::get_if<Loop>(&step.work)) AddAlternatives(loop->body, buffers);
    if (const auto* kernel = std::get_if<Kernel>(&step.work)) step.alternative = ByLibrary(*kernel, buffers);
    if (const auto* call = std::get_if<Call>(&step.work)) step.alternative = Direct(*call, buffers);
    for (Step& part : step.alternative) part.origins = step.origins;
  }
}

}  // namespace weft::compiler
