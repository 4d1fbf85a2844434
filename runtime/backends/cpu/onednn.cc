#include <oneapi/dnnl/dnnl.hpp>

#include "runtime/backends/cpu/operations.h"

namespace weft::runtime {
namespace {

using compiler::Call;
using compiler::View;
using Description = dnnl::memory::desc;
using DataType = dnnl::memory::data_type;

const dnnl::engine& CpuEngine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

// oneDNN 2 builds a primitive's description in two steps, and oneDNN 3 in one. `hint` is empty or the forward pass's.
template <class Primitive, class... Hint, class... Arguments>
typename Primitive::primitive_desc Describe(const std::tuple<Hint...>& hint, const Arguments&... arguments) {
  return std::apply(
      [&](const Hint&... forward) {
#if DNNL_VERSION_MAJOR >= 3
        return typename Primitive::primitive_desc(CpuEngine(), arguments..., forward...);
#else
        return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), CpuEngine(), forward...);
#endif
      },
      hint);
}

template <class List>
dnnl::memory::dims ToDnnl(const List& list) {
  return {list.begin(), list.end()};
}

DataType TypeOf(const View& view) { return view.dtype == ir::DType::kBF16 ? DataType::bf16 : DataType::f32; }

Description RowMajor(const dnnl::memory::dims& dims, DataType type) {
  dnnl::memory::dims strides(dims.size(), 1);
  for (size_t axis = dims.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * dims[axis];
  return {dims, type, strides};
}

// A tensor of the plan, and the same in the layout that a primitive prefers.
struct Argument {
  int name;
  const View* view;
  dnnl::memory plain, preferred;
  std::optional<dnnl::reorder> reorder{};
  ScratchSpace scratch{};
  bool is_kept = false;  // `preferred` has memory of its own, which lasts through a loop.
};

// A primitive whose last argument is its result, with the reorders around it.
class PrimitiveCall {
 public:
  PrimitiveCall(dnnl::primitive primitive, const Addresses& addresses, ScratchSpace scratch)
      : primitive_(std::move(primitive)), addresses_(addresses), scratch_(scratch) {}

  enum Role { kOperand, kKeptOperand, kResult };

  void Add(int name, const View& view, const Description& plain, const Description& preferred, Role role) {
    Argument& argument = arguments_.emplace_back(Argument{name, &view, {plain, CpuEngine(), nullptr}, {}});
    argument.is_kept = role == kKeptOperand;
    argument.preferred = plain == preferred
                             ? argument.plain
                             : dnnl::memory(preferred, CpuEngine(), argument.is_kept ? DNNL_MEMORY_ALLOCATE : nullptr);
    by_name_[name] = argument.preferred;
    if (plain == preferred) return;
    argument.reorder = role == kResult ? dnnl::reorder(argument.preferred, argument.plain)
                                       : dnnl::reorder(argument.plain, argument.preferred);
    if (!argument.is_kept) argument.scratch = scratch_.Take(preferred.get_size());
  }

  void operator()(int64_t iteration) {
    for (Argument& argument : arguments_) {
      argument.plain.set_data_handle(addresses_(*argument.view, iteration));
      if (!argument.reorder || (argument.is_kept && iteration > 0)) continue;
      if (!argument.is_kept) argument.preferred.set_data_handle(argument.scratch.data());
      if (&argument != &arguments_.back()) argument.reorder->execute(stream_, argument.plain, argument.preferred);
    }
    primitive_.execute(stream_, by_name_);
    if (Argument& result = arguments_.back(); result.reorder)
      result.reorder->execute(stream_, result.preferred, result.plain);
    stream_.wait();
  }

 private:
  dnnl::primitive primitive_;
  const Addresses& addresses_;
  ScratchSpace scratch_;
  dnnl::stream stream_{CpuEngine()};
  std::vector<Argument> arguments_;
  std::unordered_map<int, dnnl::memory> by_name_;
};

}  // namespace

bool HasInstructionsForBf16() {
  constexpr auto kWanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kWanted) == kWanted;
}

CpuOperation PrepareOnednnProduct(const Call& call, const Addresses& addresses, ScratchSpace scratch, bool keeps_rhs) {
  if (call.results[0].dtype == ir::DType::kF64) return nullptr;  // oneDNN has no f64 on CPUs.
  const auto dims = [](const View& view) {
    return dnnl::memory::dims(view.dims.begin() + (view.dims[0] == 1 ? 1 : 0), view.dims.end());
  };
  const auto describe = [&](const View& view) {
    return Description(dims(view), TypeOf(view),
                       dnnl::memory::dims(view.strides.end() - dims(view).size(), view.strides.end()));
  };
  const View &lhs = call.operands[0], &rhs = call.operands[1], &result = call.results[0];
  const auto multiply = [&](const Description& right) {
    return Describe<dnnl::matmul>(std::tuple(), describe(lhs), right, describe(result));
  };
  auto description = multiply(describe(rhs));
  // In f32 it beats our contraction only on a few rows, for which it packs nothing, or where its batch-reduce kernels
  // (which need AVX-512) can keep rhs packed.
  constexpr int64_t kFewRows = 4;
  const std::string_view implementation = description.impl_info_str();
  const bool is_batch_reduce = implementation.starts_with("brg");
  const bool is_skinny =
      (is_batch_reduce || implementation.starts_with("gemm")) && result.dims[0] == 1 && result.dims[1] <= kFewRows;
  if (lhs.dtype == ir::DType::kF32 && !(keeps_rhs ? is_batch_reduce : is_skinny)) return nullptr;
  if (is_batch_reduce && keeps_rhs) description = multiply({dims(rhs), TypeOf(rhs), dnnl::memory::format_tag::any});
  PrimitiveCall product(dnnl::matmul(description), addresses, scratch);
  product.Add(DNNL_ARG_SRC, lhs, describe(lhs), describe(lhs), PrimitiveCall::kOperand);
  product.Add(DNNL_ARG_WEIGHTS, rhs, describe(rhs), description.weights_desc(),
              keeps_rhs ? PrimitiveCall::kKeptOperand : PrimitiveCall::kOperand);
  product.Add(DNNL_ARG_DST, result, describe(result), describe(result), PrimitiveCall::kResult);
  return product;
}

CpuOperation PrepareOnednnConvolution(const Call& call, const Addresses& addresses, ScratchSpace scratch) {
  const auto& attr = call.attributes.As<ir::ConvolutionAttr>();
  const auto [x, kernel, y] = compiler::ConvolutionRoles(call);
  dnnl::memory::dims kernel_dims = ToDnnl(kernel.dims), gaps;
  if (attr.groups > 1) {
    kernel_dims[0] /= attr.groups;
    kernel_dims.insert(kernel_dims.begin(), attr.groups);
  }
  for (const int64_t dilation : attr.dilation) gaps.push_back(dilation - 1);
  const Description plain_x = RowMajor(ToDnnl(x.dims), TypeOf(x)), plain_kernel = RowMajor(kernel_dims, TypeOf(kernel)),
                    plain_y = RowMajor(ToDnnl(y.dims), TypeOf(y));
  const auto describe = [&]<class Primitive>(std::type_identity<Primitive>, const auto& hint, auto... kind) {
    const auto any = [&](const dnnl::memory::dims& dims) {
      return Description(dims, TypeOf(call.operands[0]), dnnl::memory::format_tag::any);
    };
    return Describe<Primitive>(hint, kind..., dnnl::algorithm::convolution_direct, any(ToDnnl(x.dims)),
                               any(kernel_dims), any(ToDnnl(y.dims)), ToDnnl(attr.strides), gaps, ToDnnl(attr.padding),
                               ToDnnl(attr.padding));
  };

  const auto forward =
      describe(std::type_identity<dnnl::convolution_forward>(), std::tuple(), dnnl::prop_kind::forward_training);
  if (call.opcode == ir::Opcode::kConvolution) {
    PrimitiveCall convolution(dnnl::convolution_forward(forward), addresses, scratch);
    convolution.Add(DNNL_ARG_SRC, x, plain_x, forward.src_desc(), PrimitiveCall::kOperand);
    convolution.Add(DNNL_ARG_WEIGHTS, kernel, plain_kernel, forward.weights_desc(), PrimitiveCall::kOperand);
    convolution.Add(DNNL_ARG_DST, y, plain_y, forward.dst_desc(), PrimitiveCall::kResult);
    return convolution;
  }
  if (call.opcode == ir::Opcode::kConvolutionToInput) {
    const auto backward = describe(std::type_identity<dnnl::convolution_backward_data>(), std::tuple(forward));
    PrimitiveCall convolution(dnnl::convolution_backward_data(backward), addresses, scratch);
    convolution.Add(DNNL_ARG_DIFF_DST, y, plain_y, backward.diff_dst_desc(), PrimitiveCall::kOperand);
    convolution.Add(DNNL_ARG_WEIGHTS, kernel, plain_kernel, backward.weights_desc(), PrimitiveCall::kOperand);
    convolution.Add(DNNL_ARG_DIFF_SRC, x, plain_x, backward.diff_src_desc(), PrimitiveCall::kResult);
    return convolution;
  }
  const auto backward = describe(std::type_identity<dnnl::convolution_backward_weights>(), std::tuple(forward));
  PrimitiveCall convolution(dnnl::convolution_backward_weights(backward), addresses, scratch);
  convolution.Add(DNNL_ARG_SRC, x, plain_x, backward.src_desc(), PrimitiveCall::kOperand);
  convolution.Add(DNNL_ARG_DIFF_DST, y, plain_y, backward.diff_dst_desc(), PrimitiveCall::kOperand);
  convolution.Add(DNNL_ARG_DIFF_WEIGHTS, kernel, plain_kernel, backward.diff_weights_desc(), PrimitiveCall::kResult);
  return convolution;
}

}  // namespace weft::runtime
