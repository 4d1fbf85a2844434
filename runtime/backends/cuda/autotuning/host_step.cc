#include "runtime/backends/cuda/autotuning/host_step.h"

#include <algorithm>

namespace weft::runtime {
namespace {

using compiler::Call;
using compiler::Nest;
using compiler::Node;
using compiler::Step;
using compiler::View;

// A step that writes the sum of some views, or a copy of one.
Step SumInto(const View& result, const std::vector<View>& terms) {
  Nest nest = {result.dims, {}, {}};
  const auto add = [&](Node node) {
    node.per_row = true;
    nest.nodes.push_back(std::move(node));
    return static_cast<int>(nest.nodes.size()) - 1;
  };
  const auto apply = [&](ir::ScalarOp op, ir::DType dtype, const absl::InlinedVector<int, 3>& arguments) {
    return add({.kind = Node::Kind::kApply, .dtype = dtype, .op = op, .arguments = arguments});
  };
  const ir::DType dtype = terms[0].dtype;
  int sum = -1;
  for (const View& term : terms) {
    const int read = add({.kind = Node::Kind::kRead, .dtype = term.dtype, .view = term});
    sum = sum < 0 ? read : apply(ir::ScalarOp::kAdd, dtype, {sum, apply(ir::ScalarOp::kCast, dtype, {read})});
  }
  const int stored = apply(ir::ScalarOp::kCast, result.dtype, {sum});
  add({.kind = Node::Kind::kWrite, .dtype = result.dtype, .arguments = {stored}, .view = result});
  return {compiler::Kernel{{nest}}};
}

Nest WithoutCancellation(const Nest& nest) {
  Nest result = {nest.rows, nest.columns, {}};
  std::vector<int> place;
  for (Node node : nest.nodes) {
    const bool adds = node.kind == Node::Kind::kApply
                          ? node.op == ir::ScalarOp::kAdd || node.op == ir::ScalarOp::kSubtract
                          : node.kind == Node::Kind::kReduce && node.reduction == ir::Reduction::kSum;
    for (int& argument : node.arguments) {
      argument = place[argument];
      if (!adds || !ir::IsFloat(node.dtype)) continue;
      node.op = ir::ScalarOp::kAdd;
      result.nodes.push_back({.kind = Node::Kind::kApply,
                              .dtype = result.nodes[argument].dtype,
                              .op = ir::ScalarOp::kAbs,
                              .arguments = {argument},
                              .per_row = result.nodes[argument].per_row});
      argument = static_cast<int>(result.nodes.size()) - 1;
    }
    place.push_back(static_cast<int>(result.nodes.size()));
    result.nodes.push_back(std::move(node));
  }
  return result;
}

}  // namespace

HostStep::HostStep(const Step& step, const compiler::Plan& plan, int threads, Result result) : threads_(threads) {
  addresses_.of_buffer.resize(plan.buffers.size());
  const auto* kernel = std::get_if<compiler::Kernel>(&step.work);
  if (kernel != nullptr && kernel->HasProducts()) {
    const std::vector<Region> regions = FootprintOf(step, plan);
    for (const Step& part : step.alternative) {
      Add(part, result);
      if (const auto* product = std::get_if<Call>(&part.work)) {
        const int buffer = product->results[0].buffer;
        if (std::ranges::none_of(regions, [&](const Region& region) { return region.Holds(buffer); }))
          Store(buffer, plan.buffers[buffer].type.bytes());
      }
    }
  } else {
    Add(step, result);
  }
  const ThreadCount thread_count(threads_);
  for (const Step& own : steps_) operations_.push_back(PrepareStep(own, addresses_, scratch_));
}

void HostStep::Store(int buffer, int64_t bytes) {
  addresses_.of_buffer[buffer] = temporaries_.emplace_back(bytes).data();
}

View HostStep::NewTemporary(const ir::Type& type) {
  const auto buffer = static_cast<int>(addresses_.of_buffer.size());
  addresses_.of_buffer.emplace_back();
  Store(buffer, type.bytes());
  return View::RowMajor(buffer, type);
}

void HostStep::Add(const Step& step, Result result) {
  if (const auto* call = std::get_if<Call>(&step.work))
    return call->opcode == ir::Opcode::kDot ? AddProduct(*call) : AddRowMajor(*call);
  compiler::Kernel kernel = std::get<compiler::Kernel>(step.work);
  if (result == Result::kMagnitudes) std::ranges::transform(kernel.nests, kernel.nests.begin(), WithoutCancellation);
  steps_.push_back({std::move(kernel)});
}

// Splits off the addend, which the CPU backend's products do not support.
void HostStep::AddProduct(Call call) {
  if (call.operands.size() == 2) return steps_.push_back({std::move(call)});
  const View addend = call.operands[2], result = call.results[0];
  const View product = NewTemporary({std::max(result.dtype, ir::DType::kF32), result.dims});
  call.operands.pop_back();
  call.results[0] = *product.AsMatrices({0}, {1}, {2});
  steps_.push_back({std::move(call)});
  steps_.push_back(SumInto(result, {product, addend}));
}

// Converts to row-major, since the CPU backend's convolutions and windows do not take bf16 channels-last.
void HostStep::AddRowMajor(Call call) {
  if (!std::exchange(call.channels_last, false)) return steps_.push_back({std::move(call)});
  const auto swap_for_temporary = [&](View& view) {
    return std::exchange(view, NewTemporary({view.dtype, view.dims}));
  };
  for (View& operand : call.operands) {
    const View original = swap_for_temporary(operand);
    steps_.push_back(SumInto(operand, {original}));
  }
  std::vector<Step> copies;
  for (View& result : call.results) {
    const View original = swap_for_temporary(result);
    copies.push_back(SumInto(original, {result}));
  }
  steps_.push_back({std::move(call)});
  steps_.insert(steps_.end(), copies.begin(), copies.end());
}

void HostStep::Run(const std::vector<Region>& regions, Images& images, int64_t iteration) {
  for (size_t i = 0; i < regions.size(); ++i) {
    for (const int buffer : regions[i].buffers) addresses_.of_buffer[buffer] = regions[i].BaseOf(images[i].data());
  }
  const ThreadCount thread_count(threads_);
  for (const CpuOperation& operation : operations_) operation(iteration);
}

CudaOperation PrepareOnHost(const Step& step, const compiler::Plan& plan, const Addresses& addresses,
                            const CudaContext& context) {
  const auto host = std::make_shared<HostStep>(step, plan, context.threads);
  return [host, &step, &plan, &addresses, stream = context.stream()](int64_t iteration) {
    const std::vector<Region> regions = FootprintOf(step, plan, iteration);
    const auto on_device = [&](const Region& region) {
      return addresses.of_buffer[region.buffers[0]] + region.begin * ir::SizeOf(region.dtype);
    };
    // Also fetch regions that are only written, since a strided view leaves gaps that must keep their values.
    Images images;
    for (const Region& region : regions) {
      std::byte* image = images.emplace_back(region.image_bytes()).data();
      CopyAndWait(image + region.margin_bytes(), on_device(region), region.bytes(), stream);
    }
    host->Run(regions, images, iteration);
    for (size_t i = 0; i < regions.size(); ++i) {
      const Region& region = regions[i];
      if (region.is_written)
        CopyAndWait(on_device(region), images[i].data() + region.margin_bytes(), region.bytes(), stream);
    }
  };
}

}  // namespace weft::runtime
