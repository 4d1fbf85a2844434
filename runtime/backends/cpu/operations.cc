#include "runtime/backends/cpu/operations.h"

#include <omp.h>

#include "base/check.h"
#include "runtime/backends/cpu/convolutions/convolutions.h"
#include "runtime/backends/cpu/kernels/parallel_contraction.h"
#include "runtime/backends/cpu/nests/interpreter.h"

namespace weft::runtime {

ThreadCount::ThreadCount(int threads) : previous_(omp_get_max_threads()), was_dynamic_(omp_get_dynamic()) {
  omp_set_num_threads(std::min(threads, omp_get_thread_limit()));
  omp_set_dynamic(0);
}

ThreadCount::~ThreadCount() {
  omp_set_num_threads(previous_);
  omp_set_dynamic(was_dynamic_);
}

CpuOperation PrepareProduct(const compiler::Call& call, const Addresses& addresses, ScratchSpace scratch,
                            bool keeps_rhs) {
  Check(call.operands.size() == 2, "products take no addend on the CPU");
  if (CpuOperation by_library = PrepareOnednnProduct(call, addresses, scratch, keeps_rhs)) return by_library;
  const auto matrices = [](const compiler::View& view) { return Matrices{{view, {0}}, {view, {1}}, {view, {2}}}; };
  const Contraction product = {matrices(call.operands[0]), matrices(call.operands[1]), matrices(call.results[0])};
  return [&, multiply = PrepareContraction(product, call.results[0].dtype, scratch, keeps_rhs)](int64_t iteration) {
    multiply(addresses(call.operands[0], iteration), addresses(call.operands[1], iteration),
             addresses(call.results[0], iteration), iteration > 0);
  };
}

CpuOperation PrepareStep(const compiler::Step& step, const Addresses& addresses, CpuScratch& scratch,
                         const compiler::Loop* loop) {
  if (const auto* call = std::get_if<compiler::Call>(&step.work)) {
    if (call->opcode == ir::Opcode::kFft) return PrepareFft(*call, addresses);
    if (call->opcode == ir::Opcode::kInverse) return PrepareInverse(*call, addresses);
    if (ir::IsWindow(call->opcode)) return PrepareWindowOperation(*call, addresses);
    if (ir::IsIndexing(call->opcode)) return PrepareIndexingOperation(*call, addresses);
    if (ir::IsAttention(call->opcode)) return PrepareAttention(*call, addresses);
    const bool is_bf16 = call->operands[0].dtype == ir::DType::kBF16;
    if (is_bf16 && !HasInstructionsForBf16()) return PrepareWidened(*call, addresses, {&scratch});
    if (call->opcode == ir::Opcode::kDot)
      return PrepareProduct(*call, addresses, {&scratch}, loop != nullptr && loop->LeavesAlone(call->operands[1]));
    return (is_bf16 ? PrepareOnednnConvolution : PrepareConvolution)(*call, addresses, {&scratch});
  }
  std::vector<CpuOperation> nests;
  for (const auto& nest : std::get<compiler::Kernel>(step.work).nests) nests.push_back(PrepareNest(nest, addresses));
  return [nests = std::move(nests)](int64_t iteration) {
    for (const CpuOperation& nest : nests) nest(iteration);
  };
}

}  // namespace weft::runtime
