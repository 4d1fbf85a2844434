// bf16 on a processor without instructions for it: the operands are copied to f32, and the result is copied back.

#include "runtime/backends/cpu/convolutions/convolutions.h"
#include "runtime/backends/cpu/nests/interpreter.h"
#include "runtime/backends/cpu/operations.h"

namespace weft::runtime {
namespace {

using compiler::Call;
using compiler::View;

// It walks both views in this order of their axes.
compiler::Nest Copying(const View& from, const View& to, const ir::Axes& order) {
  using Kind = compiler::Node::Kind;
  const auto [dims, strides] = compiler::CollapseAxes(from.dims, order, {from.strides, to.strides});
  compiler::Nest nest = {dims,
                         {},
                         {{.kind = Kind::kRead, .dtype = from.dtype, .view = from, .per_row = true},
                          {.kind = Kind::kWrite, .dtype = to.dtype, .arguments = {0}, .view = to, .per_row = true}}};
  for (size_t i = 0; i < nest.nodes.size(); ++i)
    nest.nodes[i].view.dims = dims, nest.nodes[i].view.strides = strides[i];
  return nest;
}

// It numbers its buffers itself: each of the call's tensors, followed by its copy.
class WidenedCall {
 public:
  WidenedCall(Call call, const Addresses& addresses, ScratchSpace scratch) : call_(std::move(call)), given_(addresses) {
    const bool is_product = call_.opcode == ir::Opcode::kDot;
    const View* kernel = is_product ? nullptr : &compiler::ConvolutionRoles(call_).kernel;
    for (View& view : call_.operands) Widen(view, /*is_result=*/false, !is_product && &view != kernel, scratch);
    Widen(call_.results[0], /*is_result=*/true, !is_product && call_.results.data() != kernel, scratch);
    FindAddresses();
    operations_.reserve(copies_.size() + 1);
    for (const compiler::Nest& copy : copies_) operations_.push_back(PrepareNest(copy, own_));
    operations_.insert(operations_.end() - 1, is_product ? PrepareProduct(call_, own_, scratch, /*keeps_rhs=*/false)
                                                         : PrepareConvolution(call_, own_, scratch));
  }

  void Run(int64_t iteration) {
    FindAddresses();
    for (const CpuOperation& operation : operations_) operation(iteration);
  }

 private:
  void Widen(View& view, bool is_result, bool channels_last, ScratchSpace& scratch) {
    const ir::Type type = {ir::DType::kF32, view.dims};
    const ir::Axes order = view.MemoryOrder();
    places_.emplace_back(view.buffer, scratch.Take(type.bytes()));
    view.buffer = 2 * static_cast<int>(places_.size() - 1);
    View copy = View::Dense(view.buffer + 1, type, compiler::AxisOrder(view.rank(), channels_last));
    if (call_.opcode == ir::Opcode::kDot)
      copy = *View::Dense(copy.buffer, type, view.strides[2] == 1 ? ir::Axes{0, 1, 2} : ir::Axes{0, 2, 1})
                  .AsMatrices({0}, {1}, {2});
    copies_.push_back(is_result ? Copying(copy, view, order) : Copying(view, copy, order));
    view = copy;
  }

  // The scratch memory may have moved since the last run.
  void FindAddresses() {
    own_.of_buffer.clear();
    for (const auto& [buffer, copy] : places_)
      own_.of_buffer.insert(own_.of_buffer.end(), {given_.of_buffer[buffer], copy.data()});
  }

  Call call_;
  const Addresses& given_;
  Addresses own_;
  std::vector<std::pair<int /*given buffer*/, ScratchSpace>> places_;
  std::vector<compiler::Nest> copies_;
  std::vector<CpuOperation> operations_;
};

}  // namespace

CpuOperation PrepareWidened(const Call& call, const Addresses& addresses, ScratchSpace scratch) {
  return std::bind_front(&WidenedCall::Run, std::make_shared<WidenedCall>(call, addresses, scratch));
}

}  // namespace weft::runtime
