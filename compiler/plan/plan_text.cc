#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>

#include "base/spelling.h"
#include "compiler/ir/text.h"
#include "compiler/plan/plan.h"

namespace weft::compiler {
namespace {

std::string Shape(const Nest& nest) {
  return ir::ToString(nest.rows) + (nest.columns.empty() ? "" : " x " + ir::ToString(nest.columns));
}

class Printer {
 public:
  explicit Printer(const Plan& plan) : plan_(plan) {}

  std::string Print() {
    PrintSteps(plan_.steps, "");
    absl::StrAppend(&text_, plan_.CountLaunches(), " launches");
    if (plan_.target.backend == Backend::kCuda)
      absl::StrAppend(&text_, ", ", plan_.CountKernels(), " distinct kernels");
    absl::StrAppend(&text_, ", ", plan_.PeakBytes(), " bytes at the peak, ", plan_.arena_bytes,
                    " of them in the arena\n");
    return std::move(text_);
  }

 private:
  std::string Name(const View& view) const {
    const Buffer& buffer = plan_.buffers[view.buffer];
    std::string name = buffer.kind == Buffer::Kind::kVariable
                           ? buffer.name
                           : absl::StrCat(view.dtype == ir::DType::kBF16 ? "b" : "t", view.buffer);
    if (view.offset != 0) absl::StrAppend(&name, "+", view.offset);
    if (view.motion.period != 0) return absl::StrCat(name, view.motion.phase == 0 ? "(this)" : "(next)");
    return view.motion.stride == 0 ? name : name + "(step)";
  }

  std::string Typed(const std::vector<View>& views) const {
    return absl::StrJoin(views, ", ", [&](std::string* out, const View& view) {
      absl::StrAppend(out, Name(view), ":", ir::ToString(ir::Type{view.dtype, view.dims}));
    });
  }

  std::string Describe(const Nest& nest) const {
    std::vector<std::string> reads, operations, writes;
    for (const Node& node : nest.nodes) {
      if (node.kind == Node::Kind::kRead && node.view.InMemory()) reads.push_back(Name(node.view));
      if (node.kind == Node::Kind::kProduct) {
        const auto& [lhs, rhs] = nest.products[node.product];
        reads.push_back(absl::StrCat(Name(lhs), " * ", Name(rhs)));
        operations.emplace_back("dot");
      }
      if (node.kind == Node::Kind::kWrite) writes.push_back(Name(node.view));
      if (node.kind == Node::Kind::kApply) operations.emplace_back(ir::InfoOf(node.op).name);
      if (node.kind == Node::Kind::kReduce) operations.push_back("reduce_" + std::string(ir::NameOf(node.reduction)));
    }
    const size_t count = operations.size();
    std::ranges::sort(operations);
    operations.erase(std::ranges::unique(operations).begin(), operations.end());
    return absl::StrCat(Shape(nest), " ", absl::StrJoin(writes, ", "), " = ",
                        count == 0 ? "copy" : absl::StrCat(count, " of {", absl::StrJoin(operations, " "), "}"), " (",
                        absl::StrJoin(reads, ", "), ")");
  }

  std::string Context(const Step& step) const {
    std::string text = step.after.empty() ? "" : " after " + absl::StrJoin(step.after, ",");
    if (!step.alternative.empty()) absl::StrAppend(&text, ", or by ", AlternativeName(step));
    if (step.launch && step.launch->IsPersistent()) absl::StrAppend(&text, ", or as one kernel");
    if (step.second_launch) absl::StrAppend(&text, ", or by ", NameOf(step.second_launch->family));
    return absl::StrCat(text, step.origins.empty() ? "" : "  # ", LayerNames(step, plan_), "\n");
  }

  void PrintSteps(const std::vector<Step>& steps, const std::string& indent) {
    for (size_t i = 0; i < steps.size(); ++i) {
      const Step& step = steps[i];
      absl::StrAppend(&text_, indent, i, ": ");
      if (const auto* loop = std::get_if<Loop>(&step.work)) {
        absl::StrAppend(&text_, Summary(step), Context(step));
        PrintSteps(loop->body, indent + "    ");
      } else if (const auto* chain = std::get_if<Chain>(&step.work)) {
        absl::StrAppend(&text_, "chain", Context(step));
        PrintSteps(chain->steps, indent + "    ");
        PrintSteps(step.alternative, indent + "    or ");
      } else if (const auto* call = std::get_if<Call>(&step.work)) {
        absl::StrAppend(&text_, std::string(ir::InfoOf(call->opcode).name), " ", Typed(call->results), " = (",
                        Typed(call->operands), ")", ir::ToText(call->attributes),
                        call->channels_last ? " channels last" : "", ToText(call->epilogue), Context(step));
      } else {
        absl::StrAppend(&text_, "kernel", Context(step));
        for (const Nest& nest : std::get<Kernel>(step.work).nests)
          absl::StrAppend(&text_, indent, "    ", Describe(nest), "\n");
      }
    }
  }

  const Plan& plan_;
  std::string text_;
};

}  // namespace

std::string Summary(const Step& step) {
  if (const auto* loop = std::get_if<Loop>(&step.work))
    return absl::StrCat("scan of ", loop->carried.empty() ? "" : "at most ", loop->count, " steps",
                        loop->lanes.count > 0 ? absl::StrCat(" on ", Counted(loop->lanes.count, "thread")) : "");
  if (const auto* chain = std::get_if<Chain>(&step.work)) return Summary(chain->steps[0]) + " and what follows";
  if (const auto* call = std::get_if<Call>(&step.work))
    return absl::StrCat(std::string(ir::InfoOf(call->opcode).name), " ", ir::ToString(call->results[0].dims));
  const std::vector<Nest>& nests = std::get<Kernel>(step.work).nests;
  return absl::StrCat(nests[0].products.empty() ? "kernel " : "fused dot ", Shape(nests[0]),
                      nests.size() > 1 ? absl::StrCat(" and ", nests.size() - 1, " more") : "");
}

std::string ToText(const Epilogue& epilogue) {
  if (const auto* kind = std::get_if<ProductEpilogue>(&epilogue)) {
    constexpr std::array kNames = {"gelu", "gelu_gradient", "sum_of_lhs", "sum_of_rhs"};
    return absl::StrCat(" with ", kNames[static_cast<int>(*kind)]);
  }
  const auto* nodes = std::get_if<ConvolutionEpilogue>(&epilogue);
  if (nodes == nullptr) return "";
  return " with " + absl::StrJoin(*nodes, " ", [](std::string* out, const EpilogueNode& node) {
           constexpr std::array kNames = {"result",   "operand", "",       "add",    "subtract",
                                          "multiply", "divide",  "negate", "relu",   "relu_gradient",
                                          "tanh",     "store",   "sum",    "moments"};
           absl::StrAppend(out, kNames[static_cast<int>(node.kind)]);
           if (node.kind == EpilogueNode::Kind::kConstant) absl::StrAppendFormat(out, "%.9g", node.constant);
           if (node.first >= 0)
             absl::StrAppend(out, "(%", node.first, node.second < 0 ? "" : absl::StrCat(",%", node.second), ")");
         });
}

std::string NameOf(KernelLaunch::Family family) {
  constexpr std::array kNames = {"plain",      "vectorized",       "tensor-core", "staged bf16", "direct convolution",
                                 "persistent", "banded persistent"};
  return absl::StrCat("the ", kNames[static_cast<int>(family)], " kernel");
}

std::string AlternativeName(const Step& step) {
  if (std::holds_alternative<Chain>(step.work)) return "an epilogue";
  return std::holds_alternative<Call>(step.work) ? NameOf(KernelLaunch::Family::kDirectConvolution) : "cuBLASLt";
}

std::string LayerNames(const Step& step, const Plan& plan) {
  constexpr size_t kMostNames = 3;
  std::string text;
  for (size_t i = 0; i < std::min(step.origins.size(), kMostNames); ++i)
    absl::StrAppend(&text, i == 0 ? "" : ", ", plan.layer_names[step.origins[i]]);
  if (step.origins.size() > kMostNames) absl::StrAppend(&text, " and ", step.origins.size() - kMostNames, " more");
  return text;
}

std::string ToText(const Plan& plan) {
  return plan.target.backend == Backend::kReference ? ir::ToText(plan.program.function) : Printer(plan).Print();
}

}  // namespace weft::compiler
