#include "compiler/plan/plan.h"

#include <algorithm>
#include <set>

namespace weft::compiler {
namespace {

// As on a ring, where each rank passes on all blocks but one.
int64_t ElementsSent(const Call& call, const Mesh& mesh) {
  const int64_t operand = call.operands[0].size(), result = call.results[0].size();
  switch (call.opcode) {
    case ir::Opcode::kAllReduce: {
      const ir::Dims& groups = call.attributes.As<ir::AllReduceAttr>().groups;
      const int64_t size = groups.empty() ? mesh.ranks : std::ranges::count(groups, groups[mesh.rank]);
      return 2 * operand * (size - 1) / size;
    }
    case ir::Opcode::kAllGather:
    case ir::Opcode::kReduceScatter: {  // The mean of the ranks, since their blocks may differ.
      const ir::Dims& sizes = call.attributes.As<ir::BlocksAttr>().sizes;
      const int64_t size = sizes.empty() ? mesh.ranks : std::ssize(sizes);
      return std::max(operand, result) * (size - 1) / size;
    }
    case ir::Opcode::kAllToAll:
      return operand - call.attributes.As<ir::AllToAllAttr>().sent[mesh.rank];
    case ir::Opcode::kExchange:
      return operand * std::ssize(call.attributes.As<ir::ExchangeAttr>().destinations);
    default:
      return operand;
  }
}

void CollectSources(const std::vector<Step>& steps, std::set<int>& sources) {
  for (const Step& step : steps) {
    if (step.launch) sources.insert(step.launch->source);
    if (step.second_launch) sources.insert(step.second_launch->source);
    if (const std::vector<Step>* inner = step.InnerSteps()) CollectSources(*inner, sources);
    CollectSources(step.alternative, sources);
  }
}

}  // namespace

bool Kernel::HasProducts() const {
  return std::ranges::any_of(nests, [](const Nest& nest) { return !nest.products.empty(); });
}

ConvolutionViews ConvolutionRoles(const Call& call) {
  const View &first = call.operands[0], &second = call.operands[1], &result = call.results[0];
  if (call.opcode == ir::Opcode::kConvolution) return {first, second, result};
  if (call.opcode == ir::Opcode::kConvolutionToInput) return {result, second, first};
  return {first, result, second};
}

bool Loop::HasLoops() const {
  return std::ranges::any_of(body, [](const Step& step) { return std::holds_alternative<Loop>(step.work); });
}

bool Loop::LeavesAlone(const View& view) const {
  bool changes = view.motion.stride != 0;
  for (const Step& step : body)
    ForEachBuffer(step, [&](int buffer, bool is_written) { changes |= is_written && buffer == view.buffer; });
  return !changes;
}

bool Step::IsCollective() const {
  const auto* call = std::get_if<Call>(&work);
  return call != nullptr && ir::IsCollective(call->opcode);
}

const std::vector<Step>* Step::InnerSteps() const {
  if (const auto* loop = std::get_if<Loop>(&work)) return &loop->body;
  const auto* chain = std::get_if<Chain>(&work);
  return chain == nullptr ? nullptr : &chain->steps;
}

int64_t Plan::CountLaunches() const {
  int64_t launches = 0;
  ForEachLeaf(steps, [&](const Step&, int64_t runs) { launches += runs; });
  return launches;
}

int64_t Plan::CountKernels() const {
  std::set<int> sources;
  CollectSources(steps, sources);
  return std::ssize(sources);
}

int64_t Plan::PeakBytes() const {
  int64_t bytes = arena_bytes;
  for (const Buffer& buffer : buffers) bytes += buffer.kind == Buffer::Kind::kArena ? 0 : buffer.type.bytes();
  return bytes;
}

int64_t Plan::BytesSent(const Mesh& mesh) const {
  int64_t bytes = 0;
  ForEachLeaf(steps, [&](const Step& step, int64_t runs) {
    if (!step.IsCollective()) return;
    const auto& call = std::get<Call>(step.work);
    bytes += runs * ElementsSent(call, mesh) * ir::SizeOf(call.operands[0].dtype);
  });
  return bytes;
}

void ForEachBuffer(const Step& step, absl::FunctionRef<void(int, bool)> visit) {
  for (const Step& other : step.alternative) ForEachBuffer(other, visit);
  if (const std::vector<Step>* steps = step.InnerSteps()) {
    for (const Step& inner : *steps) ForEachBuffer(inner, visit);
  } else if (const auto* call = std::get_if<Call>(&step.work)) {
    for (const View& view : call->operands) visit(view.buffer, false);
    for (const View& view : call->results) visit(view.buffer, true);
    if (call->workspace >= 0) visit(call->workspace, true);
  } else {
    for (const Nest& nest : std::get<Kernel>(step.work).nests) {
      for (const auto& [lhs, rhs] : nest.products) visit(lhs.buffer, false), visit(rhs.buffer, false);
      for (const Node& node : nest.nodes) {
        if (node.view.buffer >= 0) visit(node.view.buffer, node.IsWritten());
      }
    }
  }
}

void ForEachLeaf(const std::vector<Step>& steps, absl::FunctionRef<void(const Step&)> visit) {
  ForEachLeaf(steps, [&](const Step& step, int64_t) { visit(step); });
}

void ForEachLeaf(const std::vector<Step>& steps, absl::FunctionRef<void(const Step&, int64_t)> visit, int64_t runs) {
  for (const Step& step : steps) {
    if (const auto* loop = std::get_if<Loop>(&step.work)) {
      ForEachLeaf(loop->body, visit, runs * loop->count);
    } else if (const auto* chain = std::get_if<Chain>(&step.work)) {
      ForEachLeaf(chain->steps, visit, runs);
    } else {
      visit(step, runs);
    }
  }
}

}  // namespace weft::compiler
