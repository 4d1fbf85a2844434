#include "runtime/backends/cpu/convolutions/convolutions.h"

#include "runtime/backends/cpu/convolutions/methods.h"

namespace weft::runtime {

CpuOperation PrepareConvolution(const compiler::Call& call, const Addresses& addresses, ScratchSpace scratch) {
  const compiler::ConvolutionViews views = compiler::ConvolutionRoles(call);
  const ConvolutionProblem problem = {call.opcode, call.attributes.As<ir::ConvolutionAttr>(), views.x, views.kernel,
                                      views.y};
  Convolver convolve;
  for (const auto method : {PrepareDepthwise, PrepareScattered, PrepareFolded, PrepareDirect}) {
    if (!convolve) convolve = method(problem, scratch);
  }
  return [views, &addresses, convolve = std::move(convolve)](int64_t iteration) {
    convolve({addresses(views.x, iteration), addresses(views.kernel, iteration), addresses(views.y, iteration)});
  };
}

}  // namespace weft::runtime
